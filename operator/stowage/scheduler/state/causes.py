"""Why a group's pods do not run, for the messages that report it."""

from collections.abc import Iterable

from stowage.scheduler.context import Context
from stowage.scheduler.state.allocation import Allocation, State
from stowage.scheduler.state.group import Fleet
from stowage.scheduler.state.retries import ended_at


def cause_of(context: Context, member: Allocation) -> str:
    """Return why this pod is down, or nothing. The record keeps the cause that halting the pod has overwritten."""
    pod = member.pod
    return member.record.cause or pod.failure or context.snapshot.start_failures.get(pod.uid, "")


def with_cause(message: str, context: Context, member: Allocation) -> str:
    return f"{message}: {cause}" if (cause := cause_of(context, member)) else message


def first_cause(fleets: Iterable[Fleet]) -> str:
    """Name one pod that is down for a known cause, in a slot where no pod of the current version is ready."""
    for fleet in fleets:
        if not any(cause_of(fleet.context, member) for member in fleet.members if not member.pod.ready):
            continue
        done = fleet.unwanted if fleet.failed else []  # Work that runs to completion has no seat once it has failed.
        for seat in fleet.seats + done:
            if any(not m.outdated and (m.pod.ready or m.state is State.SUCCEEDED) for m in seat.members):
                continue
            down = [member for member in seat.members if member.state in (State.LIVE, State.FAILED, State.DISRUPTED)]
            for member in sorted(down, key=lambda member: (bool(member.outdated), -ended_at(member))):
                if cause := cause_of(fleet.context, member):
                    return f"{member.pod.name}: {cause}"
    return ""
