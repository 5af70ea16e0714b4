"""A proxy on loopback, between operators and the real API server, that makes calls go wrong."""

import asyncio
import json
import random
import secrets
from collections import Counter
from contextlib import suppress

import aiohttp
import yaml
from aiohttp import web

CALL_FAULTS = ("429", "500", "time-out", "late write", "lost reply", "409")
WATCH_FAULTS = ("cut watch", "410", "silent watch")


class FaultyProxy:
    """`rate` is the share of calls that fail. While `cut_off`, nothing gets through.

    `injected` counts the faults that met a call or a watch. The test fails if one was asked for and met none.
    """

    def __init__(self, cluster, folder, seed):
        self.rate = 0.0
        self._cut_off = False
        self._asked_for = set()
        self._old_tokens = set()  # Replaced, and not yet refused.
        self.injected = Counter()
        self.on_reply = lambda path, status, body: None  # Each reply of the API server that is not a watch.
        self.kubeconfig = folder / "proxied-kubeconfig"
        self._cluster, self._random = cluster, random.Random(seed)
        self._token_file = folder / "token"
        self._watches = {}  # What is to happen to each open watch.
        self._background = set()
        self._write_token()

    def __enter__(self):
        port = self._cluster.run(self._start())
        config = {
            "current-context": "proxy",
            "contexts": [{"name": "proxy", "context": {"cluster": "proxy", "user": "proxy"}}],
            "clusters": [{"name": "proxy", "cluster": {"server": f"http://127.0.0.1:{port}"}}],
            "users": [{"name": "proxy", "user": {"tokenFile": str(self._token_file)}}],
        }
        self.kubeconfig.write_text(yaml.safe_dump(config))
        return self

    def __exit__(self, failure, *_):
        self._cluster.run(self._runner.cleanup())
        missed = self._asked_for - set(self.injected)
        assert failure or not missed, f"these faults never met a call: {sorted(missed)}"

    @property
    def cut_off(self):
        return self._cut_off

    @cut_off.setter
    def cut_off(self, value):
        self._cut_off = value
        if value:
            self._asked_for.add("cut off")

    def rotate_token(self):
        """The old one is refused from now on."""
        self._asked_for.add("old token")
        self._old_tokens.add(self._authorization)
        self._write_token()

    def _write_token(self):
        token, fresh = secrets.token_hex(16), self._token_file.with_suffix(".new")
        fresh.touch(0o600)
        fresh.write_text(token)
        fresh.replace(self._token_file)
        self._authorization = f"Bearer {token}"

    def break_watches(self, fault, of=""):
        """Returns whether any watch was open. That counts as one fault, however many were."""
        self._asked_for.add(fault)
        return self._cluster.run(self._break_watches(fault, of))

    async def _break_watches(self, fault, of):
        watches = [watch for watch in self._watches if watch[0].endswith(of)]
        self._watches.update(dict.fromkeys(watches, fault))
        if watches:
            self.injected[fault] += 1
        return bool(watches)

    async def _start(self):
        app = web.Application(client_max_size=2**23)
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1, handler_cancellation=True)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        return self._runner.addresses[0][1]

    async def _handle(self, request):
        if self.cut_off:
            self.injected["cut off"] += 1
            return _hang_up(request)
        if (token := request.headers.get("Authorization")) != self._authorization:
            if token in self._old_tokens:
                self._old_tokens.remove(token)
                self.injected["old token"] += 1
            return _status(401, "Unauthorized")
        body = await request.read()
        fault = self._choose(request)
        if fault in ("429", "500", "409", "time-out"):
            self.injected[fault] += 1
        if fault in ("429", "500", "409"):
            return _status(int(fault), f"injected {fault}", {"Retry-After": "1"} if fault == "429" else None)
        if fault == "time-out":
            await asyncio.sleep(1)
            return _status(504, "injected time-out")
        if fault == "late write":
            task = asyncio.create_task(self._forward_late(request, body))
            self._background.add(task)
            task.add_done_callback(self._background.discard)
            return _status(504, "injected time-out")
        try:
            async with self._upstream(request, body) as reply:
                if request.query.get("watch") == "true" and reply.status == 200:
                    return await self._relay_watch(request, reply)
                headers = {
                    name: reply.headers[name] for name in ("Content-Type", "Retry-After") if name in reply.headers
                }
                response = web.Response(status=reply.status, body=await reply.read(), headers=headers)
                self.on_reply(request.path, reply.status, response.body)
        except (aiohttp.ClientError, OSError):
            return _hang_up(request)
        if fault == "lost reply":
            self.injected[fault] += 1
            return _hang_up(request)
        return response

    def _choose(self, request):
        if self._random.random() >= self.rate:
            return None
        possible = CALL_FAULTS[:3] if request.method == "GET" else CALL_FAULTS
        # Those that have not happened yet come first, so that a short run has them all.
        return self._random.choice([fault for fault in possible if not self.injected[fault]] or possible)

    def _upstream(self, request, body):
        client = self._cluster.client
        return client.session.request(
            request.method,
            client.credentials.server + request.raw_path,
            data=body or None,
            headers={"Content-Type": request.headers.get("Content-Type", "application/json")},
            timeout=aiohttp.ClientTimeout(),
        )

    async def _forward_late(self, request, body):
        await asyncio.sleep(self._random.uniform(0.2, 1.5))
        with suppress(aiohttp.ClientError, OSError):
            async with self._upstream(request, body) as reply:
                await reply.read()
            self.injected["late write"] += 1

    async def _relay_watch(self, request, reply):
        response, watch = web.StreamResponse(headers={"Content-Type": "application/json"}), (request.path, object())
        await response.prepare(request)
        self._watches[watch] = None
        unfinished = b""
        try:
            while not (self._watches[watch] or self.cut_off):
                with suppress(TimeoutError):
                    if not (chunk := await asyncio.wait_for(reply.content.readany(), 0.25)):
                        return response
                    whole, newline, unfinished = (unfinished + chunk).rpartition(b"\n")
                    if newline and not self._watches[watch]:
                        await response.write(whole + newline)
            while self._watches[watch] == "silent watch":
                await asyncio.sleep(0.25)  # Until the client gives up, or the watches are broken another way.
            if self._watches[watch] == "410":
                gone = {"kind": "Status", "code": 410, "reason": "Expired", "message": "too old resource version"}
                await response.write(json.dumps({"type": "ERROR", "object": gone}).encode() + b"\n")
                return response
            return _hang_up(request)
        finally:
            del self._watches[watch]


def _status(code, message, headers=None):
    return web.json_response({"kind": "Status", "code": code, "message": message}, status=code, headers=headers)


def _hang_up(request):
    if request.transport:
        request.transport.abort()
    return web.Response()
