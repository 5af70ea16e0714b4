"""Cleans up after a deleted workload: its pods' finalizers, and the objects that an orphaning deletion leaves.

It also removes the pods that admission gave to another scheduler, which no evaluation sees.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial

from stowage.api import names
from stowage.cluster.snapshot import Snapshot
from stowage.controller.apply import pods
from stowage.controller.writer import Writer
from stowage.kube.client import ApiError
from stowage.kube.resources import WORKLOADS
from stowage.model.pod import Pod

log = logging.getLogger(__name__)


class FinalizerReconciler:
    def __init__(self, writer: Writer) -> None:
        # Sweeps run one at a time, so they get write slots of their own and never wait behind one namespace.
        self._writer, self._snapshot = writer.for_namespace(""), writer.cache.snapshot
        self._wakeup = asyncio.Event()
        self._is_abandoned = partial(is_abandoned, self._snapshot)
        self._failed = False
        self._diverted: dict[str, Pod] = {}

    def check(self, pod: Pod) -> None:
        if pod.diverted:
            self._diverted[pod.uid] = pod
        if pod.diverted or self._is_abandoned(pod):
            self._wakeup.set()

    def check_all(self) -> None:
        self._wakeup.set()

    async def run(self) -> None:
        while True:
            await self._wakeup.wait()
            self._wakeup.clear()
            try:
                await self._sweep()
            except ApiError as error:
                self._retry_later(error)
            await asyncio.sleep(2 if self._failed else 0)
            self._failed = False

    def _retry_later(self, error: ApiError) -> None:
        if not self._failed:
            log.warning("clearing up: %s", error)
        self._failed = True
        self._wakeup.set()

    async def _sweep(self) -> None:
        writer, abandoned = self._writer, list(filter(self._is_abandoned, self._snapshot.pods.has_finalizer()))
        owners = {(pod.labels.get(names.KIND_LABEL), pod.namespace, pod.workload_name) for pod in abandoned}
        for kind, namespace, name in owners:
            if kind in WORKLOADS and name:
                await writer.cache.refresh(WORKLOADS[kind], (namespace, name))  # The cache may not have it yet.
        writes = [partial(pods.remove_finalizer, writer, pod) for pod in filter(self._is_abandoned, abandoned)]
        # Orphaned pods can be adopted. Revisions and Deployments are named by their workload's UID, and cannot.
        writes += [partial(writer.delete_cached, kind, key, uid) for (kind, key), uid in writer.cache.orphans.items()]
        writes += [partial(self._remove_diverted, pod) for pod in self._diverted.values()]
        await self._writer.each(writes, self._try)

    async def _remove_diverted(self, pod: Pod) -> None:
        """Remove a pod that the binder missed, because its write failed or the pod's creation landed late."""
        await pods.remove_finalizer(self._writer, pod)
        if not pod.deleting:
            await pods.delete(self._writer, pod)
        del self._diverted[pod.uid]

    async def _try(self, write: Callable[[], Awaitable[None]]) -> None:
        """Go on after a refusal, so that objects which a policy protects do not hold up those of other namespaces."""
        try:
            await write()
        except ApiError as error:
            if error.transient:
                raise
            self._retry_later(error)


def is_abandoned(snapshot: Snapshot, pod: Pod) -> bool:
    """Whether the pod is being deleted, and has no workload left to record its result."""
    owner = snapshot.owner_of(pod)
    return pod.deleting and (owner is None or owner.deleting)
