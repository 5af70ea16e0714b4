"""One node's disks: getting each ready for the pod that it is granted to, keeping it to its size, and removing it."""

import asyncio
import logging
import secrets
import time
from pathlib import Path
from weakref import WeakValueDictionary

from stowage.disks import archive, ownership, transfer, trees
from stowage.disks.ledger import Ledger
from stowage.disks.shelf import Shelf, Use
from stowage.errors import StowageError
from stowage.model.disks import COPY, OVERFULL, TICKET, DiskLease

log = logging.getLogger(__name__)

_WAIT_FOR_GRANT = 3.0
# After this many checks in a row above its size, a disk whose pod has not ended is emptied.
_CHECKS_OF_GRACE = 4


class Agent:
    def __init__(self, node: str, shelf: Shelf, ledger: Ledger, patience: float) -> None:
        self._node, self._shelf, self._ledger, self._patience = node, shelf, ledger, patience
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._preparing: set[asyncio.Task[None]] = set()
        self._overfull: dict[Use, int] = {}

    async def publish(self, pod_uid: str, target: Path, fs_group: int | None) -> None:
        if target.is_symlink():
            return  # The kubelet asks again when it restarts.
        disk = await self._disk_granted_to(pod_uid)
        # The kubelet hangs up after two minutes and calls again. A long transfer goes on meanwhile.
        task = asyncio.create_task(self._prepare(disk, pod_uid, fs_group))
        self._preparing.add(task)
        task.add_done_callback(self._forget)
        await asyncio.shield(task)
        async with self._lock(disk):
            lease = await self._free_lease(disk, pod_uid)
            if lease.node != self._node or not self._shelf.has(disk, lease.copy):
                raise StowageError("the disk has just moved to another node")
            self._shelf.lend(Use(disk, lease.copy, pod_uid, lease.grant.use.size, str(target)))

    async def unpublish(self, target: Path) -> None:
        self._shelf.take_back(target)

    async def check(self) -> None:
        """Measure the disks that are in use, and remove the copies that are abandoned."""
        overfull, self._overfull = self._overfull, {}
        for disk, copy in self._shelf.copies():
            if (lock := self._lock(disk)).locked():
                continue
            try:
                async with lock:
                    if (use := self._shelf.use_of(disk)) and use.copy == copy:
                        await self._limit(use, overfull.get(use, 0))
                    elif not (lease := await self._ledger.find(disk)) or lease.copy != copy:
                        await asyncio.to_thread(self._shelf.remove, disk, copy)
                        log.info("removed an abandoned copy of %s", disk)
            except (StowageError, OSError) as error:
                log.warning("checking %s: %s", disk, error)

    def _forget(self, task: asyncio.Task[None]) -> None:
        self._preparing.discard(task)
        if not task.cancelled():
            task.exception()  # If the kubelet has hung up, its next call meets the same error.

    def _lock(self, disk: str) -> asyncio.Lock:
        return self._locks.setdefault(disk, asyncio.Lock())

    async def _disk_granted_to(self, pod_uid: str) -> str:
        """The operator hears of a pod's node at the same time as the kubelet does."""
        deadline, pause = time.monotonic() + _WAIT_FOR_GRANT, 0.1
        while not (lease := await self._ledger.granted_to(pod_uid)):
            if time.monotonic() > deadline:
                raise StowageError("Stowage has granted this pod no disk; only a workload's ephemeralDisk gets one")
            await asyncio.sleep(pause := pause * 2)
        return lease.name

    async def _free_lease(self, disk: str, pod_uid: str) -> DiskLease:
        lease = await self._ledger.find(disk)
        if not lease or lease.grant.pod_uid != pod_uid:
            raise StowageError("the disk is no longer this pod's")
        if self._shelf.use_of(disk):
            raise StowageError("the previous pod still has the disk")
        return lease

    async def _prepare(self, disk: str, pod_uid: str, fs_group: int | None) -> None:
        async with self._lock(disk):
            lease = await self._take(await self._free_lease(disk, pod_uid))
            if fs_group is not None:
                files = self._shelf.files(disk, lease.copy)
                await asyncio.to_thread(ownership.apply_fs_group, files, fs_group, lease.grant.use.on_root_mismatch)

    async def _take(self, lease: DiskLease) -> DiskLease:
        """Make this node the disk's holder, with the files if the pod may have them.

        One write to the Lease makes a new copy the real one. Cut off before that, this leaves only litter.
        """
        origin, copy = lease.node, ""
        loss = await self._obstacle(lease) if origin else ""
        if origin == self._node and not loss:
            return lease
        if origin and not loss:
            secret = secrets.token_urlsafe(32)
            lease = await self._ledger.amend(lease, {TICKET: transfer.ticket_for(secret)})
            try:
                copy = await self._fetch(lease, secret)
            except (transfer.Unfit, transfer.Unavailable) as error:
                loss = str(error)
        copy = copy or await asyncio.to_thread(self._shelf.add, lease.name)
        lease = await self._ledger.amend(lease, {COPY: copy, OVERFULL: None, TICKET: None}, take=True)
        if loss:
            message = f"the disk starts empty, without the files from {origin}: {loss}"
            await self._ledger.tell(lease.grant, "DiskStartsEmpty", message, warning=True)
        elif origin:
            await self._ledger.tell(lease.grant, "DiskMigrated", f"the files came from {origin}", warning=False)
        return lease

    async def _obstacle(self, lease: DiskLease) -> str:
        """Why the pod cannot have the files that the disk holds."""
        if lease.overfull:
            return str(archive.TooLarge())
        if lease.node != self._node:
            return "" if lease.grant.use.migrate else "the pod is on another node, and ephemeralDisk.migrate is not set"
        if not self._shelf.has(lease.name, lease.copy):
            return "they are no longer there"
        over = await asyncio.to_thread(trees.is_over, self._shelf.files(lease.name, lease.copy), lease.grant.use.size)
        return str(archive.TooLarge()) if over else ""

    async def _fetch(self, lease: DiskLease, secret: str) -> str:
        """Returns the new copy. Patience counts from the first failure, so that a long transfer has a second try."""
        deadline = None
        while True:
            peer = await self._ledger.peer(lease.node)
            copy = await asyncio.to_thread(self._shelf.add, lease.name)
            try:
                if not peer:
                    raise transfer.Unavailable("no agent runs there")
                files = self._shelf.files(lease.name, copy)
                await asyncio.to_thread(transfer.fetch, peer, lease.name, secret, files, lease.grant.use.size)
                return copy
            except (transfer.Unfit, transfer.Unavailable) as error:
                await asyncio.to_thread(self._shelf.remove, lease.name, copy)
                deadline = deadline or time.monotonic() + self._patience
                if isinstance(error, transfer.Unfit):
                    raise
                if time.monotonic() >= deadline:
                    raise transfer.Unavailable(f"that node did not hand them over in time: {error}") from error
            await asyncio.sleep(1)

    async def _limit(self, use: Use, times_over: int) -> None:
        files = self._shelf.files(use.disk, use.copy)
        if not await asyncio.to_thread(trees.is_over, files, use.size):
            return
        self._overfull[use] = times_over + 1
        lease = await self._ledger.find(use.disk)
        if lease and lease.copy == use.copy and lease.overfull != use.pod_uid:
            await self._ledger.amend(lease, {OVERFULL: use.pod_uid})
        if times_over >= _CHECKS_OF_GRACE:
            await asyncio.to_thread(trees.clear, files)
