"""Backs off from workloads whose evaluation fails, and sets aside those that exceed the time limit."""

import asyncio
import logging
import time
from contextlib import suppress

from stowage.api.units import format_duration
from stowage.cluster.snapshot import Snapshot
from stowage.controller.apply import pods, reporter
from stowage.controller.apply.events import Events
from stowage.controller.apply.reporter import Outcome
from stowage.controller.queue.evaluations import EvaluationQueue, Request
from stowage.controller.queue.triggers import Triggers
from stowage.controller.telemetry import metrics
from stowage.controller.writer import Writer
from stowage.errors import StowageError
from stowage.kube.client import ApiError
from stowage.model.workloads.workload import Workload
from stowage.scheduler.explanation import counted
from stowage.scheduler.plan import Plan

log = logging.getLogger(__name__)

_LONGEST_BACKOFF = 30.0
_REPORT_FROM = 3  # Failures in a row. Fewer are usually a brief fault of the API server.
_FIRST_SET_ASIDE = 30.0
_LONGEST_SET_ASIDE = 600.0


class Failures:
    def __init__(self, writer: Writer, queue: EvaluationQueue, triggers: Triggers, events: Events) -> None:
        self._writer, self._snapshot = writer, writer.cache.snapshot
        self._queue, self._triggers, self._events = queue, triggers, events
        self._errors: dict[str, int] = {}  # How many in a row, by UID.
        self._overruns: dict[str, tuple[int, int, float]] = {}  # How many in a row, the generation, and until when.

    def back_off(self, uid: str) -> float:
        """Count a failure, and return the seconds until the next try."""
        self._errors[uid] = errors = self._errors.get(uid, 0) + 1
        return min(0.25 * 2.0 ** min(errors, 10), _LONGEST_BACKOFF)

    def clear_backoff(self, uid: str) -> None:
        self._errors.pop(uid, None)

    async def on_error(self, request: Request, error: Exception) -> float:
        """Log the error, put it in the status if it persists, and return the back-off."""
        workload, expected = self._snapshot.workloads.get(request.uid), isinstance(error, StowageError)
        name = f"{workload.namespace}/{workload.name}" if workload else request.uid
        log.log(logging.WARNING if expected else logging.ERROR, "%s: %s", name, error, exc_info=not expected and error)
        retry_in = self.back_off(request.uid)
        if workload and self._errors[request.uid] >= _REPORT_FROM:
            cause = str(error) if expected else f"a fault in Stowage, shown in the operator's log: {error}"
            outcome = Outcome(request.trigger, time.time(), error=cause)
            await self._events.post(workload, await reporter.write_failure(self._writer, workload, outcome))
        return retry_in

    async def retry(self, request: Request, error: Exception) -> None:
        """Queue an evaluation again that gave no plan. An edit waits for at most a second of the back-off."""
        metrics.EVALUATIONS.labels(request.trigger, "failed").inc()
        retry_in = await self.on_error(request, error)
        self._queue.add_later(request.uid, "retry", retry_in)
        await asyncio.sleep(min(retry_in, 1.0))
        self._queue.done(request.uid)

    def is_set_aside(self, uid: str, workload: Workload | None) -> bool:
        _, generation, until = self._overruns.get(uid, (0, 0, 0.0))
        return generation == (workload.generation if workload else 0) and time.monotonic() < until

    def set_aside(self, uid: str, workload: Workload | None) -> float:
        """Count an overrun, and return the back-off. The first has none: it may have built indexes that all share."""
        earlier = self._overruns[uid][0] if uid in self._overruns else 0
        backoff = min(_FIRST_SET_ASIDE * 2.0 ** min(earlier - 1, 10), _LONGEST_SET_ASIDE) if earlier else 0.0
        self._overruns[uid] = earlier + 1, workload.generation if workload else 0, time.monotonic() + backoff
        return backoff

    def clear_overruns(self, uid: str) -> None:
        self._overruns.pop(uid, None)

    async def on_overrun(self, request: Request, evaluated: Workload | None, limit: float) -> None:
        """Set the workload aside until an edit or the end of its back-off, and say so in the log and its status."""
        uid, workload = request.uid, self._snapshot.workloads.get(request.uid)
        metrics.EVALUATIONS.labels(request.trigger, "failed").inc()
        backoff = self.set_aside(uid, evaluated)
        self._queue.add_later(uid, "retry", backoff + 0.01)
        if backoff:
            message = _explain(self._snapshot, workload, limit)
            log.warning("%s: %s", f"{workload.namespace}/{workload.name}" if workload else uid, message)
            if workload:
                self._triggers.on_plan(Plan(workload))  # It holds no room, and waits for nothing.
                outcome = Outcome(request.trigger, time.time(), error=message)
                await self._events.post(workload, await reporter.write_set_aside(self._writer, workload, outcome))
            else:
                await self._report_to_guests(uid, message)
        self._queue.done(uid)

    async def _report_to_guests(self, owner_key: str, message: str) -> None:
        namespace = owner_key.partition("/")[0]
        writer, guests = self._writer.for_namespace(namespace), self._snapshot.pods.owned_by(namespace, owner_key)
        with suppress(ApiError):
            await writer.each(
                [pod for pod in guests if not pod.node and pod.waiting_message != message],
                lambda pod: pods.set_unschedulable(writer, pod, message, "", reason="SchedulerError"),
            )


def _explain(snapshot: Snapshot, workload: Workload | None, limit: float) -> str:
    """Say why a workload is set aside. None stands for the pods of another controller."""
    sizes = []
    if workload and workload.spec:
        groups = workload.spec.groups
        rules = {rule for group in groups for rule in (*group.comparisons, *group.caps, *group.affinities)}
        count = max(len(snapshot.pods_of(workload)), 0 if workload.spec.per_node else sum(workload.counts.values()))
        sizes = [counted(len(groups), "group"), counted(len(rules), "rule"), *[counted(count, "pod")] * bool(count)]
    return (
        f"set aside, as one evaluation takes more than {format_duration(limit)} of processor time "
        f"({', '.join([*sizes, counted(len(snapshot.nodes), 'node')])}). Running pods stay, and none is started or "
        "stopped. Use fewer rules or split the workload, or raise the operator's --evaluation-limit"
    )
