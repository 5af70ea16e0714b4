"""Moves a disk's files between agents, over TLS.

Trust comes from the right to write Leases in the agents' namespace. A sender is known by the certificate that it
announced there. A receiver writes the digest of a fresh secret on the disk's Lease, and shows the sender the secret.
"""

import asyncio
import hashlib
import hmac
import http.client
import os
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from datetime import UTC, datetime
from pathlib import Path

from aiohttp import web
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from stowage.api.names import DISK_DRIVER
from stowage.disks import archive, trees
from stowage.disks.leases import Leases, Peer
from stowage.disks.store import DiskStore
from stowage.errors import StowageError
from stowage.kube.client import ApiError

_CONNECT_TIMEOUT = 5.0
_READ_TIMEOUT = 60.0


class Unavailable(StowageError):
    """The files cannot be fetched now, but a retry may work."""


class Unrecoverable(StowageError):
    """The files cannot be fetched, and no retry will help."""


def ticket_for(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def fetch(peer: Peer, disk: str, secret: str, into: Path, size: int) -> None:
    """Download a disk's files from another agent into a folder. This blocks, so run it in a thread."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False  # It trusts this one certificate alone.
    try:
        context.load_verify_locations(cadata=peer.certificate)
        with closing(http.client.HTTPSConnection(peer.address, timeout=_CONNECT_TIMEOUT, context=context)) as link:
            link.connect()
            link.sock.settimeout(_READ_TIMEOUT)
            link.request("GET", f"/disks/{disk}", headers={"Authorization": f"Bearer {secret}"})
            reply = link.getresponse()
            if reply.status != 200:
                failure = Unrecoverable if reply.status == http.client.UNPROCESSABLE_ENTITY else Unavailable
                raise failure(reply.read(200).decode(errors="replace"))
            archive.unpack(reply, into, size)
    except archive.TooLarge as error:
        raise Unrecoverable(str(error)) from error
    except (OSError, http.client.HTTPException, archive.BadStream) as error:
        # An OSError's own text may name a file.
        cause = (error.strerror if isinstance(error, OSError) else "") or str(error)
        raise Unavailable(f"the transfer failed ({cause})") from error


@asynccontextmanager
async def serve(store: DiskStore, leases: Leases, address: str, port: int) -> AsyncIterator[Peer]:
    async def send(request: web.Request) -> web.StreamResponse:
        files = await _authorized_files(store, leases, request)
        response = web.StreamResponse()
        await response.prepare(request)
        chunks = archive.pack(files)
        with suppress(ConnectionError):
            while chunk := await asyncio.to_thread(next, chunks, b""):
                await response.write(chunk)
        return response

    app = web.Application()
    app.router.add_get("/disks/{disk:disk-[0-9a-f]+}", send, allow_head=False)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1, keepalive_timeout=2)
    await runner.setup()
    try:
        context, certificate = _identity()
        await web.TCPSite(runner, address, port, ssl_context=context).start()
        host = f"[{address}]" if ":" in address else address
        yield Peer(f"{host}:{runner.addresses[0][1]}", certificate)
    finally:
        await runner.cleanup()


async def _authorized_files(store: DiskStore, leases: Leases, request: web.Request) -> Path:
    disk, secret = request.match_info["disk"], request.headers.get("Authorization", "").removeprefix("Bearer ")
    try:
        lease = await leases.find(disk) if secret else None
    except ApiError as error:
        raise web.HTTPServiceUnavailable(text="its agent cannot reach the API server") from error
    if not lease or not hmac.compare_digest(lease.ticket.encode(), ticket_for(secret).encode()):
        raise web.HTTPForbidden(text="its agent refused the request")
    if not store.has(disk, lease.copy):
        raise web.HTTPUnprocessableEntity(text="they are no longer there")
    if store.attachment(disk):
        raise web.HTTPConflict(text="the previous pod still has them")
    files = store.files(disk, lease.copy)
    try:
        await asyncio.to_thread(archive.check_size, files, lease.grant.use.size)
    except (archive.TooLarge, trees.TooDeep) as error:
        raise web.HTTPUnprocessableEntity(text=str(error)) from error
    return files


def _identity() -> tuple[ssl.SSLContext, str]:
    """Make a TLS context and its certificate. The key lives only in this process, so the certificate never expires."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, DISK_DRIVER)])
    since, until = datetime(2020, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, tzinfo=UTC)
    builder = x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), since, until)
    pem = serialization.Encoding.PEM
    certificate = builder.sign(key, hashes.SHA256()).public_bytes(pem)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    with open(os.memfd_create("key"), "wb", buffering=0) as file:
        private_key = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        file.write(certificate + private_key)
        context.load_cert_chain(f"/proc/self/fd/{file.fileno()}")
    return context, certificate.decode()
