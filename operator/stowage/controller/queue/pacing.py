"""Breaks up or interrupts long work, which shares the event loop with the Lease, the watches and other workloads."""

import asyncio
import gc
import signal
import time
from collections.abc import AsyncIterator, Callable, Iterable
from typing import TypeVar

T = TypeVar("T")
_LONG = 0.1  # Seconds of work without a break.
_BREAK_SHARE = 0.1


async def yield_to_loop(busy_since: float) -> None:
    """Let other tasks run. After long work they get a real break, as one exchange takes many loop iterations."""
    spent = time.monotonic() - busy_since
    await asyncio.sleep(_BREAK_SHARE * spent if spent > _LONG else 0)


async def paced(items: Iterable[T]) -> AsyncIterator[T]:
    """Yield the items as they are now, with a break whenever the work on them has been long."""
    busy_since = time.monotonic()
    for item in list(items):
        yield item
        if time.monotonic() - busy_since > _LONG:
            await yield_to_loop(busy_since)
            busy_since = time.monotonic()


class TimeLimitExceeded(BaseException):
    """The time is up. This is not an Exception, so that no handler inside the computation can swallow it."""


class TimeLimit:
    """A limit on processor time, so that a process which is frozen or starved blames no workload.

    It works only in the main thread, and only for computations that leave nothing shared half changed.
    """

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._ends_at: float | None = None

    def left(self) -> float:
        """Return the seconds that the running computation has left."""
        return self.seconds if self._ends_at is None else self._ends_at - time.process_time()

    def run(self, compute: Callable[[], T]) -> T:
        """Return the result, or raise TimeLimitExceeded."""
        signal.signal(signal.SIGPROF, self._interrupt)
        collecting = gc.isenabled()
        gc.disable()  # A full collection of a large cache is not this computation's cost.
        self._ends_at = time.process_time() + self.seconds
        try:
            signal.setitimer(signal.ITIMER_PROF, self.seconds)
            result = compute()
            self._ends_at = None
            return result
        finally:
            self._ends_at = None
            signal.setitimer(signal.ITIMER_PROF, 0)
            if collecting:
                gc.enable()

    def _interrupt(self, *_: object) -> None:
        if self._ends_at is not None:
            raise TimeLimitExceeded
