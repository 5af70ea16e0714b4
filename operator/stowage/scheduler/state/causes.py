"""Finds why a group's pods do not run, for the messages that report it."""

from collections.abc import Iterable

from stowage.scheduler.context import Context
from stowage.scheduler.state.allocation import Allocation, State
from stowage.scheduler.state.group import GroupState


def cause_of(context: Context, allocation: Allocation) -> str:
    """Return why this pod is down, or nothing. The record keeps the cause that halting the pod has overwritten."""
    pod = allocation.pod
    return allocation.record.cause or pod.failure or context.snapshot.memory.start_failures.get(pod.uid, "")


def with_cause(message: str, context: Context, allocation: Allocation) -> str:
    return f"{message}: {cause}" if (cause := cause_of(context, allocation)) else message


def first_cause(groups: Iterable[GroupState]) -> str:
    """Name one pod that is down for a known cause, in a slot where no pod of the current version is ready."""
    for group in groups:
        if not any(cause_of(group.context, each) for each in group.allocations if not each.pod.ready):
            continue
        # In work that runs to completion, a slot that has failed for good is among the unwanted ones.
        for slot in group.slots + (group.unwanted if group.failed else []):
            if any(not a.outdated and (a.pod.ready or a.state is State.SUCCEEDED) for a in slot.allocations):
                continue
            down = slot.in_state(State.LIVE, State.FAILED, State.DISRUPTED)
            for allocation in sorted(down, key=lambda each: (bool(each.outdated), -each.ended_at)):
                if cause := cause_of(group.context, allocation):
                    return f"{allocation.pod.name}: {cause}"
    return ""
