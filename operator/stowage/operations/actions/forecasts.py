"""Forecasts what an action does to pods, with the preview that `stowage plan` uses. Nothing here reads or writes."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from stowage.cluster.snapshot import Snapshot
from stowage.model.pod import Pod
from stowage.model.workloads.workload import Workload
from stowage.operations.nodes.status import count_unmanaged, node_view, pods_to_drain
from stowage.operations.planning.forecasts import title_of
from stowage.operations.views import View
from stowage.operations.wording import plural
from stowage.whatif import simulation
from stowage.whatif.forecast import in_operator_order
from stowage.whatif.preview import Preview, preview

_CUT_SHORT = "only the first part of this long change is counted"


class Move(View):
    verb: Literal["start", "stop", "evict", "move"]
    name: str
    node: str | None = None
    to: str | None = None


class PodCounts(View):
    place: int = 0
    stop: int = 0
    preempt: int = 0
    blocked: int = 0


class Forecast(NamedTuple):
    pods: PodCounts | None
    moves: list[Move]
    warnings: list[str]
    effects: tuple[str, ...] = ()


def private_copy(original: Snapshot) -> Snapshot:
    """Return a snapshot to try a change on. It shares the objects, which are never changed in place."""
    snapshot = Snapshot(scheduler_config=original.scheduler_config)
    for kind, scopes in original.store.by_kind.items():
        for namespace, objects in scopes.items():
            for name, value in objects.items():
                snapshot.update(kind, namespace, name, value)
    for pod in original.pods:
        snapshot.pods.put(pod)
    return snapshot


def forecast_workload(snapshot: Snapshot, workload: Workload, now: float) -> Forecast:
    result = preview(snapshot, workload, now)
    moves = [Move(verb="start", name=each.pod.name, node=each.node) for each in result.place]
    moves += [Move(verb="stop", name=each.pod.name, node=each.pod.node or None) for each in result.stop]
    warnings = [*_blocked(workload, result), *result.warnings, *[_CUT_SHORT] * result.cut_short]
    return Forecast(_counts([result]), [*_evictions(result), *moves], warnings, tuple(_stages(result)))


def forecast_drain(snapshot: Snapshot, node: str, now: float) -> Forecast:
    """Say where each pod of a draining node goes."""
    pods = list(snapshot.pods.on_node(node))
    leaving = [pod for pod in pods_to_drain(node_view({}, snapshot.nodes[node], []), pods) if not pod.deleting]
    owners = {owner.uid: owner for pod in leaving if (owner := snapshot.owner_of(pod))}
    results = [(each, _preview_settled(snapshot, each, now)) for each in in_operator_order(owners.values())]
    targets = {_slot(each.uid, new.pod): new.node for each, result in results for new in result.place}
    unfinished = {each.uid for each, result in results if result.cut_short and not result.blocked}
    moves = []
    for pod in leaving:
        target = targets.get(_slot(pod.owner, pod))
        is_moved = target or (pod.owner in unfinished and not pod.record.node)
        moves.append(Move(verb="move" if is_moved else "stop", name="/".join(pod.key), node=node, to=target))
    moves.sort(key=lambda move: (move.verb == "move", move.name))
    counts = _counts(result for _, result in results)
    counts.place, counts.stop = sum(move.verb == "move" for move in moves), len(moves)
    warnings = [text for workload, result in results for text in _blocked(workload, result)]
    warnings += [f"{title_of(each)}: {text}" for each, result in results for text in result.first.transient_warnings]
    warnings += ["a pod that has nowhere to go stays until the deadline"] * bool(counts.blocked)
    if others := count_unmanaged(pods):
        warnings.append(f"it keeps {plural(others, 'pod')} that Stowage does not manage; `kubectl drain` moves those")
    warnings += [_CUT_SHORT] * any(result.cut_short for _, result in results)
    return Forecast(counts, [move for _, result in results for move in _evictions(result)] + moves, warnings)


def _preview_settled(snapshot: Snapshot, workload: Workload, now: float) -> Preview:
    """Preview as if the pods that are starting were healthy already. No pod moves until they are."""
    groups = (group for revision in snapshot.revisions(workload) for group in revision.spec.groups)
    since = now - max((group.migrate.min_healthy_time for group in groups), default=0.0) - 2
    for pod in snapshot.pods_of(workload):
        is_new = pod.ready and max(pod.readiness_since or 0.0, pod.running_since or 0.0) > since
        if pod.node and (is_new or pod.phase == "Pending"):
            simulation.start(snapshot, pod, since)
    return preview(snapshot, workload, now)


def _slot(owner: str, pod: Pod) -> tuple[object, ...]:
    return owner, pod.record.group, pod.record.slot, pod.canary


def _stages(result: Preview) -> Iterator[str]:
    """Say what a new version waits for, since the pods that are counted are those of its whole rollout."""
    if result.needs_promotion:
        yield "The new version starts with canaries, and waits for promotion."
    if result.stages and (steps := result.stages.steps):
        approval = ", and waits for approval" * any(step.approve for step in steps)
        yield f"The new version goes through {plural(max(step.step for step in steps), 'step')}{approval}."


def _counts(results: Iterable[Preview]) -> PodCounts:
    counts = PodCounts()
    for result in results:
        counts.place += len(result.place)
        counts.stop += len(result.stop)
        counts.preempt += len(result.preempt)
        counts.blocked += sum(each.count for each in result.blocked)
    return counts


def _evictions(result: Preview) -> list[Move]:
    return [Move(verb="evict", name="/".join(each.pod.key), node=each.pod.node) for each in result.preempt]


def _blocked(workload: Workload, result: Preview) -> list[str]:
    return [
        f"no room for {plural(each.count, 'pod')} of {title_of(workload)}: {each.message}" for each in result.blocked
    ]
