"""Finds the nodes that could be emptied and powered down.

They are taken away in turn, the emptiest first, and put back if their pods would be worse off elsewhere. While that
goes well, more are taken at a time. A node is kept only once it has failed by itself.
"""

from collections import Counter, defaultdict, deque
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

_MOST_AT_A_TIME = 8  # With more, the pods pack less tightly, and fewer nodes are spare.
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
    waiting = deque(sorted(snapshot.nodes.values(), key=lambda node: (_fullness(snapshot, node), node.name)))
    at_a_time = 1
    while waiting:
        batch: list[Node] = []
        while waiting and len(batch) < at_a_time:
            pods = _to_move(snapshot, node := waiting.popleft())
            label = node_labels.get(node.name)
            if reason := _pinned_by(snapshot, node, pods) or _held_by_budget(snapshot, pods, label, now):
                result.needed[node.name] = reason
            else:
                batch.append(node)
        if not (reason := _take_away(snapshot, batch, shares, now)):
            result.spare += [node.name for node in batch]
            at_a_time = min(2 * at_a_time, _MOST_AT_A_TIME)
            continue
        for node in batch:
            snapshot.put(node_documents[node.name])
        if len(batch) == 1:
            result.needed[batch[0].name] = reason
        else:
            waiting.extendleft(reversed(batch))
        at_a_time = max(len(batch) // 4, 1)
    result.shifts = shifts_between(before, (pod for pod in snapshot.pods if pod.ours and not pod.daemon))
    return result


def _to_move(snapshot: Snapshot, node: Node) -> list[Pod]:
    return [pod for pod in snapshot.pods.on_node(node.name) if not pod.daemon and not pod.deleting]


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
        self._workloads, self._nodes = snapshot.workloads, dict(snapshot.nodes)  # Also those that are taken away.
        self._counts: defaultdict[_SpreadKey, Counter[_Domain]] = defaultdict(Counter)
        for workload in snapshot.workloads.values():
            for pod in snapshot.pods_of(workload):
                if pod.node in snapshot.nodes and pod.holds_room and not pod.deleting:
                    for key, domain in _domains(workload, pod, snapshot.nodes[pod.node]):
                        self._counts[key][domain] += 1

    def changed_by(self, old: list[Pod], new: list[Pod]) -> Spread | None:
        """Return a spread whose shares would change, if the new pods took the place of the old."""
        after = self._after(old, new)
        changed = (key[2] for key in after if _shares(key[2], after[key]) != _shares(key[2], self._counts[key]))
        return next(changed, None)

    def accept(self, old: list[Pod], new: list[Pod]) -> None:
        self._counts.update(self._after(old, new))

    def _after(self, old: list[Pod], new: list[Pod]) -> dict[_SpreadKey, Counter[_Domain]]:
        after = {}
        for pods, sign in ((old, -1), (new, 1)):
            for pod in sorted(pods, key=lambda pod: pod.record.group):
                for key, domain in _domains(self._workloads[pod.owner], pod, self._nodes[pod.node]):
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


def _take_away(snapshot: Snapshot, nodes: list[Node], shares: _SpreadShares, now: float) -> str:
    """Remove the nodes, and place their pods elsewhere. If that cannot be done, put the pods back and return why."""
    pods = [pod for node in nodes for pod in _to_move(snapshot, node)]
    by_owner: defaultdict[str, list[Pod]] = defaultdict(list)
    for pod in pods:
        by_owner[pod.owner].append(pod)
        simulation.finish(snapshot, pod)
    for node in nodes:
        snapshot.remove("Node", "", node.name)
    arrived: list[Pod] = []
    for workload in in_operator_order(snapshot.workloads[uid] for uid in by_owner):
        plan, reason = evaluate(snapshot, workload, now), ""
        placed = [placement.pod for placement in plan.place if not placement.waits_for]
        if plan.blocked:
            reason = f"would be blocked: {plan.blocked[0].message}"
        elif plan.stop or len(placed) != len(by_owner[workload.uid]):
            reason = "has pods that are starting or stopping"
        elif spread := shares.changed_by(by_owner[workload.uid], placed):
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
    shares.accept(pods, arrived)
    for pod in [pod for node in nodes for pod in snapshot.pods.on_node(node.name)]:
        simulation.finish(snapshot, pod)
    return ""


def _add(snapshot: Snapshot, pods: list[Pod]) -> None:
    for pod in pods:
        charge_quotas(snapshot, pod, 1)
        snapshot.pods.put(pod)
