"""Builds the report of a plan: its counts, warnings and events."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from stowage.api.base import MAX_COUNT
from stowage.api.scaling import autoscaled
from stowage.model.workloads.revision import Revision, Rollout
from stowage.model.workloads.slots import SlotId
from stowage.scheduler.budgets import budget_warnings
from stowage.scheduler.context import Context
from stowage.scheduler.explanation import counted
from stowage.scheduler.placement.result import Placements
from stowage.scheduler.plan import Blocked, Event, GroupReport, Order, Placement, Report, Stop, Wait
from stowage.scheduler.reconcile.workload import Reconciled
from stowage.scheduler.rollout import steps, transitions
from stowage.scheduler.rollout.advance import RolloutResult
from stowage.scheduler.rollout.zones import describe_zone
from stowage.scheduler.state.allocation import silent_majority
from stowage.scheduler.state.causes import first_cause
from stowage.scheduler.state.group import GroupState
from stowage.scheduler.state.outdated import misplaced
from stowage.scheduler.status.verdicts import verdict_events
from stowage.scheduler.versions import Applied


def report_not_started(context: Context, applied: Applied, dependency: Wait | None) -> Report:
    """Report on a workload that has no valid version yet, or that waits for a dependency."""
    workload = context.workload
    result = Report(workload, problem=applied.problem, stopped=context.stopped, rebalanced=_last_rebalance(context))
    if dependency is None or workload.spec is None:
        return replace(result, wait=applied.wait)
    has_count = not (workload.spec.per_node or workload.stop)
    groups = [GroupReport(name, count * has_count) for name, count in workload.counts.items()]
    return replace(result, wait=dependency, groups=groups, warnings=list(workload.warnings))


def report(
    context: Context, applied: Applied, rollout: RolloutResult, reconciled: Reconciled, placed: Placements
) -> Report:
    workload, state, current, changes = context.workload, rollout.state, rollout.history.current, reconciled.changes
    groups, group_warnings = _count_pods(rollout, reconciled, placed)
    from_steps = changes.warnings + placed.warnings
    result = Report(
        workload,
        problem=applied.problem or next(filter(None, (context.refusal(group.factory) for group in state.groups)), ""),
        stopped=context.stopped,
        wait=applied.wait,
        current=current,
        schedule=rollout.schedule,
        rebalanced=reconciled.rebalanced or _last_rebalance(context),
        blocked=[*reconciled.blocked, *placed.blocked, *_over_limit(state.groups)],
        groups=groups,
        failed_counts=rollout.failed_counts,
        cause=first_cause(state.groups),
        transient_warnings=[warning.text for warning in from_steps if warning.transient],
        events=[*rollout.events, *changes.events, *_stopped_first(placed.place, changes.stop + placed.stop)],
    )
    # Budgets come first, because the status keeps only a few warnings.
    warnings = [*budget_warnings(context.snapshot, result, state.groups), *(warning.text for warning in from_steps)]
    warnings += [*workload.warnings, *group_warnings]
    if workload.scale is None and (autoscaled(workload.annotations) and (counts := list(workload.counts.values()))):
        command = f"stowage scale job/{workload.name} {counts[0]}"
        warnings.append(f"its autoscaler cannot start until spec.replicas is set once, as by `{command}`")
    if silent := silent_majority(context.snapshot.table):
        warnings.append(f"{len(silent)} nodes fell silent at once: their pods are not replaced until most answer again")
    result.warnings.extend(dict.fromkeys(warnings))
    return result if current.rollout.state == "none" else _with_rollout(context, result, applied, rollout)


def _last_rebalance(context: Context) -> str:
    return context.workload.status.get("rebalanced") or ""


def _with_rollout(context: Context, result: Report, applied: Applied, advanced: RolloutResult) -> Report:
    current, progress = advanced.history.current, advanced.progress
    deployment = context.snapshot.deployment(context.workload, current.number)
    message = transitions.describe(context, current.rollout, progress, deployment)
    before = {revision.number: revision for revision in applied.stored}
    events = [e for after in advanced.changed_revisions for e in _rollout_events(before.get(after.number), after)]
    return replace(
        result,
        rollout_message=f"{message}; {result.cause}" if result.cause and current.rollout.active else message,
        awaits_promotion=transitions.awaits_promotion(current.rollout, progress),
        awaits_approval=steps.awaited_approval(current.rollout, progress),
        rollout_counts=[each.counts() for each in progress],
        events=result.events + events,
    )


def _count_pods(
    rollout: RolloutResult, reconciled: Reconciled, placed: Placements
) -> tuple[list[GroupReport], list[str]]:
    """Count each group's pods as they will be after the plan, and return the groups' warnings too."""
    new: dict[tuple[str, int], dict[SlotId, Placement]] = defaultdict(dict)  # By group and run.
    for placement in placed.place:
        if not placement.waits_for:
            record = placement.want.record
            new[record.group, record.run_id][record.slot] = placement
    reports, warnings = [], []
    between_runs = bool(rollout.schedule and rollout.schedule.rule and not rollout.schedule.running)
    between_runs |= rollout.history.current.spec.parameterized
    for group in rollout.state.groups:
        bound = {key: placement for name in group.names for key, placement in new[name, group.run_id].items()}
        slots, settled, exhausted = group.slots + group.ineligible, group.settled, reconciled.exhausted[group.name]
        occupied = [slot for slot in slots if slot.allocations]
        running = {slot.id: allocation for slot in occupied if (allocation := slot.running)}
        nodes = {key: each.pod.node for key, each in running.items()} | {key: each.node for key, each in bound.items()}
        updated = {key for key, allocation in running.items() if not allocation.outdated}
        updated |= {key for key, placement in bound.items() if placement.want.factory is group.factory}
        ready = sum(
            any(a and a.pod.ready and a.node and a.node.ready for a in (slot.current, slot.previous, slot.canary))
            for slot in occupied
        )
        counts = GroupReport(
            name=group.name,
            desired=group.desired + group.over_limit,
            pods=len(settled) + len({slot.id for slot in group.slots if slot.current or slot.canary} | nodes.keys()),
            placed=len(settled) + len(nodes),
            ready=settled.ready + ready,
            updated=settled.updated + len(updated),
            misplaced=len(misplaced(group)),
            failed=group.failed if group.results else exhausted,
            completed=group.completed,
            results=group.results,
            overlapping=tuple(run.results for run in rollout.state.earlier if run.name == group.name and run.results),
        )
        reports.append(counts)
        some_nodes = {*nodes.values(), *islice(settled.on_node, 2)}  # Enough to tell whether there is only one.
        found = _group_warnings(group, counts, some_nodes, exhausted, between_runs)
        warnings += [f"group {group.name}: {text}" for text in found]
    return reports, warnings


def _group_warnings(
    group: GroupState, counts: GroupReport, nodes: set[str], exhausted: int, between_runs: bool
) -> Iterator[str]:
    context, spec = group.context, group.workload_spec
    if counts.misplaced:
        yield f"{counted(counts.misplaced, 'pod')} misplaced, on nodes that no longer meet the rules"
    if spec.type == "service" and counts.placed > 1 and len(nodes) == 1 and len(context.snapshot.nodes) > 1:
        yield f"all {counts.placed} replicas share node {min(nodes)}"
    if spec.per_node and not (counts.desired or context.stopped or between_runs):
        yield "no node matches"
    if group.spec.disk and group.spec.disk.sticky and not context.snapshot.scheduler_config.sticky_disks:
        yield "sticky disks are turned off in this installation, so each pod starts with an empty one"
    elif context.workload.keeps_disks_of(group.spec):
        running = filter(None, (slot.running for slot in group.slots + group.ineligible))
        if any(not (allocation.pod.shape.disk or allocation.outdated) for allocation in running):
            yield "pods from before sticky disks were turned on lose their files when they are replaced"
    if group.spec.route and (route := context.snapshot.memory.routes.get(context.workload.uid, {}).get(group.name)):
        yield from filter(None, (route.problem, route.warning))
    if exhausted:
        yield f"the reschedule attempts of {counted(exhausted, 'pod')} are spent"


def _over_limit(groups: list[GroupState]) -> Iterator[Blocked]:
    for group in groups:
        if count := group.over_limit:
            message = f"a workload has at most {MAX_COUNT} pods, so {counted(count, 'node')} must go without"
            yield Blocked(group.name, count, message, (), group.factory, group.context.shape(group.factory))


def _stopped_first(placements: list[Placement], stops: list[Stop]) -> list[Event]:
    """Return an event for each pod that stops before its replacement starts. The warning lasts only one evaluation."""
    if not (stopped := {stop.pod.key for stop in stops}):
        return []
    return [
        Event("StoppedFirst", f"{want.stop.pod.name} stops first, as its replacement cannot run beside it", True)
        for want in (placement.want for placement in placements)
        if want.stop
        and want.stop.pod.key in stopped
        and (want.order is Order.START_FIRST_IF_ROOM or want.stop.cause == "drain")
    ]


def _rollout_events(before: Revision | None, after: Revision) -> list[Event]:
    events, state, version = [], after.rollout.state, f"version {after.number}"
    if before is None and after.revert:
        message = f"version {after.revert.of} failed, so version {after.revert.to} runs again as {version}"
        events.append(Event("Reverted", message, warning=True))
    elif before is None:
        events.append(Event("DeploymentStarted", f"rolling out {version}"))
    elif after.rollout.promoted and not before.rollout.promoted:
        events.append(Event("Promoted", f"{version} is promoted"))
    earlier = before.rollout if before else Rollout()
    for group, step in after.rollout.steps.items():
        if group not in earlier.steps or step.number != earlier.steps[group].number:
            total = len(after.spec.by_name[group].update.steps)
            events.append(Event("StepStarted", f"{version}: group {group} is at step {step.number} of {total}"))
    for attribute, opened in after.rollout.zones.items():
        if opened != earlier.zones.get(attribute):
            events.append(Event("ZoneStarted", f"{version} goes to {describe_zone(attribute, opened[-1])}"))
    events += verdict_events(before, after)
    if state != (before.rollout.state if before else "running"):
        detail = f": {after.rollout.message}" if after.rollout.message else ""
        events.append(Event(f"Deployment{state.title()}", f"{version} is {state}{detail}", warning=state == "failed"))
    return events
