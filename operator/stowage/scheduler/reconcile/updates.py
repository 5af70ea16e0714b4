"""Replaces old pods with pods of the current version, a few at a time."""

from stowage.scheduler.plan import Order, Stop
from stowage.scheduler.reconcile.changes import Changes
from stowage.scheduler.reconcile.moves import is_stuck
from stowage.scheduler.reconcile.new_pods import request_pod
from stowage.scheduler.rollout.progress import Progress
from stowage.scheduler.state.allocation import Allocation, State
from stowage.scheduler.state.group import GroupState
from stowage.scheduler.state.slot import Slot


def finish_updates(group: GroupState) -> Changes:
    """Stop each old pod whose replacement is healthy. One on a draining node is left to `moves`."""
    changes = Changes()
    for slot in group.slots + group.ineligible:
        old, new = slot.previous, slot.current
        if not (old and new and old.outdated) or old.draining or new.outdated or new.state is State.WAITING:
            continue
        changes.handled.add(slot.id)
        changes.timers.append(group.healthy_at(new))
        if group.is_healthy(new):
            changes.add_stop(old, "update", old.outdated, successor=new.pod.name)
        elif group.rollout.state == "failed" and (old.pod.ready or not new.pod.ready):
            changes.add_stop(new, "superseded", "its deployment failed")
    return changes


def start_updates(group: GroupState, progress: Progress, earlier: Changes) -> Changes:
    """Start replacements until `maxParallel` are in flight. An old pod that serves nothing is replaced at once."""
    changes = Changes()
    free = (slot for slot in group.slots if slot.id not in earlier.handled)
    due = [(slot, old) for slot in free if (old := _replaceable(slot)) and group.is_reached(slot)]
    if not due:
        return changes
    window = 0 if group.workload_spec.to_completion else group.spec.update.max_parallel
    leaving_at = [
        _leaves_window_at(group, slot)
        for slot in group.slots
        if not (_replaceable(slot) or progress.has_failed(slot) or slot.id in progress.unreachable)
        and group.is_reached(slot)
    ]
    changes.timers += leaving_at
    in_flight = len(group.settled.starting) + sum(time > group.context.now for time in leaving_at)
    if group.zone:
        starting, timers = starting_elsewhere(group, earlier)
        in_flight += starting
        changes.timers += timers
    else:
        in_flight -= min(progress.never_had_room, group.previously_blocked)
    for slot, old in sorted(due, key=lambda pair: _urgency(*pair)):
        if (not progress.halts_updates and (not window or in_flight < window)) or not old.pod.serves:
            changes.handled.add(slot.id)
            stop, waiting = Stop(old.pod, "update", old.outdated, old.draining), slot.current if slot.previous else None
            changes += request_pod(group, slot, group.factory, earlier, waiting, old=stop, order=_order(group, old))
            in_flight += not progress.has_failed(slot)
    return changes


def starting_elsewhere(group: GroupState, earlier: Changes) -> tuple[int, list[float]]:
    """Count the slots of other zones that do not serve yet, and say when each is late. Then it holds up no zone."""
    count, timers = 0, []
    for slot in (each for each in group.slots if not group.is_reached(each)):
        if not (running := slot.running):
            count += not is_stuck(group, slot, earlier)
        elif not (running.pod.ready or running.unreachable):
            late = (running.pod.bound_at or running.pod.created) + group.spec.update.healthy_deadline
            timers.append(late)
            count += group.context.now < late
    return count, timers


def _urgency(slot: Slot, old: Allocation) -> tuple[bool, ...]:
    """Sort first the pods that serve least, and then those that are already on their way out."""
    return old.pod.serves, old.pod.ready, not slot.previous, not old.draining


def _replaceable(slot: Slot) -> Allocation | None:
    """Return the slot's old pod, if its node answers and no replacement has a node yet."""
    if slot.previous and slot.current and slot.current.state is State.LIVE:
        return None
    old = slot.previous or slot.current
    return old if old and old.outdated and old.node and old.node.ready else None


def _leaves_window_at(group: GroupState, slot: Slot) -> float:
    """Return when the slot stops counting against `maxParallel`. Only pods that this rollout made owe the delay."""
    is_new = slot.current is not None and slot.current.pod.created >= int(group.rollout.started)
    return group.healthy_at(slot.updated) + (group.spec.update.delay if is_new else 0.0)


def _order(group: GroupState, old: Allocation) -> Order:
    if group.why_stop_first(old.pod) if old.draining else group.spec.update.order == "stop-first":
        return Order.STOP_FIRST
    # Falling back to stop-first must not take a service's only pod away.
    is_only_pod = group.slot_count == 1 and old.pod.serves and not group.workload_spec.per_node
    return Order.START_FIRST if is_only_pod else Order.START_FIRST_IF_ROOM
