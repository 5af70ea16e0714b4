"""The scheduler's entry point. It turns a snapshot, a workload and the time into a plan, and changes no object."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from stowage.cluster.snapshot import Snapshot
from stowage.model.workloads.manifests import PodFactory
from stowage.model.workloads.workload import Workload
from stowage.scheduler import versions
from stowage.scheduler.context import Context, unlimited
from stowage.scheduler.dependencies import check_dependencies
from stowage.scheduler.placement.allocate import allocate
from stowage.scheduler.placement.result import Placements
from stowage.scheduler.plan import Plan, Wakeups, Writes
from stowage.scheduler.reconcile import claims
from stowage.scheduler.reconcile.workload import Reconciled, reconcile
from stowage.scheduler.rollout import analysis, analysis_pods
from stowage.scheduler.rollout.advance import RolloutResult, advance_rollout
from stowage.scheduler.routes.wanted import wanted_routes
from stowage.scheduler.settling import keep_settled
from stowage.scheduler.status.report import report, report_not_started
from stowage.scheduler.versions import History


def evaluate(snapshot: Snapshot, workload: Workload, now: float, time_left: Callable[[], float] = unlimited) -> Plan:
    """Decide what to do about one workload. If `time_left` runs low, some placements are left to the next plan."""
    context = Context(snapshot, workload, now, time_left)
    if workload.deleting:
        return Plan(workload, stopped=workload.stop)

    # 1. Find the version that should run, and advance its rollout.
    applied = versions.apply_spec(context)
    context = replace(context, stopped=True) if applied.stopped else context
    wait, waits_on = check_dependencies(context) if applied.history.revisions else (None, ())
    if wait or not applied.history.revisions:
        return Plan(**vars(report_not_started(context, applied, wait)), waits_on=waits_on)
    rollout = advance_rollout(context, applied)

    # 2. Decide which pods should start and stop.
    reconciled = reconcile(context, rollout)

    # 3. Choose nodes for the pods that need one.
    state, changes = rollout.state, reconciled.changes
    placements = allocate(context, state.draft(changes.stop), changes.wants) if changes.wants else Placements()
    placements.blocked = state.with_current_names(placements.blocked)

    # 4. Assemble the plan.
    plan = Plan(
        **vars(_writes(context, rollout, reconciled, placements)),
        **vars(report(context, applied, rollout, reconciled, placements)),
        **vars(_wakeups(context, rollout, reconciled, placements)),
    )

    # 5. Note the slots that the next evaluation need not read.
    keep_settled(context, rollout, changes)
    return plan


def factories_to_dry_run(snapshot: Snapshot, workload: Workload) -> Iterator[PodFactory]:
    """Yield the factories that `evaluate` may make pods from. The caller gives each a dry run first."""
    history = History(tuple(snapshot.revisions(workload)))
    if workload.spec:
        yield from versions.factories(workload, workload.spec, history.current.number + 1 if history.revisions else 1)
    if history.revisions:
        settled = history.current.rollout.stable
        for revision in filter(None, (history.current, None if settled else history.last_stable)):
            yield from versions.factories(workload, revision.spec, revision.number)


def _writes(context: Context, rollout: RolloutResult, reconciled: Reconciled, placements: Placements) -> Writes:
    snapshot, history, changes = context.snapshot, rollout.history, reconciled.changes
    allocations = rollout.state.allocations
    wants = [item.want for item in placements.place + placements.waiting]
    new_claims, unowned_claims = claims.claims_for(context, wants)
    numbers = {revision.number for revision in history.revisions}
    return Writes(
        revisions=rollout.changed_revisions,
        adopt=[each.pod for each in allocations if not each.pod.controller and not each.pod.deleting],
        patches=changes.patches,
        routes=wanted_routes(history, rollout.state.groups),
        adopt_claims=unowned_claims | reconciled.adopt_claims,
        mark_claims=claims.claims_to_mark(context, rollout.state.groups, wants),
        claims=new_claims,
        grow_claims=reconciled.grow_claims,
        stop=changes.stop + placements.stop,
        preempt=placements.preempt,
        place=placements.place,
        waiting=placements.waiting,
        release=changes.release,
        discard=changes.discard + analysis_pods.unwanted(context, history.revisions),
        prune=versions.prunable(history, rollout.state.versions_in_use, snapshot.scheduler_config.kept_versions),
        stale_deployments=[each for each in snapshot.deployments(context.workload) if each.version not in numbers],
    )


def _wakeups(context: Context, rollout: RolloutResult, reconciled: Reconciled, placements: Placements) -> Wakeups:
    measure, measure_at = analysis.requests(rollout.history.current, rollout.progress)
    timers = [*measure_at, *rollout.timers, *reconciled.changes.timers, *placements.timers]
    for group in rollout.state.groups:
        # A slot that fits nowhere stops holding up updates and moves. If it has no pod, no event would say so.
        blocked = sum(item.count for item in reconciled.blocked + placements.blocked if item.group == group.name)
        if blocked > group.previously_blocked and any(each.outdated or each.draining for each in group.allocations):
            timers.append(context.now + 1)
    current = rollout.history.current
    return Wakeups(
        wake_at=min((time for time in timers if context.now < time < float("inf")), default=None),
        watches_nodes=current.spec.per_node or current.settings.auto_rebalance,
        waits_on=tuple(reconciled.changes.waits_on),
        holds=placements.holds,
        measure=tuple(measure),
        short_of_quota=placements.short_of_quota,
    )
