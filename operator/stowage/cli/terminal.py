"""Connects this process's standard streams to a command that runs in a container."""

import asyncio
import os
import signal
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from typing import TextIO

from stowage.kube.remote_command import RemoteCommand

_CHUNK = 32 * 1024


def write(stream: TextIO, data: bytes) -> None:
    stream.buffer.write(data)
    stream.buffer.flush()


async def attach(command: RemoteCommand, *, stdin: bool, tty: bool) -> int:
    """Forward the streams until the command ends, and return its exit code."""
    with _raw(stdin and tty):
        ending = asyncio.create_task(command.wait(partial(write, sys.stdout), partial(write, sys.stderr)))
        helpers = [asyncio.create_task(_forward_input(command, tty))] if stdin else []
        helpers += [asyncio.create_task(_follow_size(command))] if tty else []
        pending = {ending, *helpers}
        try:
            while not ending.done():
                done, pending = await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
                for task in done:
                    task.result()
            return ending.result()
        finally:
            for task in pending:
                task.cancel()


async def _forward_input(command: RemoteCommand, tty: bool) -> None:
    loop, chunks = asyncio.get_running_loop(), asyncio.Queue[bytes](maxsize=4)

    def read() -> None:
        with suppress(RuntimeError, CancelledError):  # The command ended first, and the loop with it.
            while True:
                chunk = _read_input()
                asyncio.run_coroutine_threadsafe(chunks.put(chunk), loop).result()
                if not chunk:
                    return

    # The loop cannot wait on a plain file, and a thread of its executor would keep the process from ending.
    threading.Thread(target=read, daemon=True).start()
    while chunk := await chunks.get():
        await command.send(chunk)
    await (command.send(b"\x04") if tty else command.close_input())


def _read_input() -> bytes:
    try:
        return os.read(0, _CHUNK)
    except OSError:
        return b""


async def _follow_size(command: RemoteCommand) -> None:
    loop, changed = asyncio.get_running_loop(), asyncio.Event()
    loop.add_signal_handler(signal.SIGWINCH, changed.set)
    try:
        while True:
            for descriptor in filter(os.isatty, (0, 1)):
                await command.resize(*os.get_terminal_size(descriptor))
                break
            await changed.wait()
            changed.clear()
    finally:
        loop.remove_signal_handler(signal.SIGWINCH)


@contextmanager
def _raw(wanted: bool) -> Iterator[None]:
    """Put the terminal in raw mode, so that keys such as Ctrl-C reach the container."""
    if not (wanted and os.isatty(0)):
        yield
        return
    import termios
    import tty

    before = termios.tcgetattr(0)
    tty.setraw(0, termios.TCSANOW)
    try:
        yield
    finally:
        termios.tcsetattr(0, termios.TCSADRAIN, before)
