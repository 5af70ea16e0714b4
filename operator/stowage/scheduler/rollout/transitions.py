"""The rollout's state machine.

A rollout goes back and forth between running and paused. From either it ends as successful, failed, or cancelled by a
newer version. One with canaries is promoted once, after its steps if it has any. One with `update.by` then goes
from zone to zone. All of this is stored on the version's revision.
"""

from collections.abc import Iterable
from dataclasses import replace
from math import inf

from stowage.api.units import format_duration
from stowage.model.workloads.revision import Rollout, StepState
from stowage.model.workloads.slots import SlotId, encode_slots
from stowage.model.workloads.workload import Deployment
from stowage.scheduler.context import Context
from stowage.scheduler.explanation import counted
from stowage.scheduler.rollout import analysis, steps, weights, zones
from stowage.scheduler.rollout.progress import Progress, deadline
from stowage.scheduler.state.allocation import silent_majority
from stowage.scheduler.state.causes import first_cause
from stowage.scheduler.state.group import GroupState
from stowage.scheduler.versions import History

_PAUSES_KEPT = 20
# Over all groups, so that the state fits an annotation. Further failures count only while their pods show them.
_FAILED_NODES_KEPT = 8000
# An evaluation that comes this many seconds after it was due shows that no operator was running.
_OPERATOR_ABSENCE = 60.0


def begin(history: History, groups: list[GroupState]) -> Rollout:
    """Decide which groups start with canaries or in one zone. A first start does not, and nor does a revert."""
    current = history.current
    if current.revert:
        return current.rollout
    unproven = [group for group in groups if group.expects_pods and history.is_unproven(group.spec)]
    with_canaries = [group for group in groups if _needs_canaries(group, unproven)]
    return replace(
        current.rollout,
        canary_groups=tuple(group.name for group in with_canaries),
        promoted=not with_canaries,
        steps={group.name: StepState() for group in with_canaries if group.spec.update.steps},
        zones=zones.first_zones(groups, unproven),
        analysis=analysis.begin(history, groups),
    )


def advance(context: Context, history: History, groups: list[Progress]) -> Rollout:
    """Return the current version's rollout in its next state."""
    rollout = history.current.rollout
    deployment = context.snapshot.deployment(context.workload, history.current.number)
    if not rollout.active:
        return _mark_stable_if_healthy(rollout, groups)
    if deployment and deployment.fail:
        return _fail(history, rollout, "failed by hand", revert=True, failed_by_user=True)
    weights.hold_until_in_force(history, groups)
    zones.hold_if_lost(rollout, groups)
    rollout = analysis.advance(_pause_or_resume(context, rollout, deployment), groups)
    rollout = _record_progress(context, history, rollout, groups)
    rollout = zones.record_slots(rollout, groups)
    if deployment and deployment.approved_step > rollout.approved_step:
        rollout = replace(rollout, approved_step=deployment.approved_step)
    for progress in groups:
        if cause := analysis.failure(rollout, progress.group) or _failure(context, rollout, progress):
            return _fail(history, rollout, cause, revert=progress.group.spec.update.auto_revert)
    if rollout.state == "paused":
        return rollout
    if (moved := zones.advance(rollout, groups, context.now)).zones != rollout.zones:
        return moved
    if not rollout.promoted:
        canaries = [progress for progress in groups if not progress.group.promoted]
        if deployment and deployment.promote and _all_healthy(canaries):
            return replace(rollout, promoted=True)
        stepped = steps.advance(rollout, canaries, context.now)
        is_due = stepped.stage == rollout.stage and all(_promotes_itself(stepped, each) for each in canaries)
        return replace(stepped, promoted=is_due and _all_healthy(canaries))
    if all(progress.done and not progress.held_by for progress in groups) and not _waits_for_count(rollout, groups):
        waiting = sum(progress.empty for progress in groups)
        message = f"all placed pods are healthy; {waiting} more fit nowhere" if waiting else "all pods are healthy"
        failures = sum(len(progress.failures) for progress in groups)
        message = f"{counted(failures, 'failure')}, within maxFailureRatio" if failures else message
        return rollout.ended(state="successful", message=message, stable=_all_healthy(groups))
    return rollout


