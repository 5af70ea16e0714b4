import pytest

from tests.support.objects import job, node, service, template
from tests.support.world import World
from tests.unit.scheduler.cases import (
    V1,
    V2,
    batch,
    cluster,
    names_of,
    ready,
    reasons,
    record,
    release,
    running,
    verdict,
    warnings,
    web,
    zoned,
)


def all_on_a(replicas=3, **spec):
    world = web(replicas, "a", **spec)
    world.apply(zoned("b", "b"), zoned("c", "c"))
    return world


@pytest.mark.parametrize("max_parallel", [1, 2])
def test_a_drain_moves_pods_at_the_pace_of_migrate_with_the_replacement_healthy_first(max_parallel):
    world = all_on_a(4, migrate={"maxParallel": max_parallel, "minHealthyTime": "20s"})
    serving, alive = record(world, lambda: ready(world)), record(world, lambda: len(world.pods()))
    world.drain("a")
    assert world.run_until(world.stops) == 22
    world.settle()
    assert (min(serving), max(alive), world.nodes_of()) == (4, 4 + max_parallel, {"b": 2, "c": 2})
    assert all(stop.evict and stop.successor for stop in world.stops())
    assert world.status()["version"] == 1


def test_a_disruption_budget_holds_until_the_deadline():
    world = all_on_a()
    world.refuses_eviction = lambda pod: True
    world.drain("a", deadline="10m")
    world.advance(599)
    assert (world.nodes_of()["a"], len(world.pods())) == (3, 4)
    world.advance(1)
    assert (world.nodes_of()["a"], len(world.pods())) == (0, 3)


def test_with_nowhere_to_go_pods_stay_until_the_deadline_and_the_status_says_why():
    world = web(2, "a")
    world.drain("a", deadline="10m")
    world.advance(599)
    assert (ready(world), verdict(world, "Placed")) == (2, ("False", "Blocked"))
    world.settle()
    assert world.nodes_of() == {"": 2}


def test_calling_a_drain_off_withdraws_the_replacement_that_waits():
    world = web(2, "a")
    before = names_of(world)
    world.drain("a")
    world.activate("a")
    world.settle()
    assert names_of(world) == before


def test_where_a_cap_forbids_both_copies_the_old_pod_is_evicted_first():
    world = World(zoned("a", "one"), zoned("b", "one"))
    world.apply(job(constraints=[{"attribute": "${meta.zone}", "operator": "distinct_property"}]))
    world.settle()
    world.drain("a")
    world.advance(5)
    assert (world.nodes_of(), world.stops()[0].evict, "StoppedFirst" in reasons(world)) == ({"b": 1}, True, True)


def test_a_replacement_that_never_turns_healthy_is_reported_and_the_old_pod_stays():
    world = all_on_a(2)
    world.behave(V1, ready=False)
    world.drain("a")
    world.advance(301)
    assert (ready(world), len(world.pods())) == (2, 4)
    assert "was not healthy within 5m" in warnings(world)


def test_a_slot_whose_attempts_are_spent_does_not_hold_a_drain_up():
    world = all_on_a(reschedule={"attempts": 0})
    world.end(world.pods()[0])
    world.drain("a")
    world.advance(60)
    assert world.nodes_of() == {"b": 1, "c": 1}


def test_a_drain_during_a_canary_moves_each_pod_as_its_own_version():
    world = web(2, "a", update={"canary": 1})
    release(world)
    world.settle()
    world.apply(node("b"))
    world.drain("a")
    world.advance(60)
    assert (world.images(), world.nodes_of()) == ({V1: 2, V2: 1}, {"b": 3})


def test_system_pods_stop_only_when_the_others_are_really_gone():
    world = web(1, "ab")
    world.behave(V1, stops_in=60)
    world.apply(service("agent", mode="global", template=template("agent:1")))
    world.settle()
    world.drain("a", deadline="10m")
    assert world.run_until(world.stops) == 12
    assert world.run_until(lambda: world.stops("agent")) == 60
    world.activate("a")
    world.settle()
    assert (world.nodes_of("agent"), world.nodes_of()) == ({"a": 1, "b": 1}, {"b": 1})


def test_system_pods_outlast_per_node_work_that_runs_to_completion():
    world = running(service("agent", mode="global"), "a")
    world.behave("task:1", exits_after=100)
    world.apply(batch(type="sysbatch"))
    world.drain("a")
    assert world.run_until(lambda: world.stops("agent")) == 101


def test_ignore_system_jobs_leaves_them_past_the_deadline():
    world = running(service(mode="global"))
    world.drain("a", deadline="1m", ignoreSystemJobs=True)
    world.advance(3600)
    assert not world.stops()


def test_batch_work_may_finish_before_the_deadline():
    world = cluster("ab")
    world.behave("task:1", exits_after=300)
    world.apply(batch(1))
    world.drain("a")
    world.settle()
    assert (world.stops("task"), verdict(world, "Complete", "task")) == ([], ("True", "Complete"))


@pytest.mark.parametrize("spare", [True, False])
def test_batch_work_cut_off_by_the_deadline_is_no_success_and_runs_again_once_it_has_stopped(spare):
    world = cluster("ab" if spare else "a")
    world.behave("task:1", exits_after=300, stops_in=20)
    world.apply(batch(1))
    copies = record(world, lambda: sum(pod.holds_room for pod in world.pods("task", ended=True)))
    world.drain("a", deadline="10s")
    world.advance(100)
    assert world.status("task")["groups"][0]["completed"] == 0
    world.apply(zoned("b", "b"))
    world.settle()
    assert ([pod.node for pod in world.kubelets.started], max(copies)) == (["a", "b"], 1)
    assert verdict(world, "Complete", "task") == ("True", "Complete")


@pytest.mark.parametrize("auto_revert", [False, True])
def test_a_bad_release_during_a_drain_does_not_keep_the_stable_version_from_moving(auto_revert):
    world = web(1, "ab", update={"order": "start-first", "autoRevert": auto_revert})
    world.behave(V2, ready=False)
    serving = record(world, lambda: ready(world))
    release(world)
    world.drain("a")
    world.settle()
    assert (world.images(), world.nodes_of(), min(serving)) == ({V1: 1}, {"b": 1}, 1)


def test_a_revert_replaces_a_bad_pod_that_a_drain_is_moving():
    world = web(1, "ab", update={"autoRevert": True})
    world.behave(V2, ready=False)
    release(world)
    world.advance(40)
    world.drain("a")
    world.settle()
    assert (world.images(), ready(world), world.deployment()["state"]) == ({V1: 1}, 1, "successful")
