import pytest

from stowage.api import names
from stowage.api.placement.attributes import parse_attribute
from tests.support.objects import node, node_label
from tests.support.placing import ZONE, cluster

EVERYONE = {"matchLabels": {}}


def attribute(snapshot, name, of="a"):
    return snapshot.nodes[of].attribute(parse_attribute(name).key)


@pytest.mark.parametrize(
    ("spellings", "value"),
    [
        ("node.labels.example.com/rack engine.labels.example.com/rack ${meta.example.com/rack}", "r1"),
        ("node.role", "worker"),
        ("node.id ${node.unique.id}", "uid-a"),
        ("node.hostname ${node.unique.name} ${attr.unique.hostname}", "a"),
        ("node.ip ${attr.unique.network.ip-address}", "10.0.0.7"),
        ("node.platform.os ${attr.kernel.name}", "linux"),
        ("node.platform.arch ${attr.cpu.arch}", "amd64"),
        ("${attr.kernel.version}", "6.1.0"),
        ("${attr.cpu.numcores}", "4"),
        ("${attr.memory.totalbytes}", str(8 << 30)),
        ("${attr.platform.aws.instance-type}", "m5.large"),
        ("${attr.driver.docker}", "1"),
        ("${node.datacenter}", "dc1"),
        ("${node.class}", ""),
        ("${node.pool}", "default"),
        ("${attr.os.name}", "debian"),
        ("${attr.vault.version} node.labels.other", None),
    ],
)
def test_every_attribute_has_its_value_in_every_spelling(spellings, value):
    labels = {"example.com/rack": "r1", "node.kubernetes.io/instance-type": "m5.large", "os.name": "debian"}
    machine = node("a", labels=labels)
    addresses = {"ExternalIP": "192.0.2.1", "InternalIP": "10.0.0.7"}
    machine["status"]["addresses"] = [{"type": kind, "address": address} for kind, address in addresses.items()]
    assert {attribute(cluster(machine), name) for name in spellings.split()} == {value}


def test_role_and_datacenter_come_from_the_node_unless_a_node_label_says_otherwise():
    snapshot = cluster(node("a", labels={"node-role.kubernetes.io/control-plane": "", ZONE: "eu-1"}))
    fields = ("node.role", "node.datacenter", "node.class", "node.pool")
    assert [attribute(snapshot, name) for name in fields] == ["manager", "eu-1", "", "default"]
    snapshot.put(node_label("a", role="worker", datacenter="Room 4", pool="batch", **{"class": "gpu"}))
    assert [attribute(snapshot, name) for name in fields] == ["worker", "Room 4", "gpu", "batch"]


def test_key_by_key_the_named_node_label_wins_then_the_first_by_name_then_the_node():
    snapshot = cluster(
        node("n", labels=dict.fromkeys("wxyz", "node")),
        node_label("n", labels={"w": "named"}),
        node_label("b", nodeSelector=EVERYONE, labels=dict.fromkeys("wxy", "b")),
        node_label("a", nodeSelector=EVERYONE, labels=dict.fromkeys("wx", "a")),
    )
    assert [attribute(snapshot, f"meta.{key}", "n") for key in "wxyz"] == ["named", "a", "b", "node"]
    snapshot.remove("NodeLabel", "", "a")
    assert attribute(snapshot, "meta.x", "n") == "b"


def test_a_node_label_may_come_before_its_node():
    snapshot = cluster(node_label("a", labels={"disk": "ssd"}), node("a"))
    assert attribute(snapshot, "meta.disk") == "ssd"


def test_a_value_that_is_no_legal_label_serves_stowages_rules_only():
    snapshot = cluster(node("a"), node_label("a", labels={"mount": "/mnt/nvme", "disk": "ssd"}))
    assert attribute(snapshot, "meta.mount") == "/mnt/nvme"
    assert (snapshot.nodes["a"].label("mount"), snapshot.nodes["a"].label("disk")) == (None, "ssd")


def test_a_mirrored_label_neither_outlives_its_node_label_nor_feeds_a_selector():
    machine = node("a", labels={"disk": "ssd", "tier": "gold"})
    machine["metadata"]["annotations"] = {names.MIRRORED_ANNOTATION: '{"disk": "hdd", "tier": null}'}
    snapshot = cluster(machine, node_label("gold", nodeSelector={"matchLabels": {"tier": "gold"}}, pool="gold"))
    assert [attribute(snapshot, name) for name in ("meta.disk", "meta.tier", "node.pool")] == ["hdd", None, "default"]


@pytest.mark.parametrize("bad", [{"labels": {"disk": "ssd", "a b": "c"}}, {"drain": {"deadline": "999999h"}}])
def test_a_bad_part_of_a_node_label_is_reported_and_takes_nothing_else_with_it(bad):
    snapshot = cluster(node("a"), node_label("a", **{"availability": "pause", "labels": {"disk": "ssd"}, **bad}))
    assert snapshot.node_labels["a"].problem.startswith(f"spec.{next(iter(bad))}")
    assert (snapshot.nodes["a"].available, attribute(snapshot, "meta.disk")) == (False, "ssd")


def test_a_node_label_with_a_bad_selector_covers_no_node():
    selector = {"matchExpressions": [{"key": "disk", "operator": "In"}]}
    snapshot = cluster(node("a"), node_label("a", nodeSelector=selector, availability="drain"))
    assert snapshot.nodes["a"].available
    assert "nodeSelector" in snapshot.node_labels["a"].problem


def test_a_heartbeat_changes_nothing():
    machine = node("a")
    snapshot = cluster(machine)
    table = snapshot.table
    machine["status"]["conditions"][0]["lastHeartbeatTime"] = "2027-01-01T00:00:00Z"
    snapshot.put(machine)
    assert snapshot.table is table