def timers(rollout: Rollout, groups: list[Progress]) -> list[float]:
    """Return when a hold or a zone ends, and when each group fails unless another of its pods turns healthy."""
    return [
        time
        for each in (groups if rollout.state == "running" else ())
        for time in (_progress_deadline(rollout, each.group), steps.hold_ends(rollout, each), zones.finishes_at(each))
    ]


def awaits_promotion(rollout: Rollout, groups: list[Progress]) -> bool:
    """Whether the canaries wait for nothing but a person's promotion."""
    canaries = [progress for progress in groups if not progress.group.promoted]
    ready = (steps.is_finished(rollout, p) if p.group.step else p.done and not p.held_by for p in canaries)
    return rollout.state == "running" and not rollout.promoted and all(ready)


def describe(context: Context, rollout: Rollout, groups: list[Progress], deployment: Deployment | None) -> str:
    """Return the message for the Deployment's status."""
    if not rollout.active:
        return rollout.message
    if rollout.state == "paused":
        return _forced_pause(context) or "paused"
    shown = groups if rollout.promoted else [progress for progress in groups if not progress.group.promoted]
    count = f"{sum(p.healthy for p in shown)} of {sum(p.desired for p in shown)}"
    stepping = {each.group.name: steps.describe(rollout, each) for each in shown if each.group.step}
    differ = len(set(stepping.values())) > 1
    details = [f"group {name}: {text}" if differ else text for name, text in stepping.items()]
    details += [f"in {zones.describe_zone(key, opened[-1])}" for key, opened in rollout.zones.items()]
    details += [progress.held_by for progress in groups if progress.held_by]
    more = "".join(f"; {text}" for text in dict.fromkeys(details))
    if _waits_for_count(rollout, groups):
        return f"no pods{more}; waiting for a count above 0"
    if rollout.promoted:
        return f"{count} pods healthy{more}{_silent_nodes([progress.group for progress in groups])}"
    if awaits_promotion(rollout, groups):
        return f"{count} canaries healthy{more}; waiting for promotion"
    refused = deployment and deployment.promote
    return f"promotion refused: only {count} canaries healthy" if refused else f"{count} canaries healthy{more}"


def _needs_canaries(group: GroupState, unproven: list[GroupState]) -> bool:
    """Steps, zones and analyses also apply with no old pod, as after a stop or when canaries fill every slot."""
    update = group.spec.update
    if (update.steps or update.analysis or update.by) and any(group is each for each in unproven):
        return update.has_canaries
    return update.has_canaries and any(slot.has_old_pod for slot in group.slots + group.ineligible)


def _waits_for_count(rollout: Rollout, groups: list[Progress]) -> bool:
    """Whether the workload was scaled to 0 on the way. Success would let the version skip its remaining stages."""
    has_stages = bool(rollout.steps or rollout.zones or rollout.analysis)
    return has_stages and not any(each.group.slot_count or each.group.workload_spec.per_node for each in groups)


def _promotes_itself(rollout: Rollout, progress: Progress) -> bool:
    if progress.group.step:
        return steps.is_finished(rollout, progress)
    return progress.group.spec.update.auto_promote and not progress.held_by


def _all_healthy(groups: list[Progress]) -> bool:
    return all(progress.done for progress in groups) and any(progress.healthy for progress in groups)


def _silent_nodes(groups: list[GroupState]) -> str:
    nodes = sorted({group.silent_node_of(slot) for group in groups for slot in group.slots if slot.allocations} - {""})
    more = f" and {len(nodes) - 3} more" if len(nodes) > 3 else ""
    return f"; waiting for {', '.join(nodes[:3])}{more} to answer" if nodes else ""


def _forced_pause(context: Context) -> str:
    if context.stopped:
        return "paused while the workload is stopped"
    return "paused while most nodes are silent" if silent_majority(context.snapshot.table) else ""


