"""What is large stays within Kubernetes' limits and Stowage's own."""

import itertools
import random
from collections import Counter
from dataclasses import replace

import pytest

from stowage.api.placement.comparisons import in_datacenters
from stowage.cluster.port_index import PortIndex
from stowage.model.shape import Port
from stowage.model.workloads.revision import revision_manifest
from stowage.model.workloads.slots import encode_slots, node_token
from stowage.scheduler.evaluate import evaluate
from stowage.scheduler.rollout import transitions
from stowage.scheduler.state import workload as survey
from stowage.whatif import simulation
from tests.support.objects import group, job, node
from tests.support.placing import NOW, app, cluster, per_node, plan_for, run, zones
from tests.support.world import World
from tests.unit.scheduler.cases import state


def system_job(groups, **spec):
    return job("web", *(group(f"g{number}") for number in range(groups)), type="system", **spec)


def stored_size(nodes, **behavior):
    """The most that the rollout annotation of a system job takes, with one node that never gets its pod."""
    world = World(*(node(f"n{number}") for number in range(nodes)), node("small", cpu="1m"))
    world.behave("app:1", **behavior)
    with world.operator_down():
        world.apply(system_job(2))
    world.exit(next(pod for pod in world.pods() if pod.node), ready=False)
    world.advance(400)
    return max(len(revision.rollout.encode()) for _, plan in world.plans for revision in plan.revisions)


@pytest.mark.parametrize("ready", [True, False])
def test_the_stored_state_of_a_rollout_does_not_grow_with_the_nodes(ready, monkeypatch):
    monkeypatch.setattr(transitions, "_FAILED_NODES_KEPT", 10)
    assert stored_size(40, ready=ready) == stored_size(20, ready=ready)


def test_nodes_that_an_earlier_release_stored_as_proven_stay_so_and_move_to_their_pods():
    world = World(node("a"), node("b"))
    world.apply(system_job(1, update={"minHealthyTime": "100s", "progressDeadline": "1h"}))
    world.advance(50)
    with world.operator_down():
        [revision] = world.revisions()
        earlier = replace(revision.rollout, healthy_slots={"g0": encode_slots([node_token("uid-a")])})
        world.snapshot.put(revision_manifest(world.workload(), replace(revision, rollout=earlier)))

    assert [pod.record.healthy_in_version for pod in world.pods()] == [1, 0]
    assert (world.revisions()[0].rollout.healthy_slots, state(world)) == ({}, "running")


def test_per_node_work_gets_no_more_pods_than_the_limit_and_says_so(monkeypatch):
    monkeypatch.setattr(survey, "MAX_COUNT", 7)
    plan = plan_for(cluster(zones(a=3)), system_job(4))

    assert len(plan.place) == 7
    assert [(blocked.group, blocked.count) for blocked in plan.blocked] == [("g2", 2), ("g3", 3)]
    assert plan.blocked[0].message == "a workload has at most 20000 pods, so 2 nodes must go without"


def test_per_node_work_that_is_already_beyond_the_limit_loses_no_pod(monkeypatch):
    snapshot = cluster(zones(a=3))
    run(snapshot, system_job(4))
    monkeypatch.setattr(survey, "MAX_COUNT", 7)

    plan = run(snapshot, system_job(4))

    assert (plan.stop, plan.blocked) == ([], [])


def test_an_evaluation_that_is_short_of_time_leaves_pods_to_the_next_and_they_get_the_same_nodes():
    document = app(30, cpu="300m", spreads=[{"attribute": "${node.datacenter}"}])
    at_once = plan_for(cluster(zones(a=2, b=3)), document)
    snapshot, plans = cluster(zones(a=2, b=3), document), []

    while sum(len(plan.place) for plan in plans) < 30:
        [workload] = snapshot.workloads.values()
        plans.append(evaluate(snapshot, workload, NOW, itertools.count(16, -1).__next__))
        simulation.carry_out(snapshot, plans[-1], NOW)

    assert (len(plans), [plan.blocked for plan in plans]) == (4, [[]] * 4)
    assert sum(map(per_node, plans), Counter()) == per_node(at_once)


def test_the_port_index_finds_the_same_first_clash_as_trying_every_pair():
    rng = random.Random(1)

    def ports():
        choices = (80, 81), ("TCP", "UDP"), ("", "10.0.0.1", "10.0.0.2")
        return tuple(Port(*map(rng.choice, choices)) for _ in range(rng.randrange(4)))

    def clash(a, b):
        return a[:2] == b[:2] and (a.address == b.address or "" in (a.address, b.address))

    for own, others in ((ports(), ports()) for _ in range(500)):
        expected = next((n for n, port in enumerate(own) if any(clash(port, other) for other in others)), None)
        assert PortIndex(own).first_clash(others) == expected


def test_a_long_list_of_wildcard_datacenters_still_matches():
    patterns = ["dc1", *(f"x{number}" + "*a" * 120 for number in range(63))]
    assert len(plan_for(cluster(node("a")), app(datacenters=patterns)).place) == 1


@pytest.mark.parametrize(
    ("pattern", "matches"),
    [
        ("eu-west", True),
        ("eu", False),
        ("*", True),
        ("eu*", True),
        ("*-w*t", True),
        ("eu-w*west", False),
        ("e?*", False),
    ],
)
def test_a_star_matches_any_text_and_nothing_else_is_special(pattern, matches):
    rule = in_datacenters([pattern])
    assert rule.holds("eu-west", rule.right) is matches
