"""Writes a plan to the API server, in an order that is safe to cut off after any write. This file has that order."""

import logging
from collections.abc import Awaitable, Callable, Collection
from dataclasses import replace
from typing import Any, NamedTuple

from stowage.api import names
from stowage.api.names import Json
from stowage.controller.apply import claims, deployments, pods, reporter
from stowage.controller.apply.binder import Binder
from stowage.controller.apply.events import Events
from stowage.controller.apply.handover import handed_over
from stowage.controller.apply.reporter import Outcome
from stowage.controller.reconcilers.traffic import TrafficReconciler
from stowage.controller.routes.keeper import RouteKeeper
from stowage.controller.telemetry import logs, metrics
from stowage.controller.writer import Outdated, Writer, is_budget_refusal
from stowage.errors import StowageError
from stowage.kube.client import ApiError
from stowage.kube.lease import LeadershipLost
from stowage.kube.resources import BUDGETS, DEPLOYMENTS, REVISIONS, WORKLOADS
from stowage.model.storage import Claim
from stowage.model.workloads.revision import Revision, revision_manifest
from stowage.model.workloads.workload import Deployment, Workload
from stowage.scheduler.budgets import guard_manifest, guard_name, needs_guard
from stowage.scheduler.guests import is_guest_owner
from stowage.scheduler.plan import ClaimChange, Event, PendingPod, Plan, Stop
from stowage.tasks import Spawn

log = logging.getLogger(__name__)

_LONG_PLAN = 100  # Writes. A longer plan shows as pending while it is written.
_LONGEST_REPORT_DELAY = 5.0  # Seconds.


class Step(NamedTuple):
    """One kind of write. Its items are written concurrently, and the next step starts when all are done."""

    name: str
    write: Callable[[Any], Awaitable[object]]
    items: Collection[Any]


