"""Decides whether a change could help blocked work. If it could not, that work is not evaluated.

Each node is recorded under the first filter that rejected it, so a change helps only if it may lift that filter.
"""

import math
from bisect import bisect_left
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from stowage.api import names
from stowage.cluster.node_table import NodeTable
from stowage.cluster.port_index import PortIndex
from stowage.cluster.snapshot import Snapshot
from stowage.model.node import Node
from stowage.model.pod import Pod
from stowage.model.selectors import Labels, Selector, matches
from stowage.scheduler.placement.claims.sharing import SHARED_CLAIM
from stowage.scheduler.placement.filters import eligibility
from stowage.scheduler.placement.filters.inter_pod import reaches
from stowage.scheduler.plan import Blocked

_BY_OTHER_PODS = ("pod-affinity", "pod-anti-affinity", "topology-spread")
_BY_STORAGE = ("volume", "attach-limit", SHARED_CLAIM)
# These differ among the pods that one Blocked stands for.
_PER_POD_LABELS = (names.INDEX_LABEL, names.TRACK_LABEL)


class Need(NamedTuple):
    """The requests and priority that many blocked pods share. One check of freed room then serves them all."""

    requests: frozenset[tuple[str, int]]
    priority: int

    @classmethod
    def of(cls, blocked: Blocked) -> "Need":
        return cls(frozenset(blocked.shape.requests.items()), blocked.factory.spec.priority)


class ChangedNodes:
    """Nodes that have joined or changed, prepared to be checked against any number of blocked pods."""

    def __init__(self, nodes: Iterable[Node]) -> None:
        self._table = NodeTable(nodes, {})

    def could_help(self, blocked: Blocked) -> bool:
        table = self._table
        if not (table.nodes and blocked.lacks_node):
            return False
        if SHARED_CLAIM in blocked.codes:
            return True
        suits = eligibility.passing(table, eligibility.node_filters(table, blocked.factory.group, blocked.shape))
        for resource, amount in blocked.shape.requests.items():
            suits &= table.allocatable(resource) >= amount
        return bool(suits.any())


