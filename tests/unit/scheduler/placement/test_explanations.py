import pytest

from stowage.model.scheduler_config import SchedulerConfig
from stowage.model.workloads.manifests import SAFE_TO_EVICT, pod_manifest
from stowage.scheduler.placement.autoscalers import copy_rules
from tests.support.objects import foreign_pod, node, node_label, service
from tests.support.placing import REQUIRED, ZONE, app, cluster, node_term, plan_for, run, zones

SSD = {"attribute": "${meta.storage}", "value": "ssd"}


def manifest_of(want):
    return pod_manifest(want.factory, want.name, want.record, want.canary)


def test_a_placement_shows_its_node_and_the_runners_up_as_they_stood_at_the_decision():
    liked = [{"attribute": "node.hostname", "value": "a2"}]
    plan = plan_for(cluster(zones(a=2, b=2)), app(2, affinities=liked, spreads=[{"attribute": "node.datacenter"}]))
    first, second = (placement.explanation.to_json() for placement in plan.place)
    assert (first["nodes"], first["feasible"]) == (4, 4)
    assert [candidate["node"] for candidate in first["ranking"]] == ["a2", "a1", "b1"]
    assert [candidate["node"] for candidate in second["ranking"]] == ["b1", "b2", "a2"]
    for candidate, pods in ((first["ranking"][0], 0), (second["ranking"][2], 1)):
        assert list(candidate["terms"]) == ["binpack", "inUse", "affinity"]
        assert candidate["terms"]["inUse"] == pods
        assert candidate["score"] == pytest.approx(sum(candidate["terms"].values()), abs=1e-4)
        assert candidate["spreads"] == [{"attribute": "node.datacenter", "value": "a", "pods": pods}]


def test_each_node_is_blamed_on_its_first_filter_and_the_closest_are_named_first():
    ssd, taint = {"storage": "ssd"}, {"key": "gpu", "effect": "NoSchedule"}
    snapshot = cluster(
        [node("down", ready="False"), node("hdd", "1"), node("tainted", labels=ssd, taints=[taint])],
        [node(name, labels=ssd, memory=size) for name, size in (("tiny", "1Mi"), ("worker-03", "1Gi"))],
        foreign_pod("p", "worker-03", memory="1000Mi"),
    )
    [blocked] = plan_for(snapshot, app(2, constraints=[SSD])).blocked
    assert blocked.message == (
        "no suitable node (insufficient memory on 2 nodes; taint gpu:NoSchedule not tolerated on 1 node; "
        "meta.storage = ssd not satisfied on 1 node; 1 node not ready)"
    )
    assert [r.nodes for r in blocked.rejections] == [("down",), ("hdd",), ("tainted",), ("tiny", "worker-03")]
    assert blocked.rejections[-1].nearest_miss == "worker-03 lacks 40Mi of memory"


@pytest.mark.parametrize(
    ("rules", "hint"),
    [
        ({"constraints": [SSD | {"attribute": "meta.storge"}]}, "no node has the label storge; did you mean storage?"),
        ({"constraints": [SSD | {"value": "sssd"}]}, "no node has the value sssd; did you mean ssd?"),
        ({"constraints": [SSD | {"value": "SSD"}]}, "no node has the value SSD; did you mean ssd?"),
        ({"pod": {"nodeSelector": {"storge": "ssd"}}}, "no node has the label storge; did you mean storage?"),
        ({"pod": {"nodeSelector": {"storage": "tape"}}}, "no node has the value tape"),
        ({"pod": {"resources": {"limits": {"hugepages-2Mi": "2Mi"}}}}, "no node offers hugepages-2Mi"),
        ({"datacenters": ["eu-*"]}, "the nodes have dc1"),
        (
            {"constraints": [{"attribute": "attr.kernel.version", "operator": ">", "value": "7"}]},
            "the nodes have 6.1.0",
        ),
        ({"constraints": [SSD | {"attribute": "disk"}]}, "disk is plain text here; a label is written meta.disk"),
        ({"constraints": [{"attribute": "meta.x", "operator": "distinct_property"}]}, "no node has the label x"),
        (
            {"pod": {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [node_term("storge", "Exists")]}}}}},
            "no node has the label storge; did you mean storage?",
        ),
    ],
)
def test_a_misspelt_label_or_value_gets_a_suggestion(rules, hint):
    [blocked] = plan_for(cluster(node("a", labels={"storage": "ssd"})), app(**rules)).blocked
    assert blocked.rejections[0].nearest_miss == hint


def test_an_empty_cluster_says_so():
    assert plan_for(cluster(), app()).blocked[0].message == "no suitable node (the cluster has no nodes)"


def test_only_so_many_pods_wait_and_the_rest_are_counted():
    plan = plan_for(cluster(scheduler_config=SchedulerConfig(max_waiting_pods=3)), app(10))
    assert (len(plan.waiting), plan.blocked[0].count) == (3, 10)


def test_a_waiting_pod_carries_its_hard_rules_as_node_affinity():
    constraints = ["node.labels.storage==ssd", "node.role==worker", "node.platform.os==linux"]
    snapshot = cluster(node("a", "1m", labels={"storage": "SSD"}))
    [waiting] = plan_for(snapshot, service(placement={"constraints": constraints})).waiting
    [term] = manifest_of(waiting.want)["spec"]["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]
    assert term["matchExpressions"] == [
        {"key": "storage", "operator": "In", "values": ["SSD", "ssd"]},
        {"key": "node-role.kubernetes.io/control-plane", "operator": "DoesNotExist"},
        {"key": "kubernetes.io/os", "operator": "In", "values": ["linux"]},
    ]


def test_rules_that_node_affinity_cannot_say_are_named():
    constraints = [SSD | {"operator": "regexp"}, SSD | {"value": "/mnt"}, {"operator": "distinct_hosts"}]
    snapshot = cluster(zones(a=1, b=1))
    group = snapshot.put(app(constraints=constraints, datacenters=["a"])).new.spec.groups[0]
    copied = copy_rules(snapshot.table, group)
    assert copied.requirements == ((ZONE, "In", ("a",)),)
    assert set(copied.unseen) == {"distinct_hosts", "meta.storage regexp ssd", "meta.storage = /mnt"}


def test_a_waiting_pod_whose_copy_would_refuse_its_node_is_replaced():
    snapshot = cluster(zones(a=1))
    run(snapshot, app(datacenters=["b"]))
    snapshot.put(node_label("a1", datacenter="b"))
    plan = run(snapshot, app(datacenters=["b"]))
    assert [stop.cause for stop in plan.stop] == ["stale"]
    assert [(placement.node, placement.pod.record.copied_rules) for placement in plan.place] == [("a1", ())]


@pytest.mark.parametrize(
    ("document", "safe"),
    [(app(), True), (app(type="batch"), False), (app(pod={"volumes": [{"name": "d", "emptyDir": {}}]}), False)],
)
def test_only_service_pods_without_local_data_are_safe_to_evict(document, safe):
    [placement] = plan_for(cluster(node("a")), document).place
    assert (SAFE_TO_EVICT in manifest_of(placement.want)["metadata"]["annotations"]) is safe
