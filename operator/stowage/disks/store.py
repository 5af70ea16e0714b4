"""Stores this node's disks, and records which pod has each. All state is in files, so the agent may be killed.

copies/DISK.COPY/files   the files that a pod sees
uses/DISK.json           the pod that has it
"""

import os
import secrets
from pathlib import Path
from typing import NamedTuple

import orjson

from stowage.disks import trees


class Attachment(NamedTuple):
    disk: str
    copy: str
    pod_uid: str
    size: int
    target: str


class DiskStore:
    def __init__(self, root: Path) -> None:
        self._copies, self._uses = root / "copies", root / "uses"
        for folder in (self._copies, self._uses):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def files(self, disk: str, copy: str) -> Path:
        return self._copies / f"{disk}.{copy}" / "files"

    def has(self, disk: str, copy: str) -> bool:
        return copy.isalnum() and self.files(disk, copy).is_dir()

    def copies(self) -> list[tuple[str, str]]:
        return [(path.stem, path.suffix[1:]) for path in self._copies.iterdir()]

    def add(self, disk: str) -> str:
        """Create an empty copy and return its ID. As with an emptyDir, any user of the pod may write to it."""
        files = self.files(disk, copy := secrets.token_hex(8))
        files.mkdir(parents=True)
        files.chmod(0o777)
        for folder in (files.parent, self._copies):
            with trees.opened(folder) as descriptor:
                os.fsync(descriptor)
        return copy

    def remove(self, disk: str, copy: str) -> None:
        trees.remove(self.files(disk, copy).parent)

    def attachment(self, disk: str) -> Attachment | None:
        """Return the disk's attachment to a pod. It counts only while the link in the pod's folder exists."""
        try:
            use = Attachment(**orjson.loads((self._uses / f"{disk}.json").read_bytes()))
        except FileNotFoundError:
            return None
        return use if os.path.islink(use.target) else None

    def attach(self, use: Attachment) -> None:
        """Give a pod the disk as a symlink. The container runtime resolves it, so the agent needs no right to mount."""
        draft = self._uses / f"{use.disk}.draft"
        with draft.open("wb") as file:
            file.write(orjson.dumps(use._asdict()))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(draft.with_suffix(".json"))
        Path(use.target).symlink_to(self.files(use.disk, use.copy))

    def detach(self, target: Path) -> None:
        if target.is_symlink():
            disk = target.readlink().parent.stem
            target.unlink()
            (self._uses / f"{disk}.json").unlink(missing_ok=True)
