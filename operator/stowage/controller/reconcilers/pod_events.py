"""Finds out why a bound pod does not start, where only the kubelet's events say it, as for a missing Secret."""

import asyncio
import logging
import time
from collections.abc import Callable

from stowage.cluster.snapshot import Snapshot
from stowage.kube.client import ApiError, Client
from stowage.kube.pod_events import is_starting, start_failures
from stowage.model.pod import Pod
from stowage.tasks import run_all

log = logging.getLogger(__name__)

_PERIOD = 3.0
_LONGEST_BACKOFF = 30.0
_CONCURRENT_LISTS = 4


class PodEvents:
    """Keeps `LeaderMemory.start_failures` up to date. Events are many, so they are listed only while a pod is stuck."""

    def __init__(self, client: Client, snapshot: Snapshot, wake: Callable[[str], None]) -> None:
        self._client, self._snapshot, self._wake = client, snapshot, wake
        self._starting: dict[str, dict[str, Pod]] = {}  # By namespace, then by UID.
        self._backoffs: dict[str, tuple[float, float]] = {}  # By namespace: the last delay, and when it ends.
        self._slots = asyncio.Semaphore(_CONCURRENT_LISTS)

    def on_change(self, old: Pod | None, new: Pod | None) -> None:
        if old and old.uid in self._starting.get(old.namespace, ()):
            del self._starting[old.namespace][old.uid]
        if new and new.owner and is_starting(new):
            self._starting.setdefault(new.namespace, {})[new.uid] = new
        elif old:
            self._snapshot.memory.start_failures.pop(old.uid, None)

    async def run(self) -> None:
        for pod in self._snapshot.pods:
            self.on_change(None, pod)
        while True:
            await asyncio.sleep(_PERIOD)
            await run_all(map(self._look_up, self.take_due(time.time())))

    def take_due(self, now: float) -> list[str]:
        """Return the namespaces whose events to list now. Each backs off until it has no starting pod."""
        self._starting = {namespace: pods for namespace, pods in self._starting.items() if pods}
        self._backoffs = {namespace: self._backoffs.get(namespace, (0.0, 0.0)) for namespace in self._starting}
        due = []
        for namespace, (delay, until) in self._backoffs.items():
            pods = self._starting[namespace].values()
            if now >= until and any(now - (pod.bound_at or pod.created) >= _PERIOD for pod in pods):
                delay = min(2 * delay, _LONGEST_BACKOFF) or _PERIOD
                self._backoffs[namespace] = delay, now + delay
                due.append(namespace)
        return due

    async def _look_up(self, namespace: str) -> None:
        try:
            async with self._slots:
                latest = await start_failures(self._client, namespace)
        except ApiError as error:
            log.warning("listing the events of %s: %s", namespace, error)
            return
        for uid in latest.keys() & self._starting[namespace].keys():
            if self._snapshot.memory.start_failures.get(uid) != (message := latest[uid]):
                self._snapshot.memory.start_failures[uid] = message
                self._snapshot.reopen_slot(pod := self._starting[namespace][uid])
                self._wake(pod.owner)
