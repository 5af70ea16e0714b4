"""The console's server: the page's files and the routes behind it, on loopback."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from importlib.resources import files
from importlib.resources.abc import Traversable
from os import strerror

from aiohttp import web

from stowage.console.changing import ChangingRoutes, read_only_routes
from stowage.console.guard import Guard
from stowage.console.reading import ReadingRoutes
from stowage.console.replies import errors_as_json
from stowage.console.streams import Streams
from stowage.errors import StowageError
from stowage.kube.client import Client
from stowage.operations.actions.plans import Plans
from stowage.operations.operator_state import OperatorMonitor
from stowage.operations.overview.cluster import Overview
from stowage.tasks import end_all

_LOOPBACK = "127.0.0.1"
_LARGEST_REQUEST = 16 << 10
_TYPES = {
    "html": "text/html",
    "css": "text/css",
    "js": "text/javascript",
    "mjs": "text/javascript",
    "json": "application/json",
    "svg": "image/svg+xml",
}


@asynccontextmanager
async def serving(
    overview: Overview,
    port: int,
    client: Client | None = None,
    allow_changes: bool = False,
    cluster_flags: Sequence[str] = (),
) -> AsyncIterator[str]:
    """Serve the console, and yield its address. Port 0 picks a free one. A snapshot file has no client."""
    guard, operator = Guard(), OperatorMonitor(client) if client else None
    app, base = web.Application(middlewares=[errors_as_json], client_max_size=_LARGEST_REQUEST), f"/{guard.token}/"
    guard.protect(app)
    app.add_routes(ReadingRoutes(overview, client, Streams(overview, operator, allow_changes)).routes(base))
    if allow_changes and client and operator:
        app.add_routes(ChangingRoutes(Plans(overview, client, cluster_flags), operator).routes(base))
    else:
        app.add_routes(read_only_routes(base))
    app.add_routes(_file_routes(files(__package__) / "static", base))
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
    async with AsyncExitStack() as stack:
        if operator:
            await operator.check()
            stack.push_async_callback(end_all, [asyncio.create_task(operator.run())])
        await runner.setup()
        stack.push_async_callback(lambda: asyncio.shield(runner.cleanup()))
        try:
            await web.TCPSite(runner, _LOOPBACK, port).start()
        except OSError as error:
            cause = strerror(error.errno or 0).lower()
            raise StowageError(f"cannot listen on port {port}: {cause}; leave --port out to get a free one") from None
        yield f"http://{_LOOPBACK}:{runner.addresses[0][1]}{base}"


def _file_routes(folder: Traversable, base: str) -> Iterator[web.RouteDef]:
    """Yield a route for each file. They are read now, so no request names a path on the disk."""
    for entry in folder.iterdir():
        if entry.is_dir():
            yield from _file_routes(entry, f"{base}{entry.name}/")
        else:
            yield _file_route(base if entry.name == "index.html" else base + entry.name, entry)


def _file_route(path: str, file: Traversable) -> web.RouteDef:
    body, content_type = file.read_bytes(), _TYPES.get(file.name.rpartition(".")[2], "text/plain")

    async def send(request: web.Request) -> web.Response:
        return web.Response(body=body, content_type=content_type, charset="utf-8")

    return web.get(path, send)