class ArrivedPods:
    """Pods that have got a node or new labels. Those that look alike to a selector are kept only once."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._pods: dict[tuple[str, frozenset[tuple[str, str]]], Pod] = {}

    def __bool__(self) -> bool:
        return bool(self._pods)

    def add(self, pod: Pod) -> None:
        labels = frozenset(label for label in pod.labels.items() if label[0] not in _PER_POD_LABELS)
        self._pods[pod.namespace, labels] = pod

    def could_help(self, blocked: Blocked) -> bool:
        pods = self._pods.values()
        if "pod-affinity" in blocked.codes and any(self._attracts(blocked, pod) for pod in pods):
            return True
        return "topology-spread" in blocked.codes and any(_counts_for_spread(blocked, pod) for pod in pods)

    def _attracts(self, blocked: Blocked, pod: Pod) -> bool:
        return all(
            reaches(self._snapshot, term, pod.namespace) and _may_match(term.selector, pod.labels)
            for term in blocked.shape.affinity
        )


class FreedRoom:
    """Room that has come free on a node, because the pod `gone` has left or else because a hold has ended."""

    def __init__(self, snapshot: Snapshot, node: Node, gone: Pod | None = None) -> None:
        self._snapshot, self._node, self._gone = snapshot, node.name, gone
        used = snapshot.pods.used.get(node.name, {})
        self._free = {name: node.allocatable.get(name, 0) - used.get(name, 0) for name in {*node.allocatable, *used}}

    def could_help(self, blocked: Blocked) -> bool:
        gone, node, codes = self._gone, self._node, blocked.codes
        if SHARED_CLAIM in codes:
            return True  # Any node may now have room for all who share the claim.
        if gone and _was_in_the_way(self._snapshot, blocked, gone):
            return True
        if "port" in codes and _node_rejected_for(blocked, node, "port"):
            return gone is None or PortIndex(blocked.shape.ports).first_clash(gone.shape.ports) is not None
        return "resources" in codes and self._could_fit(blocked) and _node_rejected_for(blocked, node, "resources")

    def may_meet(self, need: Need) -> bool:
        """Whether the room could suit such pods. If not, it can help only `owners` and pods that depend on others."""
        fits = all(amount <= self._free.get(name, 0) for name, amount in need.requests)
        return fits or _outranks(self._snapshot, need.priority, self._lowest_priority)

    @cached_property
    def owners(self) -> set[str]:
        return {pod.owner for pod in self._snapshot.pods.on_node(self._node)}

    @cached_property
    def _lowest_priority(self) -> float:
        owners = map(self._snapshot.workloads.get, self.owners)
        return min((owner.spec.priority for owner in owners if owner and owner.spec), default=math.inf)

    def _could_fit(self, blocked: Blocked) -> bool:
        """Whether the pod fits now, or in place of the pods that it may replace or preempt."""
        snapshot, free, requests = self._snapshot, self._free, blocked.shape.requests
        lacking = {name: lack for name, amount in requests.items() if (lack := amount - free.get(name, 0)) > 0}
        if not lacking:
            return True
        is_there = blocked.factory.workload.uid in self.owners
        if not (is_there or _is_within_reach(snapshot, blocked, self._lowest_priority)):
            return False
        pods = snapshot.pods.on_node(self._node)
        could_go = [pod for pod in pods if _is_outgoing(blocked, pod) or _could_be_victim(snapshot, blocked, pod)]
        if could_go:
            could_go = list({pod.key: pod for pod in (*could_go, *(pod for pod in pods if pod.deleting))}.values())
        return all(sum(pod.shape.requests.get(name, 0) for pod in could_go) >= lack for name, lack in lacking.items())


def depends_on_other_pods(blocked: Blocked) -> bool:
    """Whether other pods block it by more than the resources that they take."""
    return _rejected_for(blocked, *_BY_OTHER_PODS, *_BY_STORAGE, "cap", "port")


def topology_could_help(blocked: Blocked) -> bool:
    """Whether a change to any node or namespace could help, by moving the counts of a topology domain."""
    return _rejected_for(blocked, *_BY_OTHER_PODS, "cap")


def storage_could_help(blocked: Blocked) -> bool:
    return _rejected_for(blocked, *_BY_STORAGE)


def preemption_could_help(snapshot: Snapshot, blocked: Blocked, priority: int) -> bool:
    """Whether it could help that work of this priority may now be preempted."""
    return _is_within_reach(snapshot, blocked, priority) and _rejected_for(
        blocked, "resources", "port", "pod-anti-affinity"
    )


def _rejected_for(blocked: Blocked, *codes: str) -> bool:
    return not blocked.codes.isdisjoint(codes)


def _node_rejected_for(blocked: Blocked, node: str, code: str) -> bool:
    lists = (rejection.nodes for rejection in blocked.rejections if rejection.code == code)
    return any(nodes[(at := bisect_left(nodes, node)) : at + 1] == (node,) for nodes in lists)


def _is_within_reach(snapshot: Snapshot, blocked: Blocked, priority: float) -> bool:
    return _outranks(snapshot, blocked.factory.spec.priority, priority)


def _outranks(snapshot: Snapshot, priority: int, other: float) -> bool:
    return snapshot.scheduler_config.preemption and other <= priority - snapshot.scheduler_config.preemption_gap


def _was_in_the_way(snapshot: Snapshot, blocked: Blocked, gone: Pod) -> bool:
    """Whether the pod blocked it by a rule that reaches beyond one node."""
    if (gone.shape.claims or gone.shape.inline_disks) and storage_could_help(blocked):
        return True
    if gone.owner == blocked.factory.workload.uid and _rejected_for(blocked, "cap"):
        return True
    shape = blocked.shape
    if not (shape.affinity or shape.anti_affinity or shape.topology_spreads or gone.shape.anti_affinity):
        return False
    # A replacement's rules are tried without its old pod, but its rejections are recorded with that pod in place.
    replaces = any(_is_outgoing(blocked, pod) for pod in snapshot.pods.on_node(gone.node))
    if not (replaces or _rejected_for(blocked, *_BY_OTHER_PODS, "cap", "port")):
        return False
    namespace, labels = blocked.factory.workload.namespace, blocked.labels
    terms = [(term, gone.namespace, gone.labels) for term in shape.affinity + shape.anti_affinity]
    terms += [(term, namespace, labels) for term in gone.shape.anti_affinity]
    if any(reaches(snapshot, term, where) and _may_match(term.selector, whose) for term, where, whose in terms):
        return True
    return _counts_for_spread(blocked, gone)


def _counts_for_spread(blocked: Blocked, pod: Pod) -> bool:
    return pod.namespace == blocked.factory.workload.namespace and any(
        rule.required and _may_match(rule.selector, pod.labels) for rule in blocked.shape.topology_spreads
    )


def _may_match(selector: Selector, labels: Labels) -> bool:
    return matches(tuple(rule for rule in selector if rule.key not in _PER_POD_LABELS), labels)


def _is_outgoing(blocked: Blocked, pod: Pod) -> bool:
    factory = blocked.factory
    return pod.owner == factory.workload.uid and (pod.deleting or pod.version != factory.version)


def _could_be_victim(snapshot: Snapshot, blocked: Blocked, pod: Pod) -> bool:
    owner, namespace = snapshot.owner_of(pod), blocked.factory.workload.namespace
    if not (owner and owner.spec and _is_within_reach(snapshot, blocked, owner.spec.priority)):
        return False
    return pod.namespace == namespace or snapshot.namespace_labels(namespace).get(names.PREEMPT_OTHERS_LABEL) == "true"