def _pause_or_resume(context: Context, rollout: Rollout, deployment: Deployment | None) -> Rollout:
    asked = deployment.paused if deployment else rollout.paused_by_user
    paused = asked or bool(_forced_pause(context))
    pauses = rollout.pauses
    if paused and rollout.state == "running":
        pauses = (*pauses, (context.now, 0.0))[-_PAUSES_KEPT:]
    elif not paused and rollout.state == "paused":
        pauses = (*pauses[:-1], (pauses[-1][0], context.now))
    return replace(rollout, state="paused" if paused else "running", pauses=pauses, paused_by_user=asked)


def _record_progress(context: Context, history: History, rollout: Rollout, groups: list[Progress]) -> Rollout:
    """Store each group's progress. Its deadline restarts with each healthy pod, and stops while it can only wait."""
    stable = history.last_stable
    replaces_a_group = stable is not None and not stable.spec.by_name.keys() <= history.current.spec.by_name.keys()
    progress_at = {}
    for progress in groups:
        only_lacks_room = not progress.most_placed and not replaces_a_group
        held_up = progress.only_waits_for_nodes or context.outage(progress.group.factory)
        is_done = progress.done or zones.finishes_at(progress) <= context.now
        if progress.held_by or not (is_done or only_lacks_room or held_up):
            name, restarts = progress.group.name, progress.gained or _waited_for_operator(rollout, progress)
            progress_at[name] = context.now if restarts else rollout.progress_at.get(name, context.now)
    return replace(
        rollout,
        progress_at=progress_at,
        healthy_slots={p.group.name: encode_slots(p.healthy_slots) for p in groups if p.healthy_slots},
        most_placed={p.group.name: p.most_placed for p in groups},
        failures={p.group.name: encode_slots(_failures_to_keep(p, len(groups))) for p in groups if p.failures},
    )


def _failures_to_keep(progress: Progress, groups: int) -> Iterable[SlotId]:
    per_node = progress.group.workload_spec.per_node
    return sorted(progress.failures)[: _FAILED_NODES_KEPT // groups] if per_node else progress.failures


def _progress_deadline(rollout: Rollout, group: GroupState) -> float:
    """Return when the group has made no progress for too long. The wait that `delay` asks for does not count."""
    update, since = group.spec.update, rollout.progress_at.get(group.name, inf)
    return deadline(rollout, since, update.progress_deadline + update.delay) if update.progress_deadline else inf


def _waited_for_operator(rollout: Rollout, progress: Progress) -> bool:
    """Whether the deadline passed while no operator ran, with every new pod healthy and none blocked."""
    group = progress.group
    was_absent = group.context.now > _progress_deadline(rollout, group) + _OPERATOR_ABSENCE
    return was_absent and progress.placed == progress.healthy and not group.previously_blocked


def _failure(context: Context, rollout: Rollout, progress: Progress) -> str:
    group = progress.group
    if progress.latest_failure and progress.too_many_failures:
        return progress.latest_failure
    if rollout.state == "running" and _progress_deadline(rollout, group) <= context.now:
        waiting = (each.pod.waiting_message for each in group.allocations if each.alive and not each.outdated)
        why = next((f": {message}" for message in (progress.held_by, *waiting, first_cause([group])) if message), "")
        allowed = format_duration(group.spec.update.progress_deadline)
        return f"group {group.name} made no progress in {allowed}{why}{_silent_nodes([group])}"
    return ""


def _fail(history: History, rollout: Rollout, cause: str, *, revert: bool, failed_by_user: bool = False) -> Rollout:
    current, stable = history.current, history.last_stable
    if revert and (stable is None or current.revert or stable.spec == current.spec):
        cause += "; a revert is not reverted" if current.revert else "; there is no other stable version to go back to"
        revert = False
    return rollout.ended(state="failed", message=cause, revert=revert, failed_by_user=failed_by_user)


def _mark_stable_if_healthy(rollout: Rollout, groups: list[Progress]) -> Rollout:
    """Mark an ended rollout's version as stable once its pods are healthy. It may have had none, or they were late."""
    if rollout.stable or rollout.failed_by_user or rollout.revert or not rollout.promoted:
        return rollout
    if rollout.analysis and rollout.state == "failed":  # Healthy pods do not make up for a missing pass.
        return rollout
    return replace(rollout, stable=_all_healthy(groups))
