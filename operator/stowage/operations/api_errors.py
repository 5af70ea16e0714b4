"""Carries on after the API errors that an operation can live with."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import ParamSpec, TypeVar

from stowage.kube.client import ApiError

P = ParamSpec("P")
T = TypeVar("T")
_OUTAGE_SECONDS = 60.0


@contextmanager
def ignoring(code: int) -> Iterator[None]:
    """Leave the block quietly if the API server answers with this HTTP status."""
    try:
        yield
    except ApiError as error:
        if error.code != code:
            raise


async def retry_during_outage(read: Callable[P, Awaitable[T]], *args: P.args, **kwargs: P.kwargs) -> T:
    """Retry a read for up to a minute, so that a restart of the API server does not end a long wait."""
    deadline = time.monotonic() + _OUTAGE_SECONDS
    while True:
        try:
            return await read(*args, **kwargs)
        except ApiError as error:
            if not error.transient or time.monotonic() > deadline:
                raise
            await asyncio.sleep(1.0)
