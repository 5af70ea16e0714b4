"""A real Traefik, as a pod that serves IngressRoutes, Ingresses and the Gateway API on its node's address."""

import http.client
import socket
import ssl
import threading
from base64 import b64encode
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from stowage.api.names import Json
from stowage.kube.resources import CRDS
from stowage.sandbox import packages
from stowage.sandbox.certificates import write_identity
from tests.e2e.support.images import write_archive
from tests.e2e.support.real_cluster import RealCluster
from tests.support.live.cluster import condition, name_of
from tests.support.live.waiting import scaled, wait_for

IMAGE = f"traefik:e2e-{packages.VERSIONS['traefik']}"
FORMS = ("traefik", "ingress", "gateway")
ENTRY_POINTS = {"web": 8000, "websecure": 8443, "tcp": 8100}
METRICS_PORT = 8082

_GATEWAY_API = "gateway.networking.k8s.io/v1"
# Traefik serves nothing from a provider until it can watch all of that provider's kinds.
_KINDS = {
    "traefik.io/v1alpha1": "IngressRoute IngressRouteTCP IngressRouteUDP Middleware MiddlewareTCP ServersTransport "
    "ServersTransportTCP TLSOption TLSStore TraefikService",
    _GATEWAY_API: "BackendTLSPolicy GatewayClass Gateway GRPCRoute HTTPRoute ReferenceGrant TLSRoute",
}
_ARGUMENTS = [
    "--global.checkNewVersion=false",
    "--global.sendAnonymousUsage=false",
    "--providers.kubernetesCRD=true",
    "--providers.kubernetesIngress=true",
    "--providers.kubernetesGateway=true",
    "--ping=true",
    "--metrics.prometheus.entryPoint=metrics",
    f"--entryPoints.metrics.address=:{METRICS_PORT}",
    "--log.level=INFO",
    "--log.noColor=true",
    *(f"--entryPoints.{name}.address=:{port}" for name, port in ENTRY_POINTS.items()),
]


class Reply(NamedTuple):
    """A request that got no response has the status 0, and the error as its text."""

    status: int
    text: str


class Traefik:
    def __init__(self, cluster: RealCluster) -> None:
        self._cluster = cluster
        self.address = ""

    def flags(self, form: str) -> list[str]:
        """The flags of an import that make routes of this form, for this Traefik."""
        gateway = [f"--gateway={self._cluster.namespace}/traefik"] if form == "gateway" else []
        return [f"--routes={form}", *gateway]

    @property
    def parent_ref(self) -> Json:
        """What an HTTPRoute names to be served on the entry point `web`."""
        return {"name": "traefik", "namespace": self._cluster.namespace, "sectionName": "web"}

    def install(self) -> None:
        cluster = self._cluster
        cluster.apply(_definitions())
        for name in map(name_of, _definitions()):
            wait_for(lambda name=name: condition(cluster.get(CRDS, name), "Established")["status"] == "True", name)
        cluster.apply(_rights(cluster.namespace), _gateway(cluster.folder))
        container = {
            "name": "main",
            "image": IMAGE,
            "command": ["/traefik", *_ARGUMENTS],
            "ports": [{"containerPort": port, "hostPort": port} for port in (*ENTRY_POINTS.values(), METRICS_PORT)],
            "resources": {"requests": {"cpu": "300m"}},  # Without a share, a busy machine makes it reload late.
            "readinessProbe": {"httpGet": {"path": "/ping", "port": 8080}, "periodSeconds": scaled(1)},
        }
        pod = cluster.run_pod("traefik", container, cluster.nodes[0], terminationGracePeriodSeconds=1)
        self.address = pod["status"]["hostIP"]

    def remove(self) -> None:
        self._cluster.restore()
        self._cluster.kubectl("delete", "--ignore-not-found", "clusterrole,clusterrolebinding", "traefik")
        self._cluster.kubectl("delete", "--ignore-not-found", "crd", *map(name_of, _definitions()))

    def log(self) -> str:
        return self._cluster.kubectl("logs", "traefik", "--tail=40", check=False).stdout

    def get(self, host: str, path: str = "/", *, login: str = "", entry_point: str = "web") -> Reply:
        """Request `path` from `host`, as if DNS gave Traefik's address for it. `login` is USER:PASSWORD."""
        headers = {"Host": host} | ({"Authorization": f"Basic {b64encode(login.encode()).decode()}"} if login else {})
        try:
            with closing(http.client.HTTPConnection(host)) as connection:
                connection.sock = socket.create_connection((self.address, ENTRY_POINTS[entry_point]), scaled(3))
                if entry_point == "websecure":
                    connection.sock = _any_certificate().wrap_socket(connection.sock, server_hostname=host)
                connection.request("GET", path, headers=headers)
                response = connection.getresponse()
                return Reply(response.status, response.read().decode().strip())
        except (OSError, http.client.HTTPException) as error:
            return Reply(0, repr(error))

    @contextmanager
    def traffic(self, host: str, path: str = "/") -> Iterator[list[Reply]]:
        """Request `host` about 20 times a second, from its first success on. Yields the growing list of replies."""
        replies: list[Reply] = []
        done = threading.Event()

        def request() -> None:
            while not done.wait(0.05):
                replies.append(self.get(host, path))

        wait_for(lambda: self.get(host, path).status == 200, f"a first reply from {host}")
        client = threading.Thread(target=request)
        client.start()
        try:
            yield replies
        finally:
            done.set()
            client.join()


