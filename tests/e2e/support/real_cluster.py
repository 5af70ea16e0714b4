"""One test's view of a cluster with real kubelets: `hack/cluster.py`'s, or kind's."""

import itertools
import os
import shutil
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from subprocess import CompletedProcess

from stowage.kube.resources import NAMESPACES, NODE_LABELS, NODES, PODS, WORKLOADS
from stowage.sandbox.connection import Connection
from tests.e2e.support import containers
from tests.support.live.cluster import Cluster, condition, is_ready, name_of, run_program
from tests.support.live.waiting import scaled, wait_for, wait_until_equal

NO_REPLY = "no reply"
# Debian's busybox crashes on wget's own -T.
_GET = f'timeout {scaled(3)} wget -q -O - "$0"'
_REQUEST = f'{{ {_GET}; }} 2>/dev/null || echo "{NO_REPLY}"'
_API_SERVER_RULE = ("OUTPUT", "--protocol", "tcp", "--dport", "6443", "--jump", "DROP")


@dataclass(frozen=True, eq=False)
class Given:
    """The cluster that the suite was given. `driver` is the command that stops, starts and enters its nodes."""

    kubeconfig: Path
    driver: list
    image: str
    api: Connection
    kubectl = shutil.which("kubectl")

    @cached_property
    def nodes(self) -> list[str]:
        """The workers. Where there is none, kind runs pods on the control plane's node."""
        workers = {"labelSelector": "!node-role.kubernetes.io/control-plane"}
        found = self.api.run(self.api.client.items(NODES.path(), workers))
        return list(map(name_of, found or self.api.run(self.api.client.items(NODES.path(), {}))))

    def drive(self, *arguments: object, check: bool = True) -> CompletedProcess[str]:
        return run_program([*self.driver, *arguments], check=check)


class RealCluster(Cluster):
    """The calls of `Cluster` on objects, pods and programs work here too. Those on simulated nodes do not."""

    def __init__(self, given, namespace, folder):
        super().__init__(given, namespace, folder)
        self.folder = folder
        self.nodes = list(given.nodes)
        self._stopped = set()
        self._serial = itertools.count(1)
        self._client_pod = None

    @property
    def env(self):
        return {**os.environ, "KUBECONFIG": str(self.kubeconfig)}

    def wait_for_condition(self, subject: str, condition: str = "Ready") -> None:
        self.kubectl("wait", f"--for=condition={condition}", f"--timeout={scaled(120)}s", subject)

    # Nodes

    def stop_node(self, node):
        """A power cut: returns at once, and Kubernetes notices about 16 s later. The node's /var/lib is kept."""
        self._stopped.add(node)
        self.plane.drive("stop-node", node)

    def start_node(self, node):
        """Returns once its kubelet reports again and the node takes pods."""
        heard = condition(self.get(NODES, node), "Ready")["lastHeartbeatTime"]
        self.plane.drive("start-node", node)
        self._stopped.discard(node)
        wait_for(lambda: condition(self.get(NODES, node), "Ready")["lastHeartbeatTime"] > heard, f"{node} to report")
        self._wait_until_reachable(node)

    @contextmanager
    def partitioned(self, node):
        """The node cannot reach the API server, while its pods run on and serve."""
        self.on_node(node, "iptables", "--wait", "--insert", *_API_SERVER_RULE)
        try:
            yield
        finally:
            self.on_node(node, "iptables", "--wait", "--delete", *_API_SERVER_RULE)
        self._wait_until_reachable(node)

    def on_node(self, node, *command, check=True):
        """A command run on the node itself. Each has its own /var/lib, so host paths belong there."""
        return self.plane.drive("on-node", node, "--", *command, check=check)

    def _wait_until_reachable(self, node):
        def probe():
            found = self.get(NODES, node)
            taints = {taint["key"] for taint in found["spec"].get("taints", ())}
            return is_ready(found) and not taints & {"node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"}

        wait_for(probe, f"{node} to be ready", 120)

    # Pods that Stowage does not schedule, and requests from them

    def run_pod(self, name, container, node=None, **spec):
        """Returns the pod once it is ready."""
        spec = containers.template(container, nodeName=node, **spec)["spec"]
        self.create(
            {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"run": name}}, "spec": spec}
        )
        wait_for(lambda: is_ready(self.get(PODS, name)), f"the pod {name} to be ready")
        return self.get(PODS, name)

    def expose(self, name, selector):
        """A core Service for `containers.web` pods. Returns its URL."""
        spec = {"selector": selector, "ports": [{"port": 80, "targetPort": containers.PORT}]}
        self.create({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec})
        return f"http://{name}"

    def fetch(self, url, times=1):
        """The replies to requests from a pod in the test's namespace. A failed one is NO_REPLY."""
        if not self._client_pod or self._client_pod["spec"]["nodeName"] in self._stopped:
            node = next(node for node in self.nodes if node not in self._stopped)
            self._client_pod = self._run_client("sleep 86400", node)
        script = f"for _ in $(seq {times}); do {_REQUEST}; done"
        return self.kubectl("exec", name_of(self._client_pod), "--", "sh", "-c", script, url).stdout.splitlines()

    @contextmanager
    def traffic(self, url, node):
        """Requests about 20 times a second from a pod on `node`, which outlasts a drain. Yields the list of replies.

        The block begins after the first reply and ends with one more. The list is filled when it ends.
        """
        replies = []
        script = f"until {_GET}; do sleep 0.2; done >/dev/null 2>&1; while :; do {_REQUEST}; sleep 0.05; done"
        pod = name_of(self._run_client(script, node, url))

        def so_far():
            return self.kubectl("logs", pod, "--container=main").stdout.splitlines()

        wait_for(so_far, f"a first reply from {url}")
        yield replies
        count = len(so_far())
        wait_for(lambda: len(so_far()) > count + 1, f"a last reply from {url}")
        replies += so_far()
        self.delete(PODS, pod)

    def _run_client(self, script, node, *arguments):
        container = containers.shell(script, *arguments, cpu="0")
        return self.run_pod(f"client-{next(self._serial)}", container, node, tolerations=[{"operator": "Exists"}])

    # Afterwards

    def restore(self):
        """Leave the nodes empty, running and unmarked."""
        for node in sorted(self._stopped):
            self.start_node(node)
        for node in self.nodes:
            self.patch(NODES, node, {"spec": {"unschedulable": None}})
        for kind in (*WORKLOADS.values(), NODE_LABELS):
            if self.run(self.client.find(self.path(kind))):
                self.delete(kind, "")
        # Some containers ignore SIGTERM. With no grace at all, their pods would go before their ports are free.
        self.run(self.client.call("DELETE", self.path(PODS), {"gracePeriodSeconds": 1}))
        self.delete(NAMESPACES, self.namespace)
        wait_until_equal(lambda: list(map(name_of, self.pods())), [], "the test's pods to go", 120)

    def describe(self):
        """For the report of a failed test."""
        shown = [self.kubectl("get", "nodes"), self.kubectl("get", "pods", "--output=wide"), self.kubectl("events")]
        return "\n".join(each.stdout for each in shown)
