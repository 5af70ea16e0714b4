"""Servers on loopback that pass bytes on to the test's own API server, and note who came."""

import asyncio
import ssl
from contextlib import suppress

from stowage.sandbox.processes import LOOPBACK


class _Tunnel:
    def __init__(self, plane, tls=None):
        self._plane, self._tls = plane, tls

    def __enter__(self):
        self._server = self._plane.api.run(asyncio.start_server(self._serve, LOOPBACK, 0, ssl=self._tls))
        self.address = f"{LOOPBACK}:{self._server.sockets[0].getsockname()[1]}"
        return self

    def __exit__(self, *_):
        self._plane.api.loop.call_soon_threadsafe(self._server.close)

    async def _join(self, reader, writer, tls=None):
        far_reader, far_writer = await asyncio.open_connection(LOOPBACK, self._plane.port, ssl=tls)
        await asyncio.gather(_copy(reader, far_writer), _copy(far_reader, writer))


class ConnectProxy(_Tunnel):
    """An HTTP proxy. Whatever host a client asks for, it gets the API server, unless `refusing` is set."""

    def __init__(self, plane, tls=None):
        super().__init__(plane, tls)
        self.requests = []
        self.refusing = False

    async def _serve(self, reader, writer):
        self.requests.append((await reader.readuntil(b"\r\n\r\n")).decode())
        if self.refusing:
            writer.write(b"HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n")
            writer.close()
        else:
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            await self._join(reader, writer)


class CertificateGateway(_Tunnel):
    """Ends TLS and demands a client certificate. `clients` holds the common name of each connection."""

    def __init__(self, plane, identity, authorities):
        super().__init__(plane, server_tls(identity))
        self._tls.verify_mode = ssl.CERT_REQUIRED
        for authority in authorities:
            self._tls.load_verify_locations(authority)
        self.clients = []

    async def _serve(self, reader, writer):
        self.clients.append(writer.get_extra_info("peercert")["subject"][0][0][1])
        await self._join(reader, writer, self._plane.api.client.credentials.ssl_context)


def server_tls(identity):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(identity.certificate, identity.key)
    return context


async def _copy(reader, writer):
    with suppress(OSError):
        while data := await reader.read(2**16):
            writer.write(data)
            await writer.drain()
    writer.close()
