"""The cluster as the operator knows it: one Snapshot, fed by watches, Kopf's handlers and the replies to writes."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from stowage.api import names
from stowage.api.names import Json
from stowage.cluster.memory import Admission
from stowage.cluster.snapshot import Snapshot
from stowage.cluster.store import Change
from stowage.controller.spec_pacing import KINDS_WITH_SPECS, SpecPacer
from stowage.kube.client import ApiError, Client
from stowage.kube.freshness import WatchMonitor
from stowage.kube.resources import BUILT_IN_KINDS, LEASES, OWN_KINDS, SNAPSHOT_KINDS, Resource
from stowage.kube.store import Key, Store, key_of
from stowage.kube.watch import Watcher
from stowage.model.scheduler_config import SchedulerConfig
from stowage.model.workloads.manifests import PodFactory
from stowage.tasks import run_all

log = logging.getLogger(__name__)


class Cache:
    def __init__(self, client: Client, scheduler_config: SchedulerConfig) -> None:
        self.snapshot = Snapshot(scheduler_config=scheduler_config)
        prepare = dict.fromkeys(KINDS_WITH_SPECS, SpecPacer().prepare)
        self.stores = {each.kind: Store(each, self, prepare.get(each.kind)) for each in SNAPSHOT_KINDS}
        self.watchers = [Watcher(client, self.stores[resource.kind]) for resource in BUILT_IN_KINDS]
        if scheduler_config.sticky_disks:
            self.stores[LEASES.kind] = Store(replace(LEASES, home=scheduler_config.disk_namespace), self)
            self.watchers.append(Watcher(client, self.stores[LEASES.kind]))
        self.on_change: Callable[[str, str, Change], None] = lambda kind, namespace, change: None
        # Revisions and Deployments that have lost their owner, by kind and key, with their UID.
        self.orphans: dict[tuple[str, Key], str] = {}
        self.resync_wanted = asyncio.Event()
        self.kopf_watches = WatchMonitor(OWN_KINDS, on_list=self.resync_wanted.set)
        self._client = client

    @property
    def fresh(self) -> bool:
        """Whether every watch is known to be up to date. Nothing may be decided while this is false."""
        listed = all(store.synced for store in self.stores.values())
        return listed and self.kopf_watches.fresh and all(watcher.fresh for watcher in self.watchers)

    def put(self, document: Json) -> None:
        kind, (namespace, name) = document["kind"], key_of(document)
        if _is_orphan(document):
            self.orphans[kind, (namespace, name)] = document["metadata"]["uid"]
        else:
            self.orphans.pop((kind, (namespace, name)), None)
        try:
            change = self.snapshot.put(document)
        except Exception:
            # Anyone can make objects, so none may be able to stop the operator. Its last readable state stands.
            log.exception("cannot read %s %s/%s", kind, namespace, name)
            return
        self.on_change(kind, namespace, change)

    def remove(self, kind: str, namespace: str, name: str) -> None:
        self.orphans.pop((kind, (namespace, name)), None)
        self.on_change(kind, namespace, self.snapshot.remove(kind, namespace, name))

    async def put_reply(self, reply: Json | None) -> None:
        """Store the reply to a write, so that the next evaluation sees it before the watch shows it."""
        # A delete that lost a race with another is answered with a copy that has no resource version.
        if reply and reply.get("kind") in self.stores and "resourceVersion" in reply["metadata"]:
            await self.stores[reply["kind"]].put(reply)

    def put_admission(self, factory: PodFactory, admission: Admission) -> None:
        if factory.workload.uid in self.snapshot.workloads:
            self.snapshot.memory.admissions.setdefault(factory.workload.uid, {})[factory.fingerprint()] = admission

    def release(self, key: Key) -> None:
        """End a reservation, unless the bound pod has replaced it already."""
        reserved = self.snapshot.pods.get(key)
        self.snapshot.pods.release(key)
        if (left := self.snapshot.pods.get(key)) is not reserved:
            self.on_change("Pod", key[0], Change(reserved, left))

    async def refresh(self, resource: Resource, key: Key, uid: str = "") -> Json | None:
        """Read one object again. If the one with this UID is gone, drop it from the cache."""
        document = await self._client.find(resource.path(*key))
        if document is None and uid:
            self.stores[resource.kind].delete(key, uid)
        await self.put_reply(document)
        return document

    async def catch_up(self, resources: tuple[Resource, ...] = SNAPSHOT_KINDS) -> None:
        await run_all(self._relist(self.stores[resource.kind]) for resource in resources)

    async def check_own_kinds(self, period: float) -> None:
        """List our own kinds periodically, since Kopf does not report what was deleted while its watch was down."""
        while True:
            self.resync_wanted.clear()
            await self.catch_up(OWN_KINDS)
            await asyncio.sleep(1)
            with suppress(TimeoutError):
                async with asyncio.timeout(period - 1):
                    await self.resync_wanted.wait()

    async def _relist(self, store: Store) -> None:
        while True:
            try:
                await store.relist(self._client)
                return
            except ApiError as error:
                if not store.synced and error.code in (401, 403, 404):
                    raise
                log.warning("listing %s: %s", store.resource.plural, error)
                await asyncio.sleep(max(error.retry_after, 0.5))


def _is_orphan(document: Json) -> bool:
    metadata = document["metadata"]
    if document["kind"] not in ("ControllerRevision", "Deployment") or metadata.get("ownerReferences"):
        return False
    return {names.WORKLOAD_LABEL, names.KIND_LABEL, names.VERSION_LABEL} <= (metadata.get("labels") or {}).keys()
