"""Which volume a waiting claim gets, and what the status says when it can get none."""

import pytest

from tests.support.objects import foreign_pod, node
from tests.support.placing import (
    app,
    attach_limit,
    claim,
    claim_template,
    cluster,
    feasible_nodes,
    mounting,
    plan_for,
    storage_class,
    tracks_capacity,
    volume,
    zones,
)
from tests.support.volumes import BETA_CLASS, attachment
from tests.support.world import World

DYNAMIC = storage_class(provisioner="disks.example.com")
USER = app(pod=mounting("data"))


def with_metadata(document, **fields):
    return document | {"metadata": document["metadata"] | fields}


def accepted(snapshot, document):
    """Returns the nodes of a plan that the leader has accepted, and of which nothing is written yet."""
    plan = plan_for(snapshot, document)
    snapshot.memory.record_plan(plan.workload, plan.holds, plan.short_of_quota)
    return [placement.node for placement in plan.place]


@pytest.mark.parametrize("second", [{}, {"namespace": "other"}, {"priority": 90}])
def test_a_volume_that_one_plan_chose_is_not_given_to_another(second):
    snapshot = cluster(zones(a=2), storage_class(), volume("x", "a1"), volume("y", "a2"))
    assert accepted(snapshot, app(name="left", claims=[claim_template()])) == ["a1"]
    assert accepted(snapshot, app(name="right", claims=[claim_template()], **second)) == ["a2"]
    assert accepted(snapshot, app(name="third", claims=[claim_template()])) == []
    assert accepted(snapshot, app(name="left", claims=[claim_template()])) == ["a1"]
    snapshot.remove("Job", "default", "left")
    assert accepted(snapshot, app(name="third", claims=[claim_template()])) == ["a1"]


@pytest.mark.parametrize("storage", [[DYNAMIC], [storage_class(), volume("x", "a1"), volume("y", "a2")]])
def test_two_workloads_that_share_a_waiting_claim_choose_one_node_for_it(storage):
    snapshot = cluster(zones(a=2), storage, claim())
    assert accepted(snapshot, USER) == ["a1"]
    assert feasible_nodes(snapshot, app(name="other", pod=mounting("data"))) == {"a1"}


@pytest.mark.parametrize(("size", "nodes"), [("1Gi", {"a2"}), ("9Gi", {"a1", "a2"})])
def test_a_volume_that_a_claim_in_another_namespace_asks_for_is_taken_if_it_suits_that_claim(size, nodes):
    theirs = with_metadata(claim(size=size, volumeName="x"), namespace="other")
    snapshot = cluster(zones(a=2), storage_class(), volume("x", "a1"), volume("y", "a2"), claim(), theirs)
    assert feasible_nodes(snapshot, USER) == nodes


@pytest.mark.parametrize(("uid", "phase", "nodes"), [("now", "Bound", {"a2"}), ("earlier", "Available", {"a1"})])
def test_a_claim_follows_the_volume_that_refers_to_its_uid(uid, phase, nodes):
    half_bound = volume("y", "a2", claimRef={"namespace": "default", "name": "data", "uid": uid})
    documents = volume("x", "a1"), half_bound | {"status": {"phase": phase}}, with_metadata(claim(), uid="now")
    assert feasible_nodes(cluster(zones(a=2), storage_class(), *documents), USER) == nodes


@pytest.mark.parametrize(
    ("fields", "phase", "message"),
    [
        (
            {"claimRef": {"namespace": "other", "name": "data", "uid": "theirs"}},
            "Pending",
            "claim data asks for volume x, which another claim has: delete the claim, so that it can be made anew",
        ),
        (
            {"claimRef": {"namespace": "default", "name": "data", "uid": "earlier"}},
            "Pending",
            "claim data asks for volume x, which an earlier claim of that name had: "
            "remove spec.claimRef.uid from the volume",
        ),
        ({"size": "1Mi"}, "Pending", "claim data asks for volume x, which does not match it"),
        ({}, "Lost", "claim data has lost its volume x"),
    ],
)
def test_a_claim_that_cannot_get_the_volume_that_it_names_holds_no_room_and_says_why(fields, phase, message):
    stuck = with_metadata(claim(volumeName="x"), uid="now") | {"status": {"phase": phase}}
    plan = plan_for(cluster(node("a"), storage_class(), volume("x", **fields), stuck), USER)
    assert (plan.holds, [blocked.message for blocked in plan.blocked]) == ((), [message])


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        (None, "it names no StorageClass, and the cluster has no default StorageClass"),
        ("disk", "its StorageClass disk does not exist"),
        ("", "it asks for a volume without a StorageClass, and no free one matches"),
    ],
)
def test_a_claim_without_a_storage_class_says_so_unless_a_free_volume_matches(name, cause):
    snapshot = cluster(node("a"), DYNAMIC, claim(storageClassName=name))
    assert plan_for(snapshot, USER).blocked[0].message == f"claim data is not bound: {cause}"
    snapshot.put(volume("pv", storageClassName=name or ""))
    assert plan_for(snapshot, USER).blocked[0].message == "claim data is not bound"


