"""The few pods of a version that run before it is promoted."""

from stowage.scheduler.plan import Order, Stop
from stowage.scheduler.reconcile.new_pods import Filler
from stowage.scheduler.state.allocation import State
from stowage.scheduler.state.group import Fleet
from stowage.scheduler.state.slot import Slot


def tend(filler: Filler) -> None:
    fleet = filler.fleet
    if fleet.promoted:
        return
    takes_seat = replaces_old_pod(fleet)
    possible = (seat for seat in fleet.seats if seat.slot not in fleet.only_old)
    chosen = sorted(possible, key=lambda seat: _unfitness(seat, takes_seat))[: fleet.canaries * fleet.rollout.active]
    slots = {seat.slot for seat in chosen}
    for seat in fleet.seats + fleet.parked:
        if seat.canary and seat.slot not in slots:
            filler.stop(seat.canary, "canary", "no longer needed" if fleet.rollout.active else "its deployment failed")
    filler.busy |= fleet.only_new | fleet.closed

    # Canaries that take an old pod's place cost capacity, so they keep to maxParallel like any replacement.
    window = fleet.group.update.max_parallel if takes_seat else 0
    in_flight = sum(not _old_pod_serves(seat) and not fleet.is_healthy(seat.canary) for seat in chosen)
    for seat in chosen:
        canary, running = seat.canary, fleet.rollout.state == "running"
        if canary and canary.draining and seat.holder:  # One that is alone in its slot leaves in its turn.
            filler.stop(canary, "drain", f"{canary.pod.node} is draining", evict=True)
        elif running and (canary is None or canary.state is State.WAITING) and seat.slot not in fleet.closed:
            if window and _old_pod_serves(seat):
                if in_flight >= window:
                    continue
                in_flight += 1
            _start(filler, seat, takes_seat)
        if takes_seat and (canary or running):
            filler.busy.add(seat.slot)


def _start(filler: Filler, seat: Slot, takes_seat: bool) -> None:
    holder = seat.holder
    if takes_seat and holder and holder.state is State.WAITING:
        filler.stop(holder, "update", "a canary takes its place")
        seat.vacate(holder)
    old = seat.holder if seat.holder and seat.holder.state is State.LIVE else None
    stop = Stop(old.pod, "update", "a canary takes its place") if old else None
    order = Order.INSTEAD if takes_seat else Order.BESIDE
    filler.fill(seat, filler.fleet.factory, seat.canary, canary=True, old=stop, order=order)


def replaces_old_pod(fleet: Fleet) -> bool:
    """Where there cannot be two pods in a slot, a canary replaces the old one instead of running beside it."""
    if fleet.spec.per_node and fleet.group.update.order == "stop-first":
        return True
    return fleet.slots_hold_data or any(fleet.is_single_writer(member.pod) for member in fleet.members)


def _old_pod_serves(seat: Slot) -> bool:
    return any(member and member.pod.ready for member in (seat.holder, seat.outgoing))


def _unfitness(seat: Slot, takes_seat: bool) -> tuple[bool, ...]:
    """A seat that has been given to a canary stays so, also in the moment when it is empty."""
    tried = any(member.pod.canary and not member.outdated for member in seat.members)
    vacated, old = takes_seat and not seat.holder, seat.holder
    costs_nothing = takes_seat and old and old.node and old.node.ready and not _old_pod_serves(seat)
    cut_off = any(member.cut_off for member in seat.members)
    return (
        not seat.canary,
        not tried,
        cut_off,
        not vacated,
        not costs_nothing,
        bool(seat.outgoing),
        not seat.has_old_pod,
    )
