"""Forecasts where pods end up after a change, by running the scheduler on a private snapshot.

The clock stands still. Instead, whatever only takes time is taken as done: pods stop at once, new ones are healthy at
once, and reschedule delays are over.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from typing import NamedTuple

from stowage.api import names
from stowage.cluster.simulated_writes import charge_quotas, set_status
from stowage.cluster.snapshot import Snapshot
from stowage.errors import StowageError
from stowage.model.pod import Key, Pod
from stowage.model.workloads.workload import Workload
from stowage.scheduler.evaluate import evaluate
from stowage.scheduler.guests import evaluate_guests
from stowage.scheduler.plan import Blocked, Plan, Stop
from stowage.whatif import simulation

MOST_PASSES = 10  # Of one `stowage rebalance`.
_LONG_AGO = 1e8  # Longer than any delay.
_STEPS_PER_POD = 10
_MOST_ROUNDS = 100  # Preemption only goes down the priorities, of which there are this many.


class Shift(NamedTuple):
    """A pod that moves. Without `old` it only starts, and without `new` it only stops."""

    old: Pod | None
    new: Pod | None

    @property
    def pod(self) -> Pod:
        pod = self.old or self.new
        assert pod
        return pod


@dataclass
class Forecast:
    shifts: list[Shift] = field(default_factory=list)
    stops: dict[Key, Stop] = field(default_factory=dict)  # Also the preemptions.
    plans: dict[str, Plan] = field(default_factory=dict)  # The last of each workload and each owner of guests.
    passes: dict[str, Plan] = field(default_factory=dict)  # Each workload's plan that ended its last rebalance.
    unaccounted: list[Pod] = field(default_factory=list)  # They need a node, and Stowage does not give them one.
    warnings: list[str] = field(default_factory=list)

    @property
    def blocked(self) -> list[Blocked]:
        return [blocked for plan in self.plans.values() for blocked in plan.blocked]

    def cause_of(self, shift: Shift) -> str:
        stop = shift.old and self.stops.get(shift.old.key)
        return stop.cause if stop else ""


def in_operator_order(workloads: Iterable[Workload]) -> list[Workload]:
    return sorted(workloads, key=lambda w: (-(w.spec.priority if w.spec else 0), w.created, w.namespace, w.name))


def after_losing(snapshot: Snapshot, nodes: Collection[str], now: float) -> Forecast:
    """Forecast the loss of these nodes. They and their pods are known to be gone, so every pod may be replaced."""
    before, forecast = [pod for pod in snapshot.pods if pod.ours], Forecast()
    for name in nodes:
        snapshot.remove("Node", "", name)
    for pod in sorted(snapshot.pods, key=lambda pod: pod.key):
        if pod.finished or pod.node in snapshot.nodes:
            continue
        if pod.node:
            _lose(snapshot, pod, forecast)
        elif not (pod.ours or pod.daemon or pod.deleting):
            forecast.unaccounted.append(pod)
    owner_keys = sorted({pod.controller for pod in snapshot.pods if pod.guest is not None and not pod.node})
    _settle(snapshot, [w.uid for w in in_operator_order(snapshot.workloads.values())] + owner_keys, now, forecast)
    forecast.shifts = shifts_between(before, (pod for pod in snapshot.pods if pod.ours))
    return forecast


def after_rebalancing(snapshot: Snapshot, workloads: Iterable[Workload], token: str, now: float) -> Forecast:
    """Forecast a rebalance. It repeats until nothing moves, as one workload may make room for another."""
    before, forecast = [pod for pod in snapshot.pods if pod.ours], Forecast()
    uids = [workload.uid for workload in in_operator_order(workloads)]
    for number in range(MOST_PASSES):
        stopped = len(forecast.stops)
        forecast.passes.clear()
        for workload in [snapshot.workloads[uid] for uid in uids]:
            asking = {**workload.annotations, names.REBALANCE_ANNOTATION: f"{token}-{number}"}
            set_status(snapshot, replace(workload, annotations=asking), workload.status)
        _settle(snapshot, uids, now, forecast)
        if len(forecast.stops) == stopped:
            break
    shifts = moves_between(before, [pod for pod in snapshot.pods if pod.ours])
    forecast.shifts = [shift for shift in shifts if forecast.cause_of(shift) == "move"]
    return forecast


def moves_between(before: Collection[Pod], after: Collection[Pod]) -> list[Shift]:
    """Return the pods that have moved. That includes a move under way at the start, if its old pod has gone."""
    staying = {pod.key for pod in after if not pod.deleting}
    left = {pod.key for pod in before if pod.holds_room and not pod.deleting} - staying
    settled = (pod for pod in before if (pod.namespace, pod.record.replaces) not in left)
    return [shift for shift in shifts_between(settled, after) if shift.old and shift.new]


def shifts_between(before: Iterable[Pod], after: Iterable[Pod]) -> list[Shift]:
    old, new = ({(p.key, p.node): p for p in pods if p.holds_room and not p.deleting} for pods in (before, after))
    groups: defaultdict[tuple[str, ...], tuple[list[Pod], list[Pod]]] = defaultdict(lambda: ([], []))
    for side, (these, others) in enumerate(((old, new), (new, old))):
        for pod in (these[place] for place in sorted(these.keys() - others.keys())):
            guest = pod.name if pod.guest is not None else ""
            groups[pod.namespace, pod.workload_name, pod.owner, pod.record.group, pod.record.node, guest][side].append(
                pod
            )
    return [
        shift for key in sorted(groups) for shift in sorted(_paired(*groups[key]), key=lambda s: s.pod.record.index)
    ]


def _paired(gone: list[Pod], come: list[Pod]) -> Iterator[Shift]:
    """Pair old pods with new ones, by index where possible. An empty slot may be refilled under a lower index."""
    unpaired: list[Pod] = []
    by_index: defaultdict[int, list[Pod]] = defaultdict(list)
    for pod in come:
        by_index[pod.record.index].append(pod)
    for pod in gone:
        if successors := by_index[pod.record.index]:
            yield Shift(pod, successors.pop())
        else:
            unpaired.append(pod)
    yield from map(Shift._make, zip_longest(unpaired, [pod for pods in by_index.values() for pod in pods]))


def _lose(snapshot: Snapshot, pod: Pod, forecast: Forecast) -> None:
    simulation.finish(snapshot, pod)
    if pod.daemon or pod.deleting:
        return
    if pod.guest is not None and pod.controller != f"{pod.namespace}/{pod.uid}":
        # Its owner makes another like it.
        charge_quotas(snapshot, pod, 1)
        snapshot.pods.put(pod._replace(node="", phase="Pending", ready=False))
    elif not (workload := snapshot.owner_of(pod)):
        forecast.unaccounted.append(pod)
    elif workload.spec and (group := workload.spec.by_name.get(pod.record.group)):
        replaces = group.disconnect.replace
        if replaces is False or (replaces is None and any(use.writable for use in pod.shape.claims)):
            what = f"{workload.kind.lower()}/{workload.name} in {workload.namespace}: group {group.name}"
            forecast.warnings.append(f"{what} is replaced only once its lost pods are known to be gone")


def _settle(snapshot: Snapshot, keys: list[str], now: float, forecast: Forecast) -> None:
    for pod in list(snapshot.pods.terminating()):
        simulation.finish(snapshot, pod)
    for pod in [pod for pod in snapshot.pods if pod.owner and pod.phase == "Failed" and not pod.deleting]:
        _end_delay(snapshot, pod)
    for _ in range(_MOST_ROUNDS):
        # Room that one gives up may serve another that had its turn before.
        if not sum(_run_to_rest(snapshot, key, now, forecast) for key in keys):
            return
    raise StowageError("the workloads do not come to rest in the simulation")


def _run_to_rest(snapshot: Snapshot, key: str, now: float, forecast: Forecast) -> bool:
    """Evaluate one workload until nothing changes. Return whether any pod started or stopped."""
    steps, acted = 0, False
    while True:
        workload = snapshot.workloads.get(key)
        plan = _step(snapshot, workload, now) if workload else _place_guests(snapshot, key, now)
        earlier, forecast.plans[key] = forecast.plans.get(key), plan
        if workload and plan.rebalanced != (workload.status.get("rebalanced") or ""):
            forecast.passes[key] = plan
        forecast.stops.update((stop.pod.key, stop) for stop in plan.stop + plan.preempt)
        if plan.place or plan.stop or plan.preempt:
            acted = True
        elif not (plan.revisions or plan.blocked) or (earlier and earlier.groups == plan.groups and steps):
            return acted
        if (steps := steps + 1) > _STEPS_PER_POD * (2 + sum(group.desired + group.pods for group in plan.groups)):
            raise StowageError(f"{plan.workload.name} does not come to rest in the simulation")


def healthy_since(snapshot: Snapshot, workload: Workload, now: float) -> float:
    """Return a time such that a pod which has been ready since then has nothing left to wait for."""
    groups = [group for revision in snapshot.revisions(workload) for group in revision.spec.groups]
    waits = (
        max(group.update.min_healthy_time + group.update.delay, group.migrate.min_healthy_time) for group in groups
    )
    return now - max(waits, default=0.0) - 2


def _step(snapshot: Snapshot, workload: Workload, now: float) -> Plan:
    since = healthy_since(snapshot, workload, now)
    for pod in snapshot.pods_of(workload):
        warming = pod.ready and max(pod.readiness_since or 0.0, pod.running_since or 0.0) > since
        if pod.node and (pod.phase == "Pending" or warming):
            simulation.start(snapshot, pod, since)
    plan = evaluate(snapshot, workload, now)
    simulation.carry_out(snapshot, plan, now)
    for pod in list(snapshot.pods.terminating()):
        simulation.finish(snapshot, pod)
    return plan


def _place_guests(snapshot: Snapshot, owner_key: str, now: float) -> Plan:
    plan = evaluate_guests(snapshot, owner_key, now)
    for placement in plan.place:
        snapshot.pods.put(placement.pod)
    # Pods whose rules cannot be read are the first that wait. The plan does not count them as blocked.
    placed = {placement.want.name for placement in plan.place}
    left = [each for each in plan.waiting if each.want.name not in placed]
    refused = left[: max(0, len(left) - sum(blocked.count for blocked in plan.blocked))]
    blocked = list(plan.blocked)
    for message, count in Counter(each.message for each in refused).items():
        want = next(each.want for each in refused if each.message == message)
        assert want.pod
        blocked.append(Blocked(want.record.group, count, message, (), want.factory, want.pod.shape))
    return replace(plan, blocked=blocked)


def _end_delay(snapshot: Snapshot, pod: Pod) -> None:
    def earlier(time: float | None) -> float:
        return time - _LONG_AGO if time else 0.0

    record = pod.record._replace(
        failed_at=earlier(pod.record.failed_at), retries=tuple(map(earlier, pod.record.retries))
    )
    times = {name: earlier(getattr(pod, name)) or None for name in ("bound_at", "finished_at", "disrupted_at")}
    simulation.change(snapshot, pod, record=record, created=earlier(pod.created), **times)
