"""Finds allocations, and tells the state of each and of its tasks."""

import asyncio
import time
from collections.abc import Sequence
from typing import Literal

from stowage.api import names
from stowage.api.names import Json
from stowage.api.units import format_quantity
from stowage.cluster.snapshot import Snapshot
from stowage.kube.client import Client
from stowage.kube.pod_events import is_starting, start_failures
from stowage.kube.resources import NODES, PODS, REVISIONS, WORKLOADS
from stowage.model.failures import own_exit
from stowage.model.node import Node, read_node
from stowage.model.pod import Pod, read_pod
from stowage.model.record import decode_record
from stowage.model.redaction import commands_of, without_values
from stowage.operations.api_errors import ignoring
from stowage.operations.errors import Refused
from stowage.operations.events import EventView, events_of
from stowage.operations.lookup import by_prefix, find_workload, name_and_uid, selector_of
from stowage.operations.map.pods import owner_name
from stowage.operations.views import Internal, View, pod_fields
from stowage.scheduler.status.pods import PodStatus, PodStatuses, depends_on_workload

STOWAGE_PODS = {"labelSelector": names.WORKLOAD_LABEL}
_MAX_NODE_GETS = 20
_STARTING = ("ContainerCreating", "PodInitializing")


class AllocationView(View):
    id: str
    namespace: str
    kind: str | None
    workload: str
    group: str
    index: int
    version: int
    canary: bool
    node: str | None
    simulated: bool
    desired: Literal["run", "stop"]
    status: str  # pending, running, complete, failed or lost.
    reason: str
    ready: bool
    restarts: int
    created: str
    document: Internal[Json]
    pod: Internal[Pod]
    node_down: Internal[bool]

    @property
    def owner(self) -> str:
        """Name the workload or other controller, as in `job/web`."""
        if self.pod.guest is not None:
            return owner_name(self.document, self.pod)
        return f"{(self.kind or '').lower()}/{self.workload}"


class TaskView(View):
    name: str
    image: str
    state: str
    ready: bool
    restarts: int
    exit_code: int | None
    reason: str
    message: str

    @property
    def note(self) -> str:
        exited = "" if self.exit_code is None else f"exit code {self.exit_code}"
        return ": ".join(filter(None, (self.reason, exited, self.message)))


class AllocationDetails(AllocationView):
    address: str | None
    requests: dict[str, str]
    replaces: str | None
    failures_in_a_row: int
    tasks: list[TaskView]
    events: list[EventView]


async def list_allocations(client: Client, namespace: str, workload: str | None = None) -> list[AllocationView]:
    if workload is not None:
        return await allocations_of(client, await find_workload(client, workload))
    return await read_allocations(client, await client.items(PODS.path(namespace), STOWAGE_PODS))


async def allocations_of(client: Client, *workloads: Json) -> list[AllocationView]:
    lists = [await client.items(PODS.path(each["metadata"]["namespace"]), selector_of(each)) for each in workloads]
    return await read_allocations(client, [pod for pods in lists for pod in pods])


async def describe_allocation(client: Client, prefix: str) -> AllocationDetails:
    found = await find_allocation(client, prefix)
    pod, events = found.pod, await events_of(client, found.document)
    return AllocationDetails(
        **dict(found),
        address=found.document.get("status", {}).get("podIP"),
        requests={name: format_quantity(name, n) for name, n in pod.shape.requests.items() if name != "pods"},
        replaces=pod.record.replaces or None,
        failures_in_a_row=pod.record.failures_in_a_row,
        tasks=tasks_of(found.document),
        events=[each for each in events if not (pod.record.failed_at and each.reason == "DeadlineExceeded")],
    )


async def find_allocation(client: Client, prefix: str) -> AllocationView:
    """Find an allocation by its pod's name or UID, or by the start of either."""
    document = await client.find(PODS.path(client.namespace, prefix)) if prefix else None
    if document is None:
        pods = await client.items(PODS.path(client.namespace), STOWAGE_PODS)
        document = by_prefix(pods, prefix, name_and_uid, "allocation", f"in the namespace {client.namespace}")
    if not (found := await read_allocations(client, [document])):
        raise Refused(f"the pod {document['metadata']['name']} is not scheduled by Stowage; use kubectl for it")
    return found[0]


