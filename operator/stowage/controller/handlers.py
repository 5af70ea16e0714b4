"""Kopf's part: the life cycle, and the handlers of the four kinds. A handler only tells the cache."""

from collections.abc import Awaitable, Callable
from typing import Any

import kopf

from stowage.api import names
from stowage.controller.cache import Cache
from stowage.kube.client import Client
from stowage.kube.resources import OWN_KINDS

Step = Callable[[], Awaitable[None]]


def registry(client: Client, cache: Cache, start: Step, stop: Step) -> kopf.OperatorRegistry:
    handlers = kopf.OperatorRegistry()

    @kopf.on.login(registry=handlers)
    async def log_in(**_: Any) -> kopf.AiohttpSession:
        # Our session signs its own requests, so a rotated token needs no new login.
        session = client.new_session(cache.kopf_watches)
        return kopf.AiohttpSession(server=client.credentials.server, aiohttp_session=session)

    @kopf.on.startup(registry=handlers)
    async def on_startup(**_: Any) -> None:
        await start()

    @kopf.on.cleanup(registry=handlers)
    async def on_cleanup(**_: Any) -> None:
        await stop()

    # `on.event` is the one kind of handler for which Kopf writes nothing to the object.
    async def on_event(event: Any, **_: Any) -> None:
        document = event["object"]
        cache.stores[document["kind"]].apply_event(event["type"], document)

    for resource in OWN_KINDS:
        kopf.on.event(names.GROUP, names.VERSION, resource.plural, id=resource.plural, registry=handlers)(on_event)
    return handlers


def kopf_settings(longest_shutdown: float) -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.posting.enabled = False
    settings.scanning.disabled = True
    settings.networking.connect_timeout = 10
    settings.networking.request_timeout = 60
    settings.networking.error_backoffs = [0.2, 0.5, *[1.0] * 60]
    settings.watching.client_timeout = 15  # `Cache.kopf_watches` has the server end each stream sooner.
    settings.watching.reconnect_backoff = 0.01
    settings.queueing.idle_timeout = 1
    settings.queueing.exit_timeout = 0.2
    settings.process.ultimate_exiting_timeout = longest_shutdown
    return settings