class PlanExecutor:
    def __init__(
        self,
        writer: Writer,
        binder: Binder,
        traffic: TrafficReconciler,
        routes: RouteKeeper,
        events: Events,
        spawn: Spawn,
        plan: Plan,
    ) -> None:
        self._writer, self._cache = writer.for_namespace(plan.workload.namespace), writer.cache
        self._binder, self._traffic, self._events, self._spawn = binder, traffic, events, spawn
        self._plan, self._workload = plan, plan.workload
        self._routes = routes
        # The next evaluation takes the counts from the spec again, so a scale-up can store its revision after the pods.
        scales_up = _only_scales_up(plan, self._cache.snapshot.revisions(plan.workload))
        self._revisions_before, self._revisions_after = ([], plan.revisions) if scales_up else (plan.revisions, [])
        self._staying: dict[str, str] = {}  # By name, why a pod that a route still needs is not stopped.
        self._stopped = 0
        self.deferred: list[str] = []  # Why some of the plan must be tried again.

    async def execute(self, outcome: Outcome, edited: bool) -> Outcome:
        plan, writer = self._plan, self._writer
        if is_guest_owner(plan.workload.uid):
            await self._run(self.pod_steps())  # Guests have no versions, and no object of ours to report in.
            return outcome
        # 1. Store the versions, before any of their pods.
        await self._run(self.version_steps(edited))
        events = list(plan.events)
        try:
            # 2. Show a long plan as pending.
            if len(plan.place) + len(plan.stop) + len(plan.patches) > _LONG_PLAN:
                await _refusal_of(deployments.write_all(writer, plan))
                pending = outcome._replace(pending=True, placed=len(plan.place), stopped=len(plan.stop))
                events += await reporter.write_status(writer, plan, pending)
            # 3. Stop, create and bind pods. An error ends this part, and goes into the status.
            outcome = await self._write_pods(outcome)
            if plan.preempt and self._stopped:
                events.append(Event("Preempting", _preemption_message(plan)))
            await writer.each(self._revisions_after, self._store_revision)
            # 4. Report in the Deployments, then in the workload's status. If many workloads are applied at once, all
            # their pods go first.
            if outcome.placed and not outcome.error and not plan.workload.status.get("evaluations"):
                await writer.wait_for_backlog(_LONGEST_REPORT_DELAY)
            plan = replace(plan, warnings=list(dict.fromkeys([*plan.warnings, *self.deferred])))
            refusal = await _refusal_of(deployments.write_all(writer, plan))
            outcome = outcome._replace(error=outcome.error or refusal)
            events += await reporter.write_status(writer, plan, outcome)
            # 5. Delete what has ended, now that the status holds its results.
            await self._run(self.cleanup_steps())
        finally:
            if events and plan.workload.uid in self._cache.snapshot.workloads:
                self._spawn(self._events.post(plan.workload, events))
        return outcome

    def version_steps(self, edited: bool) -> list[Step]:
        """List the writes that precede the pods'. A workload that was `edited` just now is known to exist."""
        plan, writer = self._plan, self._writer
        creates = plan.place or plan.waiting or any(not revision.uid for revision in plan.revisions)
        unconfirmed = plan.adopt or (creates and not edited)
        return [
            Step("confirm workload", self._confirm_workload, [plan.workload] if unconfirmed else []),
            Step("record old version", lambda plan: _refusal_of(deployments.create_outgoing(writer, plan)), [plan]),
            *(Step("store revision", self._store_revision, [revision]) for revision in self._revisions_before),
            Step("sync guard budget", self._sync_guard_budget, [plan]),
        ]

    def pod_steps(self) -> list[Step]:
        plan, writer, namespace = self._plan, self._writer, self._workload.namespace
        stops = [stop for stop in (*plan.stop, *plan.preempt) if stop.pod.uid]  # A reservation has no UID.
        handovers = [stop for stop in stops if stop.successor]
        direct = [stop for stop in stops if not stop.successor]
        bindings = [(binding, placement.node) for placement in plan.place for binding in placement.bindings]
        return [
            Step("adopt pod", lambda pod: pods.adopt(writer, pod, plan.workload), plan.adopt),
            Step("patch pod", lambda patch: pods.patch(writer, patch), [p for p in plan.patches if p.pod.uid]),
            Step("route requests", self._route_requests, [] if plan.routes is None else [plan]),
            Step("adopt claim", self._adopt_claim, plan.adopt_claims),
            Step("mark claim", self._mark_claim, plan.mark_claims),
            Step("create claim", self._create_claim, plan.claims),
            Step("stop pod", self._stop_pods, [direct] if direct else []),
            Step("hand over traffic", self._hand_over, [handovers] if handovers else []),
            Step("create and bind pods", Binder.bind_all, [self._binder] if plan.place else []),
            Step("keep pod pending", self._keep_pending, plan.waiting),
            Step("bind claim", lambda binding: claims.bind(writer, namespace, *binding), bindings),
            Step("grow claim", self._grow_claim, plan.grow_claims),
        ]

    def cleanup_steps(self) -> list[Step]:
        plan, writer = self._plan, self._writer
        return [
            Step("remove finalizer", lambda pod: pods.remove_finalizer(writer, pod), plan.release),
            Step("delete pod", lambda pod: pods.delete(writer, pod), plan.discard),
            *(Step("prune revision", self._prune_revision, [revision]) for revision in plan.prune),
            *(Step("delete deployment", self._delete_deployment, [stale]) for stale in plan.stale_deployments),
        ]

    async def _run(self, steps: list[Step]) -> None:
        for step in steps:
            await self._writer.each(step.items, step.write)

    async def _write_pods(self, outcome: Outcome) -> Outcome:
        try:
            await self._run(self.pod_steps())
        except LeadershipLost:
            raise
        except StowageError as error:
            log.warning("%s/%s: %s", self._workload.namespace, self._workload.name, error)
            outcome = outcome._replace(error=str(error))
        self._binder.abandon()
        return outcome._replace(placed=self._binder.placed, stopped=self._stopped, rejected=self._binder.rejected)

    async def _confirm_workload(self, workload: Workload) -> None:
        """Check that the workload still exists. Its deletion may reach the cache after that of its pods."""
        await self._cache.refresh(WORKLOADS[workload.kind], (workload.namespace, workload.name), workload.uid)
        latest = self._cache.snapshot.workloads.get(workload.uid)
        if latest is None or latest.deleting:
            raise Outdated

    async def _store_revision(self, revision: Revision) -> None:
        manifest = revision_manifest(self._workload, revision)
        namespace, name = self._workload.namespace, manifest["metadata"]["name"]
        try:
            if revision.uid:
                annotations = {names.ROLLOUT_ANNOTATION: revision.rollout.encode()}
                change = {"metadata": {"annotations": annotations, "resourceVersion": revision.resource_version}}
                await self._writer.patch(REVISIONS.path(namespace, name), change)
            else:
                await self._writer.create(REVISIONS.path(namespace), manifest)
        except ApiError as error:
            if not error.outdated:
                raise
            known = self._cache.snapshot.revisions(self._workload)
            await self._cache.refresh(REVISIONS, (namespace, name), revision.uid)
            known = [*known, *self._cache.snapshot.revisions(self._workload)]
            if not revision.uid and all(each.number != revision.number for each in known):
                raise  # Something that is not our revision has the name.
            raise Outdated from error

    async def _sync_guard_budget(self, plan: Plan) -> None:
        """Create or delete the budget that `scheduler/budgets.py` asks for. A refusal holds up no other write."""
        namespace, name, snapshot = plan.workload.namespace, guard_name(plan.workload), self._cache.snapshot
        wanted, exists = needs_guard(snapshot, plan), any(each.name == name for each in snapshot.budgets(namespace))
        try:
            if wanted and not exists:
                await self._writer.create(BUDGETS.path(namespace), guard_manifest(plan.workload))
            elif exists and not wanted:
                await self._writer.delete(BUDGETS.path(namespace, name))
        except ApiError as error:
            if error.code != 409:
                verb = "created" if wanted else "deleted"
                self.deferred.append(f"the disruption budget {name} cannot be {verb}: {error}")

    async def _prune_revision(self, revision: Revision) -> None:
        key = self._workload.namespace, self._workload.version_name(revision.number)
        for resource in (DEPLOYMENTS, REVISIONS):
            await self._writer.delete(resource.path(*key))
        self._cache.stores[REVISIONS.kind].delete(key, revision.uid)

    async def _delete_deployment(self, deployment: Deployment) -> None:
        await self._writer.delete_cached(DEPLOYMENTS.kind, (deployment.namespace, deployment.name), deployment.uid)

    async def _route_requests(self, plan: Plan) -> None:
        self._staying = await self._routes.follow(plan)
        self.deferred += self._staying.values()

    async def _stop_pods(self, stops: list[Stop]) -> None:
        stops = [stop for stop in stops if stop.pod.name not in self._staying]
        certain = (stop.pod for stop in stops if not stop.evict)  # A budget may refuse an eviction.
        async with self._traffic.turned_away_from(self._workload, certain):
            await self._writer.each(stops, self._stop_pod)

    async def _stop_pod(self, stop: Stop) -> None:
        pod = stop.pod
        if not stop.evict:
            # Without the finalizer, a pod that exits with 0 when told to stop cannot count as a success.
            if pod.has_finalizer:
                await pods.remove_finalizer(self._writer, pod)
            await pods.delete(self._writer, pod)
        else:
            try:
                await pods.evict(self._writer, pod)
            except ApiError as error:
                if not is_budget_refusal(error):
                    raise
                self.deferred.append(pods.BUDGET_REFUSAL)
                return
        self._stopped += 1
        metrics.STOPS.labels(stop.cause).inc()
        facts = {"pod": f"{pod.namespace}/{pod.name}" if stop.cause == "preempted" else pod.name, "node": pod.node}
        logs.decision("stopped", self._workload, **facts, cause=stop.cause, reason=stop.reason)

    async def _hand_over(self, stops: list[Stop]) -> None:
        ready = await handed_over(self._writer.client, self._cache.snapshot, stops)
        await self._stop_pods(ready)
        if len(ready) < len(stops):
            self.deferred.append("old pods stay until their successors are endpoints of the same Services")
            # The plan counted on these stops when it let the next replacements start.
            self._binder.abandon(lambda placement: placement.want.stop is not None)

    async def _keep_pending(self, waiting: PendingPod) -> None:
        want, message, nominated = waiting.want, waiting.message, waiting.nominated
        pod = want.pod or await self._binder.create(want)
        if message and not pod.node and (pod.waiting_message, pod.nominated) != (message, nominated):
            await pods.set_unschedulable(self._writer, pod, message, nominated)

    async def _adopt_claim(self, claim: Claim) -> None:
        if not await claims.adopt(self._writer, self._workload.namespace, claim, self._plan.adopt_claims[claim]):
            raise Outdated

    async def _mark_claim(self, change: ClaimChange) -> None:
        if not await claims.mark(self._writer, self._workload.namespace, change):
            raise Outdated

    async def _grow_claim(self, change: ClaimChange) -> None:
        if refusal := await claims.grow(self._writer, self._workload.namespace, change):
            self.deferred.append(refusal)

    async def _create_claim(self, manifest: Json) -> None:
        if not await claims.create(self._writer, self._workload.namespace, manifest):
            raise Outdated


