from collections import Counter

import pytest

from tests.support.objects import node, service, template
from tests.unit.scheduler.cases import (
    batch,
    cluster,
    record,
    verdict,
)


def started(workload, names="abc", **behavior):
    world = cluster(names)
    world.behave("task:1", **behavior)
    world.apply(workload)
    return world


def runs(world):
    return Counter(pod.record.slot for pod in world.kubelets.started)


def test_each_index_runs_once_and_the_job_is_complete():
    world = started(batch(20), exits_after=5)
    assert verdict(world, "Complete", "task") == ("False", "Running")
    world.settle()
    assert runs(world) == dict.fromkeys(range(20), 1)
    assert verdict(world, "Complete", "task") == ("True", "Complete")
    assert world.status("task")["groups"][0]["progress"]["completed"] == "0-19"
    assert [pod.has_finalizer for pod in world.pods("task", ended=True)] == [False] * 5


def test_max_concurrent_limits_how_many_run_at_a_time():
    world = started(
        service("task", 7, mode="replicated-job", maxConcurrent=2, template=template("task:1")), exits_after=5
    )
    at_once = record(world, lambda: len(world.pods("task")))
    world.settle()
    assert (max(at_once), runs(world)) == (2, dict.fromkeys(range(7), 1))


@pytest.mark.parametrize("seen", [True, False])
def test_a_success_does_not_run_again_when_its_pod_is_deleted_while_the_operator_is_down(seen):
    world = started(batch(3))
    world.advance(5)
    done = world.pods("task")[:2]
    for pod in done * seen:
        world.exit(pod, 0)
    with world.operator_down():
        for pod in done:
            if not seen:
                world.exit(pod, 0)
            world.delete_pod(pod)
    world.settle()
    assert runs(world) == {0: 1, 1: 1, 2: 1}
    assert (world.status("task")["groups"][0]["completed"], len(world.pods("task", ended=True))) == (2, 1)


@pytest.mark.parametrize("stops_in", [0, 5])
def test_a_pod_that_exits_with_0_because_it_was_deleted_is_no_success(stops_in):
    world = started(batch(1), stops_in=stops_in)
    world.advance(5)
    with world.operator_down():
        world.delete_pod(world.pods("task")[0])
        world.advance(60)
    world.settle()
    assert (runs(world), verdict(world, "Complete", "task")) == ({0: 2}, ("False", "Running"))


def test_a_failure_is_not_tried_again_unless_the_spec_says_so():
    world = started(batch(1), exits_after=5, exit_code=1)
    world.settle()
    world.delete_pod(world.pods("task", ended=True)[0])
    world.settle()
    assert (runs(world), verdict(world, "Complete", "task")) == ({0: 1}, ("False", "Failed"))


def test_restarts_come_first_then_reschedules_on_another_node():
    world = started(batch(1, restart={"attempts": 3}, reschedule={"attempts": 1}), exits_after=5, exit_code=1)
    world.settle()
    assert [(pod.node, pod.exits) for pod in world.pods("task", ended=True)] == [("a", 4), ("b", 4)]
    assert world.condition("Complete", "task")["message"] == "0 of 1 completed, 1 failed"


def test_deleting_a_failed_pod_does_not_give_its_attempts_back():
    world = started(batch(1, reschedule={"attempts": 1}), exits_after=5, exit_code=1)
    for _ in range(30):
        world.advance(1)
        for pod in world.pods("task", ended=True):
            if pod.finished:
                world.delete_pod(pod)
    assert (runs(world), world.pods("task", ended=True)) == ({0: 2}, [])


def test_a_higher_count_runs_only_the_new_indexes_and_a_new_template_runs_all():
    world = started(batch(2), exits_after=5)
    world.settle()
    world.apply(batch(3))
    world.settle()
    assert runs(world) == {0: 1, 1: 1, 2: 1}
    world.apply(batch(3, "task:2"))
    assert world.images("task") == {"task:2": 3}


def test_a_failed_index_that_is_scaled_away_no_longer_counts():
    world = started(batch(2))
    world.advance(5)
    for pod, code in zip(world.pods("task"), (0, 1), strict=True):
        world.exit(pod, code)
    world.apply(batch(1))
    assert verdict(world, "Complete", "task") == ("True", "Complete")


def test_stopping_keeps_the_results_and_interrupted_work_runs_again():
    world = started(batch(2))
    world.advance(5)
    world.exit(world.pods("task")[0], 0)
    world.edit("task", stop=True)
    world.settle()
    world.edit("task", stop=None)
    world.settle()
    assert runs(world) == {0: 1, 1: 2}


def test_sysbatch_runs_once_on_each_node_also_one_that_joins_or_takes_an_old_name():
    world = started(batch(type="sysbatch"), "ab", exits_after=5)
    world.settle()
    world.node_down("a")
    world.node_up("a")
    world.apply(node("c"))
    world.remove_node("b")
    reborn = node("b")
    reborn["metadata"]["uid"] = "another"
    world.apply(reborn)
    world.settle()
    assert (runs(world), verdict(world, "Complete", "task")) == ({"a": 1, "b": 2, "c": 1}, ("True", "Complete"))


def test_work_on_a_lost_node_runs_again_without_spending_an_attempt():
    world = started(batch(1), exits_after=100)
    world.advance(5)
    world.node_down("a")
    world.settle()
    world.node_up("a")
    world.settle()
    assert verdict(world, "Complete", "task") == ("True", "Complete")
    assert [pod.node for pod in world.pods("task", ended=True)] == ["b"]


def test_ready_tells_of_a_failure_while_the_other_indexes_run():
    world = cluster()
    world.apply(batch(2))
    world.settle()
    world.exit(world.pods("task")[0], 1)
    assert world.condition("Ready", "task")["message"] == "1 of 2 pods ready, 1 failed"
