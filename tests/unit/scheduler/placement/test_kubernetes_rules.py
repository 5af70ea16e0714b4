import pytest

from stowage.api import names
from tests.support.objects import foreign_pod, group, job, node, node_label, template
from tests.support.placing import (
    HOST,
    REQUIRED,
    ZONE,
    app,
    attracted,
    cluster,
    feasible_nodes,
    listening,
    namespace,
    node_term,
    per_node,
    per_zone,
    plan_for,
    repelled,
    run,
    selecting,
    skew,
    zones,
)

DB, WEB = {"app": "db"}, {"app": "web"}


@pytest.mark.parametrize(("resource", "size"), [("nvidia.com/gpu", "2"), ("ephemeral-storage", "2"), ("pods", "2")])
def test_devices_ephemeral_storage_and_the_number_of_pods_limit_a_node(resource, size):
    limits = {} if resource == "pods" else {resource: "1"}
    pod = {"containers": [{"name": "app", "image": "app", "resources": {"limits": limits}}]}
    plan = plan_for(cluster(node("a", resources={resource: size})), app(3, pod=pod))
    assert per_node(plan) == {"a": 2}
    assert resource in plan.blocked[0].message


def test_a_limit_ranges_default_is_what_a_bare_container_takes():
    limits = [{"type": "Container", "defaultRequest": {"cpu": "2"}}]
    snapshot = cluster(node("a"), {"kind": "LimitRange", "metadata": {"name": "defaults"}, "spec": {"limits": limits}})
    assert per_node(plan_for(snapshot, app(3, pod={"containers": [{"name": "app", "image": "app"}]}))) == {"a": 2}


@pytest.mark.parametrize(
    ("wanted", "clashes"),
    [({}, True), ({"hostIP": "10.0.0.1"}, True), ({"hostIP": "10.0.0.2"}, False), ({"protocol": "UDP"}, False)],
)
def test_a_host_port_clashes_only_on_the_same_protocol_and_address(wanted, clashes):
    snapshot = cluster(node("a"), foreign_pod("p", "a", **listening(8080, hostIP="10.0.0.1")))
    assert bool(plan_for(snapshot, app(pod=listening(8080, **wanted))).blocked) is clashes


def test_replicas_with_a_host_port_take_a_node_each():
    assert per_node(plan_for(cluster(zones(a=2)), app(3, pod=listening(8080)))) == {"a1": 1, "a2": 1}


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ([node_term("size", "In", "2", "x")], "ac"),
        ([node_term("size", "NotIn", "2")], "bcd"),
        ([node_term("size", "Gt", "3")], "b"),
        ([node_term("size", "Lt", "3"), node_term("size", "DoesNotExist")], "ad"),
        ([{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["c"]}]}], "c"),
        ([{}], ""),
    ],
)
def test_any_one_term_of_a_node_affinity_is_enough(terms, expected):
    snapshot = cluster([node(n, labels={"size": size}) for n, size in (("a", "2"), ("b", "10"), ("c", "x"))], node("d"))
    pod = {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}}
    assert feasible_nodes(snapshot, app(pod=pod)) == set(expected)


def test_a_node_selector_and_the_pods_operating_system_are_honoured():
    snapshot = cluster(zones(a=1, b=1))
    assert feasible_nodes(snapshot, app(pod={"nodeSelector": {ZONE: "b"}})) == {"b1"}
    assert feasible_nodes(snapshot, app(pod={"os": {"name": "windows"}})) == set()


@pytest.mark.parametrize(
    ("toleration", "expected"),
    [
        ({"key": "team", "value": "x"}, "ab"),
        ({"key": "team", "value": "y"}, ""),
        ({"key": "team", "operator": "Exists", "effect": "NoExecute"}, "b"),
        ({"operator": "Exists"}, "ab"),
    ],
)
def test_a_taint_keeps_out_pods_that_do_not_tolerate_it(toleration, expected):
    effects = {"a": "NoSchedule", "b": "NoExecute"}
    snapshot = cluster([node(n, taints=[{"key": "team", "value": "x", "effect": e}]) for n, e in effects.items()])
    assert feasible_nodes(snapshot, app(pod={"tolerations": [toleration]})) == set(expected)


def test_pod_affinity_and_anti_affinity_go_by_domain():
    snapshot = cluster(zones(a=2, b=1), node("bare"), foreign_pod("db", "a1", labels=DB))
    assert feasible_nodes(snapshot, app(pod=attracted(selecting("db", ZONE)))) == {"a1", "a2"}
    assert feasible_nodes(snapshot, app(pod=repelled(selecting("db", ZONE)))) == {"b1", "bare"}


def test_the_first_of_pods_that_attract_one_another_goes_anywhere_and_the_rest_follow():
    plan = plan_for(cluster(zones(a=1, b=1)), app(5, cpu="1", pod=attracted(selecting("web", ZONE))))
    assert (per_zone(plan), plan.blocked[0].count) == ({"a": 4}, 1)


def test_a_group_that_needs_a_later_group_is_bound_in_the_same_plan():
    follower = group("cache", template=template(**attracted(selecting("db"))))
    plan = plan_for(cluster(zones(a=2)), job("web", follower, group("db", template=template(labels=DB))))
    assert [(placement.node, placement.waits_for) for placement in plan.place] == [("a1", ""), ("a1", "")]


