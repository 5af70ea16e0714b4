"""Rollouts under traffic, on real kubelets."""

from itertools import groupby

from tests.e2e.support import containers
from tests.e2e.support.real_cluster import NO_REPLY
from tests.support.live.rollouts import steer, wait_for_reason, wait_for_state
from tests.support.live.waiting import wait_until_equal

STABLE = {"stowage.dev/workload": "web", "stowage.dev/track": "stable"}


def release(text, *, broken=False, **update):
    # Nodes go on sending to a pod for a moment after it is told to stop, so it must serve that long.
    container = containers.web(text, linger=4)
    if broken:
        container["readinessProbe"]["httpGet"]["path"] = "/missing"
    return containers.service("web", container, 2, update={"minHealthyTime": "1s", **update})


def test_start_first_blue_green_and_a_reverted_canary_lose_no_request(cluster, operator):
    cluster.apply(release("one"))
    url = cluster.expose("web", STABLE)
    wait_for_state(cluster, "web", 1, "successful")

    def texts(replies):
        assert NO_REPLY not in replies
        return [text for text, _ in groupby(reply.split()[-1] for reply in replies)]

    def settle(version):
        wait_for_state(cluster, "web", version, "successful", 120)
        wait_until_equal(lambda: len(cluster.pods("web")), 2, "the other pods to be gone")

    with cluster.traffic(url, cluster.nodes[2]) as replies:
        cluster.apply(release("two", order="start-first"))
        settle(2)
    assert (texts(replies)[0], texts(replies)[-1]) == ("one", "two")

    with cluster.traffic(url, cluster.nodes[2]) as replies:
        cluster.apply(release("three", canary=2))
        wait_for_reason(cluster, "stsvc", "web", "AwaitingPromotion")
        assert texts(cluster.fetch(url, 20)) == ["two"]
        steer(cluster, "web", 3, promote=True)
        settle(3)
    assert (texts(replies)[0], texts(replies)[-1]) == ("two", "three")

    with cluster.traffic(url, cluster.nodes[2]) as replies:
        cluster.apply(release("four", broken=True, canary=1, autoRevert=True, healthyDeadline="8s"))
        wait_for_state(cluster, "web", 4, "failed")
        settle(5)
    assert texts(replies) == ["three"]
