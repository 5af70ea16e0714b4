from random import Random

import pytest

from stowage.api.placement.attributes import LABEL, Attribute
from stowage.api.placement.comparisons import Comparison
from stowage.cluster.node_table import NodeTable
from stowage.model.shape import Shape
from stowage.scheduler.placement.filters import eligibility
from tests.support.generating import random_node
from tests.support.objects import foreign_pod, node, node_label
from tests.support.placing import HOST, ZONE, cluster

RACK, DATACENTER = Attribute(f"{LABEL}rack"), Attribute("node.datacenter")
RULES = [
    Comparison(RACK, "is_set", "", ""),
    Comparison(RACK, "!=", DATACENTER, ""),
    Comparison("a", "=", DATACENTER, ""),
]


def contents(table):
    columns = (
        table.attribute(RACK.key),
        table.label(HOST),
        table.label(ZONE),
        table.attributes((DATACENTER.key, RACK.key)),
    )
    filters = [*eligibility.state_filters(table), *eligibility.taint_filters(table, Shape())]
    return (
        table.nodes,
        table.row_of,
        [(column.codes.tolist(), column.values, column.code_of) for column in columns],
        [(rule.text, rule.passes.tolist()) for rule in filters],
        [eligibility.comparison_mask(table, rule).tolist() for rule in RULES],
        table.allocatable("cpu").tolist(),
        table.used("cpu").tolist(),
        table.cached("names", lambda: [each.name for each in table.nodes if each.available]),
    )


@pytest.mark.parametrize("most_changes", [1, 4, 300])
def test_a_table_that_has_followed_changes_equals_a_new_one(most_changes):
    rng, snapshot = Random(most_changes), cluster()
    for step in range(150 // most_changes + 3):
        for _ in range(rng.randint(1, most_changes)):
            name, chance = f"n{rng.randrange(6 + most_changes)}", rng.random()
            if chance < 0.4:
                snapshot.put(random_node(rng, name))
            elif chance < 0.7:
                snapshot.remove("Node", "", name)
            elif chance < 0.85:
                snapshot.put(node_label(name, labels={"rack": rng.choice("abc")}, availability="pause"))
            else:
                snapshot.put(foreign_pod(f"pod-{rng.randrange(9)}", name, cpu="1"))
        assert contents(snapshot.table) == contents(NodeTable(snapshot.nodes.values(), snapshot.pods.used)), step


@pytest.mark.parametrize("name", ["b", "new"])
def test_a_change_reads_only_the_node_that_changed(name):
    snapshot, read = cluster(node("a"), node("b"), node("c")), []
    snapshot.table.column("names", lambda each: read.append(each.name))
    snapshot.put(node(name, labels={"rack": "r1"}))
    assert len(snapshot.table.column("names", repr).codes) == len(snapshot.nodes)
    assert read == ["a", "b", "c", name]


def test_a_filter_is_kept_when_another_label_changes_and_the_earlier_table_stays_as_it_was():
    snapshot = cluster(node("a", labels={"rack": "r1"}), node("b"))
    first = snapshot.table
    mask = eligibility.comparison_mask(first, RULES[0])
    snapshot.put(node("b", labels={"team": "web"}))
    assert eligibility.comparison_mask(snapshot.table, RULES[0]) is mask
    snapshot.put(node("b", labels={"rack": "r1"}))
    assert eligibility.comparison_mask(snapshot.table, RULES[0]).tolist() == [True, True]
    assert eligibility.comparison_mask(first, RULES[0]).tolist() == [True, False]
