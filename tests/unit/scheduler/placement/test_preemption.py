import pytest

from stowage.api import names
from stowage.model.scheduler_config import SchedulerConfig
from stowage.whatif import simulation
from tests.support.objects import foreign_pod, node, template
from tests.support.placing import (
    NOW,
    app,
    budget,
    cluster,
    listening,
    namespace,
    per_node,
    per_zone,
    plan_for,
    repelled,
    run,
    selecting,
    zones,
)
from tests.support.world import World


def on(name):
    return [{"attribute": "node.hostname", "value": name}]


def occupied(*tenants, nodes=None, **options):
    """Each tenant is the name, node, priority and cores of a Job with one pod."""
    snapshot = cluster(nodes or [node(name) for name in dict.fromkeys(tenant[1] for tenant in tenants)], **options)
    for name, where, priority, cpu in tenants:
        assert run(snapshot, app(name=name, cpu=cpu, priority=priority, constraints=on(where))).place
    return snapshot


def victims(plan):
    return sorted(stop.pod.workload_name for stop in plan.preempt)


def test_nothing_is_preempted_while_some_node_has_room():
    plan = plan_for(occupied(("low", "a", 10, "4"), ("other", "b", 10, "1")), app(cpu="3"))
    assert (victims(plan), per_node(plan)) == ([], {"b": 1})


@pytest.mark.parametrize(("priority", "gap", "expected"), [(59, 10, []), (60, 10, ["low"]), (60, 11, [])])
def test_a_victim_is_lower_by_the_whole_gap(priority, gap, expected):
    snapshot = occupied(("low", "a", 50, "4"), scheduler_config=SchedulerConfig(preemption_gap=gap))
    assert victims(plan_for(snapshot, app(priority=priority))) == expected


def test_preemption_can_be_turned_off():
    assert plan_for(occupied(("low", "a", 1, "4"), scheduler_config=SchedulerConfig(preemption=False)), app()).blocked


def test_the_lowest_victims_go_even_if_they_are_more():
    snapshot = occupied(("mid", "a", 30, "4"), ("low1", "b", 10, "2"), ("low2", "b", 10, "2"))
    assert victims(plan_for(snapshot, app(cpu="4"))) == ["low1", "low2"]


def test_among_equals_the_fewest_and_then_the_smallest_go():
    snapshot = occupied(("s1", "a", 10, "1"), ("s2", "a", 10, "1"), ("large", "a", 10, "2"))
    assert victims(plan_for(snapshot, app(cpu="2"))) == ["large"]
    assert victims(plan_for(snapshot, app(cpu="1"))) == ["s1"]


def test_nobody_is_evicted_unless_the_pod_then_fits():
    snapshot = occupied(("low", "a", 10, "2"), ("low2", "b", 10, "4"))
    snapshot.put(foreign_pod("not-ours", "a", "2"))
    plan = plan_for(snapshot, app(cpu="3", constraints=on("a")))
    assert (victims(plan), len(plan.blocked)) == ([], 1)


@pytest.mark.parametrize(
    ("low", "high"),
    [(listening(80), listening(80)), ({}, repelled(selecting("low"))), (repelled(selecting("web")), {})],
    ids=["its port", "our anti-affinity", "its anti-affinity"],
)
def test_a_pod_is_preempted_for_what_it_blocks_besides_room(low, high):
    snapshot = occupied(("bystander", "a", 1, "1"))
    run(snapshot, app(name="low", priority=10, pod=low))
    assert victims(plan_for(snapshot, app(pod=high))) == ["low"]


def test_preemption_keeps_a_spread_where_that_costs_nothing():
    snapshot = cluster(zones(a=2, b=2))
    run(snapshot, app(4, "low", cpu="4", priority=10))
    assert per_zone(plan_for(snapshot, app(2, cpu="4", spreads=[{"attribute": "node.datacenter"}]))) == {"a": 1, "b": 1}


def test_victims_come_from_other_namespaces_only_with_the_label():
    snapshot = occupied(("low", "a", 10, "4"))
    assert victims(plan_for(snapshot, app(namespace="ops"))) == []
    snapshot.put(namespace("ops", {names.PREEMPT_OTHERS_LABEL: "true"}))
    assert victims(plan_for(snapshot, app(namespace="ops"))) == ["low"]


def test_a_budget_is_spent_once_across_nodes_and_then_others_are_taken():
    snapshot = occupied(("mid", "c", 30, "4"), nodes=[node(name) for name in "abc"])
    run(snapshot, app(2, "low", cpu="4", priority=10))
    snapshot.put(budget("low", 1))
    plan = plan_for(snapshot, app(3, cpu="4"))
    assert (victims(plan), plan.blocked[0].count) == (["low", "mid"], 1)


