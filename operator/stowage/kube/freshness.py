"""Tracks whether a watch still delivers what happens in the cluster."""

import random
import time
from collections.abc import Callable, Iterable

import aiohttp

from stowage.kube.resources import Resource

# A stream that ends on time is the only proof that a quiet watch is alive, so streams are short.
STREAM_SECONDS = 10
_SHORTEST_STREAM = 0.9  # One that was cut shorter proves nothing.
_LONGEST_SILENCE = 1.5  # In lengths of a stream.
_GRACE_AFTER_ERROR = 2.0


class Freshness:
    """Says until when one kind's watch can be trusted."""

    def __init__(self, seconds: int = STREAM_SECONDS) -> None:
        self.failures = 0  # Since the last stream that ended on time.
        self.active_at = 0.0  # When it last showed that it works, by the wall clock.
        self._seconds = seconds
        self._next_seconds = random.randint(1, seconds)  # So that the watches do not all reconnect at once.
        self._trusted_until = 0.0

    @property
    def fresh(self) -> bool:
        return time.monotonic() < self._trusted_until

    @property
    def stream_seconds(self) -> int:
        """Return how long the next stream should last. After a failure a short one shows recovery soonest."""
        return 1 if self.failures else self._next_seconds

    def note_activity(self) -> None:
        self._trusted_until, self.active_at = time.monotonic() + _LONGEST_SILENCE * self._seconds, time.time()

    def note_end(self, opened: float) -> bool:
        """Record the end of a stream, and return whether it lasted long enough to count."""
        if lasted := time.monotonic() - opened >= _SHORTEST_STREAM:
            self.failures, self._next_seconds = 0, self._seconds
            self.note_activity()
        return lasted

    def note_failure(self, *, events_lost: bool = False) -> None:
        self.failures += 1
        self._trusted_until = 0.0 if events_lost else min(self._trusted_until, time.monotonic() + _GRACE_AFTER_ERROR)


class WatchMonitor:
    """Tracks Kopf's watches, as a middleware of its HTTP session. Kopf itself does not report their health."""

    def __init__(self, resources: Iterable[Resource], on_list: Callable[[], None]) -> None:
        self._by_path = {resource.path(): Freshness() for resource in resources}
        self._on_list = on_list
        self._unfinished: set[Freshness] = set()

    @property
    def fresh(self) -> bool:
        return all(freshness.fresh for freshness in self._by_path.values())

    async def __call__(self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        # The server's address may have a path of its own.
        freshness = next((each for path, each in self._by_path.items() if request.url.path.endswith(path)), None)
        if freshness is None:
            return await send(request)
        if is_watch := request.url.query.get("watch") == "true":
            if freshness in self._unfinished:  # The last stream broke or hung, which only the library saw.
                freshness.note_failure()
            self._unfinished.add(freshness)
            request.url = request.url.update_query(timeoutSeconds=freshness.stream_seconds)
        try:
            response = await send(request)
        except aiohttp.ClientError:
            freshness.note_failure()
            raise
        opened = time.monotonic()

        def on_complete() -> None:
            if is_watch:
                self._unfinished.discard(freshness)
                freshness.note_end(opened)
            else:
                freshness.note_activity()
                self._on_list()

        if response.status == 200:
            response.content.on_eof(on_complete)
        else:
            freshness.note_failure()
        return response
