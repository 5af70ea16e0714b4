"""Reaches files in the folders that the helper shares with the tasks."""

import os
import tempfile
from pathlib import Path


def without_links(path: str) -> Path:
    """Refuse a path that a task has turned into a link, as the helper sees more than the task does."""
    if os.path.realpath(path) != path:
        raise ValueError(f"{path} leads through a symbolic link")
    return Path(path)


def prepared(path: str) -> Path:
    """Make the file's folder. The process has no umask, so it is open to all users, like those of the kubelet."""
    without_links(os.path.dirname(path)).mkdir(parents=True, exist_ok=True)
    return Path(path)


def replace_file(path: Path, content: bytes, mode: int, uid: int = -1, gid: int = -1) -> None:
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=".rendering-")
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            os.fchmod(descriptor, mode)
            os.fchown(descriptor, uid, gid)
        os.replace(temporary, path)
    finally:
        Path(temporary).unlink(missing_ok=True)
