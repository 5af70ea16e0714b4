"""Pods as allocations: finding them, and telling how each stands."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from stowage.api import names
from stowage.api.names import Json
from stowage.cli.common import selector_of
from stowage.cli.details import age, by_prefix
from stowage.cluster.snapshot import Snapshot
from stowage.errors import StowageError
from stowage.kube.client import ApiError, Client
from stowage.kube.pod_events import is_starting, start_failures
from stowage.kube.resources import NODES, PODS, REVISIONS, WORKLOADS
from stowage.model.failures import own_exit
from stowage.model.node import read_node
from stowage.model.pod import Pod, read_pod
from stowage.model.record import decode_record
from stowage.model.redaction import commands_of, without_values
from stowage.scheduler.status.pods import PodStatuses, depends_on_workload
from stowage.ui.tenants import read_tenant

HEADINGS = ("ID", "WORKLOAD", "GROUP", "VERSION", "NODE", "DESIRED", "STATUS", "READY", "RESTARTS", "AGE")
ALL_OF_OURS = {"labelSelector": names.WORKLOAD_LABEL}
_FEW_NODES = 20
_STARTING = ("ContainerCreating", "PodInitializing")


class Allocation(NamedTuple):
    document: Json
    pod: Pod
    state: str  # pending, running, complete, failed or lost.
    reason: str
    simulated: bool
    node_down: bool

    @property
    def workload(self) -> str:
        if self.pod.guest is not None:
            return read_tenant(self.document, self.pod).owner.partition("/")[2]
        return f"{self.pod.labels.get(names.KIND_LABEL, '').lower()}/{self.pod.workload_name}"

    @property
    def node(self) -> str:
        return node_title(self.pod.node, self.simulated)

    def to_json(self) -> Json:
        pod, statuses = self.pod, self.document.get("status", {}).get("containerStatuses") or ()
        return {
            "id": pod.name,
            "namespace": pod.namespace,
            "kind": pod.labels.get(names.KIND_LABEL),
            "workload": pod.workload_name,
            "group": pod.record.group,
            "index": pod.record.index,
            "version": pod.version,
            "canary": pod.canary,
            "node": pod.node or None,
            "simulated": self.simulated,
            "desired": "stop" if pod.deleting or self.state == "failed" else "run",
            "status": self.state,
            "reason": self.reason,
            "ready": pod.ready and self.state == "running" and not self.node_down,
            "restarts": sum(status.get("restartCount", 0) for status in statuses),
            "created": self.document["metadata"]["creationTimestamp"],
        }

    def row(self) -> tuple[object, ...]:
        facts = self.to_json()
        return (
            *(facts["id"], self.workload, facts["group"], f"{facts['version']}{' (canary)' * facts['canary']}"),
            *(self.node or "-", facts["desired"], self.state, "yes" if facts["ready"] else "no", facts["restarts"]),
            age(facts["created"]),
        )


def node_title(name: str, simulated: bool) -> str:
    return f"{name} (simulated)" if simulated else name


async def read_allocations(client: Client, documents: Sequence[Json]) -> list[Allocation]:
    """In the order of workload, group and index."""
    pods = [(document, pod) for document in documents if (pod := read_pod(document)).ours]
    nodes = await _nodes(client, {pod.node for _, pod in pods if pod.node})
    snapshot = Snapshot(nodes or ())
    owners = {_owner(pod) for _, pod in pods if depends_on_workload(pod, snapshot)}
    for found in await asyncio.gather(*(_workload_with_revisions(client, *owner) for owner in owners)):
        for document in found:
            snapshot.put(document)
    starting = [pod for _, pod in pods if is_starting(pod)]
    for namespace in {pod.namespace for pod in starting}:
        with _unless_forbidden():
            causes = await start_failures(client, namespace)
            snapshot.memory.start_failures |= {pod.uid: causes[pod.uid] for pod in starting if pod.uid in causes}
    allocations, statuses = [], PodStatuses(snapshot, time.time(), nodes_known=nodes is not None)
    for document, pod in sorted(pods, key=lambda pair: _order(pair[1])):
        status, node = statuses.of(pod), snapshot.nodes.get(pod.node)
        reason = status.reason or ("" if pod.ready else _why_waiting(document))
        allocations.append(
            Allocation(document, pod, status.state, reason, bool(node and node.simulated), status.node_down)
        )
    return allocations


async def find_allocation(client: Client, prefix: str) -> Allocation:
    """By its pod's name or UID, or the start of either."""
    document = await client.find(PODS.path(client.namespace, prefix)) if prefix else None
    if document is None:
        pods = await client.items(PODS.path(client.namespace), ALL_OF_OURS)
        document = by_prefix(
            pods,
            prefix,
            lambda pod: (pod["metadata"]["name"], pod["metadata"]["uid"]),
            "allocation",
            f"in the namespace {client.namespace}",
        )
    if not (found := await read_allocations(client, [document])):
        raise StowageError(f"the pod {document['metadata']['name']} is not scheduled by Stowage; use kubectl for it")
    return found[0]


