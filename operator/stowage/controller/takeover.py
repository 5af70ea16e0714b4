"""Brings a new leader's cache up to date with all that the last leader wrote, without listing the large kinds.

A watch delivers the changes of one kind in order. So the leader makes a change of its own, the marker, and reads the
kind's changes up to that. Bookmarks cannot do this, since an API server may send none.
"""

import asyncio
import logging
from functools import partial

from stowage.api import names
from stowage.api.names import Json
from stowage.controller.writer import Writer
from stowage.kube import resources
from stowage.kube.client import ApiError
from stowage.kube.resources import Resource
from stowage.kube.store import Store, key_of, version_in
from stowage.tasks import run_all

log = logging.getLogger(__name__)

MARKER = f"{names.GROUP}/takeover"  # The name of the annotation, or of the field manager.
MOST_LISTED = 500  # A kind with no more objects fits one page, and is simply listed.
LONGEST_WAIT = 5.0
_ANNOTATED = (
    resources.PODS, resources.NODES, resources.CLAIMS, resources.VOLUMES, resources.REVISIONS, resources.DEPLOYMENTS,
)  # fmt: skip
_STATUS_ONLY = (resources.SERVICES, resources.JOBS, resources.NODE_LABELS)  # The operator may write nothing else there.
# No leader writes the other kinds, so a fresh watch of them is all that the last one had too.
_WRITTEN = (*_ANNOTATED, *_STATUS_ONLY, resources.BUDGETS)


class _NoProof(Exception):
    """The marker cannot show that the cache is up to date."""


async def catch_up(writer: Writer) -> None:
    """Return once the cache has every change that leaders made before this call."""
    await run_all(_catch_up(writer, resource) for resource in _WRITTEN)


async def _catch_up(writer: Writer, resource: Resource) -> None:
    store = writer.cache.stores[resource.kind]
    if store.size > MOST_LISTED and resource in (*_ANNOTATED, *_STATUS_ONLY):
        try:
            async with asyncio.timeout(LONGEST_WAIT):
                await _read_until(writer, store, await _write_marker(writer, store))
            return
        except (_NoProof, ApiError, TimeoutError) as error:
            log.warning("listing %s to catch up: %s", resource.plural, str(error) or "the marker did not arrive")
    await writer.cache.catch_up((resource,))


async def _write_marker(writer: Writer, store: Store) -> int:
    """Add the marker to one object and take it off again. Return the resource version of that last change."""
    known = store.complete_at
    mark = _share_status_field if store.resource in _STATUS_ONLY else _annotate
    added, removed = map(version_in, await mark(writer, store.resource))
    # A write that changes nothing returns the object's old version, and a restored etcd counts from an earlier one.
    if removed <= max(added, known):
        raise _NoProof("the marker got no new resource version")
    return removed


async def _annotate(writer: Writer, resource: Resource) -> list[Json]:
    if resource == resources.PODS:  # Other controllers' pods are left alone.
        key = next((pod.key for pod in writer.cache.snapshot.pods if pod.owner and not pod.deleting), None)
        if key is None:
            raise _NoProof("no pod is Stowage's")
    else:
        labels = {"labelSelector": names.WORKLOAD_LABEL} if resource == resources.REVISIONS else {}
        key = key_of(await _first(writer, resource, labels))
    patches = ({"metadata": {"annotations": {MARKER: value}}} for value in ("true", None))
    return [await writer.write_once(partial(writer.client.patch, resource.path(*key), each)) for each in patches]


async def _share_status_field(writer: Writer, resource: Resource) -> list[Json]:
    """Apply a status field with the value that it has. That changes only the object's `managedFields`."""
    document = await _first(writer, resource, {})
    namespace, name = key_of(document)
    generation = (document.get("status") or {}).get("observedGeneration", 0)
    empty = {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": {"name": name}}
    apply = partial(
        writer.client.call,
        "PATCH",
        resource.path(namespace, name, "status"),
        params={"fieldManager": MARKER},
        content_type="application/apply-patch+yaml",
    )
    bodies = empty | {"status": {"observedGeneration": generation}}, empty
    return [await writer.write_once(partial(apply, body)) for body in bodies]


async def _first(writer: Writer, resource: Resource, params: dict[str, str]) -> Json:
    page = await writer.client.call("GET", resource.path(), params=params | {"limit": "1"})
    items: list[Json] = page.get("items") or []
    if not items:
        raise _NoProof("there is no object to mark")
    return items[0]


async def _read_until(writer: Writer, store: Store, version: int) -> None:
    """Read on a watch of its own: the standing one may hang unnoticed, and Kopf's keeps no order between objects."""
    while store.complete_at < version:
        async for event in writer.client.watch(store.resource.path(), str(store.complete_at)):
            await store.apply_next(event)
            if store.complete_at >= version:
                return
        await asyncio.sleep(0.1)
