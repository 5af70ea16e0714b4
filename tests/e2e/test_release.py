"""The chart's life: install, failover, upgrade and uninstall. None of it may disturb a workload."""

import json
import re

import pytest

from stowage.api.crds import REVISION, REVISION_ANNOTATION
from stowage.kube.resources import CRDS, PODS
from tests.e2e.support import containers
from tests.e2e.support.release import NAMESPACE
from tests.support.chart import CHART
from tests.support.live.cluster import name_of
from tests.support.live.waiting import holds, wait_for

pytestmark = pytest.mark.timeout(420)


def runs(cluster):
    """Changes when a pod is replaced, is told to stop, or restarts its container."""
    return {
        (pod["metadata"]["uid"], status["containerID"], status["restartCount"])
        for pod in cluster.pods("web", live=True)
        for status in pod["status"].get("containerStatuses", ())
    }


@pytest.fixture
def running(cluster, operator):
    cluster.apply(containers.service("web", containers.web(), 3, update={"minHealthyTime": "0s"}))
    cluster.wait_for_condition("stsvc/web")
    found = runs(cluster)
    assert len(found) == 3
    return found


def assert_leads_and_keeps(cluster, running):
    cluster.kubectl("scale", "stsvc/web", "--replicas=4")
    cluster.wait_for_ready_pods("web", 4)
    assert running < runs(cluster)
    assert len(cluster.pods("web")) == 4


def test_two_replicas_run_apart_without_root_on_a_read_only_file_system(cluster, operator):
    pods = operator.pods()
    shell = ["exec", f"--namespace={NAMESPACE}", name_of(pods[0]), "--", "sh", "-c"]

    assert len({pod["spec"]["nodeName"] for pod in pods}) == 2
    assert cluster.kubectl(*shell, "id -u").stdout == "65532\n"
    assert "Read-only file system" in cluster.kubectl(*shell, "touch /tmp/file", check=False).stderr


def test_the_leader_serves_every_metric_that_the_alerts_and_the_dashboard_use(cluster, operator, running):
    used = {name for file in (CHART / "files").iterdir() for name in re.findall(r"\bstowage_\w+", file.read_text())}
    leader = operator.leader()
    suffixes = {"counter": "_total", "histogram": "_bucket"}

    served = {family.name + suffixes.get(family.type, "") for family in operator.metric_families(leader)}

    assert len(used) >= 10
    assert used <= served
    assert operator.metric(leader, "stowage_placements_total") >= 3
    assert operator.metric(leader, "stowage_submit_to_bound_seconds_count") >= 1


def test_the_log_is_json_with_a_line_for_each_placement(cluster, operator, running):
    lines = [json.dumps(json.loads(line)) for line in operator.log().splitlines()]

    for pod in cluster.pods("web"):
        assert [line for line in lines if name_of(pod) in line and pod["spec"]["nodeName"] in line]


def test_deleting_the_leaders_pod_restarts_no_workload_pod(cluster, operator, running):
    leader = operator.leader()

    cluster.delete(PODS, leader, namespace=NAMESPACE)
    wait_for(lambda: not cluster.get(PODS, leader, namespace=NAMESPACE), "the leader's pod to go")

    assert_leads_and_keeps(cluster, running)


def test_an_upgrade_applies_newer_crds_and_restarts_no_workload_pod(cluster, operator, running):
    replicas = set(map(name_of, operator.pods()))
    cluster.patch(CRDS, "jobs.stowage.dev", {"metadata": {"annotations": {REVISION_ANNOTATION: "0"}}})

    operator.install(f"--set=podAnnotations.upgraded-by={cluster.namespace}")

    assert not replicas & set(map(name_of, operator.pods()))
    assert cluster.get(CRDS, "jobs.stowage.dev")["metadata"]["annotations"][REVISION_ANNOTATION] == str(REVISION)
    assert cluster.get("clusterroles", "stowage-crd-upgrade") is None
    assert_leads_and_keeps(cluster, running)


@pytest.mark.one_node
def test_an_uninstall_deletes_no_workload_and_a_new_install_adopts_its_pods(cluster, operator, running):
    operator.uninstall()

    holds(lambda: runs(cluster) == running and cluster.get("stsvc", "web"), "the workload runs on")
    operator.install()
    assert_leads_and_keeps(cluster, running)
