import pytest

from tests.support.objects import service, template
from tests.unit.scheduler.cases import (
    V1,
    cluster,
    names_of,
    ready,
    reasons,
    state,
    warnings,
    web,
)


def waits(world, failures):
    """How long each of that many failures in a row goes without a successor."""
    seconds = []
    for _ in range(failures):
        world.end(world.pods()[0])
        seconds.append(world.run_until(world.pods))
    return seconds


def test_the_kubelet_restarts_in_place_until_the_attempts_are_spent_and_then_the_pod_moves():
    world = web(1)
    [pod] = world.pods()
    for _ in range(2):
        world.exit(pod)
        world.settle()
        assert names_of(world) == {pod.name}
    world.exit(pod)
    assert world.run_until(world.pods) == 30
    assert [(p.node, p.phase) for p in world.pods(ended=True)] == [("a", "Failed"), ("b", "Pending")]
    assert reasons(world).count("PodFailed") == 1


@pytest.mark.parametrize(("restart", "gap"), [({"attempts": 1, "interval": "1m"}, 61), ({"mode": "delay"}, 20)])
def test_exits_further_apart_than_the_interval_or_in_delay_mode_never_fail_a_pod(restart, gap):
    world = web(1, restart=restart)
    before = names_of(world)
    for _ in range(6):
        world.exit(world.pods()[0])
        world.advance(gap)
    assert names_of(world) == before


def test_exits_of_long_ago_do_not_fail_a_pod_when_the_mode_changes():
    world = web(1, restart={"mode": "delay"})
    for _ in range(5):
        world.exit(world.pods()[0])
        world.advance(3600)
    world.edit(restart={"mode": "fail"})
    assert ready(world) == 1


@pytest.mark.parametrize(
    ("function", "expected"),
    [("constant", [10] * 6), ("exponential", [10, 20, 40, 60, 60, 60]), ("fibonacci", [10, 10, 20, 30, 50, 60])],
)
def test_the_delay_grows_by_its_function_up_to_max_delay(function, expected):
    world = web(1, reschedule={"delay": "10s", "delayFunction": function, "maxDelay": "1m"})
    assert waits(world, 6) == expected


def test_a_pod_that_outlives_max_delay_starts_the_delays_afresh():
    world = web(1, reschedule={"maxDelay": "5m"})
    waits(world, 3)
    world.advance(301)
    assert waits(world, 1) == [30]


def test_spent_attempts_are_reported_and_come_back_with_the_interval():
    world = web(1, reschedule={"attempts": 2, "interval": "10m", "delayFunction": "constant"})
    waits(world, 2)
    world.end(world.pods()[0])
    assert "reschedule attempts of 1 pod are spent" in warnings(world)
    assert world.run_until(world.pods) == 540


def test_with_one_node_a_failed_pod_is_replaced_there():
    world = web(1, "a")
    waits(world, 2)
    assert world.nodes_of() == {"a": 1}


def test_a_service_that_exits_with_0_has_failed():
    world = web(1, template=template(restartPolicy="OnFailure"))
    world.exit(world.pods()[0], 0)
    assert world.run_until(world.pods) == 30


def test_a_pod_that_is_deleted_or_evicted_is_replaced_at_once_and_spends_no_attempt():
    world = web(1, reschedule={"attempts": 0})
    for _ in range(3):
        world.delete_pod(world.pods()[0])
        assert len(world.pods()) == 1
        world.settle()


def test_a_pod_that_the_kubelet_refuses_backs_off_goes_elsewhere_and_leaves_few_behind():
    world = cluster("ab")
    world.apply(service(reschedule={"attempts": 0}))
    nodes, delays = [], []
    for _ in range(9):
        nodes.append(world.pods()[0].node)
        world.end(world.pods()[0], reason="OutOfcpu")
        delays.append(world.run_until(world.pods))
    world.settle()
    assert ("".join(nodes), delays) == ("ababababa", [1, 2, 4, 8, 16, 30, 30, 30, 30])
    assert (len(world.pods(ended=True)), state(world)) == (6, "successful")


def test_a_failed_slot_does_not_escape_its_delay_through_an_index_that_was_scaled_away():
    world = web()
    world.behave(V1, stops_in=600)
    world.set_ready(world.pods()[0], False)
    world.edit(replicas=2)
    world.end(world.pods()[0])
    assert world.run_until(lambda: len(world.pods()) == 2) == 30
