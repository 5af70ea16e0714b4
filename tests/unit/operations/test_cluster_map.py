"""The view that the terminal and the page share."""

import pytest

from stowage.operations.map.cluster_map import ClusterMap
from stowage.operations.map.pod_details import explain
from tests.support.maps import allocation, located, waiting
from tests.support.objects import foreign_pod, job, node, node_label


def map_of(*documents, **options):
    cluster_map = ClusterMap("test", **options)
    for document in documents:
        cluster_map.put(document)
    return cluster_map


def places(cluster_map):
    return [(each["datacenter"], each["rack"], each["name"], each["state"]) for each in cluster_map.view()["nodes"]]


def test_nodes_are_in_the_order_in_which_people_count():
    cluster_map = map_of(located("n10", "a", "r1"), located("n2", "a", "r1"), node("bare"), located("n1", "a", "r10"))
    assert [place[:3] for place in places(cluster_map)] == [
        ("a", "r1", "n2"),
        ("a", "r1", "n10"),
        ("a", "r10", "n1"),
        ("dc1", None, "bare"),
    ]


def test_the_view_follows_node_labels_and_nodes_as_they_come_and_go():
    cluster_map = map_of(located("n", "a", "r1"), foreign_pod("p", "n"))
    assert places(cluster_map) == [("a", "r1", "n", "ready")]
    cluster_map.put(node_label("n", datacenter="b", labels={"rack": "top shelf"}, availability="drain"))
    assert places(cluster_map) == [("b", "top shelf", "n", "drain")]
    cluster_map.remove("NodeLabel", "", "n")
    assert places(cluster_map) == [("a", "r1", "n", "ready")]
    cluster_map.put(located("n", "a", "r1", ready="Unknown"))
    assert places(cluster_map) == [("a", "r1", "n", "down")]
    cluster_map.remove("Node", "", "n")
    assert places(cluster_map) == [(None, None, "n", "gone")]
    cluster_map.remove("Pod", "default", "p")
    assert places(cluster_map) == []


def test_everyones_unfinished_pods_fill_a_node_even_when_one_namespace_is_shown():
    ended = foreign_pod("ended", "n", cpu="1") | {"status": {"phase": "Succeeded"}}
    theirs = foreign_pod("theirs", "n", cpu="2", namespace="other")
    [drawn] = map_of(node("n"), allocation("mine", "n", cpu="1"), ended, theirs, namespace="default").view()["nodes"]
    assert drawn["cpu"] == {"requested": "3", "allocatable": "4", "percent": 75}
    assert [(pod["name"], pod["workload"], pod["state"]) for pod in drawn["pods"]] == [
        ("mine", "default/job/web", "ready")
    ]


@pytest.mark.parametrize(
    ("version", "kind", "name", "shown"),
    [
        ("apps/v1", "ReplicaSet", "dns-5d78", "deployment/dns"),
        ("apps/v1", "DaemonSet", "proxy", "daemonset/proxy"),
        ("batch/v1", "Job", "web", "job.batch/web"),
        ("v1", "Node", "n", "pod/p"),
    ],
)
def test_other_pods_go_by_the_name_of_what_made_them(version, kind, name, shown):
    pod = foreign_pod("p", "n", labels={"pod-template-hash": "5d78"})
    pod["metadata"]["ownerReferences"] = [{"apiVersion": version, "kind": kind, "name": name, "controller": True}]
    assert map_of(node("n"), pod).view()["nodes"][0]["pods"][0]["workload"] == f"default/{shown}"


def test_blocked_work_is_listed_with_or_without_pods_until_it_is_placed():
    status = {"groups": [{"blocked": 7}], "conditions": [{"type": "Placed", "message": "over quota"}]}
    cluster_map = map_of(node("n"), job("big") | {"status": status}, waiting(allocation("web-0", None), "no room"))
    assert [(b["workload"], b["count"], b["message"], len(b["pods"])) for b in cluster_map.view()["blocked"]] == [
        ("default/job/big", 7, "over quota", 0),
        ("default/job/web", 1, "no room", 1),
    ]
    cluster_map.put(allocation("web-0", "n"))
    assert [each["workload"] for each in cluster_map.view()["blocked"]] == ["default/job/big"]


def test_another_controllers_pod_that_stowage_cannot_place_is_explained_node_by_node():
    guest = waiting(foreign_pod("p", None, cpu="6", schedulerName="stowage"), "no suitable node")
    cluster_map = map_of(node("small", cpu="1"), node("big", cpu="5"), guest)
    [only] = explain(cluster_map, cluster_map.entries["default", "p"], 0)["filters"]
    assert only["nodes"] == ["big", "small"]
    assert "big" in only["nearestMiss"]


@pytest.mark.parametrize("edited", ["text", [1], {"nodes": 1, "feasible": 1, "ranking": []}, {"ranking": [{}]}])
def test_an_explanation_that_someone_has_spoilt_counts_as_none(edited):
    cluster_map = map_of(node("n"), allocation("p", "n", explanation=edited))
    assert explain(cluster_map, cluster_map.entries["default", "p"], 0)["decision"] is None


@pytest.mark.parametrize(("label", "warns"), [("rack", False), ("shelf", False), ("shlef", True)])
def test_a_rack_label_that_was_asked_for_and_that_no_node_has_is_pointed_out(label, warns):
    cluster_map = map_of(node("a", labels={"shelf": "top"}), node("b"), rack_label=label)
    assert cluster_map.view()["warnings"] == ["no node has the label 'shlef', so there are no racks"] * warns
