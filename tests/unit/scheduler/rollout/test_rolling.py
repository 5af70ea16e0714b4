import pytest

from stowage.whatif.preview import preview
from tests.support.objects import service, template
from tests.unit.scheduler.cases import (
    V1,
    V2,
    V3,
    cluster,
    names_of,
    quota,
    ready,
    reasons,
    record,
    release,
    state,
    verdict,
    web,
    with_host_port,
)


def test_the_first_version_starts_all_pods_at_once_without_a_canary():
    world = cluster()
    world.apply(service(replicas=5, update={"canary": 1}))
    assert [pod.canary for pod in world.pods()] == [False] * 5
    assert verdict(world) == ("False", "Deploying")
    world.settle()
    assert (verdict(world), world.revisions()[0].rollout.stable) == (("True", "Ready"), True)


@pytest.mark.parametrize(("max_parallel", "fewest_ready"), [(1, 4), (2, 3), (0, 0)])
def test_stop_first_takes_away_max_parallel_pods_and_never_runs_two_in_a_slot(max_parallel, fewest_ready):
    world = web(5, update={"maxParallel": max_parallel})
    serving, existing = record(world, lambda: ready(world)), record(world, lambda: len(world.pods(ended=True)))
    release(world)
    world.settle()
    assert (min(serving), max(existing)) == (fewest_ready, 5)
    assert (world.images(), state(world)) == ({V2: 5}, "successful")


def test_start_first_stops_a_pod_only_when_its_successor_is_healthy():
    world = web(update={"order": "start-first"})
    serving, alive = record(world, lambda: ready(world)), record(world, lambda: len(world.pods()))
    release(world)
    assert world.run_until(world.stops) == 12
    world.settle()
    assert (min(serving), max(alive)) == (3, 4)
    assert {stop.successor for stop in world.stops()} == names_of(world)


def test_the_window_slides_past_a_slow_pod():
    world = web(5, update={"maxParallel": 2})
    release(world)
    world.advance(2)
    world.set_ready(world.pods(image=V2)[0], False)
    world.advance(100)
    assert (world.images(), world.deployment()["healthy"], state(world)) == ({V2: 5}, 4, "running")


def test_a_restart_begins_min_healthy_time_again():
    world = web(1)
    release(world)
    world.advance(8)
    world.exit(world.pods()[0], restarts_in=1)
    assert world.run_until(lambda: state(world) == "successful") == 12


def test_task_states_goes_by_running_containers_and_not_by_probes():
    world = web(update={"healthCheck": "task_states"})
    world.behave(V2, ready=False)
    release(world)
    world.settle()
    assert (world.images(), state(world)) == ({V2: 3}, "successful")


def test_under_task_states_a_pod_that_restarts_gets_its_deadline_anew():
    world = web(1, update={"healthCheck": "task_states", "canary": 1})
    world.behave(V2, ready=False)
    release(world)
    world.advance(1000)
    world.exit(world.pods(image=V2)[0])
    world.settle()
    assert verdict(world) == ("False", "AwaitingPromotion")


def test_delay_is_waited_between_pods_and_is_no_lack_of_progress():
    world = web(2, update={"delay": "15m"})
    release(world)
    assert world.run_until(lambda: len(world.stops()) == 2) == 13 + 900
    world.settle()
    assert state(world) == "successful"


def test_a_pod_that_misses_its_healthy_deadline_fails_the_deployment_and_the_rest_stay():
    world = web(update={"healthyDeadline": "1m"})
    world.behave(V2, ready=False)
    release(world)
    assert world.run_until(lambda: state(world) == "failed") == 61
    world.settle()
    assert world.images() == {V1: 2, V2: 1}
    assert "was not healthy within 1m" in world.deployment()["message"]
    assert (world.deployment()["unhealthy"], verdict(world)) == (1, ("False", "DeploymentFailed"))


def test_a_failed_deployment_keeps_the_count_with_the_stable_version():
    world = web()
    world.behave(V2, ready=False)
    release(world)
    world.settle()
    world.delete_pod(world.pods(image=V2)[0])
    world.edit(replicas=4)
    world.settle()
    assert world.images() == {V1: 4}


def test_a_failed_deployment_does_not_withdraw_a_new_pod_that_alone_serves_its_slot():
    world = web(2, update={"order": "start-first", "maxParallel": 2})
    release(world)
    world.advance(2)
    world.set_ready(world.pods(image=V1)[0], False)
    world.end(world.pods(image=V2)[1])
    assert (state(world), ready(world)) == ("failed", 2)


def test_a_version_that_turns_healthy_after_it_failed_is_the_one_that_is_kept_running():
    world = web(1)
    world.behave(V2, starts_in=400)
    release(world)
    world.settle()
    assert (state(world), verdict(world)) == ("failed", ("True", "Ready"))
    world.delete_pod(world.pods()[0])
    assert world.images() == {V2: 1}


@pytest.mark.parametrize(("failures", "outcome"), [(1, "successful"), (2, "failed")])
def test_max_failure_ratio_allows_that_share_of_failures(failures, outcome):
    world = web(4, update={"maxFailureRatio": 0.25})
    release(world)
    for index in range(failures):
        world.run_until(lambda index=index: any(p.record.index == index for p in world.pods(image=V2)))
        world.end(world.pods(image=V2)[-1])
    world.settle()
    assert state(world) == outcome


def test_a_pause_replaces_nothing_more_and_stops_the_deadlines():
    world = web(update={"healthyDeadline": "1m", "progressDeadline": "2m"})
    world.behave(V2, ready=False)
    release(world)
    world.advance(31)
    world.pause()
    world.advance(3600)
    assert (state(world), verdict(world)) == ("paused", ("False", "Paused"))
    assert not world.deployment()["pausedByOperator"]
    world.resume()
    assert world.run_until(lambda: state(world) == "failed") == 30


