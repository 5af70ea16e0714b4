"""The operator process: a warm cache on every replica, and the scheduling loop on the one that holds the Lease."""

import asyncio
import gc
import logging
import os
import socket
import sys
import uuid
from typing import Any, cast

import kopf

from stowage import __version__
from stowage.api import names
from stowage.api.units import parse_duration
from stowage.controller import handlers, takeover
from stowage.controller.analysis import prometheus
from stowage.controller.cache import Cache
from stowage.controller.leader import Leader
from stowage.controller.settings import Settings
from stowage.controller.telemetry import http, logs, metrics
from stowage.controller.writer import Writer
from stowage.errors import StowageError
from stowage.kube.auth.credentials import Target
from stowage.kube.client import ApiError, Client, connect
from stowage.kube.lease import Election
from stowage.kube.resources import OWN_KINDS
from stowage.tasks import Tasks, end_all

log = logging.getLogger(__name__)

LEASE_NAME = "stowage"
# The cache is large and long-lived, and makes no cycles, so older objects are seldom collected. Young ones are
# collected often, which keeps each pause to a few milliseconds.
GC_THRESHOLDS = (2_000, 500, 100)
_LONGEST_SHUTDOWN = 10.0


async def run(target: Target, settings: Settings) -> None:
    """Run until SIGTERM or SIGINT. Raise if any part stops working, so that the whole process is restarted."""
    logs.configure(settings.log_level, settings.log_format)
    gc.set_threshold(*GC_THRESHOLDS)
    # The API server stores objects nested 10,000 deep. One that cannot be read would stop the listing of its kind.
    sys.setrecursionlimit(50_000)
    async with connect(target) as client:
        await _check_installation(client)
        await _Operator(client, settings).run()


async def _check_installation(client: Client) -> None:
    for resource in OWN_KINDS:
        for attempts_left in reversed(range(10)):
            try:
                await client.call("GET", resource.path(), params={"limit": "1"})
                break
            except ApiError as error:
                if error.code == 404:
                    name = f"{resource.plural}.{names.GROUP}"
                    raise StowageError(f"the CRD {name} is missing; run `stowage crds apply`") from None
                if not error.transient or not attempts_left:
                    raise
                await asyncio.sleep(1)


class _Operator:
    def __init__(self, client: Client, settings: Settings) -> None:
        self._client, self._settings = client, settings
        self._cache = Cache(client, settings.scheduler_config)
        lease = {
            "name": LEASE_NAME,
            "namespace": settings.lease_namespace or client.namespace,
            "labels": {names.LEASE_LABEL: "leader"},
            "annotations": {names.CONFIG_ANNOTATION: settings.scheduler_config.encode()},
        }
        self._identity = f"{socket.gethostname()}_{uuid.uuid4().hex[:8]}"
        self._election = Election(client, lease, self._identity, parse_duration(settings.lease_duration))
        self._stop, self._tasks = asyncio.Event(), Tasks()
        self._work: asyncio.Task[None] | None = None
        self._failure: BaseException | None = None
        client.on_error = _count_error
        metrics.LEADER.set_function(lambda: self._election.leading)

    async def run(self) -> None:
        log.info("stowage %s is starting as %s", __version__, self._identity)
        stopping = self._stop.is_set
        async with http.serve(self._settings, lambda: not stopping(), lambda: not stopping() and self._cache.fresh):
            await kopf.operator(
                registry=handlers.registry(self._client, self._cache, self._start, self._shut_down),
                settings=handlers.kopf_settings(_LONGEST_SHUTDOWN),
                standalone=True,
                identity=cast(Any, self._identity),  # Kopf's default needs a user name, which a pod's user lacks.
                clusterwide=True,
                stop_flag=self._stop,
            )
        if self._failure:
            raise self._failure

    async def _start(self) -> None:
        self._work = asyncio.create_task(self._supervise())

    async def _shut_down(self) -> None:
        self._stop.set()
        if self._work:
            await end_all([self._work])
        await self._election.release()

    async def _supervise(self) -> None:
        try:
            await self._tasks.run(self._lead_when_elected())
        except Exception as failure:
            self._failure = failure
            log.error("stopping: %s", failure, exc_info=None if isinstance(failure, StowageError) else failure)
            self._stop.set()
            asyncio.get_running_loop().call_later(_LONGEST_SHUTDOWN, os._exit, 1)

    async def _lead_when_elected(self) -> None:
        spawn, released_version = self._tasks.spawn, await self._election.released_version()
        for watcher in self._cache.watchers:
            spawn(watcher.run())
        spawn(self._cache.check_own_kinds(parse_duration(self._settings.resync_period)))
        while not self._cache.fresh:
            await asyncio.sleep(0.05)
        log.info("the cache is complete; standing for election")
        taken_over = await self._election.acquire()
        log.info("leading")
        spawn(self._election.keep_renewing())
        writer = Writer(self._client, self._cache, self._election, self._settings.write_concurrency)
        # Watches may lag behind the last leader's writes, unless nobody has led since before the first listing.
        if not released_version or taken_over != released_version:
            await takeover.catch_up(writer)
        async with prometheus.connect(self._settings.prometheus_url) as queries:
            await Leader(writer, self._settings, spawn, queries).run()


def _count_error(error: ApiError) -> None:
    # A 404 is the normal answer to a look-up of what may not exist.
    if error.code != 404:
        metrics.API_ERRORS.labels(str(error.code)).inc()
