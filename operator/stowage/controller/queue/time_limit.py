"""Interrupts a computation that takes too long. Evaluations share one thread with the Lease and with each other."""

import gc
import signal
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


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
