"""Kopf's handlers: the operator's life cycle, and one handler for each of Stowage's kinds.

A handler puts the object in the cache, which calls `Triggers.on_change` on the leader. Replies to writes and periodic
lists enter the cache too, so a change has the same effect whichever way it arrives first. From there:

    Triggers -> EvaluationQueue -> Leader.run -> evaluate (reconcile, then allocate) -> Plan -> PlanExecutor -> Binder
"""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import kopf

from stowage.api import names
from stowage.controller.cache import Cache
from stowage.kube.client import Client
from stowage.kube.resources import DEPLOYMENTS, JOBS, NODE_LABELS, SERVICES
from stowage.kube.session import signed_session

Hook = Callable[[], Awaitable[None]]


def registry(client: Client, cache: Cache, start: Hook, stop: Hook) -> kopf.OperatorRegistry:
    handlers = kopf.OperatorRegistry()
    # `on.event` is the only kind of handler for which Kopf writes nothing to the object.
    on_event = partial(kopf.on.event, names.GROUP, names.VERSION, registry=handlers)

    @on_event(SERVICES.plural)
    async def on_service(event: Any, **_: Any) -> None:
        """Evaluate a Service that was applied or scaled, or clean up after a deleted one: `Triggers.on_workload`."""
        await cache.stores[SERVICES.kind].apply_event(event)

    @on_event(JOBS.plural)
    async def on_job(event: Any, **_: Any) -> None:
        """Evaluate a Job and the workloads that depend on it, exactly as for a Service: `Triggers.on_workload`."""
        await cache.stores[JOBS.kind].apply_event(event)

    @on_event(NODE_LABELS.plural)
    async def on_node_label(event: Any, **_: Any) -> None:
        """Label, taint or drain the covered nodes, and evaluate the workloads concerned: `Triggers.on_node_label`."""
        await cache.stores[NODE_LABELS.kind].apply_event(event)

    @on_event(DEPLOYMENTS.plural)
    async def on_deployment(event: Any, **_: Any) -> None:
        """Evaluate the workload whose rollout was paused, resumed, promoted or failed: `Triggers.on_deployment`."""
        await cache.stores[DEPLOYMENTS.kind].apply_event(event)

    @kopf.on.login(registry=handlers)
    async def log_in(**_: Any) -> kopf.AiohttpSession:
        # Our session signs its own requests, so a rotated token needs no new login.
        session = signed_session(client.credentials, cache.kopf_watches)
        return kopf.AiohttpSession(server=client.credentials.server, aiohttp_session=session)

    @kopf.on.startup(registry=handlers)
    async def on_startup(**_: Any) -> None:
        await start()

    @kopf.on.cleanup(registry=handlers)
    async def on_cleanup(**_: Any) -> None:
        await stop()

    return handlers


class _NoDiffs(kopf.MultiDiffBaseStorage):
    """Spares Kopf a deep copy of every event's object. It makes that for diffs, which `on.event` does not use."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}


def kopf_settings(longest_shutdown: float) -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.posting.enabled = False
    settings.scanning.disabled = True
    settings.persistence.diffbase_storage = _NoDiffs([])
    settings.persistence.progress_storage = kopf.MultiProgressStorage([])
    settings.networking.connect_timeout = 10
    settings.networking.request_timeout = 60
    settings.networking.error_backoffs = [0.2, 0.5, *[1.0] * 60]
    settings.watching.client_timeout = 15  # `Cache.kopf_watches` has the server end each stream sooner.
    settings.watching.reconnect_backoff = 0.01
    settings.queueing.idle_timeout = 1
    settings.queueing.exit_timeout = 0.2
    settings.process.ultimate_exiting_timeout = longest_shutdown
    return settings
