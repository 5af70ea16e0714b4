"""One kind cluster, with a kubeconfig of its own."""

import itertools
import json
import os
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kindcluster.programs import KindError, output, run
from kindcluster.settings import Settings

PROJECT = Path(__file__).resolve().parents[2]
OPERATOR_IMAGE = "stowage:dev"
TEST_IMAGE = "busybox:e2e"

_CONTROL_PLANE = "node-role.kubernetes.io/control-plane"
# Datacenter, rack and storage: the labels that the examples use.
_LABELS = [("dc1", "r1", "ssd"), ("dc2", "r1", "hdd"), ("dc3", "r1", "ssd"), ("dc1", "r2", "hdd"), ("dc2", "r2", "ssd")]


@contextmanager
def step(title: str) -> Iterator[None]:
    print(f"==> {title}", file=sys.stderr, flush=True)
    started = time.monotonic()
    yield
    print(f"    took {time.monotonic() - started:.0f} s", file=sys.stderr, flush=True)


def build_images(settings: Settings) -> None:
    options = [f"--build-arg=BASE={settings.base_image}"] if settings.base_image else []
    options += [f"--secret=id=pip-conf,src={settings.pip_conf}"] if settings.pip_conf else []
    run("docker", "build", "--load", *options, f"--tag={OPERATOR_IMAGE}", PROJECT)
    # Built and not tagged: kind cannot load a pulled image whose other platforms Docker lacks.
    dockerfile = f'FROM {settings.busybox_image}\nCMD ["sleep", "2147483647"]\n'
    run("docker", "build", "--load", f"--tag={TEST_IMAGE}", "-", input=dockerfile)


class Cluster:
    def __init__(self, name: str) -> None:
        self.name = name
        self.folder = PROJECT / "build" / "kind" / name
        self.kubeconfig = self.folder / "kubeconfig"
        self._container_ids = self.folder / "container-ids"
        self.logs = PROJECT / "build" / "kind-logs" / name

    @property
    def env(self) -> dict[str, str]:
        """The caller's environment, without whatever could point a program at another cluster."""
        redirecting = ("HELM_KUBE", "HELM_NAMESPACE", "KUBERNETES_MASTER")
        return {name: value for name, value in os.environ.items() if not name.startswith(redirecting)} | {
            "KUBECONFIG": str(self.kubeconfig),
            "KUBECACHEDIR": str(self.folder / "cache"),
            "KIND_EXPERIMENTAL_PROVIDER": "docker",
        }

    def exists(self) -> bool:
        return self.name in output("kind", "get", "clusters", env=self.env).split()

    def is_own(self) -> bool:
        """Whether this script created the cluster. Someone may have deleted that one, and reused the name."""
        if not self._container_ids.exists():
            return self.folder.exists()  # The script was killed while kind created it.
        return set(self._containers().split()) <= set(self._container_ids.read_text().split())

    def nodes(self) -> list[str]:
        """Each is also the name of a container."""
        return output("kind", "get", "nodes", f"--name={self.name}", env=self.env).split()

    def create(self, settings: Settings) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._container_ids.unlink(missing_ok=True)
        config = self.folder / "kind.yaml"
        config.write_text(settings.kind_config())
        # --retain keeps the nodes of a failed start, for their logs.
        self._kind("create", "cluster", f"--config={config}", f"--image={settings.node_image}", "--retain")
        self._container_ids.write_text(self._containers())
        seconds = settings.scaled(180)
        deadline = time.monotonic() + seconds
        while True:
            try:
                return self._wait_until_ready(f"--timeout={seconds}s")
            except KindError:
                # On a slow machine a new API server drops connections, and kubectl then gives up at once.
                if time.monotonic() > deadline:
                    raise
                time.sleep(1)

    def load_images(self) -> None:
        self._kind("load", "docker-image", OPERATOR_IMAGE, TEST_IMAGE)

    def load_archive(self, archive: str) -> None:
        self._kind("load", "image-archive", archive)

    def label_nodes(self) -> None:
        nodes = self._workers() or self.nodes()
        for node, (datacenter, rack, storage) in zip(nodes, itertools.cycle(_LABELS)):
            zone = f"topology.kubernetes.io/zone={datacenter}"
            labels = [f"datacenter={datacenter}", zone, f"rack={rack}", f"storage={storage}"]
            self._kubectl("label", "node", node, *labels)

    def install_chart(self, settings: Settings) -> None:
        repository, _, tag = OPERATOR_IMAGE.partition(":")
        defaults = {
            "image": {"repository": repository, "tag": tag},
            "operator": {"leaseDuration": f"{settings.scaled(15)}s", "evaluationLimit": f"{settings.scaled(1)}s"},
        }
        run(
            *("helm", "install", "stowage", PROJECT / "charts" / "stowage", "--namespace=stowage-system"),
            *("--create-namespace", "--wait", f"--timeout={settings.scaled(180)}s", "--values=-"),
            *([f"--values={settings.values}"] if settings.values else []),
            env=self.env,
            input=json.dumps(defaults),
        )

    def save_logs(self) -> None:
        shutil.rmtree(self.logs, ignore_errors=True)
        try:
            self._kind("export", "logs", self.logs)
        except KindError as error:
            print(f"Not all logs could be saved: {error}", file=sys.stderr)
        if self.logs.exists():
            print(f"The cluster's logs are in {self.logs}", file=sys.stderr)

    def delete(self) -> None:
        self._kind("delete", "cluster")
        shutil.rmtree(self.folder)

    def _wait_until_ready(self, timeout: str) -> None:
        """kind's own --wait covers only the control plane, and exits with 0 when it times out."""
        if self._workers():
            # The tests stop workers, which must not take DNS with them.
            pinned = json.dumps({"spec": {"template": {"spec": {"nodeSelector": {_CONTROL_PLANE: ""}}}}})
            self._kubectl("patch", "--namespace=kube-system", "deployment/coredns", f"--patch={pinned}")
        self._kubectl("wait", "--for=condition=Ready", timeout, "nodes", "--all")
        self._kubectl("wait", "--for=create", timeout, "serviceaccount/default")
        self._kubectl("rollout", "status", "--namespace=kube-system", timeout, "deployment/coredns")

    def _containers(self) -> str:
        return output("docker", "ps", "--all", "--quiet", f"--filter=label=io.x-k8s.kind.cluster={self.name}")

    def _workers(self) -> list[str]:
        return sorted(node for node in self.nodes() if node.startswith(f"{self.name}-worker"))

    def _kind(self, *arguments: object) -> None:
        run("kind", *arguments, f"--name={self.name}", env=self.env)

    def _kubectl(self, *arguments: object) -> None:
        run("kubectl", *arguments, env=self.env)
