"""The HTTP session that every call, watch and websocket goes through, so that all have one user and one proxy."""

import ssl
from typing import TYPE_CHECKING

import aiohttp
from aiohttp.client_reqrep import ConnectionKey

from stowage import __version__
from stowage.kube.auth.credentials import Credentials

if TYPE_CHECKING:
    from stowage.kube.auth.login import Login


def signed_session(credentials: Credentials, *middlewares: aiohttp.ClientMiddlewareType) -> aiohttp.ClientSession:
    class Request(aiohttp.ClientRequest):
        """A request that has the newest client certificate, and reuses no connection that has an older one."""

        @property
        def connection_key(self) -> ConnectionKey:
            return super().connection_key._replace(ssl=credentials.ssl_context)

        @property
        def ssl(self) -> ssl.SSLContext:
            return credentials.ssl_context

    async def sign(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        request.server_hostname = credentials.tls_server_name
        # Not among the session's own headers, which the proxy gets too.
        request.headers.extend(credentials.impersonation)
        used = await credentials.login()
        response = await _send_as(used, request, send)
        if response.status == 401:
            fresh = await credentials.login(rejected=used)
            if (fresh.authorization, fresh.certificate) != (used.authorization, used.certificate):
                response.release()
                return await _send_as(fresh, request, send)
        return response

    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        request_class=Request,
        headers={"User-Agent": f"stowage/{__version__}"},
        proxy=credentials.proxy,
        middlewares=(*middlewares, sign),
        skip_auto_headers=("Accept-Encoding",),
        read_bufsize=2**20,
    )


async def _send_as(
    login: "Login", request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    request.headers.pop("Authorization", None)
    if login.authorization:
        request.headers["Authorization"] = login.authorization
    try:
        return await send(request)
    except aiohttp.ClientHttpProxyError as refusal:
        # The library's message has the proxy's password.
        proxy = request.proxy and request.proxy.origin()
        raise aiohttp.ClientConnectionError(f"the proxy {proxy} said {refusal.status} {refusal.message}") from None
