"""The operator can be killed at any moment, and is silent when there is nothing to do."""

import re

import pytest

from tests.support.live.cluster import condition
from tests.support.live.waiting import holds, wait_for, wait_until_equal
from tests.support.objects import node_label, service, template


@pytest.mark.operator_flags("--write-concurrency", "2", "--no-direct-binding")
def test_a_kill_in_the_middle_of_200_placements_ends_with_exactly_200_pods(cluster, operator):
    cluster.add_fleet()
    cluster.apply(service("web", 200, template=template(cpu="10m", memory="8Mi")))
    wait_for(lambda: operator.metric("stowage_placements_total") >= 20, "the first placements")
    operator.kill()
    before = {pod["metadata"]["uid"] for pod in cluster.pods("web")}
    assert 20 <= len(before) < 200
    assert cluster.get("stsvc", "web")["status"]["evaluations"][-1]["state"] == "pending"

    operator.start()
    pods = cluster.wait_for_ready_pods("web", 200)
    assert sorted(int(pod["metadata"]["labels"]["stowage.dev/index"]) for pod in cluster.pods("web")) == list(
        range(200)
    )
    assert before <= {pod["metadata"]["uid"] for pod in pods}
    wait_until_equal(
        lambda: [each["state"] for each in cluster.get("stsvc", "web")["status"]["evaluations"]],
        ["cancelled", "complete"],
        "the history",
    )


def writes_so_far(cluster):
    """By the API server's own count, which includes writes that change nothing."""

    async def read():
        async with cluster.client.stream("GET", "/metrics") as reply:
            return await reply.text()

    counts = {}
    for labels, value in re.findall(r"^apiserver_request_total\{(.*)\} (\S+)$", cluster.run(read()), re.MULTILINE):
        series = dict(re.findall(r'(\w+)="([^"]*)"', labels))
        heartbeat = series["resource"] == "leases" or (series["resource"], series["subresource"]) == ("nodes", "status")
        ours = series["group"] == "stowage.dev" or series["resource"] in ("pods", "nodes", "controllerrevisions")
        # Kubernetes empties an earlier test's namespace a collection at a time, which the operator's role forbids.
        sweep = (series["verb"], series["scope"]) == ("DELETE", "namespace")
        if ours and not (heartbeat or sweep or series["dry_run"]) and series["verb"] not in ("GET", "LIST", "WATCH"):
            counts[labels] = value
    return counts


def test_an_idle_operator_writes_nothing_but_its_lease_even_after_a_restart(cluster, operator):
    cluster.add_node("a")
    cluster.apply(node_label("a", labels={"tier": "gold"}))
    cluster.apply(
        service("web", 2, update={"minHealthyTime": "0s"}), service("huge", 2, template=template(memory="1Ti"))
    )
    wait_until_equal(
        lambda: [d["status"]["state"] for d in cluster.list("stdeploy")], ["running", "successful"], "rest"
    )
    wait_for(lambda: condition(cluster.get("stsvc", "web"), "Ready")["status"] == "True", "readiness")
    wait_until_equal(lambda: cluster.get("stsvc", "huge")["status"]["replicas"], 2, "the pending pods to be counted")
    wait_for(lambda: cluster.get("stnode", "a")["status"]["nodes"], "the NodeLabel's status")
    operator.stop()
    before, events = writes_so_far(cluster), len(cluster.list("events"))
    assert before

    operator.start("--resync-period", "2s")
    wait_until_equal(lambda: operator.metric("stowage_evaluations_total", trigger="leader"), 2, "both evaluations")
    holds(lambda: operator.metric("stowage_evaluations_total") == 2, "nothing more is evaluated", 4)
    assert writes_so_far(cluster) == before
    assert len(cluster.list("events")) == events


def test_meddling_with_pods_and_revisions_is_repaired(cluster, operator):
    cluster.add_node("a")
    cluster.apply(service("web", 2, update={"minHealthyTime": "0s"}))
    quarantined, stripped = cluster.wait_for_ready_pods("web", 2)
    cluster.patch("pods", quarantined, {"metadata": {"ownerReferences": None, "labels": None}})
    cluster.patch("pods", stripped, {"metadata": {"labels": {"stowage.dev/workload": None, "stowage.dev/track": None}}})
    wait_until_equal(lambda: len(cluster.list("pods", "stowage.dev/workload=web,stowage.dev/track=stable")), 2, "two")
    assert len(cluster.pods(live=True)) == 3

    before = {pod["metadata"]["uid"] for pod in cluster.wait_for_ready_pods("web", 2)}
    cluster.delete("controllerrevisions", cluster.list("controllerrevisions")[0])
    wait_until_equal(lambda: cluster.get("stsvc", "web")["status"]["version"], 2, "a new number")
    assert {pod["metadata"]["uid"] for pod in cluster.pods("web", live=True)} == before
