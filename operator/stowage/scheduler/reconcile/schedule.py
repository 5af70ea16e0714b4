"""Periodic work: which runs have ended, and whether one is due."""

from stowage.model.times import format_time
from stowage.model.workloads.runs import Run, ScheduleStatus, read_schedule_status
from stowage.model.workloads.settings import Schedule
from stowage.scheduler.context import Context
from stowage.scheduler.plan import Event
from stowage.scheduler.state.group import Fleet
from stowage.scheduler.state.workload import Ticks, survey
from stowage.scheduler.versions import History

_RUNS_KEPT = 10
_MOST_AT_ONCE = 5


def advance(context: Context, history: History) -> Ticks:
    """Leaves the calendar in the plan. Work whose schedule was taken away goes on with its latest run."""
    schedule, calendar = history.current.settings.schedule, read_schedule_status(context.workload.status)
    if not schedule and not calendar.runs:
        return Ticks()
    calendar = calendar._replace(runs=calendar.runs + _unrecorded(context, calendar))
    fleets = survey(context, history, _ticks(calendar, schedule)).all_fleets if calendar.running else []
    by_run = {run.tick: [fleet for fleet in fleets if fleet.tick == run.tick] for run in calendar.running}
    due, calendar = _due(context, calendar, None if context.stopped else schedule)
    runs = [
        _judged(context, run, by_run[run.tick], due is not None) if run.state == "running" else run
        for run in calendar.runs
    ]
    if due and schedule:
        limit = _MOST_AT_ONCE if schedule.allow_overlap else 1
        runs.append(Run(due, due, "running" if sum(run.state == "running" for run in runs) < limit else "skipped"))
    context.plan.events += [_event(run) for run in runs if run not in calendar.runs]
    calendar = context.plan.calendar = _pruned(calendar._replace(runs=tuple(runs)))
    return _ticks(calendar, schedule)


def _ticks(calendar: ScheduleStatus, schedule: Schedule | None) -> Ticks:
    latest = calendar.latest
    if latest is None:
        return Ticks(open=schedule is None)
    earlier = tuple(run.tick for run in calendar.running if run is not latest)
    return Ticks(latest.tick, schedule is None or latest.state == "running", earlier)


def _unrecorded(context: Context, calendar: ScheduleStatus) -> tuple[Run, ...]:
    """Runs whose pods were made by a plan that was cut off before its status, or before there was a schedule."""
    last = calendar.runs[-1].tick if calendar.runs else -1
    found = {
        pod.record.tick: pod.record.tick or context.workload.created
        for pod in context.snapshot.pods_of(context.workload)
        if pod.has_finalizer and last < pod.record.tick <= context.now
    }
    return tuple(Run(tick, time) for tick, time in sorted(found.items()))


def _due(context: Context, calendar: ScheduleStatus, schedule: Schedule | None) -> tuple[int | None, ScheduleStatus]:
    """Of the times that were missed, only the last is made up for."""
    if schedule is None:
        return None, ScheduleStatus(runs=calendar.runs)
    workload, upcoming, due = context.workload, calendar.next, None
    if calendar.rule != str(schedule):
        upcoming = schedule.after(workload.created if workload.generation == 1 else context.now)
    if upcoming is not None and upcoming <= context.now:
        due, upcoming = int(max(upcoming, schedule.latest(context.now))), schedule.after(context.now)
        if calendar.runs and calendar.runs[-1].tick >= due:
            due = None
    if upcoming is not None:
        context.plan.wake(upcoming)
    return due, ScheduleStatus(str(schedule), upcoming, calendar.runs)


def _judged(context: Context, run: Run, fleets: list[Fleet], next_is_due: bool) -> Run:
    seats = [seat for fleet in fleets for seat in fleet.seats + fleet.parked]
    ended = run._replace(completed=sum(f.completed for f in fleets), failed=sum(f.failed for f in fleets))
    if context.stopped:
        return ended._replace(state="cancelled", completed=sum(len(f.results.completed) for f in fleets if f.results))
    if not seats:
        return ended._replace(state="failed" if ended.failed else "complete")
    # One node that is down or full must not keep the work from running again on all the others.
    at_work = any((pod := seat.running) and pod.node and pod.node.ready for seat in seats)
    return ended._replace(state="cancelled") if next_is_due and fleets[0].spec.per_node and not at_work else run


def _pruned(calendar: ScheduleStatus) -> ScheduleStatus:
    kept = {*calendar.running, calendar.latest, *[run for run in calendar.runs if run.state != "running"][-_RUNS_KEPT:]}
    return calendar._replace(runs=tuple(run for run in calendar.runs if run in kept))


def _event(run: Run) -> Event:
    reason, what = {
        "running": ("RunStarted", "has started"),
        "complete": ("RunComplete", "is complete"),
        "failed": ("RunFailed", "has failed"),
        "skipped": ("RunSkipped", "is skipped, as an earlier one has not ended"),
        "cancelled": ("RunCancelled", "is cancelled"),
    }[run.state]
    return Event(reason, f"the run of {format_time(run.time)} {what}", run.state not in ("running", "complete"))
