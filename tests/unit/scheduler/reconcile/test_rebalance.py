import pytest

from stowage.api import names
from tests.support.objects import foreign_pod, group, job, node, node_label, service, template
from tests.support.world import World
from tests.unit.scheduler.cases import (
    V1,
    V2,
    cluster,
    quota,
    ready,
    record,
    release,
    running,
    warnings,
    web,
    with_claims,
    zoned,
)

BY_ZONE = {"preferences": [{"spread": "node.labels.zone"}]}
TAINT = [{"key": "closed", "effect": "NoSchedule"}]


def one_pass(world):
    """How many pods it moves."""
    token, before = f"pass-{len(world.plans)}", len(world.stops())
    world.edit(annotations={names.REBALANCE_ANNOTATION: token})
    world.run_until(lambda: world.status()["rebalanced"] == token)
    return len(world.stops()) - before


def test_a_zone_that_cannot_be_entered_causes_no_move_and_once_it_opens_exactly_one():
    world = World(
        zoned("a", "a"), zoned("b", "b"), zoned("c", "c", taints=TAINT), service(replicas=4, placement=BY_ZONE)
    )
    world.settle()
    assert [one_pass(world) for _ in range(10)] == [0] * 10
    world.apply(zoned("c", "c"))
    world.settle()
    assert not world.stops()
    assert [one_pass(world) for _ in range(3)] == [1, 0, 0]
    assert sorted(world.nodes_of().values()) == [1, 1, 2]


@pytest.mark.parametrize("max_parallel", [1, 3])
def test_moves_are_the_fewest_paced_by_migrate_and_start_the_replacement_first(max_parallel):
    world = web(9, "a", migrate={"maxParallel": max_parallel})
    world.apply(node("b"), node("c"))
    serving, alive = record(world, lambda: ready(world)), record(world, lambda: len(world.pods()))
    assert (one_pass(world), one_pass(world)) == (6, 0)
    assert (min(serving), max(alive), world.nodes_of()) == (9, 9 + max_parallel, {"a": 3, "b": 3, "c": 3})
    assert all(stop.evict and stop.successor for stop in world.stops())


def test_auto_rebalances_when_a_node_joins():
    world = web(4, "a", rebalance="auto")
    world.apply(node("b"))
    world.settle()
    assert world.nodes_of() == {"a": 2, "b": 2}


def test_percent_targets_are_restored():
    spread = {"attribute": "${meta.zone}", "targets": [{"value": "a", "percent": 70}, {"value": "b", "percent": 30}]}
    world = running(job("web", group(count=10), spreads=[spread]), "a")
    world.apply(zoned("b", "b"))
    assert (one_pass(world), world.nodes_of()) == (3, {"a": 7, "b": 3})


def test_a_nested_preference_is_balanced_only_within_the_one_above():
    def racked(name):
        return node(name, labels={"zone": name[0], "rack": name})

    nested = {"preferences": [{"spread": "node.labels.zone"}, {"spread": "node.labels.rack"}]}
    world = World(racked("a1"), racked("b1"), service(replicas=5, placement=nested))
    world.settle()
    world.apply(racked("b2"))
    assert (one_pass(world), world.nodes_of()) == (1, {"a1": 3, "b1": 1, "b2": 1})


def test_a_packed_job_without_spreads_stays_packed():
    world = running(job("web", group(count=4)))
    assert one_pass(world) == 0


def test_a_misplaced_pod_moves():
    world = running(
        job("web", group(count=2), constraints=[{"attribute": "${meta.zone}", "operator": "!=", "value": "z"}])
    )
    world.apply(node_label("a", labels={"zone": "z"}))
    assert (one_pass(world), world.nodes_of(), world.status()["groups"][0]["misplaced"]) == (2, {"b": 2}, 0)


@pytest.mark.parametrize(
    "obstacle",
    [
        foreign_pod("big", "b", cpu="4"),
        quota(pods="4") | {"status": {"used": {"pods": "4"}}},
        node("b", taints=[{"key": "spot", "effect": "PreferNoSchedule"}]),
    ],
)
def test_nothing_moves_unless_the_replacement_can_start_beside_it(obstacle):
    world = web(4, "a")
    world.apply(node("b"), obstacle)
    assert (one_pass(world), world.nodes_of()) == (0, {"a": 4})


