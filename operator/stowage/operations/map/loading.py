"""Fills a map from a snapshot file, or from as much of a cluster as the user may list and watch."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from stowage.api import names
from stowage.api.names import Json
from stowage.cluster.store import is_read
from stowage.kube.client import Client
from stowage.kube.freshness import STREAM_SECONDS
from stowage.kube.resources import (
    DEPLOYMENTS,
    JOBS,
    LEASES,
    NAMESPACES,
    NODE_LABELS,
    NODES,
    PODS,
    REVISIONS,
    SERVICES,
    Resource,
)
from stowage.kube.store import Store
from stowage.kube.watch import Watcher
from stowage.model.redaction import without_credentials
from stowage.model.scheduler_config import SchedulerConfig
from stowage.operations.api_errors import ignoring
from stowage.operations.errors import Forbidden, InvalidInput
from stowage.operations.map.cluster_map import ClusterMap
from stowage.operations.planning.cluster_state import ClusterState, put_unvalidated, read_snapshot_file
from stowage.tasks import Tasks

Map = TypeVar("Map", bound=ClusterMap)

# What the map lacks if the user may not list a kind.
_MISSING_WITHOUT = {
    NODES: "only those with your pods are shown, without their place, size or state",
    NODE_LABELS: "datacenters, racks and drains that they set may be missing",
    PODS: "nodes may be fuller than they seem",
    DEPLOYMENTS: "rollouts may be missing",
    JOBS: "workloads, and blocked work that has no pod, may be missing",
    SERVICES: "workloads, and blocked work that has no pod, may be missing",
    REVISIONS: "versions, and the steps and plots of rollouts, may be missing",
}
MAP_KINDS = (NODES, NODE_LABELS, PODS, DEPLOYMENTS, JOBS, SERVICES)
_PROBES_AT_ONCE = 16
_FRAME_SECONDS = 0.5
# A connection that hangs is noticed when its stream does not end on time, so these kinds get short streams.
_MAP_STREAM_SECONDS = 4


def map_of_file(kind: type[Map], path: Path, rack_label: str, namespace: str | None) -> Map:
    found = read_snapshot_file(path)
    cluster_map = kind(found.source, rack_label, namespace or "", found.scheduler_config())
    cluster_map.taken_at = found.now
    for document in filter(is_read, found.documents):
        put_unvalidated(cluster_map, document, found.source)
    cluster_map.nodes_known = bool(cluster_map.nodes)
    try:
        cluster_map.check()
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise InvalidInput(f"{found.source}: the status of a Job or Service is malformed ({error})") from None
    return cluster_map


def empty_map(
    kind: type[Map], client: Client, rack_label: str, namespace: str | None, config: SchedulerConfig | None = None
) -> Map:
    return kind(without_credentials(client.credentials.server), rack_label, namespace or "", config)


async def read_scheduler_config(client: Client) -> SchedulerConfig:
    """Return the operator's settings, or the defaults if the user may not read its Lease."""
    leases = []
    with ignoring(403):
        leases = await client.items(LEASES.path(), {"labelSelector": f"{names.LEASE_LABEL}=leader"})
    return ClusterState(leases, time.time(), client.namespace).scheduler_config()


class MapLoader:
    def __init__(self, client: Client, cluster_map: ClusterMap, kinds: Sequence[Resource] = MAP_KINDS) -> None:
        self._client, self._map, self._kinds = client, cluster_map, kinds
        self._probes = asyncio.Semaphore(_PROBES_AT_ONCE)

    async def load(self) -> None:
        """Fill the map once."""
        await asyncio.gather(*(store.relist(self._client) for store in await self._stores()))

    async def follow(self, show: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Run `show` once the map is filled, and keep the map up to date for as long as it runs."""
        # The view reports a watch that has stopped. A log line for each retry would scroll the map away.
        logging.getLogger(Watcher.__module__).setLevel(logging.ERROR)
        shown = {kind.kind for kind in MAP_KINDS}
        watchers = [
            Watcher(self._client, store, _MAP_STREAM_SECONDS if store.resource.kind in shown else STREAM_SECONDS)
            for store in await self._stores()
        ]

        async def show_when_full() -> None:
            while not all(watcher.store.synced for watcher in watchers):
                await asyncio.sleep(0.05)
            await show()

        watching = (watcher.run() for watcher in watchers)
        await Tasks().run(show_when_full(), self._mark_stale_watches(watchers), *watching)

    async def _mark_stale_watches(self, watchers: list[Watcher]) -> None:
        while True:
            await asyncio.sleep(_FRAME_SECONDS)
            stopped = [each for each in watchers if each.store.synced and not each.fresh]
            stale = sorted({each.store.resource.plural for each in stopped})
            since = min((each.freshness.active_at for each in stopped), default=None)
            # Kinds with longer streams are noticed later, and must not move the time.
            self._map.stale_since = since and (self._map.stale_since or since)
            if stale != self._map.stale:
                self._map.stale = stale
                self._map.changes += 1

    async def _stores(self) -> list[Store]:
        """Return a store per kind. A kind that may not be listed everywhere gets one per namespace where it may."""
        whole = await self._listable(self._kinds)
        limited = [kind for kind in self._kinds if kind not in whole]
        namespaces = await self._namespaces(PODS in whole) if any(kind.namespaced for kind in limited) else []
        parts = await self._listable([replace(k, home=home) for k in limited if k.namespaced for home in namespaces])
        if not any(each.kind in ("Node", "Pod") for each in (*whole, *parts)):
            raise Forbidden(f"you may list neither nodes nor the pods of {self._client.namespace}; try another -n")
        self._map.nodes_known = NODES in whole
        self._map.unread = [kind.plural for kind in limited]
        alike: dict[tuple[str, str], list[str]] = {}
        for kind in filter(_MISSING_WITHOUT.__contains__, limited):
            allowed = ", ".join(each.home for each in parts if each.kind == kind.kind)
            alike.setdefault((allowed, _MISSING_WITHOUT[kind]), []).append(kind.plural)
        for (allowed, consequence), plurals in alike.items():
            kinds = " and ".join(plurals)
            right = f"you may list {kinds} only in {allowed}" if allowed else f"you may not list {kinds}"
            self._map.missing.append(f"{right}, so {consequence}")
        return [Store(resource, self._map) for resource in (*whole, *parts)]

    async def _namespaces(self, all_pods: bool) -> list[str]:
        """Return the namespaces worth trying: the user's own, and any other whose pods the user may list."""
        found = {self._client.namespace}
        if not all_pods and await self._may_list(NAMESPACES):
            namespaces = await self._client.items(NAMESPACES.path())
            every = [replace(PODS, home=each["metadata"]["name"]) for each in namespaces]
            found.update(each.home for each in await self._listable(every))
        return sorted(found)

    async def _listable(self, resources: Sequence[Resource]) -> list[Resource]:
        answers = await asyncio.gather(*map(self._may_list, resources))
        return [resource for resource, allowed in zip(resources, answers, strict=True) if allowed]

    async def _may_list(self, resource: Resource) -> bool:
        with ignoring(403):
            async with self._probes:
                await self._client.call("GET", resource.path(), params={"limit": "1"})
            return True
        return False


async def views(cluster_map: ClusterMap) -> AsyncIterator[Json]:
    """Yield the view, and then each one that differs from the last. A burst of changes makes one view."""
    seen, last = -1, None
    while True:
        if cluster_map.changes != seen:
            seen, view = cluster_map.changes, cluster_map.view()
            if view != last:
                yield (last := view)
        await asyncio.sleep(_FRAME_SECONDS)
