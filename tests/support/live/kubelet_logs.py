"""A node whose kubelet is a server of the test, and serves only logs. The real API server passes them on."""

import asyncio

from aiohttp import web

from stowage.sandbox.certificates import write_identity
from stowage.sandbox.processes import LOOPBACK
from tests.support.live.tunnels import server_tls


class KubeletLogs:
    """Adds the node `real`. All its containers share one log, and `readers` counts who follows it."""

    def __init__(self, cluster, folder):
        self.readers = 0
        self.asked = []  # The path and query of each request.
        self._cluster, self._folder, self._texts = cluster, folder, asyncio.Queue()

    def __enter__(self):
        self._runner = self._cluster.run(self._start())
        status = {
            "addresses": [{"type": "ExternalDNS", "address": LOOPBACK}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self._runner.addresses[0][1]}},
            "conditions": [{"type": "Ready", "status": "True"}],
        }
        self._cluster.create({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "real"}, "status": status})
        return self

    def __exit__(self, *_):
        self._cluster.run(self._runner.cleanup())

    def say(self, text):
        """None ends the log."""
        self._cluster.plane.api.loop.call_soon_threadsafe(self._texts.put_nowait, text)

    async def _start(self):
        app = web.Application()
        app.router.add_get("/containerLogs/{rest:.*}", self._log)
        runner = web.AppRunner(app, shutdown_timeout=0.1, handler_cancellation=True)
        await runner.setup()
        await web.TCPSite(runner, LOOPBACK, 0, ssl_context=server_tls(write_identity(self._folder, "kubelet"))).start()
        return runner

    async def _log(self, request):
        response = web.StreamResponse()
        await response.prepare(request)
        self.asked.append(request.path_qs)
        self.readers += 1
        try:
            while (text := await self._texts.get()) is not None:
                await response.write(text.encode())
        finally:
            self.readers -= 1
        return response
