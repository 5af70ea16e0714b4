"""The loop that only the leader runs: take a workload, evaluate it, accept its plan, carry that out, report."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from stowage.cluster.snapshot import Change
from stowage.controller.apply import pods
from stowage.controller.apply.binder import Binder
from stowage.controller.apply.executor import Outdated, PlanExecutor
from stowage.controller.apply.guards import sync_guard
from stowage.controller.apply.history import Outcome
from stowage.controller.apply.reporter import Reporter
from stowage.controller.queue import set_aside
from stowage.controller.queue.dry_runs import DryRuns
from stowage.controller.queue.evaluations import EvaluationQueue, Request
from stowage.controller.queue.pacing import make_way
from stowage.controller.queue.time_limit import TimeLimit, TimeLimitExceeded
from stowage.controller.queue.triggers import Triggers
from stowage.controller.reconcilers.disks import DiskReconciler
from stowage.controller.reconcilers.finalizers import FinalizerReconciler
from stowage.controller.reconcilers.garbage import GarbageCollector
from stowage.controller.reconcilers.nodes import NodeReconciler
from stowage.controller.reconcilers.pod_events import PodEvents
from stowage.controller.settings import Settings
from stowage.controller.telemetry import metrics
from stowage.controller.writer import Writer
from stowage.errors import StowageError
from stowage.kube.client import ApiError
from stowage.kube.lease import LeadershipLost
from stowage.scheduler.evaluate import evaluate
from stowage.scheduler.guests import evaluate_guests, is_guest_owner
from stowage.scheduler.plan import Event, Plan
from stowage.tasks import Spawn, Work

log = logging.getLogger(__name__)

_LONG_PLAN = 100  # Writes. Such a plan shows as pending while it is carried out.
_LONGEST_BACKOFF = 30.0
_FAILURES_WORTH_TELLING = 3  # In a row. Fewer are usually a hiccup of the API server.
_RETRY_PUT_OFF = 2.0
# After an evaluation a workload rests, so that a burst of events costs only one more, and others get their turn.
_REST = 0.05
_REST_PER_SECOND_SPENT = 3


class Leader:
    def __init__(self, writer: Writer, settings: Settings, spawn: Spawn) -> None:
        self._writer, self._cache, self._snapshot = writer, writer.cache, writer.cache.snapshot
        self._settings, self._spawn = settings, spawn
        self._queue = EvaluationQueue(self._priority, namespace_of=self._namespace)
        self._nodes, self._janitor, self._reporter = (
            NodeReconciler(writer),
            FinalizerReconciler(writer),
            Reporter(writer),
        )
        self._triggers = Triggers(self._snapshot, self._queue, self._nodes, self._janitor)
        self._admitter, self._disks = DryRuns(writer), DiskReconciler(writer, self._reporter)
        self._failures: dict[str, int] = {}
        self._time_limit, self._set_aside = TimeLimit(settings.evaluation_seconds), set_aside.SetAside()
        self._pod_events = PodEvents(writer.client, writer.cache, lambda uid: self._queue.add(uid, "pod"))

    async def run(self) -> None:
        self._cache.on_change = self._on_change
        metrics.QUEUE_DEPTH.set_function(self._queue.__len__)
        metrics.BLOCKED.set_function(self._triggers.blocked_pods)
        self._triggers.on_new_leader()
        self._spawn(self._nodes.run())
        self._spawn(self._janitor.run())
        self._spawn(GarbageCollector(self._writer).run())
        self._spawn(self._disks.run())
        self._spawn(self._pod_events.run())
        while True:
            await self._next_turn()
            request, started, used = self._queue.take(), time.monotonic(), time.process_time()
            try:
                self._begin(request)
            except TimeLimitExceeded:
                workload = self._snapshot.workloads.get(request.uid)
                self._spawn(self._note_overrun(request, workload.generation if workload else 0))
            except Exception as error:
                # One workload that trips a fault must not take the others' scheduler down.
                self._spawn(self._try_again(request, error))
            # Processor time, so that a frozen process does not hold a namespace back afterwards.
            self._queue.charge(self._namespace(request.uid), time.process_time() - used)
            await make_way(started)

    def _on_change(self, kind: str, namespace: str, change: Change) -> None:
        self._disks.notice(kind, change)
        if kind == "Pod":
            self._pod_events.notice(*change)
        if kind in ("ControllerRevision", "Deployment") and self._cache.disowned:
            self._janitor.check_all()
        if kind != "Lease":
            self._triggers.on_change(kind, namespace, change)

    async def _next_turn(self) -> None:
        while True:
            self._queue.stirred.clear()
            await self._triggers.flush()
            if not self._cache.fresh:
                await asyncio.sleep(0.1)
                continue
            priority = self._queue.next_priority()
            if priority is None:
                await self._queue.stirred.wait()
            elif self._admitter.is_ahead_of(priority):
                await asyncio.sleep(0.01)
            else:
                return

    def _begin(self, request: Request) -> None:
        workload = self._snapshot.workloads.get(request.uid)
        if not is_guest_owner(request.uid) and (workload is None or workload.deleting):
            self._forget(request.uid)
        elif self._set_aside.includes(request.uid, workload.generation if workload else 0):
            self._queue.done(request.uid)
        elif workload is None:
            self._decide(request, partial(evaluate_guests, self._snapshot, request.uid))
        elif factories := self._admitter.missing(workload):
            self._spawn(self._admit(request, self._admitter.admit(factories, self._priority(workload.uid))))
        else:
            self._decide(request, partial(evaluate, self._snapshot, workload))

    async def _admit(self, request: Request, dry_runs: Work) -> None:
        try:
            await dry_runs
        except LeadershipLost:
            raise
        except Exception as error:
            await self._try_again(request, error)
        else:
            self._queue.put_back(request)

    async def _try_again(self, request: Request, error: Exception) -> None:
        """For an evaluation that came to no plan. An edit need not wait out the back-off."""
        metrics.EVALUATIONS.labels(request.trigger, "failed").inc()
        retry_in = await self._note_failure(request, error)
        self._queue.add_later(request.uid, "retry", retry_in)
        await asyncio.sleep(min(retry_in, 1.0))
        self._queue.done(request.uid)

    async def _note_overrun(self, request: Request, generation: int) -> None:
        """Set the workload aside, and say so in the log and in its status."""
        uid, workload = request.uid, self._snapshot.workloads.get(request.uid)
        metrics.EVALUATIONS.labels(request.trigger, "failed").inc()
        backoff = self._set_aside.note_overrun(uid, generation)
        self._queue.add_later(uid, "retry", backoff + 0.01)
        if backoff:
            message = set_aside.explain(self._snapshot, workload, self._time_limit.seconds)
            log.warning("%s: %s", f"{workload.namespace}/{workload.name}" if workload else uid, message)
            if workload:
                self._triggers.on_plan(Plan(workload))  # It holds no room, and waits for nothing.
                await self._reporter.write_set_aside(workload, Outcome(request.trigger, time.time(), error=message))
            else:
                await self._tell_guests(uid, message)
        self._queue.done(uid)

    async def _tell_guests(self, owner_key: str, message: str) -> None:
        namespace = self._namespace(owner_key)
        writer, guests = self._writer.within(namespace), self._snapshot.pods.owned_by(namespace, owner_key)
        with suppress(ApiError):
            await writer.each(
                [pod for pod in guests if not pod.node and pod.waiting_message != message],
                lambda pod: pods.say_why_waiting(writer, pod, message, "", time.time(), reason="SchedulerError"),
            )

    async def _note_failure(self, request: Request, error: Exception) -> float:
        """Returns the back-off."""
        workload, expected = self._snapshot.workloads.get(request.uid), isinstance(error, StowageError)
        name = f"{workload.namespace}/{workload.name}" if workload else request.uid
        log.log(logging.WARNING if expected else logging.ERROR, "%s: %s", name, error, exc_info=not expected and error)
        retry_in = self._back_off(request.uid)
        if workload and self._failures[request.uid] >= _FAILURES_WORTH_TELLING:
            cause = str(error) if expected else f"a fault in Stowage, shown in the operator's log: {error}"
            await self._reporter.write_failure(workload, Outcome(request.trigger, time.time(), error=cause))
        return retry_in

    def _decide(self, request: Request, decide: Callable[[float, Callable[[], float]], Plan]) -> None:
        """Nothing else runs between reading the snapshot and reserving the room, so two plans never share any."""
        now, started = time.time(), time.perf_counter()
        plan = self._time_limit.run(partial(decide, now, self._time_limit.left))
        self._set_aside.discard(request.uid)
        spent = time.perf_counter() - started
        metrics.EVALUATION_SECONDS.observe(spent)
        self._triggers.on_plan(plan)
        binder = Binder(self._writer, self._nodes, self._spawn, plan, request.since, self._settings.direct_binding)
        self._queue.add_later(
            request.uid, "timer", None if plan.wake_at is None else plan.wake_at - now - spent + 0.005
        )
        self._spawn(self._carry_out(request, plan, binder, now, rest=_REST + _REST_PER_SECOND_SPENT * spent))

    async def _carry_out(self, request: Request, plan: Plan, binder: Binder, now: float, rest: float) -> None:
        uid, retry_in = request.uid, None
        applier = PlanExecutor(self._writer, binder, plan)
        outcome = Outcome(request.trigger, now)
        try:
            outcome = await self._apply(request, plan, applier, binder, outcome)
            result = outcome.state(plan)
            if outcome.error or self._admitter.has_refusals(uid):
                retry_in = self._back_off(uid)
            else:
                self._failures.pop(uid, None)
                retry_in = 0.0 if binder.rejected else _RETRY_PUT_OFF if applier.put_off else None
        except Outdated:
            result, retry_in = "cancelled", 0.0
        except LeadershipLost:
            raise
        except Exception as error:
            binder.abandon()
            result, retry_in = "failed", await self._note_failure(request, error)
        binder.abandon()
        metrics.EVALUATIONS.labels(request.trigger, result).inc()
        self._admitter.expire_refusals(uid, retry_in)
        self._queue.add_later(uid, "retry", retry_in)
        # A failure's own writes wake the workload at once, so the rest is what keeps it from spinning.
        penalty = min(retry_in or 0.0, 1.0) if result == "failed" else 0.0
        self._queue.rest(uid, rest + penalty, if_edited=min(now + _REST - time.time(), _REST) + penalty)

    async def _apply(
        self, request: Request, plan: Plan, applier: PlanExecutor, binder: Binder, outcome: Outcome
    ) -> Outcome:
        if is_guest_owner(request.uid):
            await applier.change_pods()  # Guests have no object of ours to report in.
            return outcome
        if plan.adopt or ((plan.place or plan.waiting or plan.revisions) and "workload" not in request.triggers):
            await applier.confirm_workload()
        await _refusal_of(self._reporter.record_outgoing_version(plan))
        await applier.store_versions()
        applier.put_off += await sync_guard(self._writer, plan)
        events = list(plan.events)
        try:
            if len(plan.place) + len(plan.stop) + len(plan.patches) > _LONG_PLAN:
                await _refusal_of(self._reporter.write_deployments(plan))
                pending = outcome._replace(pending=True, placed=len(plan.place), stopped=len(plan.stop))
                events += await self._reporter.write_status(plan, pending)
            try:
                await applier.change_pods()
            except LeadershipLost:
                raise
            except StowageError as error:
                log.warning("%s/%s: %s", plan.workload.namespace, plan.workload.name, error)
                outcome = outcome._replace(error=str(error))
            binder.abandon()
            plan = replace(plan, warnings=list(dict.fromkeys(plan.warnings + applier.put_off)))
            if plan.preempt and applier.stopped:
                events.append(Event("Preempting", _victims(plan)))
            outcome = outcome._replace(placed=binder.placed, stopped=applier.stopped, unfinished=bool(binder.rejected))
            refusal = await _refusal_of(self._reporter.write_deployments(plan))
            outcome = outcome._replace(error=outcome.error or refusal)
            events += await self._reporter.write_status(plan, outcome)
            await applier.clear_away()
        finally:
            if events and plan.workload.uid in self._snapshot.workloads:
                self._spawn(self._reporter.post(plan.workload, events))
        return outcome

    def _back_off(self, uid: str) -> float:
        self._failures[uid] = failures = self._failures.get(uid, 0) + 1
        return min(0.25 * 2.0 ** min(failures, 10), _LONGEST_BACKOFF)

    def _forget(self, uid: str) -> None:
        self._failures.pop(uid, None)
        self._reporter.forget(uid)
        self._set_aside.discard(uid)
        self._admitter.expire_refusals(uid, None)
        for trigger in ("timer", "retry"):
            self._queue.add_later(uid, trigger, None)
        self._queue.done(uid)

    def _namespace(self, uid: str) -> str:
        workload = self._snapshot.workloads.get(uid)
        return workload.namespace if workload else uid.partition("/")[0]

    def _priority(self, uid: str) -> int:
        workload = self._snapshot.workloads.get(uid)
        return workload.spec.priority if workload and workload.spec else 0


async def _refusal_of(deployment_writes: Work) -> str:
    """Returns the API server's refusal, if any. That must keep neither pods nor the status from being written."""
    try:
        await deployment_writes
    except ApiError as error:
        if error.transient or error.code in (404, 409):
            raise
        return str(error)
    return ""


def _victims(plan: Plan) -> str:
    """Pods of other namespaces are not named: this event is read by those who may not see them."""
    own = [stop.pod.name for stop in plan.preempt if stop.pod.namespace == plan.workload.namespace]
    others = [f"{len(plan.preempt) - len(own)} of other namespaces"] if len(own) < len(plan.preempt) else []
    return f"evicting {', '.join(own + others)} to make room"
