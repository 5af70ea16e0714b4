"""A real admission webhook on loopback, for Stowage's pods and claims, that goes wrong for a while when told to."""

import asyncio
import base64
import json
import socket
import ssl
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Self

from aiohttp import web

from stowage.api.names import Json
from stowage.sandbox.certificates import write_identity
from stowage.sandbox.processes import LOOPBACK
from tests.support.live.cluster import Cluster

_TIMEOUT = 2
_SIDECAR = {"name": "sidecar", "image": "sidecar:1", "resources": {"requests": {"memory": "16Mi"}}}
_MUTATIONS = {
    "webhook adds a container": {"op": "add", "path": "/spec/containers/-", "value": _SIDECAR},
    "webhook names kube-scheduler": {"op": "add", "path": "/spec/schedulerName", "value": "default-scheduler"},
    "webhook names no real scheduler": {"op": "add", "path": "/spec/schedulerName", "value": "absent"},
}
DOWN, SLOW, REFUSING = "webhook down", "webhook slow", "webhook refuses"
WEBHOOK_FAULTS = (DOWN, SLOW, REFUSING, *_MUTATIONS)


class FlappingWebhook:
    """`injected` counts the calls that each fault met.

    `on_objection` is given each pod or claim that the webhook refuses or hands to another scheduler.
    """

    def __init__(self, cluster: Cluster, folder: Path, on_objection: Callable[[Json], None]) -> None:
        self.injected: Counter[str] = Counter()
        self._cluster, self._on_objection = cluster, on_objection
        self._identity = write_identity(folder, "webhook")
        self._fault: str | None = None
        self._seconds = 0.0
        self._recovery: asyncio.Task[None] | None = None
        self._runner: web.AppRunner | None = None
        self._switching = asyncio.Lock()

    def __enter__(self) -> Self:
        # This socket never listens. It keeps other programs off the port while the server is down.
        self._reservation = socket.socket()
        self._reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        self._reservation.bind((LOOPBACK, 0))
        self._port = self._reservation.getsockname()[1]
        self.recover()
        self._cluster.create(self._configuration())
        return self

    def __exit__(self, *_: object) -> None:
        self._cluster.run(self._switch(DOWN))
        self._reservation.close()

    @property
    def fault(self) -> str | None:
        return self._fault

    @property
    def is_recovering(self) -> bool:
        """Whether a call has met the present fault, which will therefore end."""
        return self._recovery is not None

    def fail(self, fault: str, seconds: float) -> None:
        """The seconds count from the first call that meets the fault, so that it cannot pass unnoticed."""
        self._seconds = seconds
        self._cluster.run(self._switch(fault))

    def recover(self) -> None:
        self._cluster.run(self._switch(None))

    def notice_reply(self, body: bytes) -> None:
        """Takes the API server's replies, which alone show the calls that found the webhook down."""
        if self._fault == DOWN and b"failed calling webhook" in body and b"connection refused" in body:
            self._count(DOWN)

    def _configuration(self) -> Json:
        webhook = {
            "name": "flapping.example.com",
            "clientConfig": {
                "url": f"https://{LOOPBACK}:{self._port}/",
                "caBundle": base64.b64encode(self._identity.authority.read_bytes()).decode(),
            },
            "rules": [
                {
                    "apiGroups": [""],
                    "apiVersions": ["v1"],
                    "operations": ["CREATE"],
                    "resources": ["pods", "persistentvolumeclaims"],
                }
            ],
            "objectSelector": {"matchExpressions": [{"key": "stowage.dev/workload", "operator": "Exists"}]},
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "failurePolicy": "Fail",
            "timeoutSeconds": _TIMEOUT,
        }
        head = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration"}
        return head | {"metadata": {"name": "flapping"}, "webhooks": [webhook]}

    async def _switch(self, fault: str | None) -> None:
        async with self._switching:
            if self._recovery and self._recovery is not asyncio.current_task():
                self._recovery.cancel()
            if fault == DOWN and self._runner:
                await self._runner.cleanup()
                self._runner = None
            elif fault != DOWN and not self._runner:
                self._runner = await self._listen()
            self._fault, self._recovery = fault, None

    async def _listen(self) -> web.AppRunner:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self._identity.certificate, self._identity.key)
        app = web.Application()
        app.router.add_post("/", self._review)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1, handler_cancellation=True)
        await runner.setup()
        await web.TCPSite(runner, LOOPBACK, self._port, ssl_context=tls, reuse_port=True).start()
        return runner

    def _count(self, fault: str) -> None:
        self.injected[fault] += 1
        self._recovery = self._recovery or asyncio.create_task(self._recover_later())

    async def _recover_later(self) -> None:
        await asyncio.sleep(self._seconds)
        await self._switch(None)

    async def _review(self, request: web.Request) -> web.Response:
        review = await request.json()
        subject, fault = review["request"]["object"], self._fault
        answer = {"uid": review["request"]["uid"], "allowed": True}
        if fault == SLOW:
            self._count(fault)
            # Every other call outlasts the API server's patience.
            await asyncio.sleep(_TIMEOUT + 1 if self.injected[fault] % 2 else _TIMEOUT / 2)
        elif fault == REFUSING:
            self._count(fault)
            self._on_objection(subject)
            answer |= {"allowed": False, "status": {"code": 403, "message": "nothing may start for now"}}
        elif fault in _MUTATIONS and subject["kind"] == "Pod":
            self._count(fault)
            if _MUTATIONS[fault]["path"] == "/spec/schedulerName":
                self._on_objection(subject)
            patch = base64.b64encode(json.dumps([_MUTATIONS[fault]]).encode()).decode()
            answer |= {"patchType": "JSONPatch", "patch": patch}
        return web.json_response({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": answer})
