"""Moves a workload's core Services and routes along with its rollout, as the command that deployed it recorded.

Nothing is watched for this. A workload without such a record costs one look at its annotations for each change.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress

from stowage.api import names
from stowage.cluster.store import Change
from stowage.controller.apply.events import Events
from stowage.controller.writer import Writer
from stowage.kube.lease import LeadershipLost
from stowage.kube.transitions import advance, pause_for
from stowage.model.pod import Pod
from stowage.model.traffic.transitions import Pending
from stowage.model.workloads.workload import Workload
from stowage.scheduler.plan import Event
from stowage.scheduler.traffic.servers import Serving, serving
from stowage.tasks import Spawn

log = logging.getLogger(__name__)

_COOLDOWN = 0.1
_LONGEST_BACKOFF = 60.0


class TrafficReconciler:
    def __init__(self, writer: Writer, events: Events, spawn: Spawn) -> None:
        self._writer, self._snapshot, self._events, self._spawn = writer, writer.cache.snapshot, events, spawn
        # By the workload's UID.
        self._wakeups: dict[str, asyncio.Event] = {}  # Of those that are being followed.
        self._ended: dict[str, str] = {}  # The last record that left nothing to do.
        self._leaving: dict[str, dict[str, Pod]] = {}  # The pods that are about to be stopped, as they will be, by UID.

    async def run(self) -> None:
        for uid in list(self._snapshot.workloads):
            self._wake(uid)

    def on_change(self, kind: str, change: Change) -> None:
        if item := change.new or change.old:
            if kind in ("Pod", "ControllerRevision"):
                self._wake(item.owner)
            elif kind in ("Service", "Job"):
                self._wake(item.uid)
                if change.new is None:
                    self._ended.pop(item.uid, None)

    @asynccontextmanager
    async def turned_away_from(self, workload: Workload, pods: Iterable[Pod]) -> AsyncIterator[None]:
        """Lead Services and routes away from pods that the block stops, if those are the last of their template."""
        pending = Pending.decode(self._record(workload.uid))
        if pending is None:
            yield
            return
        now = time.time()
        leaving = {pod.uid: pod._replace(deletion_asked=now, deletion_due=now) for pod in pods}
        is_last = includes_last_of_template(leaving, self._snapshot.pods_of(workload))
        before = self._serving(workload, pending) if is_last else None
        self._leaving[workload.uid] = leaving
        try:
            if before and (after := self._serving(workload, pending)).loses_template(before):
                await self._turn(workload, pending, after)
            yield
        finally:
            del self._leaving[workload.uid]
            self._wake(workload.uid)

    async def _turn(self, workload: Workload, pending: Pending, state: Serving) -> None:
        send = self._writer.for_namespace(workload.namespace).write
        try:
            if not await advance(self._writer.client, workload, pending, state, send):
                await pause_for(pending.kinds)
        except LeadershipLost:
            raise
        except Exception as error:
            await self._report(workload, error)  # The rollout goes on, since a record must not be able to block it.

    def _wake(self, uid: str) -> None:
        if uid in self._wakeups:
            self._wakeups[uid].set()
        elif self._record(uid):
            self._wakeups[uid] = asyncio.Event()
            self._spawn(self._follow(uid))

    def _record(self, uid: str) -> str | None:
        """Return the workload's record, unless it is known to leave nothing to do."""
        workload = self._snapshot.workloads.get(uid)
        record = workload.annotations.get(names.TRANSITION_ANNOTATION) if workload and not workload.deleting else None
        return None if record == self._ended.get(uid) else record

    async def _follow(self, uid: str) -> None:
        wakeup, backoff = self._wakeups[uid], 1.0
        last: tuple[str, Serving] | None = None
        while record := self._record(uid):
            if not self._writer.cache.fresh:
                await asyncio.sleep(_COOLDOWN)
                continue
            wakeup.clear()
            workload, pending = self._snapshot.workloads[uid], Pending.decode(record)
            try:
                if pending is None:
                    self._ended[uid] = record
                elif last == (seen := (record, self._serving(workload, pending))):
                    await _wait(wakeup, seen[1].stopping_until)
                else:
                    send = self._writer.for_namespace(workload.namespace).write
                    if await advance(self._writer.client, workload, pending, seen[1], send):
                        self._ended[uid] = record
                    last, backoff = seen, 1.0
            except LeadershipLost:
                raise
            except Exception as error:
                # Users write the records, so none may be able to stop the operator.
                await self._report(workload, error)
                await self._back_off(uid, record, backoff)
                backoff = min(2 * backoff, _LONGEST_BACKOFF)
            await asyncio.sleep(_COOLDOWN)
        del self._wakeups[uid]
        if uid not in self._snapshot.workloads:
            self._ended.pop(uid, None)

    async def _back_off(self, uid: str, record: str, seconds: float) -> None:
        """Wait after an error, but not once a new deploy has come, which may be the repair."""
        wakeup = self._wakeups[uid]
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self._record(uid) == record:
                    wakeup.clear()
                    await wakeup.wait()

    def _serving(self, workload: Workload, pending: Pending) -> Serving:
        leaving = self._leaving.get(workload.uid, {})
        pods = (leaving.get(pod.uid, pod) for pod in self._snapshot.pods_of(workload))
        return serving(workload, pending, self._snapshot.revisions(workload), pods, time.time())

    async def _report(self, workload: Workload, error: Exception) -> None:
        message = f"its Services and routes cannot follow the rollout: {error}"
        log.warning("%s %s/%s: %s", workload.kind, workload.namespace, workload.name, message)
        await self._events.post(workload, [Event("TransitionFailed", message, warning=True)])


def includes_last_of_template(leaving: dict[str, Pod], pods: Iterable[Pod]) -> bool:
    """Whether one of the leaving pods, given by UID, has no ready pod of its template and track that stays."""
    templates = {(pod.record.group, pod.record.template, pod.canary) for pod in leaving.values()}
    for pod in pods:
        if not templates:
            break
        if pod.ready and not (pod.deleting or pod.finished or pod.uid in leaving):
            templates.discard((pod.record.group, pod.record.template, pod.canary))
    return bool(templates)


async def _wait(wakeup: asyncio.Event, until: float | None) -> None:
    with suppress(TimeoutError):
        await asyncio.wait_for(wakeup.wait(), None if until is None else until - time.time())
