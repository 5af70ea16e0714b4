"""Runs etcd, kube-apiserver, kube-controller-manager and, optionally, kube-scheduler."""

import asyncio
import secrets
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

import yaml

from stowage.api.names import Json
from stowage.errors import StowageError
from stowage.kube.client import ApiError
from stowage.kube.resources import CRDS, Resource
from stowage.sandbox import packages
from stowage.sandbox.connection import Connection
from stowage.sandbox.folder import Folder
from stowage.sandbox.processes import LOOPBACK, Process, free_ports
from stowage.sandbox.simulated.conditions import is_true

ETCD = "etcd"
API_SERVER = "kube-apiserver"
CONTROLLER_MANAGER = "kube-controller-manager"
SCHEDULER = "kube-scheduler"
COMPONENTS = (ETCD, API_SERVER, CONTROLLER_MANAGER, SCHEDULER)
CONTEXT = "stowage-sandbox"
SERVICE_ACCOUNTS = Resource("v1", "ServiceAccount", "serviceaccounts")


class ControlPlane:
    """Runs a new cluster with Stowage's CRDs and no nodes. Leaving the `with` block removes its state.

    `flags` maps a component's name to extra flags, which override the sandbox's own.
    """

    api: Connection

    def __init__(
        self, folder: Path, *, scheduler: bool = False, flags: Mapping[str, Sequence[str]] | None = None
    ) -> None:
        self.folder = Folder(folder)
        self.kubeconfig = self.folder.kubeconfig
        self.kubectl = self.folder.kubectl
        self.processes: dict[str, Process] = {}
        self.port, self.etcd_port, self.etcd_peer_port = free_ports(3)
        self.server = f"https://{LOOPBACK}:{self.port}"
        self._scheduler = scheduler
        self._flags = flags or {}
        if unknown := sorted(self._flags.keys() - set(COMPONENTS)):
            raise StowageError(f"no component {unknown[0]!r}; there are {', '.join(COMPONENTS)}")

    def __enter__(self) -> Self:
        packages.require_extra()
        programs = packages.fetch(*packages.CONTROL_PLANE)
        self.folder.claim()
        try:
            self._configure(programs)
            self._boot()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        try:
            if hasattr(self, "api"):
                self.api.close()
                del self.api
        finally:
            for process in reversed(self.processes.values()):
                process.kill()
            self.folder.release()

    def stop(self, component: str) -> None:
        """Kill a component with SIGKILL, as in a crash."""
        self.processes[component].kill()

    def start(self, *components: str) -> None:
        """Start stopped components on their old ports and data. Wait for the API server if it and etcd are running."""
        for component in components:
            self.processes[component].start()
        if self.processes[ETCD].running and self.processes[API_SERVER].running:
            self.processes[API_SERVER].wait_until(self._serves)

    def _boot(self) -> None:
        self.processes[ETCD].start()
        self.processes[API_SERVER].start()
        # Connecting and building the CRDs are slow, so they overlap with the API server's start.
        self.api = Connection(self.kubeconfig)
        from stowage.api.crds import manifests

        crds = manifests()
        self.processes[API_SERVER].wait_until(self._serves)
        # Install CRDs before the controller manager starts, as its garbage collector finds new kinds only every 30 s.
        for crd in crds:
            self.api.run(self.api.client.apply(CRDS.path(name=crd["metadata"]["name"]), crd))
        self.processes[API_SERVER].wait_until(lambda: all(map(self._is_established, crds)))
        self.processes[CONTROLLER_MANAGER].start()
        if self._scheduler:
            self.processes[SCHEDULER].start()
        account = SERVICE_ACCOUNTS.path("default", "default")
        self.processes[CONTROLLER_MANAGER].wait_until(lambda: self.api.run(self._answers(account)))

    def _serves(self) -> bool:
        self.processes[ETCD].check()
        return self.api.run(self._answers("/readyz"))

    async def _answers(self, path: str) -> bool:
        try:
            async with asyncio.timeout(5), self.api.client.stream("GET", path):
                return True
        except (ApiError, TimeoutError):
            return False

    def _is_established(self, crd: Json) -> bool:
        stored = self.api.run(self.api.client.get(CRDS.path(name=crd["metadata"]["name"])))
        return is_true(stored.get("status", {}), "Established")

    def _configure(self, programs: Path) -> None:
        from stowage.sandbox.certificates import write_identity, write_key  # Needs the extra.

        keys = self.folder.keys
        etcd, serving = write_identity(keys, "etcd"), write_identity(keys, "apiserver")
        account_key = keys / "service-accounts.key"
        write_key(account_key)
        kubeconfigs = {"admin": self.kubeconfig}
        kubeconfigs |= {name: keys / f"{name}.kubeconfig" for name in (CONTROLLER_MANAGER, SCHEDULER)}
        self._write_users(kubeconfigs, keys / "tokens.csv", serving.authority)
        self.kubectl.symlink_to(programs / "kubectl")

        client_url, peer_url = (f"https://{LOOPBACK}:{port}" for port in (self.etcd_port, self.etcd_peer_port))
        etcd_tls = {"client-cert-auth": "true", "trusted-ca-file": etcd.authority}
        etcd_tls |= {"cert-file": etcd.certificate, "key-file": etcd.key}
        controller = {"secure-port": 0, "leader-elect": "false", "kube-api-qps": 1000, "kube-api-burst": 2000}
        settings: dict[str, dict[str, object]] = {
            ETCD: {
                "data-dir": self.folder.data,
                "unsafe-no-fsync": "true",
                "logger": "zap",
                "heartbeat-interval": 20,
                "election-timeout": 100,
                "listen-client-urls": client_url,
                "advertise-client-urls": client_url,
                "listen-peer-urls": peer_url,
                "initial-advertise-peer-urls": peer_url,
                "initial-cluster": f"default={peer_url}",
                **etcd_tls,
                **{f"peer-{flag}": value for flag, value in etcd_tls.items()},
            },
            API_SERVER: {
                "bind-address": LOOPBACK,
                "advertise-address": LOOPBACK,
                "secure-port": self.port,
                "tls-cert-file": serving.certificate,
                "tls-private-key-file": serving.key,
                "etcd-servers": client_url,
                "etcd-cafile": etcd.authority,
                "etcd-certfile": etcd.certificate,
                "etcd-keyfile": etcd.key,
                "anonymous-auth": "false",
                "token-auth-file": keys / "tokens.csv",
                "authorization-mode": "Node,RBAC",
                "service-account-issuer": "https://kubernetes.default.svc",
                "service-account-key-file": account_key,
                "service-account-signing-key-file": account_key,
                "service-cluster-ip-range": "10.96.0.0/16",
                "endpoint-reconciler-type": "none",
                "allow-privileged": "true",
                # No simulated node has such an address, so `kubectl logs` fails at once and dials no other host.
                "kubelet-preferred-address-types": "ExternalDNS",
            },
            CONTROLLER_MANAGER: {
                **controller,
                "kubeconfig": kubeconfigs[CONTROLLER_MANAGER],
                "root-ca-file": serving.authority,
                "service-account-private-key-file": account_key,
                "flex-volume-plugin-dir": keys / "flexvolume",
                "node-eviction-rate": 100,
            },
            SCHEDULER: {**controller, "kubeconfig": kubeconfigs[SCHEDULER]},
        }
        for name, flags in settings.items():
            command = [str(programs / name), *(f"--{flag}={value}" for flag, value in flags.items())]
            # The environment is empty, because etcd would read settings from it, and the others a cluster's address.
            self.processes[name] = Process(name, [*command, *self._flags.get(name, ())], self.folder.log(name), {})

    def _write_users(self, kubeconfigs: Mapping[str, Path], token_file: Path, authority: Path) -> None:
        tokens = {user: secrets.token_hex(24) for user in kubeconfigs}
        token_file.touch(mode=0o600)
        token_file.write_text("".join(f"{token},{user},{user},system:masters\n" for user, token in tokens.items()))
        cluster = {"server": self.server, "certificate-authority": str(authority)}
        for user, path in kubeconfigs.items():
            kubeconfig = {
                "apiVersion": "v1",
                "kind": "Config",
                "current-context": CONTEXT,
                "clusters": [{"name": CONTEXT, "cluster": cluster}],
                "users": [{"name": user, "user": {"token": tokens[user]}}],
                "contexts": [{"name": CONTEXT, "context": {"cluster": CONTEXT, "user": user, "namespace": "default"}}],
            }
            path.touch(mode=0o600)
            path.write_text(yaml.safe_dump(kubeconfig))
