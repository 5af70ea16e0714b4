"""Streams a directory tree: a line of JSON for each entry, followed by a file's bytes, and `null` at the end.

Tar names entries by path, and cannot tell a stream that was cut between two entries from a whole one. Here an entry
has only a depth and a name, and is made inside a folder that the same stream made, so none can land elsewhere.
"""

import json
import os
import stat
import tempfile
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Literal, Protocol

from pydantic import BaseModel, Field, ValidationError

from stowage.disks import trees
from stowage.errors import StowageError

_CHUNK = 1 << 20
_MAX_LINE = 1 << 16
_END = b"null\n"
_Id = Annotated[int, Field(ge=0, lt=2**32 - 1)]


class TooLarge(StowageError):
    def __init__(self) -> None:
        super().__init__("the files are larger than the disk's size")


class BadStream(StowageError):
    """The stream is cut short, or is not one that `pack` makes."""


class Source(Protocol):
    def read(self, size: int, /) -> bytes: ...
    def readline(self, size: int, /) -> bytes: ...


class _Header(BaseModel):
    kind: Literal["folder", "file", "again", "symlink", "pipe"]  # "again" is a hard link to an earlier file.
    depth: Annotated[int, Field(ge=0, le=trees.MAX_DEPTH)]
    name: str  # `name` and `target` are raw bytes, decoded as Latin-1.
    mode: Annotated[int, Field(ge=0, le=0o7777)]
    uid: _Id
    gid: _Id
    modified: int
    size: Annotated[int, Field(ge=0)] = 0
    target: str = ""
    inode: int | None = None  # Set for a file that has hard links.

    @property
    def cost(self) -> int:
        return max(self.size, trees.MIN_ENTRY_BYTES) if self.depth else 0


def check_size(root: Path, size: int) -> None:
    """Raise TooLarge if `unpack` would, before anything is sent. A sparse file counts at its full length."""
    for header, _ in _headers(root):
        if (size := size - header.cost) < 0:
            raise TooLarge


def pack(root: Path) -> Generator[bytes, None, None]:
    """Yield the stream for a tree that nobody is writing. Sockets and devices are left out."""
    pending = bytearray()
    for piece in _pieces(root):
        pending += piece
        if len(pending) >= _CHUNK:
            yield bytes(pending)
            pending.clear()
    yield bytes(pending) + _END


def _pieces(root: Path) -> Iterator[bytes]:
    for header, entry in _headers(root):
        yield json.dumps(header.model_dump(exclude_defaults=True)).encode() + b"\n"
        if header.kind == "file":
            with open(os.open(entry.name, trees.READ_FILE, dir_fd=entry.folder), "rb") as file:
                yield from _exactly(file, header.size)


def unpack(source: Source, root: Path, size: int) -> None:
    """Unpack a stream into an empty folder. Only the agent may be able to write to that folder's parent."""
    folders: list[tuple[int, _Header]] = []

    def leave(depth: int) -> None:
        while len(folders) > depth:
            descriptor, header = folders.pop()
            try:
                _restore(header, descriptor)
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    def close_folders() -> None:
        for descriptor, _ in folders:
            os.close(descriptor)

    with ExitStack() as stack:
        links = stack.enter_context(trees.opened(stack.enter_context(tempfile.TemporaryDirectory(dir=root.parent))))
        stack.callback(close_folders)
        while (line := source.readline(_MAX_LINE)) != _END:
            header = _parse(line)
            if (size := size - header.cost) < 0:
                raise TooLarge
            if not folders and (header.depth, header.kind) == (0, "folder"):
                folders.append((os.open(root, os.O_RDONLY | os.O_DIRECTORY), header))
            elif 0 < header.depth <= len(folders):
                leave(header.depth)
                if (inner := _make(header, folders[-1][0], links, source)) is not None:
                    folders.append((inner, header))
            else:
                raise BadStream("an entry lies in no folder")
        leave(0)


