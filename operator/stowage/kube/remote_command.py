"""Runs a command in a container, over the API server's websocket protocol.

Each message starts with one byte that names its channel.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple
from urllib.parse import urlencode

import aiohttp
import orjson

from stowage.api.names import Json
from stowage.errors import StowageError
from stowage.kube.client import ApiError, Client
from stowage.kube.resources import PODS

_STDIN, _STDOUT, _STDERR, _RESULT, _RESIZE, _CLOSE = 0, 1, 2, 3, 4, 255
_CAN_CLOSE_INPUT = "v5.channel.k8s.io"
_PROTOCOLS = (_CAN_CLOSE_INPUT, "v4.channel.k8s.io")
_KEEP_ALIVE = 20.0

Sink = Callable[[bytes], object]


class Container(NamedTuple):
    namespace: str
    pod: str
    name: str


class Output(NamedTuple):
    exit_code: int
    stdout: str
    stderr: str


class NotRun(StowageError):
    """The node could not start the command."""


class RemoteCommand:
    def __init__(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        self._socket = socket

    async def send(self, data: bytes) -> None:
        await self._send(_STDIN, data)

    async def close_input(self) -> None:
        if self._socket.protocol != _CAN_CLOSE_INPUT:
            raise StowageError("this API server cannot pass on the end of standard input; Kubernetes 1.30 can")
        await self._send(_CLOSE, bytes([_STDIN]))

    async def resize(self, columns: int, lines: int) -> None:
        await self._send(_RESIZE, orjson.dumps({"Width": columns, "Height": lines}))

    async def wait(self, stdout: Sink, stderr: Sink) -> int:
        """Pass on the output, and return the exit code."""
        result = bytearray()
        sinks: dict[int, Sink] = {_STDOUT: stdout, _STDERR: stderr, _RESULT: result.extend}
        keeping_alive = asyncio.create_task(self._keep_alive())
        try:
            async for message in self._socket:
                if message.type is aiohttp.WSMsgType.BINARY and len(message.data) > 1 and message.data[0] in sinks:
                    sinks[message.data[0]](message.data[1:])
        finally:
            keeping_alive.cancel()
        try:
            return _exit_code(orjson.loads(result))
        except orjson.JSONDecodeError:
            raise StowageError("the connection ended before the command did") from None

    async def _send(self, channel: int, data: bytes) -> None:
        with suppress(ConnectionError):  # The command has ended, and `wait` says how.
            await self._socket.send_bytes(bytes([channel]) + data)

    async def _keep_alive(self) -> None:
        """Ping, since load balancers drop idle connections. No pong is awaited: none comes while input is unread."""
        with suppress(ConnectionError):
            while True:
                await asyncio.sleep(_KEEP_ALIVE)
                await self._socket.ping()


@asynccontextmanager
async def start(
    client: Client, container: Container, command: Sequence[str], *, stdin: bool = False, tty: bool = False
) -> AsyncIterator[RemoteCommand]:
    streams = {"stdin": stdin, "stdout": True, "stderr": not tty, "tty": tty}
    query = [("container", container.name), *(("command", word) for word in command)]
    query += [(stream, "true") for stream, wanted in streams.items() if wanted]
    path = PODS.path(container.namespace, container.pod, "exec")
    url = client.credentials.server + path
    try:
        socket = await client.session.ws_connect(url, params=query, protocols=_PROTOCOLS, max_msg_size=0)
    except aiohttp.WSServerHandshakeError as refusal:
        raise await _reason(client, f"{path}?{urlencode(query[:1])}&stdout=true", refusal.status) from None
    except (aiohttp.ClientError, TimeoutError) as cause:
        raise ApiError(0, f"no answer from the API server at {client.credentials.server}: {cause}") from cause
    async with socket:
        yield RemoteCommand(socket)


async def output_of(client: Client, container: Container, command: Sequence[str]) -> Output:
    stdout, stderr = bytearray(), bytearray()
    async with start(client, container, command) as running:
        code = await running.wait(stdout.extend, stderr.extend)
    return Output(code, stdout.decode(errors="replace"), stderr.decode(errors="replace"))


async def _reason(client: Client, path: str, code: int) -> ApiError:
    """Find out why a handshake was refused. A plain request, which runs nothing, gets the message that it lacks."""
    try:
        await client.get(path)
    except ApiError as error:
        if error.code == code:
            return error
    return ApiError(code, f"the API server refused to run the command, with HTTP {code}")


def _exit_code(result: Json) -> int:
    if result.get("status") == "Success":
        return 0
    for cause in (result.get("details") or {}).get("causes") or ():
        if cause.get("reason") == "ExitCode":
            return int(cause["message"])
    raise NotRun(result.get("message") or "the command could not be started")