def _definitions() -> list[Json]:
    """CRDs that accept any content."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    found = []
    for api_version, kinds in _KINDS.items():
        group, _, version = api_version.partition("/")
        for kind in kinds.split():
            plural = f"{kind.lower()}s".replace("sss", "sses").replace("cys", "cies")
            # The Gateway API's older ReferenceGrant is the one that Traefik watches.
            name = "v1beta1" if kind == "ReferenceGrant" else version
            served = {"name": name, "served": True, "storage": True, "schema": schema, "subresources": {"status": {}}}
            scope = "Cluster" if kind == "GatewayClass" else "Namespaced"
            spec = {"group": group, "scope": scope, "names": {"kind": kind, "plural": plural}, "versions": [served]}
            crd = _manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{plural}.{group}", spec=spec)
            crd["metadata"]["annotations"] = {"api-approved.kubernetes.io": "unapproved, for tests"}
            found.append(crd)
    return found


def _rights(namespace: str) -> list[Json]:
    rbac = "rbac.authorization.k8s.io"
    rules = [
        {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]},
        {"apiGroups": ["gateway.networking.k8s.io"], "resources": ["*/status"], "verbs": ["update"]},
    ]
    role = {"apiGroup": rbac, "kind": "ClusterRole", "name": "traefik"}
    account = {"kind": "ServiceAccount", "name": "default", "namespace": namespace}
    return [
        _manifest(f"{rbac}/v1", "ClusterRole", "traefik", rules=rules),
        _manifest(f"{rbac}/v1", "ClusterRoleBinding", "traefik", roleRef=role, subjects=[account]),
    ]


def _gateway(folder: Path) -> list[Json]:
    """A Gateway for the routes of all namespaces, whose listeners have the names of the entry points."""
    identity = write_identity(folder, "traefik")
    certificate = {"tls.crt": identity.certificate.read_text(), "tls.key": identity.key.read_text()}
    tls = {"mode": "Terminate", "certificateRefs": [{"group": "", "kind": "Secret", "name": "traefik"}]}
    listeners = [
        {"name": name, "port": ENTRY_POINTS[name], "allowedRoutes": {"namespaces": {"from": "All"}}, **fields}
        for name, fields in {"web": {"protocol": "HTTP"}, "websecure": {"protocol": "HTTPS", "tls": tls}}.items()
    ]
    return [
        _manifest("v1", "Secret", "traefik", type="kubernetes.io/tls", stringData=certificate),
        _manifest(_GATEWAY_API, "GatewayClass", "traefik", spec={"controllerName": "traefik.io/gateway-controller"}),
        _manifest(_GATEWAY_API, "Gateway", "traefik", spec={"gatewayClassName": "traefik", "listeners": listeners}),
    ]


def _manifest(api_version: str, kind: str, name: str, **fields: object) -> Json:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}


def _any_certificate() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def write_image(archive: Path) -> None:
    """Traefik needs no library, only glibc's loader."""
    write_archive(archive, IMAGE, {"traefik": packages.fetch("traefik") / "traefik"})
