from tests.support.objects import foreign_pod, group, job, node, node_label, service
from tests.support.placing import ZONE, app, cluster, feasible_nodes, per_node, per_zone, plan_for, run, zones
from tests.support.world import World

DISTINCT_HOSTS = {"operator": "distinct_hosts"}


def test_a_node_must_meet_the_jobs_constraints_and_the_groups():
    snapshot = cluster([node(disk + env, labels={"disk": disk, "env": env}) for disk in "hs" for env in "dp"])
    on_ssd = group(count=2, constraints=[{"attribute": "${meta.disk}", "value": "s"}])
    assert per_node(plan_for(snapshot, job("web", on_ssd, constraints=[{"attribute": "meta.env", "value": "p"}]))) == {
        "sp": 2
    }


def test_two_attributes_are_compared_node_by_node():
    pairs = {"a": ("1", "1"), "b": ("1", "2"), "c": ("2", "2")}
    snapshot = cluster([node(name, labels={"x": x, "y": y}) for name, (x, y) in pairs.items()], node("d"))
    assert feasible_nodes(snapshot, app(constraints=[{"attribute": "${meta.x}", "value": "${meta.y}"}])) == {"a", "c"}


def test_datacenters_take_wildcards():
    assert feasible_nodes(cluster(zones(eu=1, east=1, us=1)), app(datacenters=["e*"])) == {"eu1", "east1"}


def test_a_node_that_is_down_cordoned_paused_or_draining_takes_nothing():
    cordoned = node("cordoned") | {"spec": {"unschedulable": True}}
    labels = [node_label(name, availability=name) for name in ("pause", "drain")]
    snapshot = cluster(node("down", ready="Unknown"), cordoned, node("pause"), node("drain"), node("up"), labels)
    assert feasible_nodes(snapshot, app(pod={"tolerations": [{"operator": "Exists"}]})) == {"up"}


def test_max_replicas_per_node_counts_running_pods_and_blocks_the_rest():
    snapshot = cluster(zones(a=2))
    run(snapshot, service(replicas=3, placement={"maxReplicasPerNode": 2}))
    plan = run(snapshot, service(replicas=6, placement={"maxReplicasPerNode": 2}))
    assert per_node(plan) == {"a2": 1}
    assert [(b.count, b.message) for b in plan.blocked] == [
        (2, "no suitable node (maxReplicasPerNode 2 reached on 2 nodes)")
    ]


def test_distinct_hosts_holds_across_groups_only_when_the_job_says_it():
    across = job("web", group("a", 2), group("b", 2), constraints=[DISTINCT_HOSTS])
    within = job("web", *(group(name, 2, constraints=[DISTINCT_HOSTS]) for name in "ab"))
    assert per_node(plan_for(cluster(zones(a=3)), across)) == {"a1": 1, "a2": 1, "a3": 1}
    assert per_node(plan_for(cluster(zones(a=3)), within)) == {"a1": 2, "a2": 2}


def test_distinct_property_limits_each_value_and_shuns_nodes_without_one():
    rule = {"operator": "distinct_property", "attribute": f"${{meta.{ZONE}}}", "value": "2"}
    plan = plan_for(cluster(zones(a=3, b=1), node("c")), app(6, constraints=[rule]))
    assert (per_zone(plan), plan.blocked[0].count) == ({"a": 2, "b": 2}, 2)


def test_per_node_work_follows_matching_nodes_as_they_join_and_leave():
    world = World(node("a", labels={"edge": "yes"}), node("b"))
    world.apply(service(mode="global", placement={"constraints": ["node.labels.edge==yes"]}))
    world.apply(node("c", labels={"edge": "YES"}), node("d"))
    assert world.nodes_of() == {"a": 1, "c": 1}
    world.remove_node("a")
    world.settle()
    assert world.nodes_of() == {"c": 1}


def test_a_per_node_pod_waits_for_its_own_node_and_takes_no_other():
    plan = plan_for(cluster(zones(a=2), foreign_pod("big", "a1", "4")), app(type="system"))
    assert per_node(plan) == {"a2": 1}
    assert plan.blocked[0].message == "no suitable node (insufficient cpu on 1 node)"
    assert [tuple(rule.to_json().values()) for rule in plan.waiting[0].want.record.copied_rules] == [
        ("metadata.name", "In", ["a1"])
    ]
