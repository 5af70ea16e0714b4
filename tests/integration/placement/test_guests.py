"""Ordinary controllers' pods, placed by Stowage."""

import json
from collections import Counter

import pytest

from tests.support.live.cluster import condition
from tests.support.live.waiting import wait_for
from tests.support.objects import template

SPOT = "spreads: [{attribute: meta.capacity, targets: [{value: spot, percent: 70}, {value: on-demand, percent: 30}]}]"


def built_in(kind, name, replicas, rules):
    pods = template(labels={"app": name}, annotations={"stowage.dev/placement": rules}, schedulerName="stowage")
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": pods}
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def test_a_deployment_gets_its_percent_spread_and_explanations(cluster, operator):
    cluster.add_node("a", labels={"capacity": "on-demand"})
    cluster.add_node("b", labels={"capacity": "spot"})
    cluster.create(built_in("Deployment", "web", 10, SPOT))
    pods = cluster.wait_for_ready_pods(None, 10)
    assert Counter(pod["spec"]["nodeName"] for pod in pods) == {"b": 7, "a": 3}
    explanation = json.loads(pods[0]["metadata"]["annotations"]["stowage.dev/explanation"])
    assert explanation["ranking"][0]["spreads"][0]["attribute"] == "meta.capacity"
    assert "meta.capacity" in cluster.stowage("explain", pods[0]["metadata"]["name"]).stdout


@pytest.mark.slow
def test_a_stateful_set_waits_with_the_reason_until_a_node_helps(cluster, operator):
    cluster.add_node("a")
    cluster.create(built_in("StatefulSet", "db", 2, "constraints: [{operator: distinct_hosts}]"))
    reason = wait_for(lambda: condition(cluster.get("pods", "db-1") or {}, "PodScheduled")["message"], "the reason")
    assert reason == "no suitable node (distinct_hosts reached on 1 node)"
    for name in ("db-1", "db", "sts/db"):
        assert "distinct_hosts reached on 1 node: a" in cluster.stowage("explain", name).stdout
    assert "statefulset/db" in cluster.stowage("node", "status", "a").stdout
    cluster.add_node("b")
    assert [pod["spec"]["nodeName"] for pod in cluster.wait_for_ready_pods(None, 2)] == ["a", "b"]
