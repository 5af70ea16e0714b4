"""Stowage's pods, run by real kubelets."""

import json

from tests.e2e.support import containers
from tests.support.live.cluster import name_of
from tests.support.live.waiting import wait_until_equal


def label(cluster, node, **labels):
    spec = {"labels": labels}
    cluster.apply({"apiVersion": "stowage.dev/v1alpha1", "kind": "NodeLabel", "metadata": {"name": node}, "spec": spec})
    wait_until_equal(lambda: cluster.get("nodes", node)["metadata"]["labels"].items() >= labels.items(), True, "labels")


def test_a_job_applied_with_kubectl_serves_from_the_nodes_that_its_rules_allow(cluster, operator):
    for node, storage in zip(cluster.nodes, ("ssd", "disk", "ssd"), strict=True):
        label(cluster, node, storage=storage)
    rules = [{"attribute": "${meta.storage}", "operator": "=", "value": "ssd"}, {"operator": "distinct_hosts"}]

    cluster.kubectl("apply", "-f-", input=json.dumps(containers.job("web", containers.web(), 2, constraints=rules)))
    cluster.wait_for_condition("stjob/web")

    pods = cluster.pods("web")
    assert sorted(pod["spec"]["nodeName"] for pod in pods) == [cluster.nodes[0], cluster.nodes[2]]
    for pod in pods:
        assert pod["spec"]["schedulerName"] == "stowage"
        assert cluster.fetch(f"http://{pod['status']['podIP']}:{containers.PORT}") == [containers.reply_of(pod)]


def test_a_core_service_routes_to_every_replica(cluster, operator):
    cluster.apply(containers.service("web", containers.web(), 3))
    url = cluster.expose("web", {"stowage.dev/workload": "web"})

    pods = cluster.wait_for_ready_pods("web", 3)

    assert sorted(pod["spec"]["nodeName"] for pod in pods) == cluster.nodes
    wait_until_equal(lambda: set(cluster.fetch(url, 30)), set(map(containers.reply_of, pods)), "replies from all")


def test_a_batch_job_completes_and_its_output_stays_readable(cluster, operator):
    cluster.apply(containers.job("sum", containers.shell("echo $((20 + 22))"), 2, type="batch"))

    cluster.wait_for_condition("stjob/sum", "Complete")

    assert [cluster.kubectl("logs", name_of(pod)).stdout for pod in cluster.pods("sum")] == ["42\n", "42\n"]
