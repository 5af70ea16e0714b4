import pytest

from tests.support.objects import node, node_label, service, template
from tests.support.world import World
from tests.unit.scheduler.cases import (
    V1,
    V2,
    batch,
    names_of,
    ready,
    record,
    release,
    running,
    state,
    verdict,
    zoned,
)


def agent(**spec):
    return running(service(mode="global", **spec))


def test_per_node_work_follows_nodes_as_they_join_and_go():
    world = agent()
    world.apply(node("d"))
    world.remove_node("a")
    world.settle()
    assert world.nodes_of() == {"b": 1, "c": 1, "d": 1}


@pytest.mark.parametrize(("order", "fewest", "most"), [("stop-first", 2, 3), ("start-first", 3, 4)])
def test_a_per_node_update_goes_node_by_node(order, fewest, most):
    world = agent(update={"order": order})
    serving = record(world, lambda: ready(world))
    release(world)
    world.settle()
    assert (world.images(), min(serving), max(serving)) == ({V2: 3}, fewest, most)


def test_per_node_canaries_replace_old_pods_no_faster_than_max_parallel():
    world = agent(update={"canary": 2})
    serving = record(world, lambda: ready(world))
    release(world)
    world.settle()
    assert (world.images(), min(serving)) == ({V1: 1, V2: 2}, 2)
    world.fail()
    world.settle()
    assert world.images() == {V1: 3}


@pytest.mark.parametrize("old_rule", ["node.labels.zone!=z", "node.labels.zone!=c"])
def test_a_per_node_canary_goes_to_a_node_that_the_new_rules_allow(old_rule):
    world = agent(update={"canary": 1}, placement={"constraints": [old_rule]})
    release(world, placement={"constraints": ["node.labels.zone==c"]})
    world.settle()
    assert [(world.image(pod), pod.node) for pod in world.pods()] == [(V1, "a"), (V1, "b"), (V2, "c")]
    world.promote()
    world.settle()
    assert world.nodes_of() == {"c": 1}


@pytest.mark.parametrize(
    "closed", [node_label("a", availability="pause"), zoned("a", "a", taints=[{"key": "full", "effect": "NoSchedule"}])]
)
def test_a_pod_on_a_closed_node_stays_and_is_updated_when_the_node_opens(closed):
    world = agent()
    world.apply(closed)
    release(world)
    world.settle()
    assert (world.images(), state(world)) == ({V1: 1, V2: 2}, "successful")
    world.apply(node_label("a"), zoned("a", "a"))
    world.settle()
    assert world.images() == {V2: 3}


def test_dropping_a_toleration_takes_the_pod_off_the_tainted_node():
    world = World(node("a", taints=[{"key": "gpu", "effect": "NoSchedule"}]), node("b"))
    world.apply(service(mode="global", template=template(tolerations=[{"key": "gpu", "operator": "Exists"}])))
    world.settle()
    release(world)
    world.settle()
    assert world.nodes_of() == {"b": 1}


def test_a_node_paused_in_the_middle_of_a_hand_over_is_not_left_with_two_pods():
    world = agent(update={"order": "start-first"})
    release(world)
    world.apply(node_label("a", availability="pause"))
    world.settle()
    assert world.images() == {V2: 3}


def test_a_per_node_pod_on_a_node_that_is_down_is_not_lost():
    world = agent()
    before = names_of(world)
    world.node_down("a")
    world.advance(3600)
    world.node_up("a")
    assert names_of(world) == before


def test_closing_the_node_of_a_canary_does_not_take_its_only_pod_away():
    world = agent(update={"canary": 1})
    release(world)
    world.settle()
    [canary] = world.pods(image=V2)
    before = names_of(world)
    world.apply(node_label(canary.node, availability="pause"))
    world.settle()
    assert (names_of(world), verdict(world)) == (before, ("False", "AwaitingPromotion"))
    world.promote()
    world.settle()
    assert (world.images(), state(world)) == ({V2: 3}, "successful")


def test_a_per_node_canary_is_the_last_to_leave_a_draining_node():
    world = agent(update={"canary": 1})
    release(world)
    world.apply(batch(1, constraints=[{"attribute": "${meta.zone}", "value": "a"}]))
    world.settle()
    world.drain("a")
    world.advance(60)
    assert [pod.node for pod in world.pods(image=V2)] == ["a"]
    world.exit(world.pods("task")[0], 0)
    world.settle()
    assert (world.nodes_of(), world.images()) == ({"b": 1, "c": 1}, {V1: 1, V2: 1})


def test_a_canary_takes_the_place_of_a_pod_that_is_not_ready_before_that_of_one_that_serves():
    world = agent(update={"canary": 1})
    world.set_ready(world.pods()[-1], False)
    serving = record(world, lambda: ready(world))
    release(world)
    world.settle()
    assert (min(serving), [pod.node for pod in world.pods(image=V2)]) == (2, ["c"])
