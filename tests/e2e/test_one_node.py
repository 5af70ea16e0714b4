"""A workload's life on a cluster of any size, such as kind's default of one node."""

import pytest

from stowage.api.crds import REVISION, REVISION_ANNOTATION, manifests
from stowage.api.names import Json
from stowage.kube.resources import CRDS
from tests.e2e.support import containers
from tests.e2e.support.real_cluster import RealCluster
from tests.e2e.support.release import Release
from tests.support.live.cluster import name_of
from tests.support.live.rollouts import uids, wait_for_reason, wait_for_state
from tests.support.live.waiting import scaled, wait_until_equal

pytestmark = [pytest.mark.one_node, pytest.mark.timeout(420)]

STABLE = {"stowage.dev/workload": "web", "stowage.dev/track": "stable"}


def web(text: str, replicas: int = 2, *, broken: bool = False, **update: object) -> Json:
    container = containers.web(text)
    if broken:
        container["readinessProbe"]["httpGet"]["path"] = "/missing"
    return containers.service("web", container, replicas, update={"minHealthyTime": "1s", **update})


def wait_until_served(cluster: RealCluster, url: str, version: int, text: str, replicas: int = 2) -> None:
    """The version is rolled out, and each of its pods, and no other, answers with `text`."""
    wait_for_state(cluster, "web", version, "successful", 120)
    replies = {containers.reply_of(pod, text) for pod in cluster.wait_for_ready_pods("web", replicas)}
    wait_until_equal(lambda: set(cluster.fetch(url, 8)), replies, f"replies from version {version}")


def test_the_chart_installs_its_crds_and_replicas_that_never_restart(cluster: RealCluster, operator: Release) -> None:
    for crd in manifests():
        assert cluster.get(CRDS, name_of(crd))["metadata"]["annotations"][REVISION_ANNOTATION] == str(REVISION)
    statuses = [status for pod in operator.pods() for status in pod["status"]["containerStatuses"]]
    assert {(status["ready"], status["restartCount"]) for status in statuses} == {(True, 0)}


def test_two_replicas_are_placed_and_serve(cluster: RealCluster, operator: Release) -> None:
    cluster.apply(web("one"))

    wait_until_served(cluster, cluster.expose("web", STABLE), 1, "one")

    for pod in cluster.pods("web"):
        assert pod["spec"]["schedulerName"] == "stowage"
        assert pod["spec"]["nodeName"] in cluster.nodes
    # Sharing a node draws a warning only where the cluster has another, such as the control plane's.
    has_lone_worker = len(cluster.nodes) == 1 < len(cluster.list("nodes"))
    expected = [f"group web: all 2 replicas share node {cluster.nodes[0]}"] if has_lone_worker else []
    assert cluster.get("stsvc", "web")["status"].get("warnings", []) == expected


def test_a_canary_waits_is_promoted_and_is_reverted_by_hand(cluster: RealCluster, operator: Release) -> None:
    url = cluster.expose("web", STABLE)
    cluster.apply(web("one"))
    wait_until_served(cluster, url, 1, "one")
    old = cluster.pods("web")

    cluster.apply(web("two", canary=1))
    wait_for_reason(cluster, "stsvc", "web", "AwaitingPromotion")
    [canary] = [pod for pod in cluster.pods("web") if not uids([pod]) & uids(old)]
    address = f"http://{canary['status']['podIP']}:{containers.PORT}"
    assert cluster.fetch(address) == [containers.reply_of(canary, "two")]
    assert set(cluster.fetch(url, 8)) <= {containers.reply_of(pod, "one") for pod in old}

    cluster.stowage("deployment", "promote", "web")
    wait_until_served(cluster, url, 2, "two")
    assert uids([canary]) < uids(cluster.pods("web"))

    cluster.stowage("revert", "web", "1")
    wait_until_served(cluster, url, 3, "one")


def test_a_canary_that_never_gets_ready_is_reverted_by_itself(cluster: RealCluster, operator: Release) -> None:
    cluster.apply(web("one", 1))
    wait_for_state(cluster, "web", 1, "successful")
    old = uids(cluster.pods("web"))

    cluster.apply(web("two", 1, broken=True, canary=1, autoRevert=True, healthyDeadline=f"{scaled(6)}s"))

    wait_for_state(cluster, "web", 2, "failed")
    wait_for_state(cluster, "web", 3, "successful")
    wait_until_equal(lambda: uids(cluster.pods("web")), old, "only the first pod to be left")
