"""Sends every write: only while leading, and only so many at a time. Each reply goes to the cache."""

import asyncio
import copy
from collections.abc import Awaitable, Callable, Iterable
from contextlib import nullcontext, suppress
from typing import TypeVar
from weakref import WeakValueDictionary

from stowage.api.names import Json
from stowage.controller.cache import Cache
from stowage.kube.client import MERGE_PATCH, ApiError, Client
from stowage.kube.lease import Election, LeadershipLost
from stowage.kube.store import Key
from stowage.tasks import Task, end_all

T = TypeVar("T")
Reply = TypeVar("Reply", bound=Json | None)
_ATTEMPTS = 4
_NAMESPACE_SHARE = 7 / 8  # Of the writes in flight.
_WORKERS_PER_SLOT = 8  # In all calls of `each` together.


class Outdated(Exception):
    """The plan was made from a state that has changed since. The cache has the new state."""


class _Share(asyncio.Semaphore):
    """The write slots that one namespace may use."""

    def __init__(self, slots: int) -> None:
        super().__init__(slots)
        self.unlocked = asyncio.Event()  # Wakes its waiters whenever a slot comes free that no write waits for.

    def release(self) -> None:
        super().release()
        if not self.locked():
            self.unlocked.set()
            self.unlocked.clear()


class Writer:
    def __init__(self, client: Client, cache: Cache, election: Election, concurrency: int) -> None:
        self.client, self.cache = client, cache
        self._election, self._concurrency = election, concurrency
        self._slots = asyncio.Semaphore(concurrency)
        self._shares: WeakValueDictionary[str, _Share] = WeakValueDictionary()
        self._share: _Share | None = None
        self._batches: set[object] = set()  # One for each running call of `each`.

    def for_namespace(self, namespace: str) -> "Writer":
        """Return a writer that leaves some slots to other namespaces, as a slow webhook here may hold each for long."""
        limited, slots = copy.copy(self), max(1, int(self._concurrency * _NAMESPACE_SHARE))
        limited._share = self._shares.setdefault(namespace, _Share(slots))
        return limited

    async def wait_for_backlog(self, longest: float) -> None:
        """Wait until no write of this namespace waits for a slot, but for at most `longest` seconds."""
        if self._share and self._share.locked():
            with suppress(TimeoutError):
                async with asyncio.timeout(longest):
                    await self._share.unlocked.wait()

    async def create(self, path: str, body: Json) -> Json:
        return await self.write(lambda: self.client.create(path, body))

    async def patch(self, path: str, body: Json, content_type: str = MERGE_PATCH) -> None:
        await self.write(lambda: self.client.patch(path, body, content_type))

    async def delete(self, path: str, uid: str = "") -> None:
        await self.write(lambda: self.client.delete(path, uid=uid))

    async def delete_cached(self, kind: str, key: Key, uid: str) -> None:
        """Delete the object with this UID, and drop it from the cache without waiting for the watch."""
        store = self.cache.stores[kind]
        await self.delete(store.resource.path(*key), uid)
        store.delete(key, uid)

    async def write_once(self, call: Callable[[], Awaitable[Reply]]) -> Reply:
        async with self._share or nullcontext(), self._slots:
            if not self._election.leading:
                raise LeadershipLost("the Lease ran out")
            try:
                reply = await call()
            except ApiError as error:
                if error.code == 429 and not is_budget_refusal(error):
                    await asyncio.sleep(min(error.retry_after, 10))  # Keeping the slot slows all writes down.
                raise
        await self.cache.put_reply(reply)
        return reply

    async def write(self, call: Callable[[], Awaitable[Reply]]) -> Reply:
        """Send a write that is safe to repeat, and retry it after a transient error."""
        for attempt in range(_ATTEMPTS - 1):
            try:
                return await self.write_once(call)
            except ApiError as error:
                if not error.transient:
                    raise
                await asyncio.sleep(0.1 * 2**attempt)
        return await self.write_once(call)

    async def each(self, items: Iterable[T], action: Callable[[T], Awaitable[object]]) -> None:
        """Run the action on the items concurrently, until the first error.

        All calls share one number of workers equally, and each has at least one. So plans take turns, and a burst of
        them does not hold a task and a manifest for every pod.
        """
        pending = list(items)[::-1]
        errors: list[Exception] = []
        workers: set[Task] = set()  # Beside the caller.

        async def run_next() -> None:
            try:
                await action(pending.pop())
            except Exception as error:
                errors.append(error)

        async def work() -> None:
            while pending and not errors and len(workers) < self._workers_per_batch():
                await run_next()
            workers.discard(asyncio.current_task())

        self._batches.add(run_next)
        try:
            while pending and not errors:
                for _ in range(min(len(pending), self._workers_per_batch()) - len(workers) - 1):
                    workers.add(asyncio.create_task(work()))
                await run_next()
            await asyncio.gather(*workers)
        finally:
            self._batches.remove(run_next)
            await end_all(workers)
        if errors:
            raise errors[0]

    def _workers_per_batch(self) -> int:
        return min(self._concurrency, _WORKERS_PER_SLOT * self._concurrency // max(len(self._batches), 1))


def is_budget_refusal(error: ApiError) -> bool:
    return "disruption budget" in str(error) or "more than one PodDisruptionBudget" in str(error)
