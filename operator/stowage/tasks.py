"""Tasks that live and end together.

A task can miss a cancellation that coincides with a time-out or a result, as happens when a frozen process runs again.
asyncio.TaskGroup cancels once and would wait for such a task for ever, so these are cancelled until they have ended.
"""

import asyncio
from collections.abc import Callable, Coroutine, Iterable
from typing import Any

Work = Coroutine[Any, Any, None]
Spawn = Callable[[Work], None]
Task = asyncio.Task[Any]

_SECONDS_TO_OBEY = 0.25


async def end_all(tasks: Iterable[Task]) -> None:
    """Cancel the tasks and wait until they have ended, even if this is cancelled itself."""
    left, interruption = set(tasks), None
    while left := {task for task in left if task.cancel()}:
        try:
            await asyncio.wait(left, timeout=_SECONDS_TO_OBEY)
        except asyncio.CancelledError as error:
            interruption = error
    if interruption:
        raise interruption


async def run_all(works: Iterable[Work]) -> None:
    """Work like `asyncio.gather`, but leave no task running after an error or a cancellation."""
    tasks = [asyncio.create_task(work) for work in works]
    try:
        await asyncio.gather(*tasks)
    finally:
        await end_all(tasks)


class Tasks:
    def __init__(self) -> None:
        self._running: set[Task] = set()
        self._over = asyncio.Event()
        self._failure: BaseException | None = None

    async def run(self, main: Work, *others: Work) -> None:
        """Run until `main` returns or any task raises. Then end the other tasks, and raise the first error."""
        self._start(main).add_done_callback(lambda _: self._over.set())
        for work in others:
            self._start(work)
        try:
            await self._over.wait()
        finally:
            self._over.set()
            await end_all(self._running)
        if self._failure:
            raise self._failure

    def spawn(self, work: Work) -> None:
        if self._over.is_set():
            work.close()
        else:
            self._start(work)

    def _start(self, work: Work) -> Task:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._note_end)
        return task

    def _note_end(self, task: Task) -> None:
        self._running.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self._failure = self._failure or error
            self._over.set()
