"""Serves /metrics, /healthz and /readyz from the event loop that schedules, so that a stuck loop fails its probes."""

import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from stowage.controller.settings import Settings
from stowage.controller.telemetry.metrics import REGISTRY
from stowage.errors import StowageError


@asynccontextmanager
async def serve(settings: Settings, is_alive: Callable[[], bool], is_ready: Callable[[], bool]) -> AsyncIterator[None]:
    if not settings.http_port:
        yield
        return
    app = web.Application()
    app.router.add_get("/metrics", _metrics)
    app.router.add_get("/healthz", partial(_probe, is_alive, "shutting down"))
    app.router.add_get("/readyz", partial(_probe, is_ready, "the cache is incomplete or out of date"))
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1, keepalive_timeout=2)
    await runner.setup()
    address = settings.http_address or (None if "KUBERNETES_SERVICE_HOST" in os.environ else "127.0.0.1")
    try:
        await web.TCPSite(runner, address, settings.http_port).start()
    except OSError as error:
        raise StowageError(f"cannot serve on port {settings.http_port} (see --http-port): {error}") from error
    try:
        yield
    finally:
        await runner.cleanup()


async def _metrics(_: web.Request) -> web.Response:
    return web.Response(body=generate_latest(REGISTRY), headers={"Content-Type": CONTENT_TYPE_LATEST})


async def _probe(passes: Callable[[], bool], otherwise: str, _: web.Request) -> web.Response:
    return web.Response(text="ok\n") if passes() else web.Response(status=503, text=f"{otherwise}\n")
