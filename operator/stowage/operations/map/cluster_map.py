"""Builds the map's view. It is plain JSON cached per node, so that following 1,000 nodes is cheap."""

import re
import time
from collections import Counter

from stowage.api.names import Json
from stowage.api.placement.attributes import LABEL
from stowage.api.units import format_quantity
from stowage.cluster.snapshot import Snapshot
from stowage.cluster.store import Change
from stowage.model.node import Node
from stowage.model.pod import Key
from stowage.model.scheduler_config import SchedulerConfig
from stowage.operations.map.pods import PodEntry, read_entry
from stowage.operations.wording import format_taint
from stowage.scheduler.status.pods import PodStatuses

DEFAULT_RACK_LABEL = "rack"
_GAUGES = ("cpu", "memory")
_COUNTS = ("desired", "placed", "healthy", "unhealthy")


class ClusterMap(Snapshot):
    """Holds the objects behind the map.

    `namespace` narrows what is shown, but every pod counts toward a node's load.
    """

    def __init__(
        self,
        source: str,
        rack_label: str = DEFAULT_RACK_LABEL,
        namespace: str = "",
        scheduler_config: SchedulerConfig | None = None,
    ):
        super().__init__(scheduler_config=scheduler_config)
        self.source, self.rack_label, self.namespace = source, rack_label, namespace
        self.taken_at: float | None = None  # Set for a snapshot file.
        self.nodes_known = True
        self.missing: list[str] = []  # What the map lacks, in sentences.
        self.unread: list[str] = []  # Other kinds that the scheduler reads and the user may not.
        self.stale: list[str] = []  # Kinds whose watch has stopped.
        self.stale_since: float | None = None
        self.changes = 0
        self.entries: dict[Key, PodEntry] = {}
        self._waiting: dict[Key, PodEntry] = {}
        self._rollouts: dict[Key, Json] = {}
        self._node_views: dict[str, Json] = {}

    def put(self, document: Json) -> Change:
        change = super().put(document)
        kind, metadata = document["kind"], document["metadata"]
        key = metadata.get("namespace", "default"), metadata["name"]
        self._invalidate(kind, key, change)
        if kind == "Pod":
            entry = self.entries[key] = read_entry(document, change.new)
            if not (entry.pod.node or entry.pod.finished or entry.pod.deleting):
                self._waiting[key] = entry
        elif kind == "Deployment" and change.new.status.get("state") in ("running", "paused"):
            self._rollouts[key] = _rollout(document, key)
        return change

    def remove(self, kind: str, namespace: str, name: str) -> Change:
        change = super().remove(kind, namespace, name)
        self._invalidate(kind, (namespace, name), change)
        return change

    def view(self) -> Json:
        """Return the map as JSON. Callers must not change it, because later views share its parts."""
        statuses = self.statuses(self.now())
        nodes = [self.node_view(name, statuses) for name in self.node_names()]
        nodes.sort(key=lambda node: [_natural(node[key]) for key in ("datacenter", "rack", "name")])
        return {
            "source": self.source,
            "snapshot": self.taken_at is not None,
            "live": self.taken_at is None and not self.stale,
            "namespace": self.namespace or None,
            "nodes": nodes,
            "rollouts": [rollout for key, rollout in sorted(self._rollouts.items()) if self.shows(key[0])],
            "blocked": self._blocked(statuses),
            "warnings": [*self.warnings(), *self.stale_warnings()],
        }

    def check(self) -> None:
        """Read every status once, so that a malformed one in a file fails now."""
        self.view()

    def warnings(self) -> list[str]:
        racks = (node.attribute(LABEL + self.rack_label) for node in self.nodes.values())
        if self.rack_label == DEFAULT_RACK_LABEL or not self.nodes or any(racks):
            return self.missing
        return [*self.missing, f"no node has the label {self.rack_label!r}, so there are no racks"]

    def stale_warnings(self) -> list[str]:
        stopped = f"this may be out of date: the watch of {', '.join(self.stale)} has stopped, and is being retried"
        return [stopped] if self.stale else []

    def node_names(self) -> set[str]:
        """Return the nodes, including those that are known only because a pod names them."""
        return self.nodes.keys() | self.pods.used.keys()

    def now(self) -> float:
        return self.taken_at or time.time()

    def statuses(self, now: float) -> PodStatuses:
        return PodStatuses(self, now, self.nodes_known)

    def shows(self, namespace: str) -> bool:
        return self.namespace in ("", namespace)

    def _invalidate(self, kind: str, key: Key, change: Change) -> None:
        self.changes += 1
        outdated: set[str] = set()
        if kind == "Pod":
            self.entries.pop(key, None)
            self._waiting.pop(key, None)
            outdated = {pod.node for pod in change if pod}
        elif kind == "Deployment":
            self._rollouts.pop(key, None)
        elif kind == "Node" and change.old != change.new:
            outdated = {key[1]}
        elif kind == "NodeLabel" and change.old != change.new:
            outdated = self.nodes_covered(*change)
        for name in outdated:
            self._node_views.pop(name, None)

    def node_view(self, name: str, statuses: PodStatuses) -> Json:
        if name not in self._node_views:
            node, used = self.nodes.get(name), self.pods.used.get(name, {})
            entries = [self.entries[pod.key] for pod in self.pods.on_node(name) if self.shows(pod.namespace)]
            entries.sort(key=lambda each: (not each.pod.ours, each.owner, _natural(each.pod.name)))
            offered = node.allocatable if node else {}
            self._node_views[name] = {
                "name": name,
                "datacenter": node.attribute("node.datacenter") if node else None,
                "rack": (node.attribute(LABEL + self.rack_label) or None) if node else None,
                "state": _state(node) if node else "gone" if self.nodes_known else "unknown",
                "simulated": bool(node and node.simulated),
                **{key: _gauge(key, used.get(key, 0), offered.get(key, 0)) for key in _GAUGES},
                "podCapacity": _pod_capacity(len(self.pods.on_node(name)), offered.get("pods", 0)),
                "taints": [format_taint(taint) for taint in node.taints] if node else [],
                "pods": [entry.to_json(statuses.of(entry.pod)) for entry in entries],
            }
        return self._node_views[name]

    def _blocked(self, statuses: PodStatuses) -> list[Json]:
        """List blocked work. A workload's status adds the pods that were never created, as when over quota."""
        counts, messages, pods = Counter[str](), dict[str, str](), dict[str, list[Json]]()
        for entry in sorted(self._waiting.values(), key=lambda each: _natural(each.pod.name)):
            if self.shows(entry.pod.namespace) and entry.waiting_message:
                counts[entry.owner] += 1
                messages.setdefault(entry.owner, entry.waiting_message)
                pods.setdefault(entry.owner, []).append(entry.to_json(statuses.of(entry.pod)))
        for workload in self.workloads.values():
            status, owner = workload.status, f"{workload.namespace}/{workload.kind.lower()}/{workload.name}"
            count = sum(group.get("blocked", 0) for group in status.get("groups") or ())
            if count and self.shows(workload.namespace):
                counts[owner] = max(count, counts[owner])
                said = (each.get("message", "") for each in status.get("conditions") or () if each["type"] == "Placed")
                messages.setdefault(owner, next(said, ""))
        return [
            {"workload": owner, "count": count, "message": messages[owner], "pods": pods.get(owner, [])}
            for owner, count in sorted(counts.items())
        ]