@pytest.mark.parametrize(("wanted", "nodes"), [(None, {"a1"}), ("gold", {"a2"}), ("silver", set())])
def test_a_volume_must_have_the_claims_attributes_class(wanted, nodes):
    volumes = [volume("plain", "a1"), volume("gold", "a2", volumeAttributesClassName="gold")]
    snapshot = cluster(zones(a=2), storage_class(), volumes, claim(volumeAttributesClassName=wanted))
    assert feasible_nodes(snapshot, USER) == nodes


@pytest.mark.parametrize("source", ["claim", "template", "ephemeral"])
def test_the_beta_annotation_names_the_class_of_claims_and_volumes(source):
    annotations = {BETA_CLASS: "old"}
    volumes = [volume("x", "a1"), with_metadata(volume("y", "a2"), annotations=annotations)]
    ephemeral = {"volumeClaimTemplate": claim_template() | {"metadata": {"annotations": annotations}}}
    user = {
        "claim": USER,
        "template": app(claims=[with_metadata(claim_template(), annotations=annotations)]),
        "ephemeral": app(pod={"volumes": [{"name": "scratch", "ephemeral": ephemeral}]}),
    }[source]
    classes = [storage_class(), storage_class("old")]
    snapshot = cluster(zones(a=2), classes, volumes, with_metadata(claim(), annotations=annotations))
    assert feasible_nodes(snapshot, user) == {"a2"}


def test_the_beta_annotation_marks_a_default_class():
    default = with_metadata(storage_class(), annotations={"storageclass.beta.kubernetes.io/is-default-class": "true"})
    snapshot = cluster(zones(a=2), default, volume("pv", "a2"))
    assert feasible_nodes(snapshot, app(claims=[claim_template(storageClassName=None)])) == {"a2"}


def test_a_volume_that_is_still_attached_counts_towards_the_limit_once():
    snapshot = cluster(
        zones(a=4),
        [DYNAMIC, claim(), *(attach_limit(f"a{n}", count) for n, count in ((1, 1), (2, 2), (3, 1), (4, 1)))],
        [volume("left"), attachment("left", "a1"), attachment("left", "a3", "other.example.com")],
        [volume("used", claimRef={"namespace": "default", "name": "used"}), claim("used", "used")],
        [attachment("used", "a2"), foreign_pod("p", "a2", **mounting("used"))],
        attachment("deleted", "a4"),
    )
    assert feasible_nodes(snapshot, USER) == {"a2", "a3", "a4"}


def test_a_pod_may_return_to_the_full_node_where_its_volume_is_still_attached():
    bound = volume("pv", claimRef={"namespace": "default", "name": "data"})
    snapshot = cluster(node("a"), attach_limit("a", 1), bound, claim(bound_to="pv"), attachment("pv", "a"))
    assert feasible_nodes(snapshot, USER) == {"a"}


def test_a_stop_first_update_counts_on_the_attachment_of_the_pod_that_it_replaces():
    documents = [volume(name, claimRef={"namespace": "default", "name": name}) for name in ("old", "new")]
    documents += [claim(name, name) for name in ("old", "new")]
    world = World(node("a"), attach_limit("a", 1), *documents, app(pod=mounting("old")))
    world.apply(attachment("old", "a"))
    world.settle()
    world.apply(app(pod=mounting("new")))
    assert [stop.cause for stop in world.stops()] == ["update"]


def test_an_in_tree_vsphere_volume_counts_towards_its_drivers_limit():
    disk = volume("pv", csi=None, vsphereVolume={"volumePath": "[store] disk.vmdk"})
    snapshot = cluster(zones(a=2), attach_limit("a1", 0, "csi.vsphere.vmware.com"), disk, claim(bound_to="pv"))
    assert feasible_nodes(snapshot, USER) == {"a2"}


@pytest.mark.parametrize(("asks", "nodes"), [(True, {"a1"}), (False, {"a1", "a2", "a3"})])
def test_a_driver_may_ask_that_pods_keep_off_the_nodes_that_lack_it(asks, nodes):
    driver = tracks_capacity() | {"spec": {"preventPodSchedulingIfMissing": asks}}
    installed = attach_limit("a1", 1) | {"spec": {"drivers": [{"name": "disks.example.com", "nodeID": "a1"}]}}
    snapshot = cluster(zones(a=3), DYNAMIC, claim(), driver, installed, attach_limit("a2", 1, "other.example.com"))
    assert feasible_nodes(snapshot, USER) == nodes
