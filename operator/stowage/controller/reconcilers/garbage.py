"""Deleting what a deleted workload owned, where Kubernetes' garbage collector has not.

A starting API server may briefly list no custom kinds, and the garbage collector then stops watching ours for half a
minute. It never learns of a deletion in that time, so that workload's pods would run for ever.
"""

import asyncio
import logging

from stowage.api import names
from stowage.api.names import Json
from stowage.cluster.snapshot import Dependent
from stowage.controller.writer import Writer
from stowage.errors import StowageError
from stowage.kube.client import ApiError
from stowage.kube.resources import WORKLOADS

log = logging.getLogger(__name__)

_PERIOD = 5.0  # Only what two rounds in a row find is deleted, so the garbage collector has its turn first.


class GarbageCollector:
    def __init__(self, writer: Writer) -> None:
        self._writer, self._cache = writer, writer.cache
        self._left_alone: set[Dependent] = set()
        self._gone: set[tuple[str, str, str, str]] = set()  # Owners, by namespace, kind, name and UID.
        self._error: ApiError | None = None

    async def run(self) -> None:
        found: set[Dependent] = set()
        while True:
            await asyncio.sleep(_PERIOD)
            earlier, found = found, self._cache.snapshot.left_behind() if self._cache.fresh else set()
            self._left_alone &= found
            self._gone, self._error = set(), None
            await self._writer.each((found & earlier) - self._left_alone, self._attempt)
            if self._error:
                log.warning("clearing up: %s", self._error)

    async def _attempt(self, dependent: Dependent) -> None:
        try:
            await self._collect(dependent)
        except ApiError as error:
            if error.code not in (404, 409):
                self._error = error
        except StowageError:
            self._left_alone.add(dependent)  # Its owner has a name that nothing can have.

    async def _collect(self, dependent: Dependent) -> None:
        """The cache only names suspects: it may not have heard of an orphaning, or of the owner."""
        kind, key, owner_uid = dependent
        resource, writer = self._cache.stores[kind].resource, self._writer.within(key[0])
        document = await self._cache.refresh(resource, key)
        if document is None:
            return
        metadata = document["metadata"]
        owners = metadata.get("ownerReferences") or []
        is_only_owner = [each["uid"] for each in owners] == [owner_uid] and _is_workload(owners[0])
        if not is_only_owner or "deletionTimestamp" in metadata:
            self._left_alone.add(dependent)
        elif await self._is_gone(key[0], owners[0]):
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


def _is_workload(owner: Json) -> bool:
    return bool(owner["apiVersion"].startswith(f"{names.GROUP}/")) and owner["kind"] in WORKLOADS
