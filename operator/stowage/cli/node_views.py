"""Nodes as the scheduler sees them, with their NodeLabels, in Stowage's shape and in Docker's."""

import time
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from stowage.api import names
from stowage.api.base import suggestion
from stowage.api.names import Json
from stowage.api.placement.attributes import LABEL
from stowage.api.units import format_quantity
from stowage.cli.allocations import node_title
from stowage.errors import StowageError
from stowage.kube.client import Client
from stowage.kube.resources import NODE_LABELS, NODES
from stowage.model.node import Node, NodeLabel, combine, read_node, read_node_label
from stowage.model.pod import Pod
from stowage.model.times import format_time
from stowage.templating.go_template import Struct

DOCKER_HEADINGS = {
    "ID": "ID", "Hostname": "HOSTNAME", "Status": "STATUS", "Availability": "AVAILABILITY",
    "ManagerStatus": "MANAGER STATUS", "EngineVersion": "ENGINE VERSION",
}  # fmt: skip
_SHORTEST_ID = 4
_DOCKER_ARCHITECTURES = {"amd64": "x86_64", "arm64": "aarch64"}
_OWN_FIELDS = (names.DATACENTER_LABEL, names.CLASS_LABEL, names.POOL_LABEL, names.ROLE_LABEL)


class NodeView(NamedTuple):
    document: Json
    node: Node
    covering: list[NodeLabel]  # The one that wins comes first.

    @property
    def title(self) -> str:
        return node_title(self.node.name, self.node.simulated)

    @property
    def availability(self) -> str:
        return "pause" if self.node.cordoned and self.node.availability == "active" else self.node.availability

    @property
    def labels(self) -> dict[str, str]:
        """What `node.labels.KEY` and `${meta.KEY}` can read."""
        attributes = sorted(self.node.attributes.items())
        labels = {key.removeprefix(LABEL): value for key, value in attributes if key.startswith(LABEL)}
        return {key: value for key, value in labels.items() if key not in _OWN_FIELDS}

    def to_json(self) -> Json:
        node = self.node
        deadline = node.drain_deadline(time.time()) if node.drain_started else None
        drain = node.drain and {
            "deadline": format_time(deadline) if deadline else None,
            "ignoreSystemJobs": node.drain.ignore_system,
        }
        return {
            "name": node.name,
            "id": node.uid,
            "simulated": node.simulated,
            "status": "ready" if node.ready else "down",
            "availability": self.availability,
            "cordoned": node.cordoned,
            "drain": drain,
            **{key: node.attributes[f"node.{key}"] for key in ("role", "datacenter", "class", "pool")},
            "address": node.attribute("node.ip"),
            "labels": self.labels,
            "taints": [f"{taint.key}{'=' * bool(taint.value)}{taint.value}:{taint.effect}" for taint in node.taints],
            "nodeLabels": [each.name for each in self.covering],
        }

    def resources(self, pods: Sequence[Pod]) -> list[Json]:
        """What everyone's pods request, against what the node offers."""
        requested = Counter[str]()
        for pod in pods:
            if pod.holds_room:
                requested.update({**pod.shape.requests, "pods": 1})
        return [
            {
                "name": name,
                "requested": format_quantity(name, requested[name]),
                "allocatable": format_quantity(name, amount),
                "percent": round(100 * requested[name] / amount),
            }
            for name, amount in sorted(self.node.allocatable.items())
            if amount
        ]

    def docker_row(self) -> Json:
        node = self.node
        manager = ("Reachable" if node.ready else "Unreachable") if node.attribute("node.role") == "manager" else ""
        return {
            "ID": node.uid,
            "Hostname": node.name,
            "Status": "Ready" if node.ready else "Down",
            "Availability": self.availability.title(),
            "ManagerStatus": manager,
            "EngineVersion": self._runtime,
        }

    def docker_object(self) -> Struct:
        """As `docker node inspect` has it, so that existing templates keep working."""
        node, architecture = self.node, self.node.attribute("node.platform.arch") or ""
        return Struct(
            ID=node.uid,
            CreatedAt=self.document["metadata"]["creationTimestamp"],
            Simulated=node.simulated,
            Spec=Struct(Labels=self.labels, Role=node.attributes["node.role"], Availability=self.availability),
            Description=Struct(
                Hostname=node.name,
                Platform=Struct(
                    Architecture=_DOCKER_ARCHITECTURES.get(architecture, architecture),
                    OS=node.attribute("node.platform.os") or "",
                ),
                Resources=Struct(
                    NanoCPUs=node.allocatable.get("cpu", 0) * 10**6, MemoryBytes=node.allocatable.get("memory", 0)
                ),
                Engine=Struct(EngineVersion=self._runtime, Labels=self.labels),
            ),
            Status=Struct(State="ready" if node.ready else "down", Addr=node.attribute("node.ip") or ""),
        )

    @property
    def _runtime(self) -> str:
        return str(self.document.get("status", {}).get("nodeInfo", {}).get("containerRuntimeVersion", ""))


async def all_nodes(client: Client) -> list[NodeView]:
    return await _views(client, await client.items(NODES.path()))


async def find_node(client: Client, reference: str) -> NodeView:
    """By its name, or by its UID or the start of that. Part of a name is not enough: worker-1 is not worker-12."""
    document = await client.find(NODES.path(name=reference)) if reference else None
    if document is None:
        nodes = await client.items(NODES.path())
        by_id = [
            node for node in nodes if len(reference) >= _SHORTEST_ID and node["metadata"]["uid"].startswith(reference)
        ]
        if len(by_id) != 1:
            hint = suggestion(reference, (node["metadata"]["name"] for node in nodes)) or "; see `stowage node ls`"
            raise StowageError(f"no node {reference!r}{hint}")
        document = by_id[0]
    return (await _views(client, [document]))[0]


async def _views(client: Client, documents: Sequence[Json]) -> list[NodeView]:
    node_labels = [read_node_label(each) for each in await client.items(NODE_LABELS.path())]
    named = {each.name: each for each in node_labels if each.selector is None}
    selecting = [each for each in node_labels if each.selector is not None]
    views = []
    for document in documents:
        node = read_node(document)
        covering = [each for each in (named.get(node.name), *selecting) if each and each.covers(node)]
        views.append(NodeView(document, combine(node, covering), covering))
    return views
