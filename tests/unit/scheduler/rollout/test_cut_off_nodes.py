"""A node that does not answer holds up only the slots that are on it."""

import pytest

from tests.support.objects import service
from tests.unit.scheduler.cases import V1, V2, cluster, release, state, web, with_claims

PATIENT = {"disconnect": {"lostAfter": "1h"}}


@pytest.mark.parametrize("order", ["stop-first", "start-first"])
def test_the_other_pods_are_updated_and_the_deployment_waits_for_the_node_by_name(order):
    world = web(4, "abcd", update={"order": order}, **PATIENT)
    silent = world.pods()[0].node
    world.node_down(silent)

    release(world)
    world.advance(1800)

    assert (world.images(), state(world)) == ({V1: 1, V2: 3}, "running")
    assert world.deployment()["message"] == f"3 of 4 pods healthy; waiting for {silent} to answer"
    world.node_up(silent)
    world.settle()
    assert (world.images(), state(world)) == ({V2: 4}, "successful")


def test_a_node_that_falls_silent_after_its_pod_was_updated_holds_up_nothing():
    world = web(4, "abcd", update={"delay": "30s"}, **PATIENT)
    release(world)
    world.run_until(lambda: world.deployment()["healthy"] == 1)

    world.node_down(world.pods(image=V2)[0].node)
    world.advance(1800)

    assert (world.images(), state(world)) == ({V2: 4}, "running")


def test_a_new_pod_whose_node_falls_silent_before_it_is_healthy_stops_the_update_and_the_node_is_named():
    world = web(4, "abcd", **PATIENT)
    release(world)
    world.run_until(lambda: world.pods(image=V2) and world.pods(image=V2)[0].node)
    silent = world.pods(image=V2)[0].node

    world.node_down(silent)
    world.advance(1800)

    assert (world.images(), state(world)) == ({V1: 3, V2: 1}, "failed")
    assert world.deployment()["message"].endswith(f"waiting for {silent} to answer")


@pytest.mark.parametrize("canary", [0, 1])
def test_a_lost_pod_that_is_kept_for_its_claim_holds_only_its_slot(canary):
    world = cluster("abcd")
    world.apply(service(replicas=4, update={"canary": canary, "autoPromote": bool(canary)}, **with_claims(world)))
    world.settle()
    world.node_down(world.pods()[0].node)
    world.advance(60)

    release(world)
    world.advance(1800)

    assert (world.images(), state(world)) == ({V1: 1, V2: 3}, "running")
