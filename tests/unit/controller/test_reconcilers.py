"""Which patch a node gets, what a NodeLabel reports, and which leftovers are cleaned up."""

import pytest

from stowage.api import names
from stowage.controller.reconcilers.finalizers import is_abandoned
from stowage.controller.reconcilers.garbage import is_collectable
from stowage.controller.reconcilers.nodes import node_label_status, node_patch
from tests.support.objects import foreign_pod, node, node_label, service
from tests.support.placing import NOW, cluster
from tests.support.world import World

OTHER_TAINT = {"key": "gpu", "effect": "NoSchedule"}
OUR_TAINT = {"key": names.UNAVAILABLE_TAINT, "effect": "NoSchedule"}
OWNER = {"apiVersion": names.API_VERSION, "kind": "Job", "name": "web", "uid": "gone"}


def patch_for(document, *node_labels):
    document["metadata"]["resourceVersion"] = "7"
    snapshot = cluster(document, *node_labels)
    return node_patch(document, snapshot.node_objects["a"], snapshot.nodes["a"], NOW)


def test_a_drain_adds_its_taint_to_the_others_and_names_the_version_that_it_saw():
    patch = patch_for(node("a", taints=[OTHER_TAINT]), node_label("a", availability="drain"))
    assert patch["spec"]["taints"] == [OTHER_TAINT, OUR_TAINT]
    assert patch["metadata"]["resourceVersion"] == "7"
    assert patch["metadata"]["annotations"][names.DRAIN_STARTED_ANNOTATION] == "2027-01-15T08:00:00Z"


def test_an_active_node_loses_only_our_taint():
    assert patch_for(node("a", taints=[OUR_TAINT, OTHER_TAINT]))["spec"]["taints"] == [OTHER_TAINT]


def test_a_nodes_own_label_comes_back_when_the_node_label_that_overrode_it_goes():
    wanted = {"disk": "ssd", "rack": "r1"}
    metadata = patch_for(node("a", labels={"disk": "hdd"}), node_label("a", labels=wanted))["metadata"]
    assert metadata["labels"] == wanted
    labelled = node("a", labels=wanted)
    labelled["metadata"]["annotations"] = {
        names.MIRRORED_ANNOTATION: metadata["annotations"][names.MIRRORED_ANNOTATION]
    }
    assert patch_for(labelled)["metadata"]["labels"] == {"disk": "hdd", "rack": None}


def reported(snapshot, refusals=None):
    status = node_label_status(snapshot, snapshot.node_labels["a"], refusals or {}, NOW)
    return status["remaining"], {each["type"]: each["reason"] for each in status["conditions"]}


def test_a_drain_is_over_when_our_pods_have_gone_whatever_else_runs_there():
    world = World(node("a"), service(), foreign_pod("other", "a"))
    world.apply(node("b"))
    world.drain("a")
    assert reported(world.snapshot) == (1, {"Valid": "Valid", "Drained": "Draining", "Reconciling": "Draining"})
    world.settle()
    remaining, conditions = reported(world.snapshot)
    assert (remaining, conditions["Drained"]) == (0, "Drained")


def test_a_node_label_is_reconciling_until_its_node_is_updated_and_stalled_if_that_is_refused():
    snapshot = cluster(node("a"), node_label("a", labels={"disk": "ssd"}))
    assert reported(snapshot) == (None, {"Valid": "Valid", "Reconciling": "Updating"})
    assert reported(snapshot, {"a": "forbidden"}) == (None, {"Valid": "Refused", "Stalled": "Refused"})


@pytest.mark.parametrize(
    ("metadata", "collected"),
    [
        ({"ownerReferences": [OWNER]}, True),
        ({}, False),
        ({"ownerReferences": [OWNER, OWNER | {"uid": "second"}]}, False),
        ({"ownerReferences": [OWNER | {"uid": "adopter"}]}, False),
        ({"ownerReferences": [OWNER | {"apiVersion": "batch/v1"}]}, False),
        ({"ownerReferences": [OWNER], "deletionTimestamp": "2027-01-15T08:00:00Z"}, False),
    ],
)
def test_only_what_the_deleted_workload_alone_still_owns_is_collected(metadata, collected):
    assert is_collectable(metadata, "gone") is collected


def test_a_pod_keeps_its_finalizer_until_both_it_and_its_workload_are_deleted():
    world = World(node("a"), service())
    [running] = world.pods()
    deleted = running._replace(deletion_asked=NOW, deletion_due=NOW)
    assert not is_abandoned(world.snapshot, deleted)
    world.remove("Service", "web")
    assert is_abandoned(world.snapshot, deleted)
    assert not is_abandoned(world.snapshot, running)