def test_a_resumed_rollout_goes_on():
    world = web()
    release(world)
    world.pause()
    world.settle()
    assert world.images() == {V1: 2, V2: 1}
    world.resume()
    world.settle()
    assert state(world) == "successful"


def test_deleting_the_deployment_of_a_paused_rollout_does_not_resume_it():
    world = web()
    release(world)
    world.pause()
    world.remove("Deployment", world.status()["deployment"])
    world.settle()
    assert state(world) == "paused"


def test_a_deadline_survives_a_restart_of_the_operator():
    world = web()
    world.behave(V2, ready=False)
    release(world)
    world.advance(100)
    with world.operator_down():
        world.advance(100)
    assert world.run_until(lambda: state(world) == "failed") == 101


def test_a_long_absence_of_the_operator_does_not_fail_a_good_rollout():
    world = web(update={"autoRevert": True})
    release(world)
    with world.operator_down():
        world.advance(3600)
    world.settle()
    assert world.images() == {V2: 3}


def test_a_newer_version_cancels_the_running_deployment_and_first_replaces_what_is_broken():
    world = web()
    world.behave(V2, ready=False)
    release(world)
    world.advance(30)
    serving = record(world, lambda: ready(world))
    release(world, V3)
    world.settle()
    assert (state(world, 2), state(world, 3), world.images(), min(serving)) == ("cancelled", "successful", {V3: 3}, 2)


def test_a_version_that_arrives_while_a_slot_is_empty_takes_no_second_pod_away():
    world = web()
    serving = record(world, lambda: ready(world))
    release(world)
    with world.operator_down():
        world.advance(5)
        release(world, V3)
    world.settle()
    assert (world.images(), min(serving)) == ({V3: 3}, 2)


@pytest.mark.parametrize("replicas", [1, 8])
def test_scaling_in_mid_rollout_needs_no_new_deployment(replicas):
    world = web(4)
    release(world)
    world.advance(15)
    world.edit(replicas=replicas)
    world.settle()
    assert (world.images(), world.status()["version"], state(world)) == ({V2: replicas}, 2, "successful")


def test_replicas_that_never_had_room_do_not_hold_a_rollout_up():
    world = web(5, placement={"maxReplicasPerNode": 1})
    release(world)
    world.settle()
    assert (ready(world, image=V2), state(world), verdict(world)) == (3, "successful", ("False", "Blocked"))


def test_replicas_over_quota_do_not_hold_a_rollout_up():
    world = cluster()
    world.apply(quota(pods="3"), service(replicas=3))
    world.settle()
    release(world, replicas=6)
    world.settle()
    assert (world.images(), state(world)) == ({V2: 3}, "successful")


def test_a_version_that_fits_nowhere_stops_no_pod_and_fails_saying_why():
    world = web()
    before = names_of(world)
    world.edit(template=template(V2, cpu="64"))
    assert world.run_until(lambda: state(world) == "failed") == 600
    assert "insufficient cpu on 3 nodes" in world.deployment()["message"]
    assert names_of(world) == before


@pytest.mark.parametrize("rule", [{"placement": {"preferences": [{"spread": "node.labels.zone"}]}}, {}])
def test_outgoing_pods_do_not_skew_the_spread_over_twenty_rollouts(rule):
    world = web(5, update={"order": "start-first", "maxParallel": 2}, **rule)
    for number in range(20):
        release(world, f"next:{number}")
        world.settle()
        assert sorted(world.nodes_of().values()) == [1, 2, 2]


ONE_PER_NODE = {
    "maxReplicasPerNode": lambda image: {"template": template(image), "placement": {"maxReplicasPerNode": 1}},
    "host port 80": lambda image: {"template": with_host_port(image)},
}


@pytest.mark.parametrize("rule", ONE_PER_NODE)
def test_start_first_falls_back_to_stop_first_where_both_copies_cannot_run(rule):
    world = web(2, "ab", update={"order": "start-first"}, **ONE_PER_NODE[rule](V1))
    serving = record(world, lambda: ready(world))
    world.edit(**ONE_PER_NODE[rule](V2))
    world.settle()
    assert (world.images(), min(serving), reasons(world).count("StoppedFirst")) == ({V2: 2}, 1, 2)


@pytest.mark.parametrize("rule", ONE_PER_NODE)
@pytest.mark.parametrize(("nodes", "update"), [("ab", {"canary": 1}), ("a", {"order": "start-first"})])
def test_a_canary_or_a_sole_pod_with_no_room_beside_the_old_fails_at_the_deadline_naming_the_rule(rule, nodes, update):
    world = web(len(nodes), nodes, update=update, **ONE_PER_NODE[rule](V1))
    world.edit(**ONE_PER_NODE[rule](V2))
    assert rule in world.deployment()["message"]
    world.settle()
    assert (state(world), world.images()) == ("failed", {V1: len(nodes)})
    assert rule in world.deployment()["message"]


@pytest.mark.parametrize(
    ("update", "warning"),
    [({"canary": 1}, "fails at its progress deadline"), ({"order": "start-first"}, "stops first")],
)
def test_a_plan_warns_beforehand_that_both_copies_cannot_run(update, warning):
    world = web(2, "ab", update=update, placement={"maxReplicasPerNode": 1})
    with world.operator_down():
        release(world)
        assert warning in " ".join(preview(world.snapshot, world.workload(), world.now).warnings)
