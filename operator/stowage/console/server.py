"""The page's server. It holds the user's view of the cluster, so it answers only that user's browser."""

import asyncio
import re
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from importlib.resources import files
from os import strerror

import orjson
from aiohttp import web
from aiohttp.typedefs import Handler

from stowage.api.names import Json
from stowage.errors import StowageError
from stowage.kube.client import Client
from stowage.operations.errors import NotFound
from stowage.operations.map.cluster_map import ClusterMap
from stowage.operations.map.loading import views
from stowage.operations.map.pod_details import describe_pod

_LOOPBACK = "127.0.0.1"
# Any port is accepted, so that the page can be reached through an SSH tunnel.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:[0-9]+)?", re.IGNORECASE)
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class _Site:
    def __init__(self, cluster_map: ClusterMap, client: Client | None) -> None:
        # The token goes in the path, not in a cookie, which a browser would also send to other users' ports.
        self.token = secrets.token_urlsafe(24)
        self._map, self._client = cluster_map, client
        self._files = {each.name: each.read_bytes() for each in (files(__package__) / "static").iterdir()}

    def app(self) -> web.Application:
        app = web.Application(middlewares=[self._guard])
        app.on_response_prepare.append(self._add_headers)
        app.router.add_get(f"/{self.token}/events", self._events, allow_head=False)
        app.router.add_get(f"/{self.token}/pod", self._pod)
        app.router.add_get(f"/{self.token}/{{name:.*}}", self._file)
        return app

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if not _OWN_HOST.fullmatch(request.headers.get("Host", "")):
            raise web.HTTPForbidden(text="This page is served only as 127.0.0.1 or localhost.")
        _, given, *rest = [*request.raw_path.split("/"), ""]
        if not secrets.compare_digest(given.encode(errors="replace"), self.token.encode()):
            raise web.HTTPForbidden(text="Open the whole address that `stowage ui` printed.")
        if len(rest) == 1:
            raise web.HTTPFound(f"/{self.token}/")
        return await handler(request)

    async def _add_headers(self, request: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(_HEADERS)

    async def _file(self, request: web.Request) -> web.Response:
        name = request.match_info["name"] or "index.html"
        if name not in self._files:
            raise web.HTTPNotFound
        return web.Response(body=self._files[name], content_type=_TYPES[name.rpartition(".")[2]], charset="utf-8")

    async def _pod(self, request: web.Request) -> web.Response:
        namespace, name = request.query.get("namespace", ""), request.query.get("name", "")
        try:
            answer = await describe_pod(self._map, namespace, name, self._client)
        except NotFound:
            raise web.HTTPNotFound from None
        return web.Response(body=orjson.dumps(answer), content_type="application/json")

    async def _events(self, request: web.Request) -> web.StreamResponse:
        """Stream the views. Each event holds only the nodes that changed, and the names of all in their order."""
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        sent: dict[str, Json] = {}
        with suppress(ConnectionError):
            async for view in views(self._map):
                changed = [node for node in view["nodes"] if sent.get(node["name"]) != node]
                sent = {node["name"]: node for node in view["nodes"]}
                await response.write(b"data: %b\n\n" % orjson.dumps(view | {"nodes": changed, "order": list(sent)}))
        return response


@asynccontextmanager
async def serving(cluster_map: ClusterMap, port: int, client: Client | None = None) -> AsyncIterator[str]:
    """Serve the page, and yield its address. Port 0 picks a free one. The map of a snapshot file has no client."""
    site = _Site(cluster_map, client)
    runner = web.AppRunner(site.app(), access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, _LOOPBACK, port).start()
        except OSError as error:
            cause = strerror(error.errno or 0).lower()
            raise StowageError(f"cannot listen on port {port}: {cause}; leave --port out to get a free one") from None
        yield f"http://{_LOOPBACK}:{runner.addresses[0][1]}/{site.token}/"
    finally:
        await asyncio.shield(runner.cleanup())
