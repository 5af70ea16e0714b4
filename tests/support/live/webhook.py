"""A real mutating webhook on loopback, for the pods of one test's namespace."""

import base64
import json
import ssl
from contextlib import contextmanager, suppress

from aiohttp import web

from stowage.kube.client import ApiError
from stowage.sandbox.certificates import write_identity
from stowage.sandbox.processes import LOOPBACK
from tests.support.live.waiting import wait_for


@contextmanager
def mutating_webhook(cluster, folder, mutate):
    """`mutate` takes the admission request and returns a JSON patch, or None to hang up as a dead server does."""
    identity, calls = write_identity(folder, "webhook"), []

    async def review(request):
        document = await request.json()
        calls.append(document)
        if (patch := mutate(document["request"])) is None:
            request.transport.abort()
            return web.Response()
        answer = {"uid": document["request"]["uid"], "allowed": True}
        if patch:
            answer |= {"patchType": "JSONPatch", "patch": base64.b64encode(json.dumps(patch).encode()).decode()}
        return web.json_response({"apiVersion": document["apiVersion"], "kind": document["kind"], "response": answer})

    async def start():
        tls, app = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), web.Application()
        tls.load_cert_chain(identity.certificate, identity.key)
        app.router.add_post("/", review)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, LOOPBACK, 0, ssl_context=tls).start()
        return runner

    def is_called():
        probe = {"metadata": {"name": "probe"}, "spec": {"containers": [{"name": "main", "image": "example"}]}}
        with suppress(ApiError):
            cluster.run(cluster.client.create(cluster.path("pods"), probe, dry_run=True))
        return calls

    runner = cluster.run(start())
    hook = {
        "name": "test.example.com",
        "clientConfig": {
            "url": f"https://{LOOPBACK}:{runner.addresses[0][1]}/",
            "caBundle": base64.b64encode(identity.authority.read_bytes()).decode(),
        },
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": cluster.namespace}},
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    }
    kind = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration"}
    try:
        cluster.create(kind | {"metadata": {"name": cluster.namespace}, "webhooks": [hook]})
        wait_for(is_called, "the API server to call the webhook")
        yield
    finally:
        cluster.run(runner.cleanup())