def test_a_pass_goes_on_with_the_quota_that_a_stopping_pod_gives_back():
    world = cluster("a")
    world.behave(V1, stops_in=20)
    world.apply(quota(pods="7"), service(replicas=6))
    world.settle()
    world.apply(node("b"))
    assert (one_pass(world), world.nodes_of()) == (3, {"a": 3, "b": 3})
    assert not any(plan.warnings for _, plan in world.plans[-3:])


def test_a_pass_goes_on_with_the_room_that_a_stopping_pod_gives_back():
    world = World(node("a", cpu="1"), node("b", cpu="2"))
    world.behave(V1, stops_in=20)
    rule = [{"attribute": "${meta.not}", "operator": "!=", "value": "one"}]
    one = group("one", 1, template=template(cpu="1"), constraints=rule)
    world.apply(job("web", one, group("two", 2, template=template(cpu="1")), avoidColocation=True))
    world.settle()
    assert {pod.node for pod in world.pods(group="two")} == {"b"}
    world.apply(node("c", cpu="1"), node_label("a", labels={"not": "one"}))
    assert (one_pass(world), one_pass(world), world.nodes_of()) == (2, 0, {"a": 1, "b": 1, "c": 1})


def test_a_pod_that_never_stops_does_not_hold_the_pass_up_for_good():
    world = cluster("a")
    world.behave(V1, stops_in=None)
    world.apply(service(replicas=2))
    world.settle()
    world.apply(node("b"))
    assert one_pass(world) == 1


def test_a_pass_says_when_a_full_quota_keeps_pods_from_moving():
    world = web(4, "a")
    world.apply(quota(pods="4") | {"status": {"used": {"pods": "4"}}})
    assert (one_pass(world), "quota" in world.events()[-1].message) == (0, False)
    world.apply(node("b"))
    assert one_pass(world) == 0
    assert "no replacement can start: over quota (quota team lacks 1 of pods)" in warnings(world)


def test_a_pass_after_a_failed_deployment_says_why_nothing_moves():
    world = web(4, "a", update={"canary": 1})
    world.behave(V2, ready=False)
    release(world)
    world.settle()
    world.apply(node("b"))
    assert one_pass(world) == 0
    assert "nothing moves while the deployment has failed" in warnings(world)


def test_a_disruption_budget_holds_the_pass_up():
    world = web(4, "a")
    world.refuses_eviction = lambda pod: True
    world.apply(node("b"))
    world.edit(annotations={names.REBALANCE_ANNOTATION: "now"})
    world.settle()
    assert (world.nodes_of(), world.status()["rebalanced"]) == ({"a": 4, "b": 1}, None)
    world.refuses_eviction = lambda pod: False
    world.react()
    world.settle()
    assert (world.nodes_of(), world.status()["rebalanced"]) == ({"a": 2, "b": 2}, "now")


def test_a_replacement_that_stays_unready_stops_further_moves():
    world = web(6, "a", rebalance="auto")
    world.behave(V1, ready=False)
    world.apply(node("b"))
    world.settle()
    assert (ready(world), len(world.pods())) == (6, 7)


def test_auto_does_not_keep_sending_pods_to_a_node_where_they_fail():
    world = web(4, "a", rebalance="auto")
    world.apply(node("b"))
    for _ in range(20):
        for pod in world.pods():
            if pod.node == "b":
                world.end(pod)
        world.advance(5)
    world.settle()
    assert (world.nodes_of(), world.stops()) == ({"a": 4}, [])


def test_a_pass_waits_for_a_rollout():
    world = web(4, "a", update={"canary": 1})
    release(world)
    world.apply(node("b"))
    world.edit(annotations={names.REBALANCE_ANNOTATION: "now"})
    world.settle()
    assert (world.stops(), world.status()["rebalanced"]) == ([], None)
    world.promote()
    world.settle()
    assert (world.nodes_of(), world.status()["rebalanced"]) == ({"a": 2, "b": 2}, "now")


def test_single_writers_are_not_moved_and_the_event_says_so():
    world = cluster("a")
    world.apply(service(replicas=2, **with_claims(world)))
    world.settle()
    world.apply(node("b"))
    assert one_pass(world) == 0
    assert "single-writer claim are not rebalanced" in world.events()[-1].message


def test_a_pass_over_per_node_work_is_done_at_once():
    assert one_pass(running(service(mode="global"))) == 0