def tasks_of(document: Json) -> list[Json]:
    """The pod's containers, each with its state."""
    status = document.get("status") or {}
    reported = [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]
    by_name = {each["name"]: each for each in reported}
    tasks, halted = [], is_halted(document)
    for container in (*document["spec"].get("initContainers", ()), *document["spec"]["containers"]):
        own = by_name.get(container["name"], {})
        state, details = next(iter((own.get("state") or {"waiting": {}}).items()))
        if halted and state == "terminated":
            details = own_exit(own) or {"reason": "Halted"}
        tasks.append(
            {
                "name": container["name"],
                "image": container.get("image", ""),
                "state": state,
                "ready": own.get("ready", False),
                "restarts": own.get("restartCount", 0),
                "exitCode": details.get("exitCode"),
                "reason": details.get("reason", ""),
                "message": without_values(details["message"], commands_of(document)) if "message" in details else "",
            }
        )
    return tasks


def is_halted(document: Json) -> bool:
    """Whether Stowage has ended the pod for its restarts. The kubelet then reports a deadline and a kill."""
    record = decode_record((document["metadata"].get("annotations") or {}).get(names.RECORD_ANNOTATION, ""))
    return bool(record and record.failed_at)


def task_note(task: Json) -> str:
    exited = "" if task["exitCode"] is None else f"exit code {task['exitCode']}"
    return ": ".join(filter(None, (task["reason"], exited, task["message"])))


def _why_waiting(document: Json) -> str:
    """Returns the kubelet's word on a container that waits for a cause that Stowage does not know."""
    tasks = (task for task in tasks_of(document) if task["state"] == "waiting")
    return next((f"{task['name']}: {task_note(task)}" for task in tasks if task["reason"] not in ("", *_STARTING)), "")


def _owner(pod: Pod) -> tuple[str, str, str]:
    return pod.namespace, pod.labels.get(names.KIND_LABEL, ""), pod.workload_name


def _order(pod: Pod) -> tuple[object, ...]:
    return pod.namespace, pod.workload_name, pod.record.group, pod.record.index, pod.record.node, pod.created, pod.name


async def _workload_with_revisions(client: Client, namespace: str, kind: str, name: str) -> list[Json]:
    """Returns as much of them as the user may read."""
    found = []
    with _unless_forbidden():
        if name and kind in WORKLOADS and (workload := await client.find(WORKLOADS[kind].path(namespace, name))):
            found.append(workload)
            found += await client.items(REVISIONS.path(namespace), selector_of(workload))
    return found


async def _nodes(client: Client, wanted: set[str]) -> list[Json] | None:
    """Returns None to someone who may not read nodes."""
    nodes = None
    with _unless_forbidden():
        if len(wanted) <= _FEW_NODES:
            nodes = [node for name in wanted if (node := await client.find(NODES.path(name=name)))]
        # Whether the pods of a node that is down are lost depends on how many other nodes answer.
        if nodes is None or any(read_node(node).down_since is not None for node in nodes):
            nodes = await client.items(NODES.path())
    return nodes


@contextmanager
def _unless_forbidden() -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.code != 403:
            raise