def test_other_pods_anti_affinity_is_honoured_within_the_namespaces_that_it_names():
    def shy(name, **term):
        return foreign_pod(name, name, namespace="other", **repelled(selecting("web", **term)))

    pods = [shy("a1"), shy("a2", namespaces=["default"]), shy("a3", namespaceSelector={"matchLabels": {"team": "x"}})]
    snapshot = cluster(zones(a=4), namespace("default", {"team": "x"}), pods, shy("a4", namespaceSelector={}))
    assert feasible_nodes(snapshot, app()) == {"a1"}


def test_mismatch_label_keys_leave_the_selectors_own_rule_on_that_key_in_force():
    other_tenants = {"topologyKey": HOST, "labelSelector": node_term("app", "Exists"), "mismatchLabelKeys": ["app"]}
    pods = [foreign_pod("db", "a1", labels=DB), foreign_pod("web", "a2", labels=WEB), foreign_pod("plain", "a3")]
    assert feasible_nodes(cluster(zones(a=3), pods), app(pod=repelled(other_tenants))) == {"a2", "a3"}


def test_a_rule_about_the_index_is_judged_for_each_pod():
    snapshot = cluster(zones(a=3))
    run(snapshot, app(3, "db", strategy="spread"))
    plan = plan_for(snapshot, app(3, pod=attracted(selecting("db", matchLabelKeys=[names.INDEX_LABEL]))))
    assert [placement.node for placement in plan.place] == ["a1", "a2", "a3"]


def test_another_pods_rule_about_one_index_binds_only_that_one():
    term = {"topologyKey": HOST, "labelSelector": {"matchLabels": {names.INDEX_LABEL: "1"}}}
    plan = plan_for(cluster(zones(a=2), foreign_pod("shy", "a1", "2", **repelled(term))), app(3))
    assert [placement.node for placement in plan.place] == ["a1", "a2", "a1"]


def test_a_topology_spread_blocks_rather_than_exceed_its_skew():
    plan = plan_for(cluster(zones(a=1, b=3), node("unzoned")), app(12, cpu="1", pod=skew()))
    assert (per_zone(plan), plan.blocked[0].count) == ({"a": 4, "b": 5}, 3)


def test_too_few_domains_count_as_an_empty_one():
    assert per_zone(plan_for(cluster(zones(a=1, b=1)), app(6, pod=skew(max_skew=2, minDomains=3)))) == {"a": 2, "b": 2}


@pytest.mark.parametrize(
    "closing",
    [
        node("b1", labels={ZONE: "b"}, taints=[{"key": "x", "effect": "NoSchedule"}]),
        node_label("b1", availability="pause"),
    ],
)
def test_a_closed_node_is_a_domain_unless_the_taints_policy_says_otherwise(closing):
    snapshot = cluster(zones(a=1, b=1), closing)
    assert per_zone(plan_for(snapshot, app(3, pod=skew()))) == {"a": 1}
    assert per_zone(plan_for(snapshot, app(3, pod=skew(nodeTaintsPolicy="Honor")))) == {"a": 3}


def test_nodes_that_the_rules_exclude_are_no_domain_unless_the_affinity_policy_says_so():
    snapshot = cluster(zones(a=1, b=1))
    assert per_zone(plan_for(snapshot, app(3, pod=skew(), datacenters=["a"]))) == {"a": 3}
    assert per_zone(plan_for(snapshot, app(3, pod=skew(nodeAffinityPolicy="Ignore"), datacenters=["a"]))) == {"a": 1}


def test_a_gated_pod_is_created_but_neither_placed_nor_shown_to_autoscalers():
    plan = plan_for(cluster(node("a")), app(pod={"schedulingGates": [{"name": "example.com/approval"}]}))
    assert (plan.place, [waiting.message for waiting in plan.waiting]) == ([], [""])
    assert plan.blocked[0].message == "held by the scheduling gates example.com/approval"


@pytest.mark.parametrize(
    ("operator", "value", "tolerated"),
    [
        ("Gt", "900", {"950"}),
        ("Lt", "900", {"0", "80"}),
        ("Gt", "-1", {"0", "80", "900", "950"}),
        ("Gt", "080", set()),
        ("Lt", "high", set()),
        ("Unknown", "900", set()),
    ],
)
def test_gt_and_lt_tolerate_taints_whose_value_is_a_greater_or_a_lesser_integer(operator, value, tolerated):
    values = ("0", "80", "900", "950", "0950", "high", "9" * 19)
    nodes = [node(each, taints=[{"key": "sla", "value": each, "effect": "NoSchedule"}]) for each in values]
    tolerations = [{"key": "sla", "operator": operator, "value": value}]
    assert feasible_nodes(cluster(nodes), app(pod={"tolerations": tolerations})) == tolerated


@pytest.mark.parametrize("field", ["schedulingGroup", "workloadRef"])
def test_gang_scheduling_is_refused_by_name(field):
    plan = plan_for(cluster(node("a")), app(pod={field: {"name": "gang"}}))
    assert (plan.place, plan.problem) == ([], f"spec.groups[0].template.spec.{field}: gang scheduling is not supported")
