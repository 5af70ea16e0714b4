"""Deciding shares one event loop with the Lease and the watches, which need many of its turns for one exchange."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from typing import TypeVar

T = TypeVar("T")
_LONG = 0.1  # Seconds of work without a break.
_BREAK_SHARE = 0.1


async def make_way(busy_since: float) -> None:
    spent = time.monotonic() - busy_since
    await asyncio.sleep(_BREAK_SHARE * spent if spent > _LONG else 0)


async def paced(items: Iterable[T]) -> AsyncIterator[T]:
    """The items as they are now, with a break whenever the work on them has been long."""
    busy_since = time.monotonic()
    for item in list(items):
        yield item
        if time.monotonic() - busy_since > _LONG:
            await make_way(busy_since)
            busy_since = time.monotonic()
