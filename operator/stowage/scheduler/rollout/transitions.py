"""The rollout as a state machine.

running ⇄ paused, and from either: successful, failed, or cancelled by a newer version.
A running rollout with canaries is promoted once. All of this is stored on the version's revision.
"""

from collections.abc import Iterable
from dataclasses import replace
from math import inf

from stowage.api.units import format_duration
from stowage.model.workloads.revision import Rollout
from stowage.model.workloads.slots import SlotId, encode_slots
from stowage.model.workloads.workload import Deployment
from stowage.scheduler.context import Context
from stowage.scheduler.explanation import counted
from stowage.scheduler.rollout.progress import Progress, deadline
from stowage.scheduler.state.allocation import silent_majority
from stowage.scheduler.state.causes import first_cause
from stowage.scheduler.state.group import Fleet
from stowage.scheduler.versions import History

_PAUSES_KEPT = 20
# Of all groups, so that the state fits an annotation. Failures beyond these count for as long as their pods show them.
_FAILED_NODES_KEPT = 8000
# An evaluation that comes this long after it was due shows that no operator was running.
_ABSENCE = 60.0


def begin(history: History, fleets: list[Fleet]) -> Rollout:
    """Canaries need an old fleet to stand beside. A revert goes without, as its version has proved itself."""
    current = history.current
    groups = tuple(
        fleet.group.name
        for fleet in fleets
        if fleet.group.update.canary
        and not current.revert
        and any(seat.has_old_pod for seat in fleet.seats + fleet.parked)
    )
    return replace(current.rollout, canary_groups=groups, promoted=not groups)


def advance(context: Context, history: History, groups: list[Progress]) -> Rollout:
    rollout, deployment = history.current.rollout, context.snapshot.deployment(context.workload, history.current.number)
    if not rollout.active:
        return _stable_if_proven(rollout, groups)
    if deployment and deployment.fail:
        return _fail(history, rollout, "failed by hand", revert=True, by_hand=True)
    rollout = _track(context, history, _pause_or_resume(context, rollout, deployment), groups)

    for progress in groups:
        if cause := _failure(context, rollout, progress):
            return _fail(history, rollout, cause, revert=progress.fleet.group.update.auto_revert)
    if rollout.state == "paused":
        return rollout
    if not rollout.promoted:
        canaries = [progress for progress in groups if not progress.fleet.promoted]
        asked = (deployment and deployment.promote) or all(p.fleet.group.update.auto_promote for p in canaries)
        proven = all(progress.done for progress in canaries) and any(progress.healthy for progress in canaries)
        return replace(rollout, promoted=True) if asked and proven else rollout
    if all(progress.done for progress in groups):
        waiting = sum(progress.empty for progress in groups)
        message = f"all placed pods are healthy; {waiting} more fit nowhere" if waiting else "all pods are healthy"
        failures = sum(len(progress.failures) for progress in groups)
        message = f"{counted(failures, 'failure')}, within maxFailureRatio" if failures else message
        return rollout.ended(state="successful", message=message, stable=any(progress.healthy for progress in groups))
    return rollout


def awaits_person(rollout: Rollout, groups: list[Progress]) -> bool:
    canaries = [progress for progress in groups if not progress.fleet.promoted]
    return rollout.state == "running" and not rollout.promoted and all(progress.done for progress in canaries)


def describe(context: Context, rollout: Rollout, groups: list[Progress], deployment: Deployment | None) -> str:
    if not rollout.active:
        return rollout.message
    if rollout.state == "paused":
        return _hold_reason(context) or "paused"
    shown = groups if rollout.promoted else [progress for progress in groups if not progress.fleet.promoted]
    count = f"{sum(p.healthy for p in shown)} of {sum(p.desired for p in shown)}"
    if rollout.promoted:
        return f"{count} pods healthy{_silent_nodes(groups)}"
    if awaits_person(rollout, groups):
        return f"{count} canaries healthy; waiting for promotion"
    return (
        f"promotion refused: only {count} canaries healthy"
        if deployment and deployment.promote
        else f"{count} canaries healthy"
    )


def _silent_nodes(groups: list[Progress]) -> str:
    fleets = [progress.fleet for progress in groups]
    nodes = sorted({fleet.silent_node_of(seat) for fleet in fleets for seat in fleet.seats if seat.members} - {""})
    more = f" and {len(nodes) - 3} more" if len(nodes) > 3 else ""
    return f"; waiting for {', '.join(nodes[:3])}{more} to answer" if nodes else ""


