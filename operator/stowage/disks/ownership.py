"""Applies a pod's fsGroup to a disk, with the result that the kubelet gives on other volumes."""

import os
import stat
from pathlib import Path

from stowage.disks import trees

_FILE_BITS = 0o660
_FOLDER_BITS = 0o770 | stat.S_ISGID


def apply_fs_group(root: Path, group: int, on_root_mismatch: bool) -> None:
    """Let the group read and write the whole tree. With `on_root_mismatch`, do nothing if the top folder is right."""
    with trees.opened(root) as top:
        if on_root_mismatch and _is_right(os.fstat(top), group):
            return
        for entry in trees.walk(top):
            mode = entry.status.st_mode
            if not (stat.S_ISDIR(mode) or stat.S_ISREG(mode) or stat.S_ISFIFO(mode)):
                os.chown(entry.name, -1, group, dir_fd=entry.folder, follow_symlinks=False)
            elif not _is_right(entry.status, group):
                with trees.opened(entry.name, entry.folder, trees.READ_FILE) as descriptor:
                    _change(descriptor, group)
        _change(top, group)  # Last, so that a walk that was cut off is done again.


def _wanted_mode(status: os.stat_result) -> int:
    return stat.S_IMODE(status.st_mode) | (_FOLDER_BITS if stat.S_ISDIR(status.st_mode) else _FILE_BITS)


def _is_right(status: os.stat_result, group: int) -> bool:
    return status.st_gid == group and stat.S_IMODE(status.st_mode) == _wanted_mode(status)


def _change(descriptor: int, group: int) -> None:
    mode = _wanted_mode(os.fstat(descriptor))
    os.chown(descriptor, -1, group)
    os.chmod(descriptor, mode)  # After the group, a change of which clears the set-id bits.
