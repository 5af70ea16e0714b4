"""Pods as allocations: finding them, and telling how each stands."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from stowage.api import names
from stowage.api.names import Json
from stowage.api.units import format_duration
from stowage.cli.details import age, by_prefix
from stowage.errors import StowageError
from stowage.kube.client import ApiError, Client
from stowage.kube.resources import NODES, PODS, WORKLOADS
from stowage.model.confidential import commands_of, without_values
from stowage.model.node import NodeObject, read_node
from stowage.model.pod import Pod, read_pod
from stowage.model.policies import Disconnect
from stowage.model.spec import Spec
from stowage.model.workload import read_workload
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
            "ready": pod.ready and self.state == "running",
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


def state_of(pod: Pod, nodes: Mapping[str, NodeObject] | None, spec: Spec | None, now: float) -> tuple[str, str]:
    """The state, and why. `nodes` is None for someone who may not read them."""
    if pod.record.failed_at:
        return "failed", "its restart attempts are spent"
    if pod.finished:
        if pod.deletion_asked is not None and pod.deletion_asked < (pod.finished_at or float("inf")):
            return "complete", "it was stopped"
        if pod.phase == "Failed":
            return "failed", ""
        return (
            ("failed", "it exited, and was meant to keep running")
            if spec and not spec.to_completion
            else ("complete", "")
        )
    if not pod.node:
        return "pending", pod.waiting_message
    if nodes is not None:
        if pod.node not in nodes:
            return "lost", "its node is gone"
        group = spec.by_name.get(pod.record.group) if spec else None
        down_since = nodes[pod.node].down_since
        if down_since is not None and now >= down_since + (group.disconnect if group else Disconnect()).lost_after:
            return "lost", f"its node has been down for {format_duration(int(now - down_since))}"
    return "running" if pod.phase == "Running" else "pending", ""


async def read_allocations(client: Client, documents: Sequence[Json]) -> list[Allocation]:
    """In the order of workload, group and index."""
    pods = [(document, pod) for document in documents if (pod := read_pod(document)).ours]
    nodes = await _nodes(client, {pod.node for _, pod in pods if pod.node})
    # Only a pod that has exited or is on a node that is down is judged by its workload's spec.
    down = {name for name, node in (nodes or {}).items() if node.down_since is not None}
    owners = {_owner(pod) for _, pod in pods if pod.phase == "Succeeded" or pod.node in down}
    specs = dict(zip(owners, await asyncio.gather(*(_spec(client, *owner) for owner in owners)), strict=True))
    allocations, now = [], time.time()
    for document, pod in sorted(pods, key=lambda pair: _order(pair[1])):
        state, reason = state_of(pod, nodes, specs.get(_owner(pod)), now)
        node = (nodes or {}).get(pod.node)
        simulated = node is not None and node.labels.get(names.SIMULATED_LABEL) == "true"
        allocations.append(Allocation(document, pod, state, reason or _trouble(document), simulated))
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
    tasks = []
    for container in (*document["spec"].get("initContainers", ()), *document["spec"]["containers"]):
        own = by_name.get(container["name"], {})
        state, details = next(iter((own.get("state") or {"waiting": {}}).items()))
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


def task_note(task: Json) -> str:
    exited = "" if task["exitCode"] is None else f"exit code {task['exitCode']}"
    return ": ".join(filter(None, (task["reason"], exited, task["message"])))


def _trouble(document: Json) -> str:
    status = document.get("status") or {}
    if status.get("reason"):
        return ": ".join(filter(None, (status["reason"], status.get("message"))))
    for task in tasks_of(document):
        if task["exitCode"] or (task["state"] == "waiting" and task["reason"] not in ("", *_STARTING)):
            return f"{task['name']}: {task_note(task)}"
    return ""


def _owner(pod: Pod) -> tuple[str, str, str]:
    return pod.namespace, pod.labels.get(names.KIND_LABEL, ""), pod.workload_name


def _order(pod: Pod) -> tuple[object, ...]:
    return pod.namespace, pod.workload_name, pod.record.group, pod.record.index, pod.record.node, pod.created, pod.name


async def _spec(client: Client, namespace: str, kind: str, name: str) -> Spec | None:
    document = await client.find(WORKLOADS[kind].path(namespace, name)) if name and kind in WORKLOADS else None
    return read_workload(document).spec if document else None


async def _nodes(client: Client, wanted: set[str]) -> dict[str, NodeObject] | None:
    documents: Sequence[Json | None]
    try:
        if len(wanted) > _FEW_NODES:
            documents = await client.items(NODES.path())
        else:
            documents = [await client.find(NODES.path(name=name)) for name in wanted]
    except ApiError as error:
        if error.code != 403:
            raise
        return None
    return {document["metadata"]["name"]: read_node(document) for document in documents if document}
