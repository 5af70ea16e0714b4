"""Manages one node's disks: prepares each for its pod, enforces its size, and removes abandoned copies."""

import asyncio
import logging
import secrets
import time
from pathlib import Path
from weakref import WeakValueDictionary

from stowage.disks import archive, ownership, transfer, trees
from stowage.disks.leases import Leases
from stowage.disks.store import Attachment, DiskStore
from stowage.errors import StowageError
from stowage.model.disks import COPY, OVERFULL, TICKET, DiskLease

log = logging.getLogger(__name__)

_WAIT_FOR_GRANT = 3.0
# After this many checks in a row above its size, a disk whose pod has not ended is emptied.
_CHECKS_OF_GRACE = 4


class Agent:
    def __init__(self, node: str, store: DiskStore, leases: Leases, patience: float) -> None:
        self._node, self._store, self._leases, self._retry_for = node, store, leases, patience
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._preparing: set[asyncio.Task[None]] = set()
        self._overfull: dict[Attachment, int] = {}

    async def publish(self, pod_uid: str, target: Path, fs_group: int | None) -> None:
        if target.is_symlink():
            return  # The kubelet asks again when it restarts.
        disk = await self._disk_granted_to(pod_uid)
        # The kubelet times out after two minutes and calls again. A long transfer goes on meanwhile.
        task = asyncio.create_task(self._prepare(disk, pod_uid, fs_group))
        self._preparing.add(task)
        task.add_done_callback(self._forget)
        await asyncio.shield(task)
        async with self._lock(disk):
            lease = await self._detached_lease(disk, pod_uid)
            if lease.node != self._node or not self._store.has(disk, lease.copy):
                raise StowageError("the disk has just moved to another node")
            self._store.attach(Attachment(disk, lease.copy, pod_uid, lease.grant.use.size, str(target)))

    async def unpublish(self, target: Path) -> None:
        self._store.detach(target)

    async def check(self) -> None:
        """Measure the disks that are in use, and remove the copies that are abandoned."""
        overfull, self._overfull = self._overfull, {}
        for disk, copy in self._store.copies():
            if (lock := self._lock(disk)).locked():
                continue
            try:
                async with lock:
                    if (use := self._store.attachment(disk)) and use.copy == copy:
                        await self._enforce_size(use, overfull.get(use, 0))
                    elif not (lease := await self._leases.find(disk)) or lease.copy != copy:
                        await asyncio.to_thread(self._store.remove, disk, copy)
                        log.info("removed an abandoned copy of %s", disk)
            except (StowageError, OSError) as error:
                log.warning("checking %s: %s", disk, error)

    def _forget(self, task: asyncio.Task[None]) -> None:
        self._preparing.discard(task)
        if not task.cancelled():
            task.exception()  # If the kubelet has timed out, its next call meets the same error.

    def _lock(self, disk: str) -> asyncio.Lock:
        return self._locks.setdefault(disk, asyncio.Lock())

    async def _disk_granted_to(self, pod_uid: str) -> str:
        """Wait briefly for the pod's Lease, because the operator learns of a binding no sooner than the kubelet."""
        deadline, pause = time.monotonic() + _WAIT_FOR_GRANT, 0.1
        while not (lease := await self._leases.granted_to(pod_uid)):
            if time.monotonic() > deadline:
                raise StowageError("Stowage has granted this pod no disk; only a workload's ephemeralDisk gets one")
            await asyncio.sleep(pause := pause * 2)
        return lease.name

    async def _detached_lease(self, disk: str, pod_uid: str) -> DiskLease:
        lease = await self._leases.find(disk)
        if not lease or lease.grant.pod_uid != pod_uid:
            raise StowageError("the disk is no longer this pod's")
        if self._store.attachment(disk):
            raise StowageError("the previous pod still has the disk")
        return lease

    async def _prepare(self, disk: str, pod_uid: str, fs_group: int | None) -> None:
        async with self._lock(disk):
            lease = await self._take(await self._detached_lease(disk, pod_uid))
            if fs_group is not None:
                files = self._store.files(disk, lease.copy)
                await asyncio.to_thread(ownership.apply_fs_group, files, fs_group, lease.grant.use.on_root_mismatch)

    async def _take(self, lease: DiskLease) -> DiskLease:
        """Make this node the disk's holder, with the files if the pod may have them.

        One write to the Lease makes a new copy the current one. A crash before that leaves a copy that `check` removes.
        """
        origin, copy = lease.node, ""
        loss = await self._why_empty(lease) if origin else ""
        if origin == self._node and not loss:
            return lease
        if origin and not loss:
            secret = secrets.token_urlsafe(32)
            lease = await self._leases.update(lease, {TICKET: transfer.ticket_for(secret)})
            try:
                copy = await self._fetch(lease, secret)
            except (transfer.Unrecoverable, transfer.Unavailable) as error:
                loss = str(error)
        copy = copy or await asyncio.to_thread(self._store.add, lease.name)
        lease = await self._leases.update(lease, {COPY: copy, OVERFULL: None, TICKET: None}, take=True)
        if loss:
            message = f"the disk starts empty, without the files from {origin}: {loss}"
            await self._leases.post_event(lease.grant, "DiskStartsEmpty", message, warning=True)
        elif origin:
            await self._leases.post_event(lease.grant, "DiskMigrated", f"the files came from {origin}", warning=False)
        return lease

    async def _why_empty(self, lease: DiskLease) -> str:
        """Say why the pod cannot have the disk's files, or return "" if it can."""
        if lease.overfull:
            return str(archive.TooLarge())
        if lease.node != self._node:
            return "" if lease.grant.use.migrate else "the pod is on another node, and ephemeralDisk.migrate is not set"
        if not self._store.has(lease.name, lease.copy):
            return "they are no longer there"
        over = await asyncio.to_thread(trees.is_over, self._store.files(lease.name, lease.copy), lease.grant.use.size)
        return str(archive.TooLarge()) if over else ""

    async def _fetch(self, lease: DiskLease, secret: str) -> str:
        """Download the disk and return the new copy. Retries are timed from the first failure, which may come late."""
        deadline = None
        while True:
            peer = await self._leases.peer(lease.node)
            copy = await asyncio.to_thread(self._store.add, lease.name)
            try:
                if not peer:
                    raise transfer.Unavailable("no agent runs there")
                files = self._store.files(lease.name, copy)
                await asyncio.to_thread(transfer.fetch, peer, lease.name, secret, files, lease.grant.use.size)
                return copy
            except (transfer.Unrecoverable, transfer.Unavailable) as error:
                await asyncio.to_thread(self._store.remove, lease.name, copy)
                deadline = deadline or time.monotonic() + self._retry_for
                if isinstance(error, transfer.Unrecoverable):
                    raise
                if time.monotonic() >= deadline:
                    raise transfer.Unavailable(f"that node did not hand them over in time: {error}") from error
            await asyncio.sleep(1)

    async def _enforce_size(self, use: Attachment, times_over: int) -> None:
        files = self._store.files(use.disk, use.copy)
        if not await asyncio.to_thread(trees.is_over, files, use.size):
            return
        self._overfull[use] = times_over + 1
        lease = await self._leases.find(use.disk)
        if lease and lease.copy == use.copy and lease.overfull != use.pod_uid:
            await self._leases.update(lease, {OVERFULL: use.pod_uid})
        if times_over >= _CHECKS_OF_GRACE:
            await asyncio.to_thread(trees.clear, files)
