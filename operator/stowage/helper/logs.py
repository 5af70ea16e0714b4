"""Copies containers' output from the kubelet's log files to TASK.stdout.N and TASK.stderr.N, as Nomad writes them.

python -m stowage.helper.logs POD_LOGS DESTINATION STATE [--task CONTAINER /TASK MAX_FILES MAX_BYTES]...

In POD_LOGS, a container writes to CONTAINER/RESTARTS.log. The kubelet adds a time to that name when the file is full,
and compresses it later.
"""

import argparse
import os
import re
import signal
import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

READY_FILE = "ready"  # In STATE, once every task has its first files.
_STREAMS = (b"stdout", b"stderr")
_KUBELET_FILE = re.compile(r"(\d+)\.log(?:\.(\d{8}-\d{6}))?")
_BATCH_BYTES = 1 << 20
_PERIOD = 0.1


class RotatedFiles:
    """The files STEM.0, STEM.1 and so on. The oldest go when there are more than `max_files`."""

    def __init__(self, stem: Path, max_files: int, max_bytes: int) -> None:
        self._stem, self._max_files, self._max_bytes = stem, max_files, max_bytes
        self._index = max(self._indexes(), default=0)  # A sticky disk may have an earlier pod's.

    def write(self, lines: Iterable[bytes]) -> None:
        """Append lines. One is split only if it is longer than a whole file."""
        file: BinaryIO = self._path(self._index).open("ab")
        try:
            size = file.tell()
            for line in lines:
                for start in range(0, len(line), self._max_bytes):
                    part = line[start : start + self._max_bytes]
                    if size + len(part) > self._max_bytes:
                        file.close()
                        file, size = self._rotate(), 0
                    size += file.write(part)
        finally:
            file.close()

    def _rotate(self) -> BinaryIO:
        self._index += 1
        for index in self._indexes():
            if index <= self._index - self._max_files:
                self._path(index).unlink(missing_ok=True)
        return self._path(self._index).open("wb")

    def _path(self, index: int) -> Path:
        return Path(f"{self._stem}.{index}")

    def _indexes(self) -> list[int]:
        names = (name.rpartition(".") for name in os.listdir(self._stem.parent))
        return [int(index) for stem, _, index in names if stem == self._stem.name and index.isdecimal()]


class _Source(NamedTuple):
    """One of the kubelet's files. They sort in the order in which they were written."""

    restarts: int
    is_current: bool
    path: Path
    inode: int


class ContainerLog:
    """Reads one container's records in order, across rotations and restarts of either container."""

    def __init__(self, folder: Path, position_file: Path) -> None:
        self._folder, self._position_file = folder, position_file
        self._file: BinaryIO | None = None
        self._restarts = self._inode = self._offset = 0
        with suppress(FileNotFoundError, ValueError):
            self._restarts, self._inode, self._offset = map(int, position_file.read_text().split())

    def read(self) -> list[bytes]:
        """Return some of the records that are new, or none if there are none."""
        while True:
            # Listed first: once a later file has content, nothing more is written to this one.
            sources = [each for each in self._sources() if each.restarts >= self._restarts]
            inodes = [each.inode for each in sources]
            at = inodes.index(self._inode) if self._inode in inodes else -1
            if at >= 0 and not self._file:
                self._open(sources[at], self._offset)
            if (records := self._read_whole_lines()) or at + 1 == len(sources):
                return records
            self._open(sources[at + 1], 0)

    def save_position(self) -> None:
        new = self._position_file.with_suffix(".new")
        new.write_text(f"{self._restarts} {self._inode} {self._offset}")
        new.replace(self._position_file)

    def close(self) -> None:
        if self._file:
            self._file.close()
            self._file = None

    def _sources(self) -> list[_Source]:
        with suppress(FileNotFoundError):  # The container has not started, or a file is being renamed.
            named = ((path, match) for path in self._folder.iterdir() if (match := _KUBELET_FILE.fullmatch(path.name)))
            found = [(path, match, path.stat()) for path, match in named]
            return sorted(_Source(int(m[1]), not m[2], path, stat.st_ino) for path, m, stat in found if stat.st_size)
        return []

    def _open(self, source: _Source, offset: int) -> None:
        with suppress(FileNotFoundError):
            file = source.path.open("rb")
            if os.fstat(file.fileno()).st_ino != source.inode:  # It was rotated just now.
                file.close()
                return
            self.close()
            self._file, self._restarts, self._inode, self._offset = file, source.restarts, source.inode, offset

    def _read_whole_lines(self) -> list[bytes]:
        if not self._file:
            return []
        self._file.seek(self._offset)
        lines = [line for line in self._file.readlines(_BATCH_BYTES) if line.endswith(b"\n")]
        self._offset += sum(map(len, lines))
        return lines


class TaskOutput:
    def __init__(self, log: ContainerLog, stem: Path, max_files: int, max_bytes: int) -> None:
        self._log, self._stem, self._error = log, stem, ""
        self._files = {each: RotatedFiles(Path(f"{stem}.{each.decode()}"), max_files, max_bytes) for each in _STREAMS}
        for files in self._files.values():
            files.write([])

    def copy(self) -> bool:
        """Copy a batch, and return whether there was one. An error loses it, as an exit would count against the pod."""
        try:
            if records := self._log.read():
                self._write(records)
                self._log.save_position()
        except OSError as error:
            if str(error) != self._error:
                print(f"{self._stem}: {error}", file=sys.stderr)
            self._error = str(error)
            return False
        return bool(records)

    def _write(self, records: list[bytes]) -> None:
        """A record is `TIME STREAM TAG TEXT`. The tag P says that the line goes on in the next."""
        fields = [each for record in records if len(each := record.split(b" ", 3)) == 4]
        for stream, files in self._files.items():
            if lines := [text[:-1] if tag[:1] == b"P" else text for _, name, tag, text in fields if name == stream]:
                files.write(b"".join(lines).splitlines(keepends=True))


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser()
    for name in ("pod_logs", "destination", "state"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--task", nargs=4, action="append", default=[])
    given = parser.parse_args(arguments)
    stops: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: stops.append(number))
    outputs = []
    for container, task, max_files, max_bytes in given.task:
        log = ContainerLog(given.pod_logs / container, given.state / f"{container}.position")
        outputs.append(TaskOutput(log, given.destination / task.lstrip("/"), int(max_files), int(max_bytes)))
    (given.state / READY_FILE).touch()
    while True:
        is_last = bool(stops)
        if not sum(each.copy() for each in outputs):
            if is_last:
                return
            time.sleep(_PERIOD)


if __name__ == "__main__":
    main(sys.argv[1:])
