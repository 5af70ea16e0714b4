"""Keeps a store up to date with list and watch."""

import asyncio
import logging
import time

from stowage.kube.client import ApiError, Client
from stowage.kube.freshness import STREAM_SECONDS, Freshness
from stowage.kube.store import Store

log = logging.getLogger(__name__)

_LONGEST_BACKOFF = 2.0


class Watcher:
    def __init__(self, client: Client, store: Store, stream_seconds: int = STREAM_SECONDS) -> None:
        self.store = store
        self._client = client
        self.freshness = Freshness(stream_seconds)

    @property
    def fresh(self) -> bool:
        return self.store.synced and self.freshness.fresh

    async def run(self) -> None:
        version, freshness, resource = "", self.freshness, self.store.resource
        while True:
            try:
                if not version:
                    version = await self.store.relist(self._client)
                    freshness.note_activity()
                opened = time.monotonic()
                async for event in self._client.watch(resource.path(), version, seconds=freshness.stream_seconds):
                    version = event["object"]["metadata"]["resourceVersion"]
                    await self.store.apply_next(event)
                    freshness.note_activity()
                if not freshness.note_end(opened):
                    await asyncio.sleep(0.1)
            except ApiError as error:
                if not self.store.synced and error.code in (401, 403, 404):
                    raise
                if expired := error.code == 410 or "resource version" in str(error):
                    version = ""
                backoff = min(0.1 * 2 ** min(freshness.failures, 10), _LONGEST_BACKOFF)
                freshness.note_failure(events_lost=expired)
                level = logging.INFO if error.code == 410 else logging.WARNING
                log.log(level, "watch of %s: %s", resource.plural, error)
                await asyncio.sleep(max(error.retry_after, backoff))
