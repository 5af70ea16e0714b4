"""Grants sticky disks to pods, fails the pods that overfill theirs, and deletes the Leases of abandoned disks."""

import asyncio
import logging
import time
from collections import defaultdict

from stowage.cluster.store import Change
from stowage.controller.apply import pods
from stowage.controller.apply.events import Events
from stowage.controller.writer import Writer
from stowage.kube.client import ApiError
from stowage.kube.resources import LEASES
from stowage.model.disks import DiskLease, Grant
from stowage.model.pod import Pod
from stowage.scheduler.disks import plan_disks
from stowage.scheduler.plan import Event, PodPatch

log = logging.getLogger(__name__)

_COOLDOWN = 0.1
_RETRY_DELAY = 1.0


class DiskReconciler:
    def __init__(self, writer: Writer, events: Events) -> None:
        self._writer, self._cache, self._snapshot, self._events = writer, writer.cache, writer.cache.snapshot, events
        self._namespace = self._snapshot.scheduler_config.disk_namespace
        self._due: set[str] = set()  # UIDs of workloads.
        self._wakeup = asyncio.Event()

    def on_change(self, kind: str, change: Change) -> None:
        if not self._snapshot.scheduler_config.sticky_disks:
            return
        for item in filter(None, change):
            has_disk = kind == "Pod" and item.shape.disk
            if kind == "ControllerRevision" or (has_disk and item.owner):
                self._enqueue(item.owner)
            elif kind in ("Service", "Job"):
                self._enqueue(item.uid)
            elif kind == "Lease":
                self._enqueue(item.grant.workload)
            elif has_disk or (kind == "Node" and change.new is None):
                self._enqueue_all()  # Neither an orphan nor a deleted node says whose disks it had.

    async def run(self) -> None:
        if not self._snapshot.scheduler_config.sticky_disks:
            return
        await self._cache.catch_up((LEASES,))
        self._enqueue(*self._snapshot.workloads)
        self._enqueue_all()
        while True:
            await self._wakeup.wait()
            if self._cache.fresh:
                self._wakeup.clear()
                due, self._due = self._due, set()
                await self._reconcile(due)
            await asyncio.sleep(_COOLDOWN)

    def _enqueue(self, *uids: str) -> None:
        self._due.update(uids)
        self._wakeup.set()

    def _enqueue_all(self) -> None:
        self._enqueue(*(lease.grant.workload for lease in self._snapshot.disks.values()))

    async def _reconcile(self, due: set[str]) -> None:
        leases: dict[str, list[DiskLease]] = defaultdict(list)
        for lease in self._snapshot.disks.values():
            leases[lease.grant.workload].append(lease)

        async def reconcile(uid: str) -> None:
            plan = plan_disks(self._snapshot, self._snapshot.workloads.get(uid), leases[uid])
            try:
                await self._writer.each(plan.grants, self._grant)
                await self._writer.each(plan.overfull, self._fail)
                await self._writer.each(plan.abandoned, self._delete_lease)
            except ApiError as error:
                log.warning("tending sticky disks: %s", error)
                asyncio.get_running_loop().call_later(_RETRY_DELAY, self._enqueue, uid)

        await self._writer.each(due, reconcile)

    async def _grant(self, grant: Grant) -> None:
        """Name a disk's pod in its Lease. If a late write names an earlier pod, the watch leads to a repair."""
        body = {"metadata": grant.metadata()}
        if grant.disk in self._snapshot.disks:
            await self._writer.patch(LEASES.path(self._namespace, grant.disk), body)
        else:
            await self._writer.create(LEASES.path(self._namespace), body)

    async def _fail(self, pod: Pod) -> None:
        record = pod.record._replace(failed_at=time.time(), cause="it wrote more than the size of its ephemeral disk")
        await pods.patch(self._writer, PodPatch(pod, record=record, halt=True))
        if workload := self._snapshot.owner_of(pod):
            message = f"{pod.name} failed on {pod.node}: {record.cause}"
            await self._events.post(workload, [Event("DiskOverfull", message, warning=True)])

    async def _delete_lease(self, lease: DiskLease) -> None:
        """Delete a disk's Lease. The agent that has the files removes them when it finds the Lease gone."""
        await self._writer.delete_cached(LEASES.kind, (self._namespace, lease.name), lease.uid)
