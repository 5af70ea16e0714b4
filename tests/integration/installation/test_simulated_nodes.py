"""The simulated kubelets, against the real API server and controller manager."""

from stowage.sandbox.control_plane import API_SERVER, ETCD
from stowage.sandbox.simulated.behavior import annotations
from tests.support.live.cluster import condition, is_ready
from tests.support.live.waiting import holds, wait_for, wait_until_equal


def phase(cluster, name):
    return cluster.get("pod", name)["status"]["phase"]


def container(cluster, name):
    return cluster.get("pod", name)["status"]["containerStatuses"][0]


def wait_until_ready(cluster, name):
    wait_for(lambda: is_ready(cluster.get("pod", name)), f"{name} to be ready")


def test_a_built_in_deployment_runs_and_becomes_the_endpoints_of_its_service(cluster, kube_scheduler):
    cluster.add_node("sim-a")
    cluster.kubectl("create", "deployment", "web", "--image=example", "--replicas=3")
    cluster.kubectl("expose", "deployment", "web", "--port=80")

    def ready_addresses():
        endpoints = [each for found in cluster.list("endpointslices") for each in found["endpoints"] or ()]
        return len({each["addresses"][0] for each in endpoints if each["conditions"]["ready"]})

    wait_until_equal(ready_addresses, 3, "three different ready addresses")


def test_a_bare_node_with_the_label_is_adopted_and_one_without_is_not(cluster):
    cluster.apply("{apiVersion: v1, kind: Node, metadata: {name: real}}")
    cluster.add_pod("stranger", "real")
    cluster.add_pod("early", "sim-late")
    cluster.apply("{apiVersion: v1, kind: Node, metadata: {name: sim-late, labels: {stowage.dev/simulated: 'true'}}}")

    wait_until_ready(cluster, "early")
    wait_for(lambda: cluster.get("lease", "sim-late", namespace="kube-node-lease"), "a heartbeat")
    assert cluster.get("node", "sim-late")["status"]["allocatable"]["pods"] == "110"
    assert not is_ready(cluster.get("node", "real"))
    assert phase(cluster, "stranger") == "Pending"
    refusal = cluster.stowage("sandbox", "node", "down", "real", check=False)
    assert (refusal.returncode, "is not simulated" in refusal.stderr) == (1, True)


def test_of_two_pods_that_want_the_last_gigabyte_the_second_is_refused_until_the_first_ends(cluster):
    cluster.add_node("sim-a", memory="1Gi")
    cluster.add_pod("first", "sim-a", requests={"memory": "1Gi"}, restartPolicy="Never")
    cluster.add_pod("second", "sim-a", requests={"memory": "1Gi"})
    wait_until_equal(lambda: cluster.get("pod", "second")["status"]["reason"], "OutOfmemory", "a refusal")
    wait_until_ready(cluster, "first")

    cluster.tell_pod("first", "finish")
    wait_until_equal(lambda: phase(cluster, "first"), "Succeeded", "the first to finish")
    cluster.add_pod("third", "sim-a", requests={"memory": "1Gi"})
    wait_until_ready(cluster, "third")


def test_a_crashing_pod_restarts_in_place_until_a_deadline_is_patched_in(cluster):
    cluster.add_node("sim-a")
    sidecar = {"name": "sidecar", "image": "example", "restartPolicy": "Always"}
    setup = {"name": "setup", "image": "example"}
    cluster.add_pod("web", "sim-a", annotations=annotations("crash", exit_code=3), initContainers=[setup, sidecar])
    wait_for(lambda: container(cluster, "web")["restartCount"] >= 2, "two restarts")
    assert container(cluster, "web")["lastState"]["terminated"]["exitCode"] == 3

    cluster.patch("pod", "web", {"spec": {"activeDeadlineSeconds": 1}})
    wait_until_equal(lambda: phase(cluster, "web"), "Failed", "the deadline")
    assert cluster.get("pod", "web")["status"]["reason"] == "DeadlineExceeded"


def test_a_deleted_pod_ends_before_it_goes_and_can_be_made_to_hang(cluster):
    cluster.add_node("sim-a")
    for name, script in (("prompt", annotations(stop_exit_code=0)), ("hung", annotations(stop_after="never"))):
        cluster.add_pod(name, "sim-a", annotations=script)
        wait_until_ready(cluster, name)
    cluster.patch("pod", "prompt", {"metadata": {"finalizers": ["example.com/keep"]}})
    cluster.delete("pod", "hung")
    cluster.delete("pod", "prompt")

    wait_until_equal(lambda: cluster.get("pod", "prompt")["metadata"]["deletionGracePeriodSeconds"], 0, "the delete")
    assert phase(cluster, "prompt") == "Succeeded"
    assert phase(cluster, "hung") == "Running"
    cluster.tell_pod("hung", "run", stop_after="0s")
    wait_for(lambda: cluster.get("pod", "hung") is None, "the hung pod to go")


def test_a_node_that_is_down_is_tainted_and_leaves_its_pods_alone_until_it_returns(cluster):
    cluster.add_node("sim-a")
    for name in ("kept", "deleted"):
        cluster.add_pod(name, "sim-a")
        wait_until_ready(cluster, name)

    cluster.stowage("sandbox", "node", "down", "sim-a")
    assert condition(cluster.get("node", "sim-a"), "Ready")["status"] == "Unknown"
    wait_for(lambda: cluster.get("node", "sim-a")["spec"]["taints"][0]["key"].endswith("/unreachable"), "a taint")
    wait_for(lambda: not is_ready(cluster.get("pod", "kept")), "its pods to turn unready")
    cluster.delete("pod", "deleted")
    holds(lambda: phase(cluster, "deleted") == "Running", "the deleted pod lingers", seconds=1)

    cluster.node_up("sim-a")
    wait_until_ready(cluster, "kept")
    wait_for(lambda: cluster.get("pod", "deleted") is None, "the deletion to finish")


def test_objects_and_kubelets_outlast_a_crash_of_etcd_and_the_api_server(cluster):
    cluster.add_node("sim-a")
    cluster.add_pod("before", "sim-a")
    cluster.plane.stop(ETCD)
    cluster.plane.stop(API_SERVER)
    cluster.plane.start(ETCD, API_SERVER)

    cluster.add_pod("after", "sim-a")
    wait_until_ready(cluster, "before")
    wait_until_ready(cluster, "after")
