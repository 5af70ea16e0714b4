"""Finds the nodes that could be emptied and powered down.

Each is taken away in turn, the emptiest first, and put back if its pods would be worse off elsewhere.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

from stowage.api.names import Json
from stowage.cluster.simulated_writes import charge_quotas
from stowage.cluster.snapshot import Snapshot
from stowage.model.node import Node
from stowage.model.pod import Key, Pod
from stowage.model.selectors import matches
from stowage.model.workloads.spec import Spread
from stowage.model.workloads.workload import Workload
from stowage.scheduler.evaluate import evaluate
from stowage.whatif import simulation
from stowage.whatif.forecast import Shift, healthy_since, in_operator_order, shifts_between

_Domain = tuple[str | None, ...]
_SpreadKey = tuple[str, str, Spread]  # With the workload's UID and the group.


@dataclass
class Compaction:
    spare: list[str] = field(default_factory=list)  # All of these could go together.
    needed: dict[str, str] = field(default_factory=dict)  # Each with the reason.
    shifts: list[Shift] = field(default_factory=list)


def compact(snapshot: Snapshot, documents: Collection[Json], now: float) -> Compaction:
    """Find the spare nodes, and take them out of the snapshot, which was made of `documents`."""
    node_documents, node_labels = (
        {each["metadata"]["name"]: each for each in documents if each["kind"] == kind} for kind in ("Node", "NodeLabel")
    )
    snapshot.scheduler_config = replace(snapshot.scheduler_config, preemption=False)
    before, result = [pod for pod in snapshot.pods if pod.ours and not pod.daemon], Compaction()
    shares = _SpreadShares(snapshot)
    for node in sorted(snapshot.nodes.values(), key=lambda node: (_fullness(snapshot, node), node.name)):
        pods = [pod for pod in snapshot.pods.on_node(node.name) if not pod.daemon and not pod.deleting]
        reason = _pinned_by(snapshot, node, pods) or _held_by_budget(snapshot, pods, node_labels.get(node.name), now)
        if not reason:
            snapshot.remove("Node", "", node.name)
            if reason := _move_off(snapshot, node, pods, shares, now):
                snapshot.put(node_documents[node.name])
        if reason:
            result.needed[node.name] = reason
        else:
            result.spare.append(node.name)
            for pod in list(snapshot.pods.on_node(node.name)):
                simulation.finish(snapshot, pod)
    result.shifts = shifts_between(before, (pod for pod in snapshot.pods if pod.ours and not pod.daemon))
    return result


def _fullness(snapshot: Snapshot, node: Node) -> tuple[bool, float]:
    pods, used = snapshot.pods.on_node(node.name), snapshot.pods.used.get(node.name, {})
    shares = (used.get(resource, 0) / size for resource, size in node.allocatable.items() if size)
    return any(not pod.daemon for pod in pods), max(shares, default=0.0)


def _pinned_by(snapshot: Snapshot, node: Node, pods: Collection[Pod]) -> str:
    if node.attribute("node.role") == "manager":
        return "it is a manager"
    for pod in sorted(pods, key=lambda pod: pod.key):
        workload, name = snapshot.owner_of(pod), f"{pod.namespace}/{pod.name}"
        if workload is None:
            return f"{name} is not Stowage's to move"
        if workload.spec is None or pod.record.group not in workload.spec.by_name:
            return f"{name} has no valid spec to be made again from"
        if workload.spec.to_completion:
            return f"{name} is batch work that has not ended"
        if pod.shape.disk or any(use.writable for use in pod.shape.claims):
            return f"{name} writes to a claim or a sticky disk"
    return ""


def _held_by_budget(snapshot: Snapshot, pods: Collection[Pod], node_label: Json | None, now: float) -> str:
    """Return why a disruption budget would refuse to let a drain evict one of these pods of one node.

    A drain takes as long as it needs, so a budget that allows one eviction at a time allows them all.
    """
    exhausted: dict[Key, str] = {}
    for pod in sorted(pods, key=lambda pod: pod.key):
        # The API server asks no budget about a pod that has not started.
        budgets = snapshot.budgets(pod.namespace) if pod.phase != "Pending" else []
        covering, name = [each for each in budgets if matches(each.selector, pod.labels)], f"{pod.namespace}/{pod.name}"
        if len(covering) > 1:
            listed = ", ".join(each.name for each in covering)
            return f"{name} cannot be evicted, as several disruption budgets cover it: {listed}"
        for budget in covering:
            if not (budget.allowed or (budget.unready_evictable and not pod.ready)):
                exhausted[pod.key] = f"the disruption budget {budget.name} allows no eviction of {name}"
                if not budget.is_met:
                    return exhausted[pod.key]
    # A budget that is just met allows an eviction once the replacement is ready, if that starts first.
    held = [pod for pod in pods if pod.key in exhausted]
    if held and (first := sorted(_evicted_at_once(snapshot, held, node_label, now) & exhausted.keys())):
        return f"{exhausted[first[0]]}, which must stop before its replacement starts"
    return ""


def _evicted_at_once(snapshot: Snapshot, pods: list[Pod], node_label: Json | None, now: float) -> set[Key]:
    """Return the pods that a drain of their node would evict before they are replaced."""
    name = pods[0].node
    spec = ((node_label or {}).get("spec") or {}) | {"availability": "drain"}
    snapshot.put({"kind": "NodeLabel", "metadata": {"name": name}, "spec": spec})
    plans = [evaluate(snapshot, snapshot.workloads[uid], now) for uid in {pod.owner for pod in pods}]
    if node_label:
        snapshot.put(node_label)
    else:
        snapshot.remove("NodeLabel", "", name)
    return {stop.pod.key for plan in plans for stop in plan.stop if stop.evict}


class _SpreadShares:
    """Counts each group's pods in the domains of its spreads, as the moves that have been accepted leave them."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._counts: defaultdict[_SpreadKey, Counter[_Domain]] = defaultdict(Counter)
        for workload in snapshot.workloads.values():
            for pod in snapshot.pods_of(workload):
                if pod.node in snapshot.nodes and pod.holds_room and not pod.deleting:
                    for key, domain in _domains(workload, pod, snapshot.nodes[pod.node]):
                        self._counts[key][domain] += 1

    def changed_by(self, source: Node, placed: list[Pod]) -> Spread | None:
        """Return a spread whose shares would change, if these pods came from `source`."""
        after = self._after(source, sorted(placed, key=lambda pod: pod.record.group))
        changed = (key[2] for key in after if _shares(key[2], after[key]) != _shares(key[2], self._counts[key]))
        return next(changed, None)

    def accept(self, source: Node, placed: list[Pod]) -> None:
        self._counts.update(self._after(source, placed))

    def _after(self, source: Node, placed: list[Pod]) -> dict[_SpreadKey, Counter[_Domain]]:
        after = {}
        for pod in placed:
            for node, sign in ((source, -1), (self._snapshot.nodes[pod.node], 1)):
                for key, domain in _domains(self._snapshot.workloads[pod.owner], pod, node):
                    if key not in after:
                        after[key] = self._counts[key].copy()
                    after[key][domain] += sign
        return after


