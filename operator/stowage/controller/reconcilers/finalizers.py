"""Clearing up after a workload that is gone: its pods' finalizers, and what an orphaning deletion leaves."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial

from stowage.api import names
from stowage.controller.apply import pods
from stowage.controller.writer import Writer
from stowage.kube.client import ApiError
from stowage.kube.resources import WORKLOADS
from stowage.model.pod import Key, Pod

log = logging.getLogger(__name__)


class FinalizerReconciler:
    def __init__(self, writer: Writer) -> None:
        # A share of its own: sweeps follow each other, so none may queue behind one namespace's backlog.
        self._writer, self._snapshot = writer.within(""), writer.cache.snapshot
        self._stirred = asyncio.Event()
        self._failed = False

    def check(self, pod: Pod) -> None:
        if self._is_abandoned(pod):
            self._stirred.set()

    def check_all(self) -> None:
        self._stirred.set()

    async def run(self) -> None:
        while True:
            await self._stirred.wait()
            self._stirred.clear()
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
        self._stirred.set()

    async def _sweep(self) -> None:
        abandoned = list(filter(self._is_abandoned, self._snapshot.pods.has_finalizer()))
        # The cache may simply not have heard of the workload yet.
        for kind, namespace, name in {
            (p.labels.get(names.KIND_LABEL), p.namespace, p.workload_name) for p in abandoned
        }:
            if kind in WORKLOADS and name:
                await self._writer.cache.refresh(WORKLOADS[kind], (namespace, name))
        chores = [partial(pods.release, self._writer, pod) for pod in filter(self._is_abandoned, abandoned)]
        chores += [partial(self._discard, *item) for item in self._writer.cache.disowned.items()]
        await self._writer.each(chores, self._attempt)

    async def _discard(self, which: tuple[str, Key], uid: str) -> None:
        """Orphaned pods can be adopted. Revisions and Deployments are named by their workload's UID, and cannot."""
        kind, key = which
        store = self._writer.cache.stores[kind]
        await self._writer.write(lambda: self._writer.client.delete(store.resource.path(*key), uid=uid))
        store.delete(key, uid)

    async def _attempt(self, chore: Callable[[], Awaitable[None]]) -> None:
        """Objects that a policy lets nobody change must not hold up those of other namespaces."""
        try:
            await chore()
        except ApiError as error:
            if error.transient:
                raise
            self._retry_later(error)

    def _is_abandoned(self, pod: Pod) -> bool:
        owner = self._snapshot.owner_of(pod)
        return pod.deleting and (owner is None or owner.deleting)
