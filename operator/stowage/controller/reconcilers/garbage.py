"""Deletes what a deleted workload owned, where Kubernetes' garbage collector has not.

A starting API server may briefly list no custom kinds, and the garbage collector then stops watching ours for half a
minute. It never learns of a deletion in that time, so that workload's pods would run for ever.
"""

import asyncio
import logging

from stowage.api import names
from stowage.api.names import Json
from stowage.cluster.ownerless import Dependent, ownerless_objects
from stowage.controller.writer import Writer
from stowage.errors import StowageError
from stowage.kube.client import ApiError
from stowage.kube.resources import WORKLOADS

log = logging.getLogger(__name__)

_PERIOD = 5.0  # Only what two rounds in a row find is deleted, so the garbage collector has its turn first.


class GarbageCollector:
    def __init__(self, writer: Writer) -> None:
        self._writer, self._cache = writer, writer.cache
        self._ignored: set[Dependent] = set()
        self._gone: set[tuple[str, str, str, str]] = set()  # Owners, by namespace, kind, name and UID.
        self._error: ApiError | None = None

    async def run(self) -> None:
        found: set[Dependent] = set()
        while True:
            await asyncio.sleep(_PERIOD)
            earlier, found = found, ownerless_objects(self._cache.snapshot) if self._cache.fresh else set()
            self._ignored &= found
            self._gone, self._error = set(), None
            await self._writer.each((found & earlier) - self._ignored, self._try)
            if self._error:
                log.warning("clearing up: %s", self._error)

    async def _try(self, dependent: Dependent) -> None:
        try:
            await self._collect(dependent)
        except ApiError as error:
            if not error.outdated:
                self._error = error
        except StowageError:
            self._ignored.add(dependent)  # Its owner has a name that nothing can have.

    async def _collect(self, dependent: Dependent) -> None:
        """Check a candidate against the API server, as the cache may have missed an orphaning or the owner itself."""
        kind, key, owner_uid = dependent
        resource, writer = self._cache.stores[kind].resource, self._writer.for_namespace(key[0])
        document = await self._cache.refresh(resource, key)
        if document is None:
            return
        metadata = document["metadata"]
        if not is_collectable(metadata, owner_uid):
            self._ignored.add(dependent)
        elif await self._is_gone(key[0], metadata["ownerReferences"][0]):
            options = {"preconditions": {name: metadata[name] for name in ("uid", "resourceVersion")}}
            await writer.write(lambda: writer.client.call("DELETE", resource.path(*key), options))
            log.info("deleted %s %s/%s, whose workload is gone", kind, *key)

    async def _is_gone(self, namespace: str, owner: Json) -> bool:
        which = namespace, owner["kind"], owner["name"], owner["uid"]
        if which not in self._gone:
            workload = await self._cache.refresh(WORKLOADS[owner["kind"]], (namespace, owner["name"]))
            if workload and workload["metadata"]["uid"] == owner["uid"]:
                return False
            self._gone.add(which)
        return True


def is_collectable(metadata: Json, owner_uid: str) -> bool:
    """Whether this workload is the object's only owner, and the object is not being deleted already."""
    owners = metadata.get("ownerReferences") or []
    if [each["uid"] for each in owners] != [owner_uid] or "deletionTimestamp" in metadata:
        return False
    return bool(owners[0]["apiVersion"].startswith(f"{names.GROUP}/")) and owners[0]["kind"] in WORKLOADS