def _headers(root: Path) -> Iterator[tuple[_Header, trees.Entry]]:
    linked: set[int] = set()
    with trees.opened(root) as top:
        entry = trees.Entry(top, "root", 0, os.fstat(top))
        yield _describe(entry, "folder"), entry
        for entry in trees.walk(top):
            mode, inode = entry.status.st_mode, entry.status.st_ino
            if stat.S_ISDIR(mode):
                yield _describe(entry, "folder"), entry
            elif stat.S_ISLNK(mode):
                target = os.readlink(entry.name, dir_fd=entry.folder)
                yield _describe(entry, "symlink", target=_as_latin1(target)), entry
            elif stat.S_ISFIFO(mode):
                yield _describe(entry, "pipe"), entry
            elif stat.S_ISREG(mode) and inode in linked:
                yield _describe(entry, "again", inode=inode), entry
            elif stat.S_ISREG(mode):
                if shared := entry.status.st_nlink > 1:
                    linked.add(inode)
                yield _describe(entry, "file", size=entry.status.st_size, inode=inode if shared else None), entry


def _describe(entry: trees.Entry, kind: str, **more: object) -> _Header:
    status = entry.status
    facts = {"mode": stat.S_IMODE(status.st_mode), "uid": status.st_uid, "gid": status.st_gid}
    place = {"kind": kind, "depth": entry.depth, "name": _as_latin1(entry.name), "modified": status.st_mtime_ns}
    return _Header.model_validate(facts | place | more)


def _as_latin1(name: str) -> str:
    return os.fsencode(name).decode("latin-1")


def _parse(line: bytes) -> _Header:
    if not line.endswith(b"\n"):
        raise BadStream("the stream was cut short")
    try:
        header = _Header.model_validate_json(line)
    except ValidationError as error:
        raise BadStream("an entry is malformed") from error
    text = header.name + header.target
    if header.name in ("", ".", "..") or "/" in header.name or "\0" in text or max(text) > "\xff":
        raise BadStream("an entry's name is not a file name")
    return header


def _make(header: _Header, folder: int, links: int, source: Source) -> int | None:
    """Create an entry, and return its descriptor if it is a folder. Each call fails on a taken name, even a link."""
    name = header.name.encode("latin-1")
    if header.kind == "folder":
        os.mkdir(name, 0o700, dir_fd=folder)
        return os.open(name, trees.READ_FOLDER, dir_fd=folder)
    if header.kind == "again":
        os.link(str(header.inode), name, src_dir_fd=links, dst_dir_fd=folder, follow_symlinks=False)
    elif header.kind == "symlink":
        os.symlink(header.target.encode("latin-1"), name, dir_fd=folder)
        os.chown(name, header.uid, header.gid, dir_fd=folder, follow_symlinks=False)
        os.utime(name, ns=(header.modified, header.modified), dir_fd=folder, follow_symlinks=False)
    elif header.kind == "pipe":
        os.mkfifo(name, 0o600, dir_fd=folder)
        with trees.opened(name, folder, trees.READ_FILE) as pipe:
            _restore(header, pipe)
    else:
        with open(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "wb") as file:
            file.writelines(_exactly(source, header.size))
            file.flush()
            _restore(header, file.fileno())
            os.fsync(file.fileno())  # The other node removes its copy once this one is complete.
        if header.inode is not None:
            os.link(name, str(header.inode), src_dir_fd=folder, dst_dir_fd=links, follow_symlinks=False)
    return None


def _restore(header: _Header, descriptor: int) -> None:
    os.chown(descriptor, header.uid, header.gid)
    os.chmod(descriptor, header.mode)  # After the owner, a change of which clears the set-id bits.
    os.utime(descriptor, ns=(header.modified, header.modified))


def _exactly(source: Source, size: int) -> Iterator[bytes]:
    while size:
        if not (chunk := source.read(min(size, _CHUNK))):
            raise BadStream("the stream was cut short")
        size -= len(chunk)
        yield chunk
