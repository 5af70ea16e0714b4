"""The loop that only the leader runs: take a workload from the queue, evaluate it, and execute its plan."""

import asyncio
import time
from collections.abc import Callable
from functools import partial

from stowage.cluster.store import Change
from stowage.controller.analysis.measurer import Measurer
from stowage.controller.analysis.prometheus import Prometheus
from stowage.controller.apply.binder import Binder
from stowage.controller.apply.direct_binding import DirectBinding
from stowage.controller.apply.events import Events
from stowage.controller.apply.executor import PlanExecutor
from stowage.controller.apply.reporter import Outcome
from stowage.controller.queue.backlog import Backlog
from stowage.controller.queue.dry_runs import DryRuns
from stowage.controller.queue.evaluations import EvaluationQueue, Request
from stowage.controller.queue.failures import Failures
from stowage.controller.queue.pacing import TimeLimit, TimeLimitExceeded, yield_to_loop
from stowage.controller.queue.triggers import Triggers
from stowage.controller.reconcilers.disks import DiskReconciler
from stowage.controller.reconcilers.endpoints import EndpointReconciler
from stowage.controller.reconcilers.expiry import ExpiryReconciler
from stowage.controller.reconcilers.finalizers import FinalizerReconciler
from stowage.controller.reconcilers.garbage import GarbageCollector
from stowage.controller.reconcilers.nodes import NodeReconciler
from stowage.controller.reconcilers.pod_events import PodEvents
from stowage.controller.reconcilers.traffic import TrafficReconciler
from stowage.controller.routes.keeper import RouteKeeper
from stowage.controller.settings import Settings
from stowage.controller.telemetry import metrics
from stowage.controller.writer import Outdated, Writer
from stowage.kube.lease import LeadershipLost
from stowage.scheduler.evaluate import evaluate
from stowage.scheduler.guests import evaluate_guests, is_guest_owner
from stowage.scheduler.plan import Plan
from stowage.tasks import Spawn, Work

_RETRY_DEFERRED = 2.0
# A workload cools down after each evaluation, so that a burst of events costs only one more, and others get a turn.
_COOLDOWN = 0.05
_COOLDOWN_PER_SECOND_SPENT = 3


