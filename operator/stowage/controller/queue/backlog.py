"""Feeds a new leader's workloads at rest to the queue a few at a time, so that new work never waits for them all."""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import suppress

from stowage.controller.queue.evaluations import EvaluationQueue
from stowage.tasks import run_all

AT_ONCE = 8
_LONGEST_WAIT = 1.0  # For one workload. A slow webhook or a failure must not hold up the rest.


class Backlog:
    def __init__(self, queue: EvaluationQueue) -> None:
        self._queue = queue
        self._awaited: dict[str, asyncio.Event] = {}

    async def run(self, uids: Iterable[str]) -> None:
        left = iter(uids)
        await run_all(self._feed(left) for _ in range(AT_ONCE))

    def on_evaluated(self, uid: str) -> None:
        if evaluated := self._awaited.get(uid):
            evaluated.set()

    async def _feed(self, uids: Iterator[str]) -> None:
        for uid in uids:
            evaluated = self._awaited[uid] = asyncio.Event()
            self._queue.add(uid, "leader")
            with suppress(TimeoutError):
                async with asyncio.timeout(_LONGEST_WAIT):
                    await evaluated.wait()
            del self._awaited[uid]
