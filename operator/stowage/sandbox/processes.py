"""Runs child processes that cannot outlive their parent."""

import os
import random
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from stowage.errors import StowageError

LOOPBACK = "127.0.0.1"

# A shell waits on a pipe that only the parent holds, and kills its own process group when the pipe closes. Unlike
# PR_SET_PDEATHSIG, this does not depend on which thread started the child, and needs no code between fork and exec.
_DIE_WITH_PARENT = 'exec 3<&0; (read -r _ <&3; kill -s KILL 0) & exec "$@" 3<&- </dev/null'


class Process:
    """A program that can be stopped and started again. Its output is appended to `log`."""

    def __init__(self, name: str, command: Sequence[str | Path], log: Path, env: Mapping[str, str]) -> None:
        self.name = name
        self.command = [str(word) for word in command]
        self.log = log
        self._env = env
        self._child: subprocess.Popen[bytes] | None = None

    @property
    def running(self) -> bool:
        return self._child is not None and self._child.poll() is None

    @property
    def pid(self) -> int | None:
        return self._child.pid if self._child and self.running else None

    @property
    def exit_code(self) -> int | None:
        return self._child.poll() if self._child else None

    def start(self) -> None:
        if self.running:
            return
        self.kill()
        with self.log.open("ab") as log:
            self._child = subprocess.Popen(
                ["/bin/sh", "-c", _DIE_WITH_PARENT, self.name, *self.command],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=self._env,
                cwd=self.log.parent,
                start_new_session=True,
            )

    def signal(self, number: signal.Signals) -> None:
        if self._child:
            self._child.send_signal(number)

    def stop(self, timeout: float = 15.0) -> None:
        """Send SIGTERM, and SIGKILL after the timeout."""
        try:
            if self._child:
                self._child.terminate()
                self._child.send_signal(signal.SIGCONT)
                self._child.wait(timeout)
        except subprocess.TimeoutExpired:
            pass
        finally:
            self.kill()

    def kill(self) -> None:
        if self._child:
            self._child.kill()
            self._child.wait()
            if self._child.stdin:
                self._child.stdin.close()

    def tail(self, lines: int = 25) -> str:
        with self.log.open("rb") as log:
            log.seek(max(0, log.seek(0, os.SEEK_END) - 1000 * lines))
            return "\n".join(log.read().decode(errors="replace").splitlines()[-lines:])

    def check(self) -> None:
        if not self.running:
            raise StowageError(f"{self.name} exited with code {self.exit_code}. Its log ends:\n{self.tail()}")

    def wait_until(self, ready: Callable[[], object], timeout: float = 120.0) -> None:
        deadline = time.monotonic() + timeout
        while not ready():
            self.check()
            if time.monotonic() > deadline:
                raise StowageError(f"{self.name} was not ready after {timeout:.0f} s. Its log ends:\n{self.tail()}")
            time.sleep(0.1)


def free_ports(count: int) -> list[int]:
    """Find free ports below the ephemeral range, where no outgoing connection can take one during a restart."""
    found = []
    for port in random.SystemRandom().sample(range(15000, 32000), 1000):
        with socket.socket() as probe:
            try:
                probe.bind((LOOPBACK, port))
            except OSError:
                continue
        found.append(port)
        if len(found) == count:
            return found
    raise StowageError(f"cannot listen on {LOOPBACK}: no free port")
