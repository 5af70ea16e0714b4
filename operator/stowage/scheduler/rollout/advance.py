"""The first step of an evaluation: reads the workload's state, and advances its rollout or its schedule."""

from dataclasses import dataclass, field

from stowage.model.workloads.revision import Revision
from stowage.model.workloads.runs import ScheduleStatus
from stowage.scheduler.context import Context
from stowage.scheduler.plan import Event, RolloutCounts
from stowage.scheduler.rollout import transitions
from stowage.scheduler.rollout.progress import Progress, measure_progress
from stowage.scheduler.rollout.schedule import advance_schedule
from stowage.scheduler.state.settled import take_settled
from stowage.scheduler.state.workload import Runs, WorkloadState, read_state
from stowage.scheduler.versions import Applied, History, with_revert


@dataclass(frozen=True)
class RolloutResult:
    history: History
    changed_revisions: list[Revision]
    state: WorkloadState
    progress: list[Progress]  # One for each of `state.groups`.
    timers: list[float]  # Times at which the state or the rollout may change with no event.
    failed_counts: dict[int, list[RolloutCounts]] = field(default_factory=dict)  # Of a version that was just reverted.
    schedule: ScheduleStatus | None = None
    events: list[Event] = field(default_factory=list)


def advance_rollout(context: Context, applied: Applied) -> RolloutResult:
    if applied.history.current.spec.to_completion:
        return _advance_runs(context, applied)
    history, is_new, failed_counts = applied.history, applied.is_new_version, {}
    # A step, a zone, a promotion, a failure or a revert changes the pods' roles, so the state is read again after each.
    while True:
        before = history.current
        settled = take_settled(context, history)
        state = read_state(context, history, Runs(), None if is_new else settled)
        progress = [measure_progress(group) for group in state.groups]
        rollout = transitions.begin(history, state.groups) if is_new else before.rollout
        if rollout.stage == before.rollout.stage:
            rollout = transitions.advance(context, history, progress)
        history, is_new = with_revert(context, history.with_rollout(rollout)), False
        if history.current.number != before.number:
            failed_counts[before.number] = [each.counts() for each in progress]
        elif rollout.stage == before.rollout.stage:
            break
    for group in state.groups:
        group.rollout = rollout
    timers = [*_losses(state), *transitions.timers(rollout, progress)]
    return RolloutResult(history, applied.changed_in(history), state, progress, timers, failed_counts)


def _advance_runs(context: Context, applied: Applied) -> RolloutResult:
    """Advance the schedule of work that runs to completion, if it has one. Such work has no rollout."""
    history = applied.history
    schedule, runs, events = advance_schedule(context, history)
    state = read_state(context, history, runs)
    timers = _losses(state) + ([schedule.next] if schedule and schedule.next else [])
    progress = [Progress(group) for group in state.groups]
    return RolloutResult(
        history, applied.changed_in(history), state, progress, timers, schedule=schedule, events=events
    )


def _losses(state: WorkloadState) -> list[float]:
    return [allocation.lost_at for allocation in state.allocations if allocation.lost_at]
