"""Runs the agent: its transfer server, its CSI sockets and its periodic check."""

import asyncio
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from stowage.disks import csi, transfer
from stowage.disks.agent import Agent
from stowage.disks.leases import Leases
from stowage.disks.store import DiskStore
from stowage.errors import StowageError
from stowage.kube.client import Client

# Each incoming disk holds a thread. With too few, two nodes that swap disks would have none left to send with.
_THREADS = 512


@dataclass(frozen=True)
class Settings:
    node: str
    address: str
    port: int
    folder: Path
    kubelet_folder: Path
    patience: float
    check_period: float
    pod: tuple[str, str] | None  # The agent's own: name and UID.


async def run(client: Client, settings: Settings) -> None:
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS))
    ending: asyncio.Queue[str] = asyncio.Queue()  # Gets the kubelet's error, or "" for a signal.
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, ending.put_nowait, "")
    try:
        store, leases = DiskStore(settings.folder), Leases(client, settings.node)
        agent = Agent(settings.node, store, leases, settings.patience)
        async with transfer.serve(store, leases, settings.address, settings.port) as peer:
            await leases.announce(peer, settings.pod)
            async with csi.serve(settings.kubelet_folder, settings.node, agent, ending.put_nowait):
                refusal = await _check_until_stopped(agent, ending, settings.check_period)
    except OSError as error:
        raise StowageError(f"the disk agent cannot start: {error}") from error
    if refusal:
        raise StowageError(f"the kubelet refused the disk agent: {refusal}")


async def _check_until_stopped(agent: Agent, ending: asyncio.Queue[str], period: float) -> str:
    while True:
        await agent.check()
        with suppress(TimeoutError):
            return await asyncio.wait_for(ending.get(), period)
