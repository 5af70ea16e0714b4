"""A fresh control plane with nodes that have no kubelet, the operators on it, and a record of what gets bound."""

import asyncio
import os
import sys
import tempfile
import time
import urllib.request
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

from offline import MOST_PODS, node
from prometheus_client.parser import text_string_to_metric_families

from stowage.errors import StowageError
from stowage.kube.resources import NODES, PODS
from stowage.sandbox.control_plane import API_SERVER, CONTROLLER_MANAGER, SCHEDULER, ControlPlane
from stowage.sandbox.processes import LOOPBACK, Process, free_ports

NAMESPACE = "default"
ZONE = "topology.kubernetes.io/zone"
IN_FLIGHT = 32
_BOUND = {"fieldSelector": "spec.nodeName!="}
STALL_SECONDS = 120
_LIFTED = ["--kube-api-qps=5000", "--kube-api-burst=5000"]
_FLAGS = {
    # Nothing may taint a node for its lack of a kubelet.
    API_SERVER: ["--disable-admission-plugins=TaintNodesByCondition"],
    SCHEDULER: _LIFTED,
}
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def node_name(number):
    return f"node-{number:05}"


async def in_parallel(call, items):
    left = iter(items)

    async def work():
        for item in left:
            await call(item)

    await asyncio.gather(*(work() for _ in range(IN_FLIGHT)))


@contextmanager
def fresh_stage(nodes, controllers=("replicaset",)):
    enabled = ",".join(f"{name}-controller" for name in ("serviceaccount", *controllers))
    flags = _FLAGS | {CONTROLLER_MANAGER: [*_LIFTED, f"--controllers={enabled}"]}
    with (
        tempfile.TemporaryDirectory(prefix="stowage-bench-") as folder,
        ControlPlane(Path(folder) / "state", flags=flags) as plane,
    ):
        yield Stage(plane, nodes)


class Stage:
    def __init__(self, plane, nodes):
        self.plane, self.client, self.run = plane, plane.api.client, plane.api.run
        self.nodes = nodes
        self.bound = {}  # For each pod, its node.
        self.on_pod = lambda event, pod: None  # Called for each change to a bound pod.
        self._last_binding, self._news = 0.0, asyncio.Event()
        self.run(in_parallel(self._register, range(nodes)))
        version = self.run(self.client.get(PODS.path(NAMESPACE)))["metadata"]["resourceVersion"]
        self._watch = asyncio.run_coroutine_threadsafe(self._record_bindings(version), plane.api.loop)
        self._watch.add_done_callback(lambda _: self._news.set())

    async def _register(self, number):
        document = node(node_name(number), {"cpu": "16", "memory": "64Gi"}, {ZONE: f"dc{number % 3}"})
        await self.client.create(NODES.path(), document | {"apiVersion": "v1"})

    async def _record_bindings(self, version):
        while True:
            async for event in self.client.watch(PODS.path(NAMESPACE), version, _BOUND):
                pod = event["object"]
                version = pod["metadata"]["resourceVersion"]
                if event["type"] == "ADDED":
                    self.bound[pod["metadata"]["name"]] = pod["spec"]["nodeName"]
                    self._last_binding = time.monotonic()
                    self._news.set()
                elif event["type"] == "DELETED":
                    del self.bound[pod["metadata"]["name"]]
                if event["type"] != "BOOKMARK":
                    self.on_pod(event["type"], pod)

    def check_watch(self):
        if self._watch.done():
            raise StowageError(f"the watch of pods failed: {self._watch.exception()!r}")

    async def until_bound(self, total):
        """Returns when the last of them was seen bound, on the monotonic clock."""
        while len(self.bound) < total:
            self.check_watch()
            self._news.clear()
            try:
                async with asyncio.timeout(STALL_SECONDS):
                    await self._news.wait()
            except TimeoutError:
                raise StowageError(f"only {len(self.bound):,} of {total:,} pods were bound") from None
        return self._last_binding

    def seconds_to_bind(self, more, writes):
        """From the first of the writes, a coroutine, until that many more pods are bound."""

        async def measure():
            total, started = len(self.bound) + more, time.monotonic()
            await writes
            return await self.until_bound(total) - started

        return self.run(measure())

    def create_all(self, resource, documents):
        return in_parallel(lambda document: self.client.create(resource.path(NAMESPACE), document), documents)

    def zones(self, expected):
        """The pods in each zone, by a listing that owes nothing to the watch."""
        pods = self.run(self.client.items(PODS.path(NAMESPACE), _BOUND))
        if len(pods) != expected:
            raise StowageError(f"{len(pods):,} pods are bound, and there should be {expected:,}")
        [(fullest, held)] = Counter(pod["spec"]["nodeName"] for pod in pods).most_common(1)
        if held > MOST_PODS:  # The API server checks no room.
            raise StowageError(f"{fullest} has {held:,} pods, and room for {MOST_PODS}")
        counts = Counter(int(pod["spec"]["nodeName"].removeprefix("node-")) % 3 for pod in pods)
        return [counts[zone] for zone in range(3)]

    def operator(self, name="operator"):
        """Not started yet. It ends with the control plane."""
        operator = self.plane.processes[name] = Operator(name, self.plane)
        return operator

    def wait_until_quiet(self):
        """Until the processes together use under a fifth of a core, so that no phase pays for the one before."""

        def used():
            return sum(cpu_seconds(process) for process in self.plane.processes.values() if process.running)

        deadline, quiet = time.monotonic() + STALL_SECONDS, 0
        while time.monotonic() < deadline:
            before = used()
            time.sleep(0.5)
            quiet = quiet + 1 if used() - before < 0.1 else 0
            if quiet == 4:  # After a large plan, the operator waits for about a second before it evaluates again.
                return
        raise StowageError(f"the cluster was still busy after {STALL_SECONDS} s")


class Operator(Process):
    """With the default settings."""

    def __init__(self, name, plane):
        [self._port] = free_ports(1)
        command = [sys.executable, "-m", "stowage", "operator", "--kubeconfig", plane.kubeconfig]
        command += ["--http-address", LOOPBACK, "--http-port", self._port]
        super().__init__(name, command, plane.folder.log(name), {"KUBECONFIG": str(plane.kubeconfig)})

    def start_and_wait(self, leading=True):
        self.start()
        self.wait_until(lambda: self._get("/readyz") and self.metric("stowage_leader") == leading)
        return self

    def metric(self, name, **labels):
        if not (text := self._get("/metrics")):
            raise StowageError(f"{self.name} serves no metrics. Its log ends:\n{self.tail()}")
        families = text_string_to_metric_families(text)
        samples = [sample for family in families for sample in family.samples if sample.name == name]
        if not samples:  # As zero, it would meet a target.
            raise StowageError(f"{self.name} has no metric {name}")
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    def _get(self, path):
        try:
            with _DIRECT.open(f"http://{LOOPBACK}:{self._port}{path}", timeout=60) as reply:
                return reply.read().decode()
        except OSError:
            return ""


def peak_megabytes(process):
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM:")) * 1024 / 1e6


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
