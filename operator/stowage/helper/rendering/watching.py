"""Keeps rendered files current, and tells their tasks."""

import logging
import random
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from stowage.helper.rendering import copying, files, tasks
from stowage.helper.rendering.renderer import PodRenderer
from stowage.helper.rendering.sources import Unavailable
from stowage.helper.rendering.spec import Template
from stowage.templating.go_template import NotRenderable

FAILURES = (ValueError, NotRenderable, OSError)
# A signal would end a program that has yet to set its handlers.
_STARTING_SECONDS = 3

log = logging.getLogger(__name__)


def describe(error: Exception) -> str:
    if isinstance(error, Unavailable):
        return f"waiting for {error}"
    return f"{error} is not supported" if isinstance(error, NotRenderable) else str(error)


class File:
    """One template and its destination."""

    def __init__(self, template: Template, state: Path) -> None:
        self.template = template
        self._state = state
        self._renderer = PodRenderer(template)
        self._content: str | None = None
        self._first_change = self._last_change = 0.0
        self._problem = ""

    def create(self) -> bool:
        """Write the file for the first time. Return False if something is not there yet."""
        if self.template.is_fixed:
            copying.copy(self.template)
            return True
        try:
            files.write(self.template, self._renderer.content(), self._state)
        except Unavailable as error:
            self._report(error)
            return False
        return True

    def update(self, now: float) -> bool:
        """Write the file if it has changed, and return whether it has. After an error, the file stays as it is."""
        try:
            changed = self._update(now)
        except (Unavailable, *FAILURES) as error:
            self._content = None
            self._report(error)
            return False
        self._problem = ""
        return changed

    def _update(self, now: float) -> bool:
        template = self.template
        if self._content is None or self._renderer.is_outdated():
            was_waiting = self._content is not None and not files.is_written(template, self._content, self._state)
            self._content, self._last_change = self._renderer.content(), now
            self._first_change = self._first_change if was_waiting else now
        is_due = now >= min(self._last_change + template.min_wait, self._first_change + template.max_wait)
        if not is_due or files.is_written(template, self._content, self._state):
            return False
        files.write(template, self._content, self._state)
        log.info("%s: written", template.destination)
        return True

    def _report(self, error: Exception) -> None:
        if (problem := describe(error)) != self._problem:
            log.warning("%s: %s", self.template.destination, problem)
        self._problem = problem


@dataclass
class _Change:
    template: Template
    written: float
    due: float


class Watcher:
    def __init__(self, watched: list[File], clock: Callable[[], float] = tasks.uptime) -> None:
        self._files = watched
        self._clock = clock
        # Files that change together, and ask the same of their task, cause that once.
        self._changes: dict[tuple[str, ...], _Change] = {}

    def step(self) -> None:
        """Look for changes once."""
        for template in (file.template for file in self._files if file.update(self._clock())):
            now = self._clock()
            if template.change_mode != "noop":
                key = (template.task, template.change_mode, template.signal, *template.script)
                change = _Change(template, now, now + random.uniform(0, template.splay))
                self._changes.setdefault(key, change).written = now
        for key, change in list(self._changes.items()):
            if change.due <= self._clock() and _tell(change, self._clock()):
                del self._changes[key]


def _tell(change: _Change, now: float) -> bool:
    """Tell the task of a change. Return False if that must wait."""
    template = change.template
    process = tasks.main_process(template.task)
    if process is None or process.started > change.written:
        return True  # It reads the new file as it starts.
    if now - process.started < _STARTING_SECONDS:
        return False
    try:
        if template.change_mode == "signal":
            log.info("%s: sending %s", template.task, template.signal)
            tasks.send(process, template.signal)
        elif template.change_mode == "restart" or not _script_passes(process, template):
            log.info("%s: restarting", template.task)
            tasks.stop(process, template.signal or "SIGTERM", template.kill_timeout)
    except OSError as error:
        log.warning("%s: cannot reach its process: %s", template.task, error.strerror)
    return True


def _script_passes(process: tasks.Process, template: Template) -> bool:
    log.info("%s: running its change_script", template.task)
    try:
        tasks.run_script(process, template.script, template.script_timeout)
    except (OSError, subprocess.SubprocessError) as error:
        log.warning("%s: its change_script failed: %s", template.task, error)
        return not template.fail_on_error
    return True
