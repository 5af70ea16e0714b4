"""The scheduler: from a snapshot, a workload and the time, to a plan. Nothing here has an effect."""

from collections.abc import Callable, Iterator
from functools import partial

from stowage.cluster.snapshot import Snapshot
from stowage.model.workloads.manifests import PodFactory
from stowage.model.workloads.workload import Workload
from stowage.scheduler import versions
from stowage.scheduler.context import Context, unlimited
from stowage.scheduler.placement.allocate import allocate
from stowage.scheduler.placement.claims import templates
from stowage.scheduler.placement.draft import Draft
from stowage.scheduler.plan import Plan
from stowage.scheduler.reconcile import dependencies, garbage, schedule
from stowage.scheduler.reconcile import group as steward
from stowage.scheduler.reconcile.rebalance import rebalance
from stowage.scheduler.rollout import transitions
from stowage.scheduler.rollout.progress import Progress, measure
from stowage.scheduler.state.workload import Survey, Ticks, survey
from stowage.scheduler.status import report
from stowage.scheduler.versions import History


def evaluate(snapshot: Snapshot, workload: Workload, now: float, time_left: Callable[[], float] = unlimited) -> Plan:
    """Decide what to do about one workload. If `time_left` runs low, some placements are left to the next plan."""
    plan = Plan(workload, stopped=workload.stop, rebalanced=workload.status.get("rebalanced") or "")
    context = Context(snapshot, workload, now, plan, time_left)
    if workload.deleting:
        return plan

    # 1. Which version should run, and how does its rollout stand?
    stored = History(tuple(snapshot.revisions(workload)), workload.status.get("version") or 0)
    history = versions.with_applied_spec(context, stored)
    if not history.revisions:
        return plan
    if wait := dependencies.first_start_waits(context):
        report.summarize_wait(context, wait)
        return plan
    is_new = len(history.revisions) > len(stored.revisions)
    history, pods, progress = _settle_version(context, history, is_new)
    plan.current = history.current
    plan.revisions = [revision for revision in history.revisions if revision not in stored.revisions]

    # 2. What should run?
    others = [steward.tend(fleet, measure(fleet)) for fleet in pods.others]
    fillers = [steward.tend(group.fleet, group) for group in progress]
    garbage.dismiss_strays(context, pods.strays)
    new_draft = partial(_draft, context, history, pods)
    rebalance(context, fillers, history.current.settings.auto_rebalance, new_draft)

    # 3. Where?
    templates.check_running_pods(context, pods.all_fleets)
    if wants := templates.without_conflicts(context, [want for filler in others + fillers for want in filler.wants]):
        allocate(context, new_draft(), wants, {fleet.group.name: fleet.desired for fleet in pods.all_fleets})
        templates.add_claims(context)

    # 4. Say how things stand, and when to look again.
    members = [member for fleet in pods.all_fleets for member in fleet.members] + pods.strays
    plan.adopt = [member.pod for member in members if not member.pod.controller and not member.pod.deleting]
    in_use = (member.pod.version for member in members if member.alive)
    plan.prune = versions.prunable(history, in_use, snapshot.scheduler_config.kept_versions)
    numbers = {revision.number for revision in history.revisions}
    plan.stale_deployments = [each for each in snapshot.deployments(workload) if each.version not in numbers]
    report.summarize(context, stored, pods, progress, fillers)
    plan.watches_nodes = history.current.spec.per_node or history.current.settings.auto_rebalance
    _follow_up_on_blocked(context, pods)
    return plan


def factories_to_admit(snapshot: Snapshot, workload: Workload) -> Iterator[PodFactory]:
    """Those that `evaluate` may make pods from. It decides better once each has had its dry run."""
    history = History(tuple(snapshot.revisions(workload)))
    if workload.spec:
        yield from versions.factories(workload, workload.spec, history.current.number + 1 if history.revisions else 1)
    if history.revisions:
        settled = history.current.rollout.stable
        for revision in filter(None, (history.current, None if settled else history.last_stable)):
            yield from versions.factories(workload, revision.spec, revision.number)


def _settle_version(context: Context, history: History, is_new: bool) -> tuple[History, Survey, list[Progress]]:
    """A promotion, a failure or a revert changes the pods' roles, so they are surveyed again until nothing does."""
    if history.current.spec.to_completion:
        pods = survey(context, history, schedule.advance(context, history))
        return history, pods, [Progress(fleet) for fleet in pods.fleets]
    while True:
        current = history.current
        pods = survey(context, history, Ticks())
        progress = [measure(fleet) for fleet in pods.fleets]
        after = transitions.begin(history, pods.fleets) if is_new else current.rollout
        if after.promoted == current.rollout.promoted:
            after = transitions.advance(context, history, progress)
        history, is_new = versions.with_revert(context, history.with_rollout(after)), False
        if history.current.number != current.number:
            context.plan.failed_counts[current.number] = [report.rollout_counts(group) for group in progress]
        roles = [(r.number, r.rollout.promoted, r.rollout.abandoned) for r in (current, history.current)]
        if roles[0] == roles[1]:
            for fleet in pods.fleets:
                fleet.rollout = after
            return history, pods, progress


def _draft(context: Context, history: History, pods: Survey) -> Draft:
    draft = Draft(context.snapshot, context.workload, history.current.spec.priority)
    draft.outgoing.update(stop.pod.key for stop in context.plan.stop)
    for fleet in pods.all_fleets:
        seats = draft.seats[fleet.group.name] = {}
        for seat in fleet.seats:
            if running := seat.running:
                seats[seat.slot] = running.pod.node
                draft.outgoing.update(member.pod.key for member in seat.members if member is not running)
    return draft


def _follow_up_on_blocked(context: Context, pods: Survey) -> None:
    """A slot that turns out to fit nowhere no longer holds up updates and moves. No event says so, if it has no pod."""
    for fleet in pods.fleets:
        blocked = sum(item.count for item in context.plan.blocked if item.group == fleet.group.name)
        if blocked > fleet.known_blocked and any(member.outdated or member.draining for member in fleet.members):
            context.plan.wake(context.now + 1)
