import pytest

from stowage.scheduler import wakeups
from stowage.scheduler.blocked_index import BlockedIndex
from tests.support.objects import foreign_pod, node
from tests.support.placing import (
    ZONE,
    app,
    attracted,
    claim,
    claim_template,
    cluster,
    listening,
    mounting,
    plan_for,
    quota,
    repelled,
    run,
    selecting,
    skew,
    volume,
    zones,
)


def blocked_in(snapshot, document):
    [blocked] = plan_for(snapshot, document).blocked
    return blocked


def leaving_helps(snapshot, blocked, name):
    gone = snapshot.remove("Pod", "default", name).old
    room, waiters = wakeups.FreedRoom(snapshot, snapshot.nodes[gone.node], gone), BlockedIndex()
    waiters.add(blocked.factory.workload.uid, [blocked])
    if helps := room.could_help(blocked):
        assert waiters.concerned_by([room], filter(room.may_meet, waiters.needs()))
    return helps


def joining_helps(snapshot, blocked, machine):
    snapshot.put(machine)
    return wakeups.ChangedNodes([snapshot.nodes[machine["metadata"]["name"]]]).could_help(blocked)


@pytest.mark.parametrize(
    ("machine", "helps"),
    [
        (node("n", labels={ZONE: "a"}), True),
        (node("n", labels={ZONE: "b"}), False),
        (node("n", "1", labels={ZONE: "a"}), False),
        (node("n", labels={ZONE: "a"}, ready="False"), False),
        (node("n", labels={ZONE: "a"}, taints=[{"key": "x", "effect": "NoSchedule"}]), False),
    ],
)
@pytest.mark.parametrize("others", [[], zones(b=1)], ids=["first node", "one more"])
def test_a_node_helps_only_if_the_pod_could_run_on_it(machine, helps, others):
    snapshot = cluster(others)
    assert joining_helps(snapshot, blocked_in(snapshot, app(cpu="2", datacenters=["a"])), machine) is helps


@pytest.mark.parametrize(
    ("objects", "pod"),
    [([quota({"pods": "0"})], {}), ([], {"schedulingGates": [{"name": "g"}]}), ([], mounting("none"))],
)
def test_no_node_helps_a_pod_that_something_else_holds_back(objects, pod):
    snapshot = cluster(node("a"), foreign_pod("p", "a"), objects)
    blocked = blocked_in(snapshot, app(pod=pod))
    assert not joining_helps(snapshot, blocked, node("b"))
    assert not leaving_helps(snapshot, blocked, "p")


def test_freed_room_helps_once_it_is_enough_and_only_on_a_node_that_the_rules_allow():
    pods = [foreign_pod(name, "a1", "2") for name in "pq"] + [foreign_pod("elsewhere", "b1", "4")]
    snapshot = cluster(zones(a=1, b=1), pods)
    blocked = blocked_in(snapshot, app(cpu="3", datacenters=["a"]))
    assert [leaving_helps(snapshot, blocked, name) for name in ("elsewhere", "p", "q")] == [False, False, True]


@pytest.mark.parametrize(("first", "priority"), [("low", 10), ("web", 50)], ids=["a victim", "its own old pod"])
def test_freed_room_helps_if_it_is_enough_together_with_a_pod_that_would_make_way(first, priority):
    snapshot = cluster(node("a"), [foreign_pod(name, "a", "1") for name in "pq"])
    run(snapshot, app(name=first, cpu="2", priority=priority))
    blocked = blocked_in(snapshot, app(cpu="4"))
    assert [leaving_helps(snapshot, blocked, name) for name in "pq"] == [False, True]


def test_only_the_pod_with_the_port_frees_it_and_so_may_the_end_of_a_hold():
    snapshot = cluster(node("a"), foreign_pod("other", "a", **listening(81)), foreign_pod("user", "a", **listening(80)))
    blocked = blocked_in(snapshot, app(pod=listening(80)))
    assert [leaving_helps(snapshot, blocked, name) for name in ("other", "user")] == [False, True]
    assert wakeups.FreedRoom(snapshot, snapshot.nodes["a"]).could_help(blocked)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [(repelled(selecting("db", ZONE)), {}), ({}, repelled(selecting("web", ZONE))), (skew("db"), {})],
    ids=["our anti-affinity", "its anti-affinity", "topology spread"],
)
def test_a_neighbour_that_leaves_helps_and_a_stranger_does_not(ours, theirs):
    pods = [foreign_pod(name, "a2", labels={"app": "db"}, **theirs) for name in ("db", "db2")]
    snapshot = cluster(zones(a=1), node("a2", "1", labels={ZONE: "a"}), node("b", "1m", labels={ZONE: "b"}), pods)
    snapshot.put(foreign_pod("stranger", "a1"))
    blocked = blocked_in(snapshot, app(cpu="2", pod=ours))
    assert [leaving_helps(snapshot, blocked, name) for name in ("stranger", "db")] == [False, True]
    assert wakeups.topology_could_help(blocked)


def test_work_at_its_cap_sleeps_through_other_pods():
    snapshot = cluster(node("a"), foreign_pod("p", "a"))
    plan = run(snapshot, app(2, constraints=[{"operator": "distinct_hosts"}]))
    assert not leaving_helps(snapshot, plan.blocked[0], "p")
    assert leaving_helps(snapshot, plan.blocked[0], plan.place[0].pod.name)


def test_room_near_any_of_the_waiting_pods_volumes_helps():
    storage = [[volume(f"pv{n}", name), claim(f"data-web-app-{n}", f"pv{n}")] for n, name in enumerate("ab")]
    snapshot = cluster([node(name) for name in "abc"], [foreign_pod(name, name, "4") for name in "abc"], *storage)
    blocked = blocked_in(snapshot, app(2, claims=[claim_template()]))
    assert [leaving_helps(snapshot, blocked, name) for name in "cba"] == [False, True, True]


def test_new_pods_storage_and_victims_help_only_those_that_lack_them():
    snapshot = cluster(node("a"))
    kinds = [app(pod=attracted(selecting("db"))), app(pod=mounting("none")), app(cpu="5")]
    blocked = [blocked_in(snapshot, document) for document in kinds]
    arrived = wakeups.ArrivedPods(snapshot)
    arrived.add(snapshot.put(foreign_pod("db", "a", labels={"app": "db"})).new)
    assert [arrived.could_help(each) for each in blocked] == [True, False, False]
    assert [wakeups.storage_could_help(each) for each in blocked] == [False, True, False]
    assert [wakeups.preemption_could_help(snapshot, each, 40) for each in blocked] == [False, False, True]
    assert not wakeups.preemption_could_help(snapshot, blocked[2], 41)
