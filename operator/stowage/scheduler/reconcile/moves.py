"""Moving pods to other nodes, paced by `migrate`: the replacement first, and then an eviction."""

from stowage.api.units import format_duration
from stowage.scheduler.plan import Order, Stop
from stowage.scheduler.reconcile.new_pods import Filler
from stowage.scheduler.rollout.progress import is_empty
from stowage.scheduler.state.allocation import Allocation, State
from stowage.scheduler.state.group import Fleet
from stowage.scheduler.state.slot import Slot


def hand_over(filler: Filler) -> None:
    fleet = filler.fleet
    for seat in fleet.seats + fleet.parked:
        old, new = seat.outgoing, seat.holder
        if not (old and new) or seat.slot in filler.busy:
            continue
        filler.busy.add(seat.slot)
        if new.state is State.WAITING:
            _find_room(filler, seat, old, new)
        elif not new.pod.ready and new.record.template != fleet.refill.group.digest:
            # It may never arrive. It would hold up a revert, and be all that is left at a drain's deadline.
            filler.stop(new, "superseded", "its version has failed or is superseded")
        elif _has_arrived(fleet, new):
            reason = f"{old.pod.node} is draining" if old.draining else f"moved to {new.pod.node}"
            filler.stop(old, "drain" if old.draining else "move", reason, evict=True, successor=new.pod.name)
        elif _is_overdue(fleet, new):
            allowed = format_duration(fleet.group.migrate.healthy_deadline)
            fleet.context.plan.warn(f"{new.pod.name} was not healthy within {allowed}, so {old.pod.name} stays for now")


def leave_draining_nodes(filler: Filler) -> None:
    fleet = filler.fleet
    leaving = [(s, s.holder) for s in fleet.seats if s.slot not in filler.busy and s.holder and s.holder.draining]
    canaries = [s.canary for s in fleet.seats if s.canary and s.canary.draining and not s.holder]
    if not (leaving or canaries):
        return
    room = room_to_move(filler)
    for seat, old in sorted(leaving, key=lambda pair: pair[1].pod.ready):
        if room > 0:
            filler.busy.add(seat.slot)
            _relocate(filler, seat, old)
            room -= seat.slot not in filler.spent
    for canary in canaries[: max(room, 0)]:
        filler.stop(canary, "drain", f"{canary.pod.node} is draining", evict=True)


def room_to_move(filler: Filler) -> int:
    """How many more moves may begin."""
    replaced = {want.slot for want in filler.wants if want.stop and want.order is not Order.BESIDE}
    moving = sum(seat.slot in replaced or _is_moving(filler, seat) for seat in filler.fleet.seats)
    return filler.fleet.group.migrate.max_parallel - moving


def is_stuck(filler: Filler, seat: Slot) -> bool:
    """It has no running pod, and waiting will not bring it one."""
    if seat.running:
        return False
    if waiting := seat.holder or seat.canary:
        return bool(waiting.pod.waiting_message)
    lacks_room = is_empty(seat) and bool(filler.fleet.known_blocked)
    return lacks_room or seat.slot in filler.spent or seat.slot in filler.held


def _is_moving(filler: Filler, seat: Slot) -> bool:
    fleet, holder = filler.fleet, seat.holder or seat.canary
    if holder is None or holder.state is State.WAITING:
        return not is_stuck(filler, seat) and not (seat.holder and seat.canary and not seat.outgoing)
    if _has_arrived(fleet, holder):
        return seat.outgoing is not None
    return not holder.draining and not _is_overdue(fleet, holder)


def _find_room(filler: Filler, seat: Slot, old: Allocation, waiting: Allocation) -> None:
    if old.draining:
        _relocate(filler, seat, old, waiting)
    elif old.outdated or waiting.outdated or waiting.pod.waiting_message:
        filler.stop(waiting, "superseded", "the pod that it was to replace stays")
    else:
        stop = Stop(old.pod, "move", "it is moved", evict=True)
        filler.fill(seat, filler.fleet.refill, waiting, old=stop, order=Order.BESIDE)


def _relocate(filler: Filler, seat: Slot, old: Allocation, waiting: Allocation | None = None) -> None:
    fleet = filler.fleet
    what = fleet.stops_before_moving(old.pod)
    if what and fleet.group.migrate.order != "stop-first":
        fleet.context.plan.warn(f"group {fleet.group.name}: a pod with {what} stops before it moves")
    stop = Stop(old.pod, "drain", f"{old.pod.node} is draining", evict=True)
    filler.fill(seat, fleet.refill, waiting, old=stop, order=Order.INSTEAD if what else Order.EITHER)


def _has_arrived(fleet: Fleet, member: Allocation) -> bool:
    at = member.healthy_at("checks", fleet.group.migrate.min_healthy_time)
    return at is not None and fleet.context.reached(at)


def _is_overdue(fleet: Fleet, member: Allocation) -> bool:
    return fleet.context.reached((member.pod.bound_at or member.pod.created) + fleet.group.migrate.healthy_deadline)