class Leader:
    def __init__(self, writer: Writer, settings: Settings, spawn: Spawn, prometheus: Prometheus) -> None:
        self._writer, self._cache, self._snapshot = writer, writer.cache, writer.cache.snapshot
        self._spawn, self._events = spawn, Events(writer)
        self._queue = EvaluationQueue(self._priority, namespace_of=self._namespace)
        self._nodes, self._finalizers = NodeReconciler(writer), FinalizerReconciler(writer)
        self._disks, self._garbage = DiskReconciler(writer, self._events), GarbageCollector(writer)
        self._pod_events = PodEvents(writer.client, self._snapshot, lambda uid: self._queue.add(uid, "pod"))
        self._traffic = TrafficReconciler(writer, self._events, spawn)
        self._endpoints = EndpointReconciler(writer, spawn)
        self._routes = RouteKeeper(writer, lambda uid: self._queue.add(uid, "timer"))
        self._triggers = Triggers(self._snapshot, self._queue, self._nodes, self._finalizers)
        self._measurer = Measurer(writer, prometheus, spawn, lambda uid: self._queue.add(uid, "analysis"))
        self._dry_runs, self._time_limit = DryRuns(writer), TimeLimit(settings.evaluation_seconds)
        self._failures = Failures(writer, self._queue, self._triggers, self._events)
        self._backlog, self._direct = Backlog(self._queue), DirectBinding(settings.direct_binding)

    async def run(self) -> None:
        self._cache.on_change = self._on_change
        metrics.QUEUE_DEPTH.set_function(self._queue.__len__)
        metrics.BLOCKED.set_function(self._triggers.blocked_pods)
        metrics.WORKLOADS.snapshot = self._snapshot
        self._spawn(self._backlog.run(self._triggers.on_new_leader()))
        for reconciler in (self._nodes, self._finalizers, self._garbage, self._disks, self._pod_events, self._traffic):
            self._spawn(reconciler.run())
        self._spawn(self._endpoints.run())
        self._spawn(ExpiryReconciler(self._writer).run())
        while True:
            request = await self._next_request()
            started, used = time.monotonic(), time.process_time()
            try:
                self._process(request)
            except TimeLimitExceeded:
                workload = self._snapshot.workloads.get(request.uid)
                self._spawn(self._failures.on_overrun(request, workload, self._time_limit.seconds))
            except Exception as error:
                # A bug that one workload runs into must not stop the scheduling of the others.
                self._spawn(self._failures.retry(request, error))
            # This is processor time, so that a frozen process does not hold a namespace back afterwards.
            self._queue.charge(self._namespace(request.uid), time.process_time() - used)
            await yield_to_loop(started)

    def _on_change(self, kind: str, namespace: str, change: Change) -> None:
        self._disks.on_change(kind, change)
        self._traffic.on_change(kind, change)
        if kind == "Pod":
            self._pod_events.on_change(*change)
            self._endpoints.on_change(*change)
            self._measurer.on_pod(*change)
        if kind in ("ControllerRevision", "Deployment") and self._cache.orphans:
            self._finalizers.check_all()
        if kind == "Namespace" and change.old and change.new is None:
            self._direct.forget(change.old.get("kubernetes.io/metadata.name", ""))
        if kind != "Lease":
            self._triggers.on_change(kind, namespace, change)

    async def _next_request(self) -> Request:
        while True:
            self._queue.wakeup.clear()
            await self._triggers.flush()
            if (priority := self._queue.next_priority()) is None:
                await self._queue.wakeup.wait()
            elif not self._cache.fresh:
                await asyncio.sleep(0.1)
            elif self._dry_runs.must_wait(priority):
                await asyncio.sleep(0.01)
            else:
                return self._queue.take()

    def _process(self, request: Request) -> None:
        workload = self._snapshot.workloads.get(request.uid)
        if not is_guest_owner(request.uid) and (workload is None or workload.deleting):
            self._forget(request.uid)
        elif self._failures.is_set_aside(request.uid, workload):
            self._queue.done(request.uid)
        elif workload is None:
            self._evaluate(request, partial(evaluate_guests, self._snapshot, request.uid))
        elif factories := self._dry_runs.missing(workload):
            self._spawn(self._requeue_after(request, self._dry_runs.admit(factories, self._priority(workload.uid))))
        else:
            self._evaluate(request, partial(evaluate, self._snapshot, workload))

    def _evaluate(self, request: Request, make_plan: Callable[[float, Callable[[], float]], Plan]) -> None:
        """Make a plan and reserve its room. Nothing is awaited in between, so two plans never take the same room."""
        now, started = time.time(), time.perf_counter()
        plan = self._time_limit.run(partial(make_plan, now, self._time_limit.left))
        self._failures.clear_overruns(request.uid)
        spent = time.perf_counter() - started
        metrics.EVALUATION_SECONDS.observe(spent)
        self._triggers.on_plan(plan)
        self._measurer.on_plan(plan)
        binder = Binder(self._writer, self._nodes, self._spawn, plan, request.since, self._direct)
        wake_in = None if plan.wake_at is None else plan.wake_at - now - spent + 0.005
        self._queue.add_later(request.uid, "timer", wake_in)
        self._spawn(self._execute(request, plan, binder, now, _COOLDOWN + _COOLDOWN_PER_SECOND_SPENT * spent))

    async def _execute(self, request: Request, plan: Plan, binder: Binder, now: float, cooldown: float) -> None:
        """Write the plan, then tell the queue when the workload may be, or must be, evaluated again."""
        uid, retry_in = request.uid, None
        executor = PlanExecutor(self._writer, binder, self._traffic, self._routes, self._events, self._spawn, plan)
        try:
            outcome = await executor.execute(Outcome(request.trigger, now), edited="workload" in request.triggers)
            result = outcome.state(plan)
            if outcome.error or self._dry_runs.has_refusals(uid):
                retry_in = self._failures.back_off(uid)
            else:
                self._failures.clear_backoff(uid)
                retry_in = 0.0 if binder.rejected else _RETRY_DEFERRED if executor.deferred else None
        except Outdated:
            result, retry_in = "cancelled", 0.0
        except LeadershipLost:
            raise
        except Exception as error:
            binder.abandon()
            result, retry_in = "failed", await self._failures.on_error(request, error)
        binder.abandon()
        metrics.EVALUATIONS.labels(request.trigger, result).inc()
        self._backlog.on_evaluated(uid)
        self._dry_runs.expire_refusals(uid, retry_in)
        self._queue.add_later(uid, "retry", retry_in)
        # A failed plan's own writes queue the workload again at once, so only the cooldown keeps it from spinning.
        penalty = min(retry_in or 0.0, 1.0) if result == "failed" else 0.0
        rest_of_shortest = min(now + _COOLDOWN - time.time(), _COOLDOWN)
        self._queue.cool_down(uid, cooldown + penalty, if_edited=rest_of_shortest + penalty)

    async def _requeue_after(self, request: Request, dry_runs: Work) -> None:
        try:
            await dry_runs
        except LeadershipLost:
            raise
        except Exception as error:
            await self._failures.retry(request, error)
        else:
            self._queue.put_back(request)

    def _forget(self, uid: str) -> None:
        self._backlog.on_evaluated(uid)
        self._failures.clear_backoff(uid)
        self._failures.clear_overruns(uid)
        self._events.forget(uid)
        self._routes.forget(uid)
        self._dry_runs.expire_refusals(uid, None)
        for trigger in ("timer", "retry"):
            self._queue.add_later(uid, trigger, None)
        self._queue.done(uid)

    def _namespace(self, uid: str) -> str:
        workload = self._snapshot.workloads.get(uid)
        return workload.namespace if workload else uid.partition("/")[0]  # Guests are queued as NAMESPACE/UID.

    def _priority(self, uid: str) -> int:
        workload = self._snapshot.workloads.get(uid)
        return workload.spec.priority if workload and workload.spec else 0
