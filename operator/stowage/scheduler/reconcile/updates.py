"""Replacing old pods with those of the current version, a few at a time."""

from stowage.scheduler.plan import Order, Stop
from stowage.scheduler.reconcile.new_pods import Filler
from stowage.scheduler.rollout.progress import Progress
from stowage.scheduler.state.allocation import Allocation, State
from stowage.scheduler.state.group import Fleet
from stowage.scheduler.state.slot import Slot


def hand_over(filler: Filler) -> None:
    """An old pod leaves when the new one beside it is healthy. One on a draining node goes by `migrate` instead."""
    fleet = filler.fleet
    for seat in fleet.seats + fleet.parked:
        old, new = seat.outgoing, seat.holder
        if not (old and new and old.outdated) or old.draining or new.outdated or new.state is State.WAITING:
            continue
        filler.busy.add(seat.slot)
        if fleet.is_healthy(new):
            filler.stop(old, "update", old.outdated, successor=new.pod.name)
        elif fleet.rollout.state == "failed" and (old.pod.ready or not new.pod.ready):
            filler.stop(new, "superseded", "its deployment failed")


def roll(filler: Filler, progress: Progress) -> None:
    """A sliding window. Old pods that are not ready serve nobody, so they do not wait for it."""
    fleet = filler.fleet
    due = [(seat, old) for seat in fleet.seats if seat.slot not in filler.busy and (old := _replaceable(seat))]
    if not due:
        return
    window = 0 if fleet.spec.to_completion else fleet.group.update.max_parallel
    counted = (
        seat
        for seat in fleet.seats
        if not (_replaceable(seat) or progress.has_failed(seat) or seat.slot in progress.cut_off)
    )
    in_flight = sum(_is_in_flight(fleet, seat) for seat in counted) - min(progress.never_had_room, fleet.known_blocked)
    for seat, old in sorted(due, key=lambda pair: (pair[1].pod.ready, not pair[0].outgoing, not pair[1].draining)):
        if not window or in_flight < window or not old.pod.ready:
            filler.busy.add(seat.slot)
            _replace(filler, seat, old)
            in_flight += not progress.has_failed(seat)


def _replaceable(seat: Slot) -> Allocation | None:
    """The old pod, if it runs on a node that answers, and no successor has a node yet."""
    if seat.outgoing and seat.holder and seat.holder.state is State.LIVE:
        return None
    old = seat.outgoing or seat.holder
    return old if old and old.outdated and old.node and old.node.ready else None


def _is_in_flight(fleet: Fleet, seat: Slot) -> bool:
    holder = seat.holder
    # Pods that this rollout did not make owe no delay.
    made_now = holder is not None and holder.pod.created >= int(fleet.rollout.started)
    return not fleet.is_healthy(seat.newcomer, fleet.group.update.delay if made_now else 0.0)


def _replace(filler: Filler, seat: Slot, old: Allocation) -> None:
    fleet = filler.fleet
    if fleet.stops_before_moving(old.pod) if old.draining else fleet.group.update.order == "stop-first":
        order = Order.INSTEAD
    elif fleet.spec.per_node or len(fleet.seats) > 1 or not old.pod.ready:
        order = Order.EITHER
    else:
        order = Order.BESIDE  # Falling back to stop-first must not take a service's only pod away.
    waiting = seat.holder if seat.outgoing else None
    filler.fill(seat, fleet.factory, waiting, old=Stop(old.pod, "update", old.outdated, old.draining), order=order)
