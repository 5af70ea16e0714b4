"""Breaks up long work. It shares the event loop with the Lease and the watches, which need many loop iterations."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from typing import TypeVar

T = TypeVar("T")
_LONG = 0.1  # Seconds of work without a break.
_BREAK_SHARE = 0.1


async def yield_to_loop(busy_since: float) -> None:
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
