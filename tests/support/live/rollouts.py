"""Reading and steering a workload's rollouts, on any cluster."""

from collections import Counter

from tests.support.live.cluster import condition
from tests.support.live.waiting import wait_for, wait_until_equal


def deployment(cluster, workload, version):
    return cluster.list("stdeploy", f"stowage.dev/workload={workload},stowage.dev/version={version}")[0]


def wait_for_state(cluster, workload, version, state, timeout=60):
    def current():
        status = deployment(cluster, workload, version)["status"]
        assert status["state"] == state, status
        return status

    return wait_for(current, f"version {version} of {workload} to be {state}", timeout)


def wait_for_reason(cluster, kind, name, reason, of="Ready", timeout=60):
    def current():
        workload = cluster.get(kind, name)
        assert workload["status"]["observedGeneration"] == workload["metadata"]["generation"]
        return condition(workload, of)["reason"]

    wait_until_equal(current, reason, f"the reason for {of} of {name}", timeout)
    return condition(cluster.get(kind, name), of)


def steer(cluster, workload, version, **spec):
    cluster.patch("stdeploy", deployment(cluster, workload, version), {"spec": spec})


def images(cluster, workload):
    return Counter(pod["spec"]["containers"][0]["image"] for pod in cluster.pods(workload, live=True))


def uids(pods):
    return {pod["metadata"]["uid"] for pod in pods}
