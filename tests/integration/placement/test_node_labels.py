"""NodeLabels, and what the operator writes to Nodes for them."""

from tests.support.live.cluster import condition
from tests.support.live.waiting import wait_for, wait_until_equal
from tests.support.objects import group, job, node_label, service

PAUSE = {"key": "stowage.dev/unavailable", "effect": "NoSchedule"}


def labels(cluster, node, *keys):
    return [cluster.get("nodes", node)["metadata"]["labels"].get(key) for key in keys]


def test_legal_labels_are_mirrored_and_taken_off_again_leaving_the_node_as_it_was(cluster, operator):
    cluster.apply(node_label("a", labels={"tier": "gold", "storage": "nvme", "mount": "/mnt"}, datacenter="east"))
    cluster.add_node("a", labels={"storage": "hdd"})
    keys = "tier", "storage", "mount", "stowage.dev/datacenter"
    wait_until_equal(lambda: labels(cluster, "a", *keys), ["gold", "nvme", None, "east"], "the mirror")
    wait_until_equal(lambda: cluster.get("stnode", "a")["status"]["nodes"], 1, "the status")

    cluster.delete("stnode", "a")
    wait_until_equal(lambda: labels(cluster, "a", *keys), [None, "hdd", None, None], "the node's own labels")
    assert "stowage.dev/mirrored-labels" not in cluster.get("nodes", "a")["metadata"].get("annotations", {})


def test_a_selector_covers_nodes_that_come_later_and_the_named_nodelabel_wins(cluster, operator):
    everything = {"labels": {"tier": "spot"}, "datacenter": "cloud", "class": "gpu", "pool": "batch", "role": "manager"}
    cluster.apply(node_label("cloud", nodeSelector={"matchLabels": {"provider": "x"}}, **everything))
    cluster.apply(node_label("b", labels={"tier": "reserved"}))
    for name, provider in (("a", "y"), ("b", "x"), ("c", "x")):
        cluster.add_node(name, labels={"provider": provider})
    rules = [{"attribute": "${node.class}", "value": "gpu"}, {"attribute": "node.pool", "value": "batch"}]
    rules.append({"attribute": "${meta.tier}", "operator": "!=", "value": "reserved"})
    cluster.apply(job("j", group(), datacenters=["cloud"], constraints=rules))
    cluster.apply(service("s", placement={"constraints": ["node.role==manager", "node.labels.tier==RESERVED"]}))
    assert [cluster.wait_for_ready_pods(name, 1)[0]["spec"]["nodeName"] for name in "js"] == ["c", "b"]


def test_a_pause_taints_the_node_and_never_undoes_a_cordon_or_another_taint(cluster, operator):
    other = {"key": "theirs", "effect": "PreferNoSchedule"}
    cluster.add_node("a", taints=[other])
    cluster.apply(node_label("a", availability="pause"))
    wait_until_equal(lambda: cluster.get("nodes", "a")["spec"]["taints"], [other, PAUSE], "the taint")
    cluster.patch("nodes", "a", {"spec": {"unschedulable": True}})
    cluster.apply(node_label("a", availability="active"))
    wait_for(lambda: PAUSE not in cluster.get("nodes", "a")["spec"]["taints"], "the taint to go")
    spec = cluster.get("nodes", "a")["spec"]
    assert spec["unschedulable"]
    assert other in spec["taints"]


def test_a_bad_label_is_reported_and_undoes_neither_the_pause_nor_the_good_labels(cluster, operator):
    cluster.add_node("a")
    cluster.apply(node_label("a", labels={"good": "yes", "has space": "no"}, availability="pause"))
    wait_for(
        lambda: "spec.labels[has space]" in condition(cluster.get("stnode", "a"), "Valid")["message"], "the report"
    )
    wait_until_equal(lambda: cluster.get("nodes", "a")["spec"]["taints"], [PAUSE], "the pause")
    assert labels(cluster, "a", "good") == ["yes"]
