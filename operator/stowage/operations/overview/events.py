"""Keeps the events of the object that a page shows. Watching all of a cluster's events would cost too much."""

import asyncio
import time
from contextlib import suppress
from math import inf

from stowage.api.names import Json
from stowage.kube.client import ApiError, Client
from stowage.kube.pod_events import start_failures
from stowage.operations.events import events_of

_REFRESH_SECONDS = 4.0
_FIRST_WAIT = 1.0
_TIMEOUT = 10.0


class RecentEvents:
    """Reads events in the background, so that an API server that hangs does not hold a page up."""

    def __init__(self, client: Client | None) -> None:
        self.events: list[Json] = []
        self.start_failure = ""  # Why a pod cannot start.
        self._client = client
        self._uid, self._asked_at = "", -inf
        self._reading: asyncio.Task[None] | None = None

    async def refresh(self, document: Json, is_starting: bool = False) -> None:
        """Read the events again if they are old. Only the first reading for an object is waited for."""
        if self._client is None:
            return
        if is_first := document["metadata"]["uid"] != self._uid:
            self.close()
            self.events, self.start_failure, self._uid = [], "", document["metadata"]["uid"]
        is_idle = self._reading is None or self._reading.done()
        if is_first or (is_idle and time.monotonic() - self._asked_at > _REFRESH_SECONDS):
            self._asked_at = time.monotonic()
            self._reading = asyncio.create_task(self._read(self._client, document, is_starting))
            if is_first:
                await asyncio.wait([self._reading], timeout=_FIRST_WAIT)

    def close(self) -> None:
        if self._reading:
            self._reading.cancel()

    async def _read(self, client: Client, document: Json, is_starting: bool) -> None:
        with suppress(ApiError, TimeoutError):  # The last ones stay. The watches tell that the connection is lost.
            async with asyncio.timeout(_TIMEOUT):
                self.events = [each.model_dump() for each in await events_of(client, document)]
                causes = await start_failures(client, document["metadata"]["namespace"]) if is_starting else {}
                self.start_failure = causes.get(self._uid, "")