def test_a_pod_under_two_budgets_cannot_be_evicted_so_it_is_not_chosen():
    snapshot = occupied(("low", "a", 10, "4"), ("mid", "b", 30, "4"))
    for name in ("one", "two"):
        snapshot.put(budget("low", 5, name))
    assert victims(plan_for(snapshot, app())) == ["mid"]


def test_a_second_look_takes_no_second_victim():
    snapshot = occupied(("low1", "a", 10, "4"), ("low2", "b", 10, "4"))
    first = run(snapshot, app(cpu="4"))
    assert (victims(first), first.waiting[0].nominated) == (["low1"], "a")
    second = run(snapshot, app(cpu="4"))
    assert (victims(second), second.holds) == ([], first.holds)


def test_waiting_for_a_pod_that_is_leaving_anyway_spares_a_victim():
    snapshot = occupied(("low", "a", 10, "4"), nodes=[node("a"), node("b")])
    simulation.delete(snapshot, snapshot.put(foreign_pod("leaving", "b", "4")).new, NOW)
    plan = plan_for(snapshot, app(cpu="4"))
    assert (victims(plan), [hold.node for hold in plan.holds]) == ([], ["b"])


def test_freed_room_is_held_against_equal_and_lower_work_but_not_against_higher():
    snapshot = occupied(("low", "a", 10, "4"))
    [stop] = run(snapshot, app(cpu="3")).preempt
    simulation.finish(snapshot, stop.pod)
    assert per_node(plan_for(snapshot, app(4, "equal", cpu="1"))) == {"a": 1}
    assert per_node(plan_for(snapshot, app(4, "higher", cpu="1", priority=51))) == {"a": 4}


def test_a_victim_is_blocked_at_once_and_does_not_count_on_its_own_old_room():
    snapshot = occupied(("low", "a", 10, "4"))
    run(snapshot, app(cpu="4"))
    plan = run(snapshot, app(name="low", cpu="4", priority=10, constraints=on("a")))
    assert (plan.holds, len(plan.blocked)) == ((), 1)


def test_a_victim_that_never_ends_is_given_up_on_and_its_room_never_counts_as_free():
    world = World(node("a"), node("b"))
    world.behave("stubborn", stops_in=None)
    stubborn = {"containers": template("stubborn", cpu="4")["spec"]["containers"]}
    world.apply(app(name="stuck", priority=10, pod=stubborn), app(name="low", cpu="4", priority=20))
    world.settle()
    [stuck], [low] = world.pods("stuck"), world.pods("low")
    world.apply(app(cpu="4"))
    world.advance(30)
    assert (len(world.stops("stuck")), world.stops("low"), world.nodes_of()) == (1, [], {"": 1})
    assert world.run_until(lambda: world.nodes_of() == {low.node: 1}) < 30
    assert [pod.key for pod in world.snapshot.pods.on_node(stuck.node)] == [stuck.key]


def test_preempted_batch_work_is_blocked_and_then_runs_again_without_spending_an_attempt():
    world = World(node("a"), app(name="low", cpu="4", priority=10, type="batch"))
    world.advance(5)
    world.apply(app(cpu="4"))
    world.run_until(lambda: world.nodes_of() == {"a": 1})
    assert world.plan("low").blocked
    world.remove("Job", "web")
    world.run_until(lambda: world.nodes_of("low") == {"a": 1})
    assert world.pods("low")[0].record.retries == ()


@pytest.mark.parametrize(
    ("needs", "cpu"), [(lambda cpu: {}, "4"), (lambda cpu: listening(80, cpu), "1")], ids=["room", "port"]
)
def test_a_system_pod_gets_its_place_back_after_an_update_and_is_first_on_a_new_node(needs, cpu):
    def agent(version):
        return app(name="agent", type="system", priority=75, cpu=cpu, pod=needs(cpu) | {"hostname": version})

    world = World(node("a"), node("b"), agent("v1"), app(2, cpu=cpu, pod=needs(cpu)))
    world.advance(60)
    world.apply(agent("v2"))
    [old] = [pod for pod in world.pods("agent", ended=True) if pod.deleting]
    simulation.finish(world.snapshot, old)
    assert not plan_for(world.snapshot, app(name="quick", cpu=cpu, pod=needs(cpu))).place
    world.remove("Job", "quick")
    world.advance(300)
    world.apply(node("c"))
    assert (world.nodes_of("agent"), world.stops("web")) == ({"a": 1, "b": 1, "c": 1}, [])
    assert world.deployment("agent")["state"] == "successful"