async def read_allocations(client: Client, documents: Sequence[Json]) -> list[AllocationView]:
    """Return the pods that Stowage schedules, sorted by workload, group and index."""
    pods = [(document, pod) for document in documents if (pod := read_pod(document)).ours]
    nodes = await _nodes(client, {pod.node for _, pod in pods if pod.node})
    snapshot = Snapshot(nodes or ())
    dependent = [pod for _, pod in pods if depends_on_workload(pod, snapshot)]
    owners = {(pod.namespace, pod.labels.get(names.KIND_LABEL, ""), pod.workload_name) for pod in dependent}
    for found in await asyncio.gather(*(_workload_with_revisions(client, *owner) for owner in owners)):
        for document in found:
            snapshot.put(document)
    starting = [pod for _, pod in pods if is_starting(pod)]
    for namespace in {pod.namespace for pod in starting}:
        with ignoring(403):
            causes = await start_failures(client, namespace)
            snapshot.memory.start_failures |= {pod.uid: causes[pod.uid] for pod in starting if pod.uid in causes}
    statuses = PodStatuses(snapshot, time.time(), nodes_known=nodes is not None)
    pods.sort(key=lambda pair: allocation_order(pair[1]))
    return [allocation_view(document, pod, statuses.of(pod), snapshot.nodes.get(pod.node)) for document, pod in pods]


def allocation_view(document: Json, pod: Pod, status: PodStatus, node: Node | None) -> AllocationView:
    return AllocationView(
        **pod_fields(pod) | {"pod": pod, "node": pod.node or None},
        id=pod.name,
        kind=pod.labels.get(names.KIND_LABEL),
        canary=pod.canary,
        simulated=bool(node and node.simulated),
        desired="stop" if pod.deleting or status.state == "failed" else "run",
        status=status.state,
        reason=status.reason or ("" if pod.ready else _why_waiting(document)),
        ready=pod.ready and status.state == "running" and not status.node_down,
        restarts=sum(each.get("restartCount", 0) for each in document.get("status", {}).get("containerStatuses") or ()),
        created=document["metadata"]["creationTimestamp"],
        document=document,
        node_down=status.node_down,
    )


def tasks_of(document: Json) -> list[TaskView]:
    """Return the pod's containers, each with its state."""
    status = document.get("status") or {}
    reported = [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]
    by_name = {each["name"]: each for each in reported}
    tasks, halted = [], _is_halted(document)
    for container in (*document["spec"].get("initContainers", ()), *document["spec"]["containers"]):
        own = by_name.get(container["name"], {})
        state, details = next(iter((own.get("state") or {"waiting": {}}).items()))
        if halted and state == "terminated":
            details = own_exit(own) or {"reason": "Halted"}
        task = TaskView(
            name=container["name"],
            image=container.get("image", ""),
            state=state,
            ready=own.get("ready", False),
            restarts=own.get("restartCount", 0),
            exit_code=details.get("exitCode"),
            reason=details.get("reason", ""),
            message=without_values(details["message"], commands_of(document)) if "message" in details else "",
        )
        tasks.append(task)
    return tasks


def _is_halted(document: Json) -> bool:
    """Whether Stowage ended the pod for restarting too often. The kubelet then reports a deadline and a kill."""
    record = decode_record((document["metadata"].get("annotations") or {}).get(names.RECORD_ANNOTATION, ""))
    return bool(record and record.failed_at)


def _why_waiting(document: Json) -> str:
    """Return the kubelet's reason for a container that is waiting, unless it is simply starting."""
    tasks = (task for task in tasks_of(document) if task.state == "waiting")
    return next((f"{task.name}: {task.note}" for task in tasks if task.reason not in ("", *_STARTING)), "")


def allocation_order(pod: Pod) -> tuple[object, ...]:
    return pod.namespace, pod.workload_name, pod.record.group, pod.record.index, pod.record.node, pod.created, pod.name


async def _workload_with_revisions(client: Client, namespace: str, kind: str, name: str) -> list[Json]:
    """Return the workload and its revisions, as far as the user may read them."""
    found = []
    with ignoring(403):
        if name and kind in WORKLOADS and (workload := await client.find(WORKLOADS[kind].path(namespace, name))):
            found.append(workload)
            found += await client.items(REVISIONS.path(namespace), selector_of(workload))
    return found


async def _nodes(client: Client, wanted: set[str]) -> list[Json] | None:
    """Return at least the wanted nodes, or None if the user may not read nodes."""
    nodes = None
    with ignoring(403):
        if len(wanted) <= _MAX_NODE_GETS:
            nodes = [node for name in wanted if (node := await client.find(NODES.path(name=name)))]
        # Whether the pods of a node that is down are lost depends on how many other nodes answer.
        if nodes is None or any(read_node(node).down_since is not None for node in nodes):
            nodes = await client.items(NODES.path())
    return nodes
