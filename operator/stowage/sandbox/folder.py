"""Manages a sandbox's private folder, and the lock that says which process owns it."""

import fcntl
import os
import shutil
import struct
import sys
from contextlib import suppress
from pathlib import Path

from stowage.errors import StowageError

# Closing any descriptor of a file drops the process's lock on it, so a process never opens one of these twice.
_locks: dict[Path, int] = {}


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().resolve()
        self.kubeconfig = self.path / "kubeconfig"
        self.kubectl = self.path / "bin" / "kubectl"
        self.keys = self.path / "keys"
        self.data = self.path / "etcd"
        self.logs = self.path / "logs"
        self.report = self.path / "report.json"
        self._lock = self.path / "stowage-sandbox.lock"

    @property
    def used(self) -> bool:
        """Whether a sandbox runs here, or ended without cleaning up."""
        return os.path.isfile(self._lock)

    @property
    def removed(self) -> bool:
        """Whether someone removed the folder that this process claimed. Anything at that path now is not ours."""
        return os.fstat(_locks[self.path]).st_nlink == 0

    def log(self, component: str) -> Path:
        return self.logs / f"{component}.log"

    def owner(self) -> int | None:
        """Return the PID that holds the lock. It comes from the kernel, as a PID file could name a reused PID."""
        if self.path in _locks:
            return os.getpid()
        try:
            with self._lock.open("rb") as lock:
                return _lock_holder(lock.fileno())
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise StowageError(f"cannot read the sandbox in {self.path}: {error.strerror}") from error

    def claim(self) -> None:
        """Lock the folder, make it private, and clear what an earlier sandbox left."""
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            if self.path.stat().st_uid != os.getuid():
                raise StowageError(f"{self.path} belongs to another user; choose another folder")
            if not self.used and any(self.path.iterdir()):
                raise StowageError(f"{self.path} holds other files; the sandbox needs a new or empty folder")
            self.path.chmod(0o700)
            self._take_lock()
            self._clear()
            for folder in (self.keys, self.logs, self.kubectl.parent):
                folder.mkdir()
        except OSError as error:
            raise StowageError(f"cannot keep a sandbox in {self.path}: {error.strerror}") from error

    def release(self) -> None:
        """Remove the sandbox's files, and also the folder if nothing else is in it."""
        if not self.removed:
            self._clear()
            self._lock.unlink(missing_ok=True)
            with suppress(OSError):
                self.path.rmdir()
        os.close(_locks.pop(self.path))

    def _take_lock(self) -> None:
        if self.path not in _locks:
            descriptor = os.open(self._lock, os.O_RDWR | os.O_CREAT, 0o600)
            with suppress(BlockingIOError, PermissionError):
                fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if os.fstat(descriptor).st_nlink:  # With no links, the last owner was just removing it.
                    _locks[self.path] = descriptor
                    return
            os.close(descriptor)
        raise StowageError(f"a sandbox is already running in {self.path}")

    def _clear(self) -> None:
        for folder in (self.keys, self.data, self.logs, self.kubectl.parent):
            shutil.rmtree(folder, ignore_errors=True)
        for file in (self.kubeconfig, self.report, self.report.with_suffix(".new")):
            file.unlink(missing_ok=True)


def _lock_holder(descriptor: int) -> int | None:
    # struct flock differs between Linux and the BSDs.
    layout, kind, pid = ("hhqqi4x", 0, 4) if sys.platform == "linux" else ("qqihh", 3, 2)
    question = [fcntl.F_WRLCK if field == kind else 0 for field in range(5)]
    answer = struct.unpack(layout, fcntl.fcntl(descriptor, fcntl.F_GETLK, struct.pack(layout, *question)))
    if answer[kind] == fcntl.F_UNLCK:
        return None
    if answer[pid] <= 0:
        raise StowageError("this sandbox was started in another container or on another machine; manage it there")
    return int(answer[pid])
