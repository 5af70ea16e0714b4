"""Lets synchronous code use the asynchronous API client."""

import asyncio
import threading
from collections.abc import Coroutine
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, TypeVar

from stowage.kube.auth.credentials import Credentials, Target
from stowage.kube.client import Client
from stowage.tasks import end_all

T = TypeVar("T")


class Connection(AbstractContextManager["Connection"]):
    """Runs a client on an event loop in its own thread. Use it as `api.run(api.client.get(path))`."""

    def __init__(self, kubeconfig: Path, context: str | None = None) -> None:
        self.loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self.loop.run_forever, name="sandbox-connection", daemon=True)
        self._thread.start()
        self.client = self.run(_connect(Target(str(kubeconfig), context)))

    def run(self, call: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(call, self.loop).result()

    def close(self) -> None:
        """Close the client, and cancel whatever still runs on the loop."""
        self.run(self._finish())
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.loop.close()

    async def _finish(self) -> None:
        await end_all(asyncio.all_tasks() - {asyncio.current_task()})
        await self.client.session.close()
        await self.loop.shutdown_asyncgens()

    def __exit__(self, *_: object) -> None:
        self.close()


async def _connect(target: Target) -> Client:
    credentials = await Credentials.load(target)
    credentials.proxy = None  # The environment's proxy cannot reach our loopback.
    return Client(credentials)
