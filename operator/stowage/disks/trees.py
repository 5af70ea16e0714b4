"""Measures and removes a directory tree that an untrusted pod wrote, and may still be writing.

The agent is root, so it never resolves a path in such a tree: it goes from folder to folder by descriptor, and follows
no link.
"""

import errno
import os
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from stowage.errors import StowageError

MAX_DEPTH = 200
MIN_ENTRY_BYTES = 512  # Every entry counts as this many bytes or more, so the size also limits their number.
READ_FOLDER = os.O_RDONLY | os.O_NOFOLLOW | os.O_DIRECTORY
READ_FILE = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
_MAX_PASSES = 100
_CHANGED_MEANWHILE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EISDIR, errno.ENOTEMPTY)


class TooDeep(StowageError):
    def __init__(self) -> None:
        super().__init__(f"its folders are nested more than {MAX_DEPTH} deep")


class Entry(NamedTuple):
    folder: int  # A descriptor, good until the next entry.
    name: str
    depth: int
    status: os.stat_result


@contextmanager
def opened(name: str | bytes | Path, folder: int | None = None, flags: int = READ_FOLDER) -> Iterator[int]:
    descriptor = os.open(name, flags, dir_fd=folder)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def walk(folder: int, depth: int = 1) -> Iterator[Entry]:
    """Yield every entry below a folder. Each folder comes before its contents."""
    with os.scandir(folder) as listing:
        for item in listing:
            if depth > MAX_DEPTH:
                raise TooDeep
            with _unless_changed():
                status = item.stat(follow_symlinks=False)
                yield Entry(folder, item.name, depth, status)
                if stat.S_ISDIR(status.st_mode):
                    with opened(item.name, folder) as inner:
                        yield from walk(inner, depth + 1)


def is_over(root: Path, size: int) -> bool:
    """Whether the tree is larger than `size`. One that is too deep to measure counts as larger.

    A file moved during a walk may count twice, and a wrong yes can delete the files, so a second walk must agree.
    """
    return _seems_over(root, size) and _seems_over(root, size)


def _seems_over(root: Path, size: int) -> bool:
    linked: set[int] = set()
    with opened(root) as top:
        try:
            for entry in walk(top):
                status = entry.status
                size -= MIN_ENTRY_BYTES if status.st_ino in linked else max(status.st_blocks * 512, MIN_ENTRY_BYTES)
                if size < 0:
                    return True
                if status.st_nlink > 1 and stat.S_ISREG(status.st_mode):
                    linked.add(status.st_ino)
        except TooDeep:
            return True
    return False


def clear(root: Path) -> None:
    """Empty a folder. This gives up after _MAX_PASSES, as a writer could keep it busy for ever."""
    with opened(root) as top:
        for _ in range(_MAX_PASSES):
            if not _clear(top, top, 1):
                return


def remove(root: Path) -> None:
    with suppress(FileNotFoundError):
        clear(root)
        root.rmdir()


def _clear(folder: int, top: int, depth: int) -> bool:
    """Empty a folder, but move subfolders that are too deep to the top. Return whether any was moved."""
    moved = False
    with os.scandir(folder) as listing:
        for item in listing:
            with _unless_changed():
                if not item.is_dir(follow_symlinks=False):
                    os.unlink(item.name, dir_fd=folder)
                elif depth >= MAX_DEPTH:
                    os.rename(item.name, uuid.uuid4().hex, src_dir_fd=folder, dst_dir_fd=top)
                    moved = True
                else:
                    with opened(item.name, folder) as inner:
                        moved |= _clear(inner, top, depth + 1)
                    os.rmdir(item.name, dir_fd=folder)
    return moved


@contextmanager
def _unless_changed() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _CHANGED_MEANWHILE:
            raise
