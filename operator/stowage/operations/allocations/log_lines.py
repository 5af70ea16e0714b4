"""Follows a task's log line by line, in bounded memory."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import aclosing

from stowage.kube.client import Client
from stowage.kube.remote_command import Container
from stowage.operations.allocations.actions import LogOptions, log_chunks

LONGEST_LINE = 16 << 10
_LINES_AT_ONCE = 1000
_PAUSE = 0.05  # After each batch. A log that is written faster than this is read late, and not held in memory.


class LineSplitter:
    """Splits bytes into lines of text, and cuts those that are too long."""

    def __init__(self) -> None:
        self._unfinished = b""

    def add(self, chunk: bytes) -> list[str]:
        *lines, rest = (self._unfinished + chunk).split(b"\n")
        self._unfinished = rest[: LONGEST_LINE + 1]
        return [_text(line) for line in lines]

    def finish(self) -> list[str]:
        return [_text(self._unfinished)] if self._unfinished else []


async def follow_lines(
    client: Client, container: Container, options: LogOptions, send: Callable[[list[str]], Awaitable[None]]
) -> None:
    """Pass the log to `send` in batches, until it ends. No more is read than `send` takes."""
    splitter = LineSplitter()
    async with aclosing(log_chunks(client, container, options, lambda warning: None)) as chunks:
        async for chunk in chunks:
            lines = splitter.add(chunk)
            for start in range(0, len(lines), _LINES_AT_ONCE):
                await send(lines[start : start + _LINES_AT_ONCE])
                await asyncio.sleep(_PAUSE)
    if last := splitter.finish():
        await send(last)


def _text(line: bytes) -> str:
    return line[:LONGEST_LINE].decode(errors="replace").removesuffix("\r") + "..." * (len(line) > LONGEST_LINE)