def _hold_reason(context: Context) -> str:
    if context.stopped:
        return "paused while the workload is stopped"
    return "paused while most nodes are silent" if silent_majority(context.snapshot.table) else ""


def _pause_or_resume(context: Context, rollout: Rollout, deployment: Deployment | None) -> Rollout:
    asked = deployment.paused if deployment else rollout.paused_by_hand
    paused = asked or bool(_hold_reason(context))
    pauses = rollout.pauses
    if paused and rollout.state == "running":
        pauses = (*pauses, (context.now, 0.0))[-_PAUSES_KEPT:]
    elif not paused and rollout.state == "paused":
        pauses = (*pauses[:-1], (pauses[-1][0], context.now))
    return replace(rollout, state="paused" if paused else "running", pauses=pauses, paused_by_hand=asked)


def _track(context: Context, history: History, rollout: Rollout, groups: list[Progress]) -> Rollout:
    """A group's clock starts again with each pod that turns healthy. It stands still while there is nothing to do."""
    stable = history.last_stable
    replaces_a_group = stable is not None and not stable.spec.by_name.keys() <= history.current.spec.by_name.keys()
    proven = {progress.fleet.group.name: encode_slots(progress.proven) for progress in groups}
    clocks = {}
    for progress in groups:
        name = progress.fleet.group.name
        only_lacks_room = not progress.most_placed and not replaces_a_group
        held_up = progress.only_waits_for_nodes or context.outage(progress.fleet.factory)
        if not (progress.done or only_lacks_room or held_up):
            since = rollout.progress_at.get(name, context.now)
            clocks[name] = context.now if progress.gained or _waited_for_operator(rollout, progress, since) else since
    return replace(
        rollout,
        progress_at=clocks,
        proven={name: slots for name, slots in proven.items() if slots},
        most_placed={progress.fleet.group.name: progress.most_placed for progress in groups},
        failures={p.fleet.group.name: encode_slots(_failures_to_keep(p, len(groups))) for p in groups if p.failures},
    )


def _failures_to_keep(progress: Progress, groups: int) -> Iterable[SlotId]:
    return (
        sorted(progress.failures)[: _FAILED_NODES_KEPT // groups] if progress.fleet.spec.per_node else progress.failures
    )


def _progress_due(rollout: Rollout, fleet: Fleet, since: float) -> float:
    """The pause that `delay` asks for is no lack of progress."""
    update = fleet.group.update
    return deadline(rollout, since, update.progress_deadline + update.delay) if update.progress_deadline else inf


def _waited_for_operator(rollout: Rollout, progress: Progress, since: float) -> bool:
    """The deadline passed while no operator ran, and no new pod was on trial or short of a node."""
    fleet = progress.fleet
    overslept = fleet.context.now > _progress_due(rollout, fleet, since) + _ABSENCE
    return overslept and progress.placed == progress.healthy and not fleet.known_blocked


def _failure(context: Context, rollout: Rollout, progress: Progress) -> str:
    group = progress.fleet.group
    if progress.latest_failure and progress.too_many_failures:
        return progress.latest_failure
    due = _progress_due(rollout, progress.fleet, rollout.progress_at.get(group.name, inf))
    if rollout.state == "running" and due != inf and context.reached(due):
        allowed = group.update.progress_deadline
        waiting = (
            member.pod.waiting_message for member in progress.fleet.members if member.alive and not member.outdated
        )
        why = next((f": {message}" for message in (*waiting, first_cause([progress.fleet])) if message), "")
        return f"group {group.name} made no progress in {format_duration(allowed)}{why}{_silent_nodes([progress])}"
    return ""


def _fail(history: History, rollout: Rollout, cause: str, *, revert: bool, by_hand: bool = False) -> Rollout:
    current, stable = history.current, history.last_stable
    if revert and (stable is None or current.revert or stable.spec == current.spec):
        cause += "; a revert is not reverted" if current.revert else "; there is no other stable version to go back to"
        revert = False
    return rollout.ended(state="failed", message=cause, revert=revert, by_hand=by_hand)


def _stable_if_proven(rollout: Rollout, groups: list[Progress]) -> Rollout:
    """For a version that had no pods to prove itself with, or whose pods turned healthy after their deadline."""
    if rollout.stable or rollout.by_hand or rollout.revert or not rollout.promoted:
        return rollout
    proven = all(progress.done for progress in groups) and any(progress.healthy for progress in groups)
    return replace(rollout, stable=proven)
