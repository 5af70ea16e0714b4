"""Pods that have ended: recording that, releasing their finalizers, and keeping a few for their logs."""

from stowage.scheduler.context import Context
from stowage.scheduler.plan import Event, PodPatch, Stop
from stowage.scheduler.state.allocation import Allocation, State
from stowage.scheduler.state.causes import with_cause
from stowage.scheduler.state.group import Fleet
from stowage.scheduler.state.retries import ended_at

_ENDED = (State.SUCCEEDED, State.FAILED, State.DISRUPTED)


def tidy(fleet: Fleet) -> None:
    context, plan = fleet.context, fleet.context.plan
    # A slot's history is on its last pod until a successor has a node.
    needed = {
        member.pod.key
        for seat in fleet.seats
        if seat.members
        for member in seat.in_state(State.FAILED, State.DISRUPTED)[-1:]
        if not any(
            other.pod.node and other.record.attempt > member.record.attempt and other.pod.canary == member.pod.canary
            for other in seat.members
        )
    }
    for member in fleet.members:
        _record_exits(context, member)
        if member.pod.has_finalizer and not member.alive and member.pod.key not in needed and _is_over(member):
            plan.release.append(member.pod)

    # An ended pod in a slot that was scaled away would haunt the slot when it comes back.
    haunting = set() if fleet.results or context.stopped else {m.pod.key for s in fleet.unwanted for m in s.members}
    ended = [m for m in fleet.members if m.state in _ENDED and not m.pod.deleting and m.pod.key not in needed]
    plan.discard += [member.pod for member in ended if member.pod.key in haunting]
    for states in ((State.SUCCEEDED,), (State.FAILED, State.DISRUPTED)):
        alike = sorted(
            (m for m in ended if m.state in states and m.pod.key not in haunting), key=ended_at, reverse=True
        )
        plan.discard += [member.pod for member in alike[context.snapshot.scheduler_config.kept_pods :]]


def dismiss_strays(context: Context, strays: list[Allocation]) -> None:
    plan = context.plan
    for member in strays:
        if member.pod.has_finalizer and not member.alive:
            plan.release.append(member.pod)
        if member.pod.deleting:
            continue
        if member.alive or member.state is State.LOST:
            plan.stop.append(Stop(member.pod, "update", "its group was removed"))
        else:
            plan.discard.append(member.pod)


def _is_over(member: Allocation) -> bool:
    """A lost pod that is left alone may yet report a success."""
    return member.state is not State.LOST or member.pod.deleting


def _record_exits(context: Context, member: Allocation) -> None:
    pod, failed = member.pod, member.state is State.FAILED
    unhalted = failed and pod.holds_room and not (pod.deleting or pod.shape.has_deadline)
    if member.record != pod.record or unhalted:
        context.plan.patches.append(PodPatch(pod, record=member.record, halt=failed))
    if member.record != pod.record and failed:
        message = f"{pod.name} failed on {pod.node}, and its restart attempts are spent"
        context.plan.events.append(Event("PodFailed", with_cause(message, context, member), warning=True))
