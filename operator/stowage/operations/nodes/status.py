"""Reads nodes as the scheduler sees them, which is with their NodeLabels applied."""

import time
from collections import Counter
from collections.abc import Sequence
from typing import Literal

from pydantic import Field

from stowage.api import names
from stowage.api.base import suggestion
from stowage.api.names import Json
from stowage.api.placement.attributes import LABEL
from stowage.api.units import format_quantity
from stowage.kube.client import Client
from stowage.kube.resources import NODE_LABELS, NODES, PODS
from stowage.model.node import Node, NodeLabel, combine, read_node, read_node_label
from stowage.model.pod import Pod, read_pod
from stowage.model.times import format_time
from stowage.operations.allocations.status import AllocationView, read_allocations
from stowage.operations.errors import NotFound
from stowage.operations.views import Internal, View
from stowage.operations.wording import format_taint, node_title

_SHORTEST_ID = 4
_OWN_FIELDS = (names.DATACENTER_LABEL, names.CLASS_LABEL, names.POOL_LABEL, names.ROLE_LABEL)


class NodeView(View):
    name: str
    id: str
    simulated: bool
    status: Literal["ready", "down"]
    availability: str
    cordoned: bool
    drain: Json | None  # Its deadline and ignoreSystemJobs; in the details also how many pods remain.
    role: str
    datacenter: str
    node_class: str = Field(serialization_alias="class")
    pool: str
    address: str | None
    labels: dict[str, str]  # What `node.labels.KEY` and `${meta.KEY}` can read.
    taints: list[str]
    node_labels: list[str]
    document: Internal[Json]
    node: Internal[Node]
    covering: Internal[list[NodeLabel]]  # The one that wins comes first.

    @property
    def title(self) -> str:
        return node_title(self.name, self.simulated)


class ResourceUse(View):
    name: str
    requested: str
    allocatable: str
    percent: int


class NodeDetails(NodeView):
    resources: list[ResourceUse]
    allocations: list[AllocationView]


async def all_nodes(client: Client) -> list[NodeView]:
    return await _views(client, await client.items(NODES.path()))


async def find_node(client: Client, reference: str) -> NodeView:
    """Find a node by its whole name, or by the start of its UID. worker-1 must not match worker-12."""
    document = await client.find(NODES.path(name=reference)) if reference else None
    if document is None:
        nodes = await client.items(NODES.path())
        by_id = [node for node in nodes if node["metadata"]["uid"].startswith(reference)]
        if len(reference) < _SHORTEST_ID or len(by_id) != 1:
            hint = suggestion(reference, (node["metadata"]["name"] for node in nodes)) or "; see `stowage node ls`"
            raise NotFound(f"no node {reference!r}{hint}")
        document = by_id[0]
    return (await _views(client, [document]))[0]


async def describe_node(client: Client, reference: str, namespace: str | None) -> NodeDetails:
    """Describe a node. `namespace` narrows its allocations, but every pod counts toward its resources."""
    view = await find_node(client, reference)
    documents = await pods_on(client, view.name)
    pods = [read_pod(pod) for pod in documents]
    if view.drain:
        view.drain["remaining"] = len(pods_to_drain(view, pods))
    resources = resource_use(view.node, pods)
    shown = [pod for pod in documents if namespace in (None, pod["metadata"]["namespace"])]
    return NodeDetails(**dict(view), resources=resources, allocations=await read_allocations(client, shown))


def resource_use(node: Node, pods: Sequence[Pod]) -> list[ResourceUse]:
    requested = Counter[str]()
    for pod in pods:
        if pod.holds_room:
            requested.update({**pod.shape.requests, "pods": 1})
    return [_use(name, requested[name], amount) for name, amount in sorted(node.allocatable.items()) if amount]


async def pods_on(client: Client, node: str) -> list[Json]:
    return await client.items(PODS.path(), {"fieldSelector": f"spec.nodeName={node}"})


def pods_to_drain(view: NodeView, pods: Sequence[Pod]) -> list[Pod]:
    spare_system = bool(view.node.drain and view.node.drain.ignore_system)
    return [pod for pod in pods if pod.owner and pod.holds_room and not (spare_system and pod.record.node)]


def count_unmanaged(pods: Sequence[Pod]) -> int:
    """Count the pods that a drain leaves for `kubectl drain` to move."""
    return sum(pod.holds_room and not pod.owner and not pod.daemon for pod in pods)


def _use(name: str, requested: int, allocatable: int) -> ResourceUse:
    used, total = format_quantity(name, requested), format_quantity(name, allocatable)
    return ResourceUse(name=name, requested=used, allocatable=total, percent=round(100 * requested / allocatable))


async def _views(client: Client, documents: Sequence[Json]) -> list[NodeView]:
    node_labels = [read_node_label(each) for each in await client.items(NODE_LABELS.path())]
    named = {each.name: each for each in node_labels if each.selector is None}
    selecting = [each for each in node_labels if each.selector is not None]
    views = []
    for document in documents:
        node = read_node(document)
        covering = [each for each in (named.get(node.name), *selecting) if each and each.covers(node)]
        views.append(node_view(document, combine(node, covering), covering))
    return views


def node_view(document: Json, node: Node, covering: list[NodeLabel]) -> NodeView:
    labels = {key.removeprefix(LABEL): value for key, value in sorted(node.attributes.items()) if key.startswith(LABEL)}
    deadline = node.drain_deadline(time.time()) if node.drain_started else None
    drain = {"deadline": format_time(deadline) if deadline else None}
    return NodeView(
        name=node.name,
        id=node.uid,
        simulated=node.simulated,
        status="ready" if node.ready else "down",
        availability="pause" if node.cordoned and node.availability == "active" else node.availability,
        cordoned=node.cordoned,
        drain={**drain, "ignoreSystemJobs": node.drain.ignore_system} if node.drain else None,
        role=node.attributes["node.role"],
        datacenter=node.attributes["node.datacenter"],
        node_class=node.attributes["node.class"],
        pool=node.attributes["node.pool"],
        address=node.attribute("node.ip"),
        labels={key: value for key, value in labels.items() if key not in _OWN_FIELDS},
        taints=[format_taint(taint) for taint in node.taints],
        node_labels=[each.name for each in covering],
        document=document,
        node=node,
        covering=covering,
    )
