"""The warning that all replicas of a group run on one node."""

from tests.support.objects import node
from tests.support.placing import app, cluster, per_node, plan_for


def test_replicas_packed_on_one_of_two_nodes_draw_a_warning():
    plan = plan_for(cluster(node("a"), node("b")), app(6))

    [shared] = per_node(plan)
    assert plan.warnings == [f"group app: all 6 replicas share node {shared}"]


def test_replicas_on_the_only_node_draw_none():
    plan = plan_for(cluster(node("a")), app(2))

    assert (per_node(plan), plan.warnings) == ({"a": 2}, [])
