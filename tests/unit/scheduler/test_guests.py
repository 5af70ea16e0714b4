"""Pods of other controllers that name Stowage as their scheduler."""

from collections import Counter

import pytest

from stowage.cluster.snapshot import Snapshot
from stowage.model.scheduler_config import SchedulerConfig
from stowage.scheduler.guests import evaluate_guests
from tests.support.objects import foreign_pod, node

SPOT = """
spreads:
  - attribute: meta.capacity
    targets: [{value: spot, percent: 70}, {value: on-demand, percent: 30}]
"""
NODES = [node("a", labels={"capacity": "on-demand"}), node("b", labels={"capacity": "spot"})]


def guest(name, rules=None, *, owner="rs", on=None, namespace="default", **spec):
    pod = foreign_pod(name, on, namespace=namespace, schedulerName="stowage", **spec)
    pod["metadata"]["ownerReferences"] = [
        {"apiVersion": "apps/v1", "kind": "ReplicaSet", "uid": owner, "controller": True}
    ]
    pod["metadata"]["annotations"] = {"stowage.dev/placement": rules} if rules else {}
    pod["status"] = {"phase": "Running" if on else "Pending"}
    return pod


def plan_for(*objects, scheduler_config=None):
    return evaluate_guests(Snapshot([*NODES, *objects], scheduler_config), "default/rs", 0)


def test_percent_spreads_are_exact_whether_pods_come_at_once_or_one_by_one():
    at_once = plan_for(*(guest(f"p{number}", SPOT) for number in range(10)))
    assert Counter(placement.node for placement in at_once.place) == {"b": 7, "a": 3}

    bound = []
    for number in range(10):
        [placement] = plan_for(*bound, guest(f"p{number}", SPOT)).place
        bound.append(guest(f"p{number}", SPOT, on=placement.node))
    assert Counter(pod["spec"]["nodeName"] for pod in bound) == {"b": 7, "a": 3}


def test_only_the_owners_pods_in_the_same_namespace_count():
    others = [guest("other", on="a", owner="another"), guest("forged", on="a", namespace="elsewhere")]
    rules = "constraints: [{operator: distinct_hosts}]"
    plan = plan_for(*others, guest("own", rules, on="b"), guest("new", rules))
    assert [placement.node for placement in plan.place] == ["a"]


def test_a_guest_that_fits_nowhere_is_told_why_and_never_stopped():
    rules = "constraints: [{attribute: meta.capacity, value: reserved}]"
    plan = plan_for(guest("p0", rules), guest("p1", rules), scheduler_config=SchedulerConfig(max_waiting_pods=1))
    assert plan.stop == []
    assert [waiting.message for waiting in plan.waiting] == 2 * [
        "no suitable node (meta.capacity = reserved not satisfied on 2 nodes)"
    ]


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ("spreds: []", "spreds: unknown field; did you mean spreads?"),
        ("constraints: [{attribute: meta.a, operator: regexp, value: '['}]", "constraints[0].value"),
        ("constraints: [", "not YAML"),
        ("- a", "must be a mapping"),
        ("a: &a [1]\nb: *a", "aliases"),
        ("[" * 4000, "nested more than 10 levels"),
        ("#" * 9000, "longer than the limit"),
        ("priority: 100", "priority: unknown field"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_rules_hold_back_that_pod_alone_and_name_the_cause(rules, cause):
    plan = plan_for(guest("bad", rules), guest("good"))
    assert [placement.pod.name for placement in plan.place] == ["good"]
    [waiting] = plan.waiting
    assert waiting.message.startswith("annotation stowage.dev/placement: ")
    assert cause in waiting.message


def test_a_pod_with_an_inline_disk_waits_with_the_reason():
    plan = plan_for(guest("p", volumes=[{"name": "disk", "rbd": {"image": "a"}}]))
    assert not plan.place
    assert plan.waiting[0].message.startswith("spec.volumes: rbd: inline disks are not supported")


def test_a_pod_of_a_gang_waits_with_the_reason():
    plan = plan_for(guest("p", schedulingGroup={"podGroupName": "gang"}))
    assert (plan.place, plan.waiting[0].message) == ([], "spec.schedulingGroup: gang scheduling is not supported")