def _only_scales_up(plan: Plan, stored: list[Revision]) -> bool:
    """Whether the plan stops no pod, and changes a stored revision in nothing but its counts and its progress."""
    if plan.stop or len(plan.revisions) != 1 or not stored or stored[-1].number != plan.revisions[0].number:
        return False
    old, new = stored[-1], plan.revisions[0]
    settings = replace(old.settings, counts=new.settings.counts)
    most_placed, progress_at = new.rollout.most_placed, new.rollout.progress_at
    return new.rollout == replace(old.rollout, settings=settings, most_placed=most_placed, progress_at=progress_at)


async def _refusal_of(deployment_writes: Awaitable[None]) -> str:
    """Return the API server's refusal of a Deployment, if any. It must not hold up the pods or the status."""
    try:
        await deployment_writes
    except ApiError as error:
        if error.transient or error.outdated:
            raise
        return str(error)
    return ""


def _preemption_message(plan: Plan) -> str:
    """Name the victims, but not those of other namespaces, which the event's readers may not be allowed to see."""
    own = [stop.pod.name for stop in plan.preempt if stop.pod.namespace == plan.workload.namespace]
    others = [f"{len(plan.preempt) - len(own)} of other namespaces"] if len(own) < len(plan.preempt) else []
    return f"evicting {', '.join(own + others)} to make room"