def _rollout(document: Json, key: Key) -> Json:
    spec, status = document["spec"], document["status"]
    return {
        "name": key[1],
        "workload": f"{key[0]}/{spec['workload']['kind'].lower()}/{spec['workload']['name']}",
        "version": spec["version"],
        "state": status["state"],
        "awaitingPromotion": bool(status.get("awaitingPromotion")),
        "message": status.get("message") or "",
        **{count: int(status.get(count) or 0) for count in _COUNTS},
    }


def _state(node: Node) -> str:
    if not node.ready:
        return "down"
    if node.availability == "drain":
        return "drain"
    return "ready" if node.available else "pause"


def _gauge(resource: str, requested: int, allocatable: int) -> Json:
    return {
        "requested": format_quantity(resource, requested),
        "allocatable": format_quantity(resource, allocatable) if allocatable else None,
        "percent": round(100 * requested / allocatable) if allocatable else None,
    }


def _pod_capacity(used: int, allocatable: int) -> Json:
    percent = round(100 * used / allocatable) if allocatable else None
    return {"used": used, "allocatable": allocatable or None, "percent": percent}


def _natural(name: str | None) -> tuple[bool, str, str]:
    """Return a sort key that puts worker-2 before worker-10, and None last."""
    return name is None, re.sub(r"\d+", lambda digits: digits[0].zfill(12), name or ""), name or ""