def _domains(workload: Workload, pod: Pod, node: Node) -> Iterator[tuple[_SpreadKey, _Domain]]:
    group = workload.spec.by_name.get(pod.record.group) if workload.spec else None
    for spread in dict.fromkeys(group.spreads) if group else ():
        yield (workload.uid, pod.record.group, spread), tuple(node.attribute(level.key) for level in spread.path)


def _shares(spread: Spread, counts: Counter[_Domain]) -> Counter[tuple[object, int]]:
    """Summarize a spread, so that values with equal shares compare equal: 2/1/1 is as good as 1/2/1."""
    return Counter((domain if spread.targets else domain[-1] is None, n) for domain, n in counts.items() if n)


def _move_off(snapshot: Snapshot, node: Node, pods: list[Pod], shares: _SpreadShares, now: float) -> str:
    """Place a node's pods elsewhere. If that cannot be done, leave them as they were and return why."""
    for pod in pods:
        simulation.finish(snapshot, pod)
    arrived: list[Pod] = []
    for workload in in_operator_order(snapshot.workloads[uid] for uid in {pod.owner for pod in pods}):
        plan, reason = evaluate(snapshot, workload, now), ""
        placed = [placement.pod for placement in plan.place if not placement.waits_for]
        if plan.blocked:
            reason = f"would be blocked: {plan.blocked[0].message}"
        elif plan.stop or len(placed) != sum(pod.owner == workload.uid for pod in pods):
            reason = "has pods that are starting or stopping"
        elif spread := shares.changed_by(node, placed):
            reason = f"would change its spread over {spread.path[-1]}"
        if reason:
            for pod in arrived:
                simulation.finish(snapshot, pod)
            _add(snapshot, pods)
            return f"{workload.namespace}/{workload.name} {reason}"
        # A drain waits until each replacement is healthy.
        since = healthy_since(snapshot, workload, now)
        _add(snapshot, [simulation.started(pod, since) for pod in placed])
        arrived += placed
    shares.accept(node, arrived)
    return ""


def _add(snapshot: Snapshot, pods: list[Pod]) -> None:
    for pod in pods:
        charge_quotas(snapshot, pod, 1)
        snapshot.pods.put(pod)
