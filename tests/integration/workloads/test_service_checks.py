"""A pod that fails one service's check, before a real API server and Kubernetes' own EndpointSlice controller."""

import time

from stowage.model.times import format_time
from tests.support.checked_pods import checked_pod, status
from tests.support.live.traffic import targets
from tests.support.live.waiting import wait_until_equal


def add_node_without_kubelet(cluster):
    """The test itself reports the pod's status."""
    ready = {"type": "Ready", "status": "True", "lastHeartbeatTime": format_time(time.time())}
    node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n1"}, "status": {"conditions": [ready]}}
    cluster.create(node)


def add_service(cluster, name, label):
    spec = {"selector": {label: "true"}, "ports": [{"name": "http", "port": 80, "targetPort": "http"}]}
    cluster.create({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec})


def test_a_service_follows_its_own_check_and_without_the_operator_the_pods_readiness(cluster, start_operator):
    add_node_without_kubelet(cluster)
    cluster.create(checked_pod())
    for name in "ab":
        add_service(cluster, name, name)

    def report(*unready):
        cluster.patch("pods", "shop", {"status": status(*unready)}, subresource="status")

    def wait_for_state(services, own_slices):
        def state():
            own = cluster.list("endpointslices", "endpointslice.kubernetes.io/managed-by=checks.stowage.dev")
            return [name for name in ("a", "b", "later") if targets(cluster, name, 80) == {("shop", 8080)}], len(own)

        wait_until_equal(state, (services, own_slices), "the Services that lead to the pod")

    report()
    wait_for_state(["a", "b"], 0)
    report("app")
    wait_for_state([], 0)

    start_operator()
    wait_for_state(["b"], 1)
    add_service(cluster, "later", "b")
    wait_for_state(["b", "later"], 2)
    report("check")
    wait_for_state(["a"], 1)
    report()
    wait_for_state(["a", "b", "later"], 0)
    assert cluster.get("pods", "shop")["metadata"]["labels"] == checked_pod()["metadata"]["labels"]

    report("check")
    wait_for_state(["a"], 1)
    cluster.delete("pods", "shop")
    wait_for_state([], 0)
    cluster.delete("pods", "shop", force=True)
