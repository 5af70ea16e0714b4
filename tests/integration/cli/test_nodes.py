"""`stowage node`, in Docker's spelling and in Nomad's."""

import json

import pytest

from stowage.sandbox.simulated import behavior
from tests.support.live.cluster import name_of
from tests.support.live.commands import Commands
from tests.support.live.rollouts import wait_for_reason
from tests.support.objects import node_label, service, template

QUICK = {"minHealthyTime": "0s"}


@pytest.fixture
def cli(cluster):
    return Commands(cluster.kubeconfig)


def availability(cli, node):
    return cli.ok("node", "inspect", node, "--format", "{{.Spec.Availability}}").strip()


def test_labels_are_added_removed_and_shown(cluster, cli):
    node = cluster.add_node("worker-01", labels={"rack": "r1"})
    cluster.add_pod("foreign", node, requests={"cpu": "1"})
    cluster.apply(node_label("all", nodeSelector={}, labels={"site": "north"}, datacenter="east"))

    cli.ok("node", "update", "--label-add", "mount=/mnt/a=b", "--label-add", "old=1", "--label-add", "gpu", "worker-01")
    cli.ok("node", "update", "--label-rm", "old", "--role", "manager", node["metadata"]["uid"][:8])

    assert cluster.get("stnode", "worker-01")["spec"] == {"labels": {"mount": "/mnt/a=b", "gpu": ""}, "role": "manager"}
    labels = cli.ok("node", "inspect", "worker-01", "--format", "{{.Spec.Labels}}")
    assert labels.startswith("map[")
    assert " gpu: " in labels
    assert " mount:/mnt/a=b rack:r1 site:north " in labels
    assert json.loads(cli.ok("node", "inspect", "worker-01"))[0]["Description"]["Hostname"] == "worker-01"
    row = cli.ok("node", "ls").splitlines()[1].split()
    assert row[1:] == ["worker-01", "(simulated)", "ready", "active", "manager", "east", "-", "default"]
    assert cli.ok("node", "ls", "--format", "{{.Hostname}}: {{.Availability}}") == "worker-01: Active\n"
    assert cli.json("node", "status") == cli.json("node", "ls")
    shown = cli.json("node", "status", "worker-01")
    assert {"name": "cpu", "requested": "1", "allocatable": "4", "percent": 25} in shown["resources"]
    assert (shown["nodeLabels"], shown["allocations"]) == (["worker-01", "all"], [])

    for arguments, cause in {
        ("--label-rm", "rack", "worker-01"): "kubectl label node worker-01 rack-",
        ("--label-rm", "site", "worker-01"): "comes from the NodeLabel all",
        ("--label-rm", "mont", "worker-01"): "did you mean mount?",
        ("--label-add", "kubernetes.io/os=plan9", "worker-01"): "belong to Kubernetes",
        ("--label-add", "=x", "worker-01"): "a key has 1 to 317 characters",
        ("--label-add", "a=b", "worker-0"): "no node 'worker-0'; did you mean worker-01?",
        ("worker-01",): "nothing to change",
    }.items():
        assert cause in cli.error("node", "update", *arguments)


def test_availability_overrules_a_shared_node_label_only_when_it_must(cluster, cli):
    cluster.add_node("a")
    cli.ok("node", "eligibility", "-disable", "a")
    assert availability(cli, "a") == "pause"
    cli.ok("node", "eligibility", "-enable", "a")
    assert availability(cli, "a") == "active"

    cluster.apply(node_label("all", nodeSelector={}, availability="pause"))
    assert availability(cli, "a") == "pause"
    cli.ok("node", "update", "--availability", "active", "a")
    assert availability(cli, "a") == "active"

    cluster.patch("nodes", "a", {"spec": {"unschedulable": True}})
    assert "kubectl uncordon a" in cli.run("node", "eligibility", "--enable", "a")[2]
    assert "either --enable or --disable" in cli.error("node", "eligibility", "a")
    assert "--deadline: '1 day' is not a duration" in cli.error("node", "drain", "--deadline", "1 day", "a")
    assert "operator has not seen the drain" in cli.error("node", "drain", "--timeout", "1s", "a")


def test_a_drain_returns_when_the_pods_are_really_gone(cluster, operator, cli):
    cluster.add_node("a")
    slow = template(annotations=behavior.annotations(stop_after="3s"))
    cluster.apply(
        service("web", 1, template=slow, update=QUICK, migrate=QUICK), service("agent", mode="global", update=QUICK)
    )
    [web], [agent] = cluster.wait_for_ready_pods("web", 1), cluster.wait_for_ready_pods("agent", 1)

    cli.ok("node", "drain", "--ignore-system", "--deadline", "24h", "--detach", "a")
    wait_for_reason(cluster, "stsvc", "web", "Blocked", of="Placed")
    code, progress, error = cli.run("node", "drain", "--ignore-system", "--timeout", "2s", "a")
    assert (code, "still has 1 pod after 2s" in error) == (1, True)
    assert f"{name_of(web)} has yet to go; its workload is blocked: no suitable node" in progress
    assert cluster.get("stnode", "a")["spec"]["drain"]["deadline"] == "24h"
    assert "still draining" in cli.error("node", "eligibility", "-enable", "a")
    assert cli.json("node", "status", "a")["drain"]["remaining"] == 1

    cluster.add_node("b")
    progress = cli.ok("node", "drain", "-enable", "-deadline=1h", "-ignore-system", "a")

    assert f"{name_of(web)} is gone" in progress
    assert "Drained a (simulated)" in progress
    assert cluster.get("pods", web) is None
    assert [each["id"] for each in cli.json("node", "status", "a")["allocations"]] == [name_of(agent)]

    cli.ok("node", "drain", "a")
    assert cluster.list("pods", fields="spec.nodeName=a") == []

    cli.ok("node", "drain", "-disable", "a")
    cli.ok("node", "eligibility", "-enable", "a")
    cluster.wait_for_ready_pods("agent", 2)
