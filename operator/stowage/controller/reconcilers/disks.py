"""Granting sticky disks to pods, failing the pods that overfill them, and giving up those that are abandoned."""

import asyncio
import logging
import time
from collections import defaultdict

from stowage.cluster.snapshot import Change
from stowage.controller.apply import pods
from stowage.controller.apply.reporter import Reporter
from stowage.controller.writer import Writer
from stowage.kube.client import ApiError
from stowage.kube.resources import LEASES
from stowage.model.disks import DiskLease, Grant
from stowage.model.pod import Pod
from stowage.scheduler.disks import plan_disks
from stowage.scheduler.plan import Event, PodPatch

log = logging.getLogger(__name__)

_REST = 0.1
_REST_AFTER_FAILURE = 1.0


class DiskReconciler:
    def __init__(self, writer: Writer, reporter: Reporter) -> None:
        self._writer, self._client, self._cache = writer, writer.client, writer.cache
        self._snapshot, self._reporter = writer.cache.snapshot, reporter
        self._namespace = self._snapshot.scheduler_config.disk_namespace
        self._due: set[str] = set()  # UIDs of workloads.
        self._stirred = asyncio.Event()

    def notice(self, kind: str, change: Change) -> None:
        if not self._snapshot.scheduler_config.sticky_disks:
            return
        for item in filter(None, change):
            if kind == "Pod" and item.shape.disk:
                if item.owner:
                    self._look_at(item.owner)
                else:
                    self._look_at_all()  # An orphan does not say whose disk it has.
            elif kind in ("Service", "Job"):
                self._look_at(item.uid)
            elif kind == "ControllerRevision":
                self._look_at(item.owner)
            elif kind == "Lease":
                self._look_at(item.grant.workload)
            elif kind == "Node" and change.new is None:
                self._look_at_all()

    async def run(self) -> None:
        if not self._snapshot.scheduler_config.sticky_disks:
            return
        await self._cache.catch_up((LEASES,))
        self._look_at(*self._snapshot.workloads)
        self._look_at_all()
        while True:
            await self._stirred.wait()
            if self._cache.fresh:
                self._stirred.clear()
                due, self._due = self._due, set()
                await self._tend(due)
            await asyncio.sleep(_REST)

    def _look_at(self, *uids: str) -> None:
        self._due.update(uids)
        self._stirred.set()

    def _look_at_all(self) -> None:
        self._look_at(*(lease.grant.workload for lease in self._snapshot.disks.values()))

    async def _tend(self, due: set[str]) -> None:
        leases: dict[str, list[DiskLease]] = defaultdict(list)
        for lease in self._snapshot.disks.values():
            leases[lease.grant.workload].append(lease)

        async def tend(uid: str) -> None:
            plan = plan_disks(self._snapshot, self._snapshot.workloads.get(uid), leases[uid])
            try:
                await self._writer.each(plan.grants, self._grant)
                await self._writer.each(plan.overfull, self._fail)
                await self._writer.each(plan.abandoned, self._give_up)
            except ApiError as error:
                log.warning("tending sticky disks: %s", error)
                asyncio.get_running_loop().call_later(_REST_AFTER_FAILURE, self._look_at, uid)

        await self._writer.each(due, tend)

    async def _grant(self, grant: Grant) -> None:
        """A late write may name an earlier pod again. The watch shows that, and it is put right."""
        body = {"metadata": grant.metadata()}
        if grant.disk in self._snapshot.disks:
            await self._writer.write(lambda: self._client.patch(LEASES.path(self._namespace, grant.disk), body))
        else:
            await self._writer.write(lambda: self._client.create(LEASES.path(self._namespace), body))

    async def _fail(self, pod: Pod) -> None:
        record = pod.record._replace(failed_at=time.time(), cause="it wrote more than the size of its ephemeral disk")
        await pods.mark(self._writer, PodPatch(pod, record=record, halt=True))
        if workload := self._snapshot.owner_of(pod):
            message = f"{pod.name} failed on {pod.node}: {record.cause}"
            await self._reporter.post(workload, [Event("DiskOverfull", message, warning=True)])

    async def _give_up(self, lease: DiskLease) -> None:
        """The agent that has the files removes them when it finds the Lease gone."""
        await self._writer.write(lambda: self._client.delete(LEASES.path(self._namespace, lease.name), uid=lease.uid))
        self._cache.stores[LEASES.kind].delete((self._namespace, lease.name), lease.uid)
