"""The pods that must go whatever else happens: those scaled away, duplicates, and those that a drain has reached."""

from stowage.scheduler.reconcile.new_pods import Filler
from stowage.scheduler.state.allocation import Allocation, State
from stowage.scheduler.state.group import Fleet
from stowage.scheduler.state.slot import Slot


def clear_out(filler: Filler) -> None:
    fleet = filler.fleet
    if fleet.context.stopped:
        unwanted = "stop", "the workload is stopped"
    else:
        unwanted = "scale-down", "no longer wanted on its node" if fleet.spec.per_node else "no longer needed"
    for seat in fleet.unwanted:
        for member in seat.in_state(State.LIVE, State.WAITING, State.LOST):
            filler.stop(member, *unwanted)
    for seat in fleet.seats + fleet.parked:
        _clear_seat(filler, seat)
    for seat in fleet.parked:
        for member in seat.in_state(State.WAITING):
            filler.stop(member, *unwanted)
            seat.vacate(member)
        if (old := seat.holder) and not seat.outgoing and old.outdated and _has_no_future(fleet, old):
            filler.stop(old, "update", f"{old.outdated}, and no new pod can run on its node")


def _clear_seat(filler: Filler, seat: Slot) -> None:
    for member in seat.surplus:
        why = ("superseded", "its version is superseded") if member.outdated else ("duplicate", "a duplicate")
        filler.stop(member, *why)
    if seat.holder and seat.holder.state is State.LIVE:
        for member in seat.in_state(State.LOST):
            filler.give_up(member)
    for member in filter(None, (seat.outgoing, seat.canary, seat.holder)):
        if member.draining and (reason := _must_leave(filler.fleet, member)):
            filler.stop(member, "drain", reason)
            seat.vacate(member)


def _must_leave(fleet: Fleet, member: Allocation) -> str:
    """Services move ahead of a drain's deadline, batch work stays until then, and system pods leave last."""
    context, node = fleet.context, member.node
    if node is None or (due := node.drain_deadline(context.now)) is None:
        return ""
    if context.reached(due):
        return f"the deadline for draining {node.name} has passed"
    if fleet.spec.type != "system":
        return ""
    others = (pod for pod in context.snapshot.pods.on_node(node.name) if pod.owner)
    return "" if any(pod.record.run or not pod.daemon for pod in others) else f"{node.name} is drained"


def _has_no_future(fleet: Fleet, old: Allocation) -> bool:
    """An old per-node pod stays while its node is only closed for the moment: down, paused or newly tainted."""
    if fleet.spec.to_completion:
        return True
    node = old.node
    if not (fleet.rolling and node and node.available and node.ready):
        return False
    barring = (taint for taint in node.taints if taint.effect != "PreferNoSchedule")
    return all(any(toleration.tolerates(taint) for toleration in old.pod.shape.tolerations) for taint in barring)
