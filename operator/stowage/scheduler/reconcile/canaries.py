"""Starts and stops canaries: the few pods of a version that run before it is promoted."""

from stowage.scheduler.plan import Order, Stop
from stowage.scheduler.reconcile.changes import Changes
from stowage.scheduler.reconcile.new_pods import request_pod
from stowage.scheduler.reconcile.updates import starting_elsewhere
from stowage.scheduler.state.allocation import State
from stowage.scheduler.state.group import GroupState
from stowage.scheduler.state.slot import Slot


def reconcile_canaries(group: GroupState, earlier: Changes) -> Changes:
    changes = Changes()
    if group.promoted:
        return changes
    replaces, active, running = replaces_old_pod(group), group.rollout.active, group.rollout.state == "running"
    possible = (slot for slot in group.slots if slot.id not in group.only_old and group.is_reached(slot))
    chosen = sorted(possible, key=lambda slot: _choice_order(slot, replaces))[: group.canaries * active]
    chosen_ids = {slot.id for slot in chosen}
    for slot in group.slots + group.ineligible:
        if slot.canary and slot.id not in chosen_ids:
            changes.add_stop(slot.canary, "canary", "no longer needed" if active else "its deployment failed")
    changes.handled |= group.only_new | group.only_canary
    # A canary that replaces an old pod costs capacity, so it keeps to maxParallel like any replacement.
    window = group.spec.update.max_parallel if replaces else 0
    in_flight = sum(not _old_pod_serves(slot) and not group.is_healthy(slot.canary) for slot in chosen)
    if window and group.zone:
        starting, changes.timers = starting_elsewhere(group, earlier)
        in_flight += starting
    for slot in chosen:
        canary = slot.canary
        if canary and canary.draining and slot.current:  # A canary that is alone in its slot moves by `migrate`.
            changes.add_stop(canary, "drain", f"{canary.pod.node} is draining", evict=True)
        elif running and (canary is None or canary.state is State.WAITING) and slot.id not in group.only_canary:
            if window and _old_pod_serves(slot):
                if in_flight >= window:
                    continue
                in_flight += 1
            changes += _start_canary(group, slot, replaces, earlier)
        if replaces and (canary or running):
            changes.handled.add(slot.id)
    return changes


def replaces_old_pod(group: GroupState) -> bool:
    """Whether a canary takes the old pod's place, because two pods cannot share a slot."""
    if group.workload_spec.per_node and group.spec.update.order == "stop-first":
        return True
    return group.slots_hold_data or any(group.is_single_writer(each.pod) for each in group.allocations)


def _start_canary(group: GroupState, slot: Slot, replaces: bool, earlier: Changes) -> Changes:
    changes, reason = Changes(), "a canary takes its place"
    if replaces and slot.current and slot.current.state is State.WAITING:
        changes.add_stop(slot.current, "update", reason)
        slot.vacate(slot.current)
    stop = Stop(slot.current.pod, "update", reason) if slot.current and slot.current.state is State.LIVE else None
    order = Order.STOP_FIRST if replaces else Order.START_FIRST
    changes += request_pod(group, slot, group.factory, earlier, slot.canary, canary=True, old=stop, order=order)
    return changes


def _old_pod_serves(slot: Slot) -> bool:
    return any(allocation and allocation.pod.serves for allocation in (slot.current, slot.previous))


def _choice_order(slot: Slot, replaces: bool) -> tuple[bool, ...]:
    """Sort the best slots for canaries first. A slot that has had a canary keeps it, also while it is briefly empty."""
    tried = any(each.pod.canary and not each.outdated for each in slot.allocations)
    unreachable = any(each.unreachable for each in slot.allocations)
    vacated, old = replaces and not slot.current, slot.current
    is_free = replaces and old and old.node and old.node.ready and not _old_pod_serves(slot)
    return not slot.canary, not tried, unreachable, not vacated, not is_free, bool(slot.previous), not slot.has_old_pod
