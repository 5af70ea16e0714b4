from collections import Counter

import pytest

from stowage.api import names
from stowage.scheduler.status.workload import deployment_status
from tests.support.objects import group, job, service, template
from tests.unit.scheduler.cases import (
    V1,
    V2,
    cluster,
    names_of,
    ready,
    reasons,
    record,
    release,
    running,
    state,
    verdict,
    web,
)


def bad_release(update, **behavior):
    world = web(update=update)
    world.behave(V2, **behavior)
    release(world)
    return world


@pytest.mark.parametrize("behavior", [{"ready": False}, {"exits_after": 2, "exit_code": 1}])
def test_auto_revert_runs_the_stable_version_again_and_leaves_untouched_pods(behavior):
    world = bad_release({"autoRevert": True}, **behavior)
    untouched = names_of(world)
    world.settle()
    assert (world.images(), state(world, 2), state(world, 3)) == ({V1: 3}, "failed", "successful")
    assert names_of(world) > untouched
    assert (verdict(world), verdict(world, "Reverted")) == (("False", "Reverted"), ("True", "DeploymentFailed"))
    assert reasons(world).count("Reverted") == 1


def test_a_deployment_that_is_reverted_at_once_still_shows_its_unhealthy_pod():
    world = bad_release({"autoRevert": True}, ready=False)
    world.run_until(lambda: state(world, 2) == "failed")
    reverting = next(plan for _, plan in world.plans if plan.current.number == 3)
    assert deployment_status(reverting, reverting.revisions[0])["unhealthy"] == 1


def test_failing_by_hand_reverts_without_auto_revert():
    world = bad_release({})
    world.advance(20)
    world.fail()
    world.settle()
    assert (world.images(), world.status()["version"]) == ({V1: 3}, 3)


def promoted_then_failed():
    world = web(5, update={"canary": 1, "autoRevert": True})
    release(world)
    world.settle()
    world.promote()
    world.run_until(lambda: world.images()[V2] == 3)
    return world


def test_a_revert_has_no_canary_and_needs_no_promotion():
    world = promoted_then_failed()
    world.end(world.pods(image=V2)[-1])
    canaries = record(world, lambda: sum(pod.canary for pod in world.pods()))
    world.settle()
    assert (world.images(), state(world), max(canaries)) == ({V1: 5}, "successful", 0)


def test_a_revert_that_fails_too_stops_and_says_so():
    world = promoted_then_failed()
    world.behave(V1, ready=False)
    world.end(world.pods(image=V2)[-1])
    world.settle()
    assert (world.status()["version"], state(world), ready(world)) == (3, "failed", 4)
    assert "the revert failed too" in world.condition("Ready")["message"]


def test_with_no_stable_version_there_is_nothing_to_revert_to():
    world = cluster()
    world.behave(V1, ready=False)
    world.apply(service(update={"autoRevert": True}))
    world.settle()
    assert (world.status()["version"], state(world)) == (1, "failed")
    assert "no other stable version" in world.deployment()["message"]


@pytest.mark.parametrize("way", ["end", "exit"])
def test_a_pod_that_dies_during_the_delay_reverts_before_the_next_is_touched(way):
    world = web(2, update={"minHealthyTime": "5s", "delay": "30s", "autoRevert": True})
    second = world.pods()[1]
    release(world)
    world.advance(15)
    getattr(world, way)(world.pods(image=V2)[0])
    world.settle()
    assert (state(world, 2), world.images()) == ("failed", {V1: 2})
    assert second.name in names_of(world)


def test_an_exit_during_the_delay_counts_although_the_operator_did_not_see_it():
    world = web(2, update={"minHealthyTime": "5s", "delay": "30s"})
    release(world)
    world.advance(15)
    with world.operator_down():
        world.exit(world.pods(image=V2)[0])
        world.advance(100)
    assert "exited during the delay of 30s" in world.deployment()["message"]


def test_a_restart_after_the_delay_is_left_to_the_restart_policy():
    world = web(update={"delay": "30s"})
    release(world)
    world.advance(50)
    world.exit(world.pods(image=V2)[0])
    world.settle()
    assert state(world) == "successful"


@pytest.mark.parametrize("change", [{"replicas": 5}, {"rebalance": "auto"}, {"stop": True}])
def test_the_failed_spec_is_not_tried_again_for_a_change_of_count_or_settings(change):
    world = bad_release({"autoRevert": True}, ready=False)
    world.settle()
    world.edit(**change)
    world.settle()
    assert (world.status()["version"], world.images()[V2]) == (3, 0)
    assert len(world.pods()) == (0 if "stop" in change else change.get("replicas", 3))


@pytest.mark.parametrize(("update", "versions"), [({"autoRevert": True}, 5), ({}, 3)])
def test_a_retry_tries_the_failed_spec_once_more(update, versions):
    world = bad_release(update, ready=False)
    world.settle()
    world.edit(annotations={names.RETRY_ANNOTATION: "2"})
    world.settle()
    assert world.status()["version"] == versions


def test_a_revert_gives_a_removed_group_the_count_that_it_last_had():
    world = running(job("web", group("api", 1), group("cache", 1)))
    world.edit(groups=[group("api", 1), group("cache", 4)])
    world.edit(groups=[group("api", 2, template=template(V2))])
    world.fail()
    world.settle()
    assert Counter(pod.record.group for pod in world.pods()) == {"api": 2, "cache": 4}


def test_going_back_to_the_stable_spec_after_a_revert_makes_the_workload_ready():
    world = bad_release({"autoRevert": True}, ready=False)
    world.settle()
    before = names_of(world)
    release(world, V1)
    world.settle()
    assert (verdict(world), world.condition("Reverted"), names_of(world)) == (("True", "Ready"), None, before)
