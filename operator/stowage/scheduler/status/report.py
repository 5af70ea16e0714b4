"""The part of a plan that only tells: counts, warnings and events."""

from collections import defaultdict

from stowage.api.base import MAX_COUNT
from stowage.model.workloads.revision import Revision
from stowage.model.workloads.slots import SlotId
from stowage.scheduler.budgets import budget_warnings
from stowage.scheduler.context import Context
from stowage.scheduler.explanation import counted
from stowage.scheduler.plan import Blocked, Event, GroupReport, Order, Placement, Plan, RolloutCounts, Wait
from stowage.scheduler.reconcile.new_pods import Filler
from stowage.scheduler.rollout import transitions
from stowage.scheduler.rollout.progress import Progress
from stowage.scheduler.state.allocation import silent_majority
from stowage.scheduler.state.causes import first_cause
from stowage.scheduler.state.outdated import misplaced
from stowage.scheduler.state.workload import Survey
from stowage.scheduler.versions import History


def summarize(context: Context, stored: History, pods: Survey, groups: list[Progress], fillers: list[Filler]) -> None:
    plan, current = context.plan, context.plan.current
    assert current
    plan.warnings += context.workload.warnings
    bound: dict[tuple[str, int], dict[SlotId, Placement]] = defaultdict(dict)  # By group and run.
    for placement in plan.place:
        if not placement.waits_for:
            bound[placement.want.record.group, placement.want.record.tick][placement.want.slot] = placement
    plan.groups = [_group(filler, pods, bound[filler.fleet.group.name, filler.fleet.tick]) for filler in fillers]
    plan.problem = plan.problem or next(filter(None, (context.refusal(fleet.factory) for fleet in pods.fleets)), "")
    plan.warnings[:0] = budget_warnings(context.snapshot, plan, pods.fleets)  # First, as the status keeps only a few.
    plan.events += _fallbacks(plan)
    plan.cause = first_cause(pods.fleets)
    if silent := silent_majority(context.snapshot.table):
        plan.warn(f"{len(silent)} nodes fell silent at once: their pods are not replaced until most answer again")
    if current.rollout.state == "none":
        return
    deployment = context.snapshot.deployment(context.workload, current.number)
    plan.rollout_message = transitions.describe(context, current.rollout, groups, deployment)
    if plan.cause and current.rollout.active:
        plan.rollout_message += f"; {plan.cause}"
    plan.awaits_person = transitions.awaits_person(current.rollout, groups)
    plan.rollout_counts = [rollout_counts(progress) for progress in groups]
    before = {revision.number: revision for revision in stored.revisions}
    for revision in plan.revisions:
        plan.events += _transitions(before.get(revision.number), revision)


def rollout_counts(progress: Progress) -> RolloutCounts:
    fleet, group = progress.fleet, progress.fleet.group
    canaries = min(group.update.canary, len(fleet.seats) - len(fleet.only_old))
    canaries *= group.name in fleet.rollout.canary_groups
    return RolloutCounts(
        group.name, progress.desired, canaries, progress.placed, progress.healthy, len(progress.failures)
    )


def summarize_wait(context: Context, wait: Wait) -> None:
    plan, workload = context.plan, context.workload
    assert workload.spec
    plan.wait = wait
    plan.warnings += workload.warnings
    for name, count in workload.counts.items():
        desired = 0 if workload.spec.per_node or workload.stop else count
        plan.groups.append(GroupReport(name, desired, 0, 0, 0, 0, 0, 0, 0, None))


def _group(filler: Filler, pods: Survey, bound: dict[SlotId, Placement]) -> GroupReport:
    fleet, context, plan = filler.fleet, filler.fleet.context, filler.fleet.context.plan
    name, seats = fleet.group.name, fleet.seats + fleet.parked
    running = {seat.slot: member for seat in seats if (member := seat.running)}
    serving = [
        seat
        for seat in seats
        if seat.members
        and any(m and m.pod.ready and m.node and m.node.ready for m in (seat.holder, seat.outgoing, seat.canary))
    ]
    updated = {slot for slot, member in running.items() if not member.outdated}
    updated |= {slot for slot, placement in bound.items() if placement.want.factory is fleet.factory}
    nodes = {**{slot: member.pod.node for slot, member in running.items()}, **{s: p.node for s, p in bound.items()}}
    astray = len(misplaced(fleet))

    if astray:
        plan.warn(f"group {name}: {counted(astray, 'pod')} misplaced, on nodes that no longer meet the rules")
    could_be_apart = fleet.spec.type == "service" and len(nodes) > 1 and len(context.snapshot.nodes) > 1
    if could_be_apart and len(shared := set(nodes.values())) == 1:
        plan.warn(f"group {name}: all {len(nodes)} replicas share node {shared.pop()}")
    if fleet.over_limit:
        message = f"a workload has at most {MAX_COUNT} pods, so {counted(fleet.over_limit, 'node')} must go without"
        shape = context.shape(fleet.factory)
        plan.blocked.append(Blocked(name, fleet.over_limit, message, (), fleet.factory, shape, frozenset()))
    between_runs = plan.calendar and plan.calendar.rule and not plan.calendar.running
    if fleet.spec.per_node and not (fleet.desired or fleet.over_limit or context.stopped or between_runs):
        plan.warn(f"group {name}: no node matches")
    if fleet.group.disk and fleet.group.disk.sticky and not context.snapshot.scheduler_config.sticky_disks:
        plan.warn(
            f"group {name}: sticky disks are turned off in this installation, so each pod starts with an empty one"
        )
    elif context.workload.keeps_disks_of(fleet.group) and any(
        not (member.pod.shape.disk or member.outdated) for member in running.values()
    ):
        plan.warn(f"group {name}: pods from before sticky disks were turned on lose their files when they are replaced")
    if filler.spent:
        plan.warn(f"group {name}: the reschedule attempts of {counted(len(filler.spent), 'pod')} are spent")

    return GroupReport(
        name=name,
        desired=fleet.desired + fleet.over_limit,
        pods=len({seat.slot for seat in fleet.seats if seat.holder or seat.canary} | nodes.keys()),
        placed=len(nodes),
        ready=len(serving),
        updated=len(updated),
        misplaced=astray,
        failed=fleet.failed if fleet.results else len(filler.spent),
        completed=fleet.completed,
        results=fleet.results,
        overlapping=tuple(other.results for other in pods.others if other.group.name == name and other.results),
    )


def _fallbacks(plan: Plan) -> list[Event]:
    """The warning about these is gone with the next evaluation. An event stays."""
    stopped = {stop.pod.key for stop in plan.stop}
    return [
        Event("StoppedFirst", f"{want.stop.pod.name} stops first, as its replacement cannot run beside it", True)
        for want in (placement.want for placement in plan.place)
        if want.stop and want.stop.pod.key in stopped and (want.order is Order.EITHER or want.stop.cause == "drain")
    ]


def _transitions(before: Revision | None, after: Revision) -> list[Event]:
    events, state, version = [], after.rollout.state, f"version {after.number}"
    if before is None and after.revert:
        message = f"version {after.revert.of} failed, so version {after.revert.to} runs again as {version}"
        events.append(Event("Reverted", message, warning=True))
    elif before is None:
        events.append(Event("DeploymentStarted", f"rolling out {version}"))
    elif after.rollout.promoted and not before.rollout.promoted:
        events.append(Event("Promoted", f"{version} is promoted"))
    if state != (before.rollout.state if before else "running"):
        detail = f": {after.rollout.message}" if after.rollout.message else ""
        events.append(Event(f"Deployment{state.title()}", f"{version} is {state}{detail}", warning=state == "failed"))
    return events
