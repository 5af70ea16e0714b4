"""Claims that wait for their first pod, with the real API server and its volume controller."""

import json

import pytest

from stowage.model.storage import SELECTED_NODE
from tests.support.live.cluster import condition
from tests.support.live.waiting import wait_for
from tests.support.objects import service, template
from tests.support.placing import (
    ZONE,
    attach_limit,
    capacity,
    claim,
    claim_template,
    mounting,
    storage_class,
    tracks_capacity,
    volume,
)
from tests.support.volumes import attachment

pytestmark = pytest.mark.usefixtures("operator")


def homes(pods):
    """By the pod's claim."""
    claims = ((pod, v["persistentVolumeClaim"]) for pod in pods for v in pod["spec"]["volumes"] if v["name"] == "data")
    return {use["claimName"]: pod["spec"]["nodeName"] for pod, use in claims}


def test_each_index_binds_a_local_volume_and_keeps_it_through_an_update_and_a_scale_down(cluster):
    for name in "abc":
        cluster.add_node(name)
    for document in (storage_class(), volume("on-b", "b"), volume("on-c", "c")):
        cluster.create(document)
    fields = {"volumeClaimTemplates": [claim_template()], "update": {"minHealthyTime": "0s"}}
    cluster.apply(service("db", 3, **fields))

    def running(image, count):
        pods = [p for p in cluster.pods("db", live=True) if p["status"]["phase"] == "Running"]
        assert [pod["spec"]["containers"][0]["image"] for pod in pods] == [image] * count
        return homes(pods)

    wait_for(lambda: running("app:1", 2), "two pods with volumes")
    wait_for(lambda: "no volume for claim" in condition(cluster.get("stsvc", "db"), "Placed")["message"], "the reason")
    cluster.create(volume("on-a", "a"))
    first = wait_for(lambda: running("app:1", 3), "the third pod, now that there is a volume")
    assert {name: cluster.get("pvc", name)["spec"]["volumeName"] for name in first} == {
        name: f"on-{node}" for name, node in first.items()
    }
    assert sorted(first) == ["data-db-0", "data-db-1", "data-db-2"]

    cluster.apply(service("db", 3, template=template("app:2"), **fields))
    assert wait_for(lambda: running("app:2", 3), "the update") == first
    cluster.apply(service("db", 1, template=template("app:2"), **fields))
    assert wait_for(lambda: running("app:2", 1), "one pod") == {"data-db-0": first["data-db-0"]}
    assert len(cluster.list("pvc")) == 3


@pytest.mark.parametrize("generic_ephemeral", [False, True])
def test_a_pod_is_bound_only_once_a_volume_has_been_provisioned_for_its_node(cluster, generic_ephemeral):
    for name in "ab":
        cluster.add_node(name, labels={ZONE: name})
    allowed = [{"matchLabelExpressions": [{"key": ZONE, "values": ["b"]}]}]
    cluster.create(storage_class(provisioner="disks.example.com", allowedTopologies=allowed))
    if generic_ephemeral:
        spec = {"volumes": [{"name": "data", "ephemeral": {"volumeClaimTemplate": {"spec": claim()["spec"]}}}]}
    else:
        spec = mounting(cluster.create(claim())["metadata"]["name"])
    cluster.apply(service(template=template(**spec)))

    wait_for(lambda: cluster.list("pvc")[0]["metadata"]["annotations"][SELECTED_NODE] == "b", "a node to be selected")
    [pod] = wait_for(lambda: cluster.pods("web"), "the pod")
    assert "nodeName" not in pod["spec"]
    assert condition(pod, "PodScheduled").get("reason") != "Unschedulable"

    # As the class's provisioner would.
    owner = {key: cluster.list("pvc")[0]["metadata"][key] for key in ("namespace", "name", "uid")}
    cluster.create(volume("made", "b", key=ZONE, claimRef=owner))
    [ready] = cluster.wait_for_ready_pods("web", 1)
    assert (ready["metadata"]["uid"], ready["spec"]["nodeName"]) == (pod["metadata"]["uid"], "b")


def test_a_claim_waits_until_its_driver_publishes_capacity_in_another_namespace(cluster):
    for name in "ab":
        cluster.add_node(name)
    for document in (storage_class(provisioner="disks.example.com"), tracks_capacity(), claim()):
        cluster.create(document)
    cluster.apply(service(template=template(**mounting("data"))))
    wait_for(lambda: "storage capacity" in condition(cluster.get("stsvc", "web"), "Placed")["message"], "the reason")
    cluster.kubectl("create", "-n", "kube-system", "-f", "-", input=json.dumps(capacity("b", "1Gi")))
    try:
        wait_for(lambda: cluster.list("pvc")[0]["metadata"]["annotations"][SELECTED_NODE] == "b", "a node")
    finally:
        cluster.kubectl("delete", "-n", "kube-system", "csistoragecapacity", "b")


def test_a_pod_waits_until_a_volume_is_detached_and_then_binds_its_ephemeral_claim(cluster):
    cluster.add_node("a")
    left = volume("left", storageClassName="none"), attachment("left", "a")
    for document in (attach_limit("a", 1), *left):
        cluster.create(document)
    cluster.create(storage_class("made", "disks.example.com"))
    cluster.create(volume("made", "a", storageClassName="made"))
    scratch = {"name": "data", "ephemeral": {"volumeClaimTemplate": {"spec": claim(storageClassName="made")["spec"]}}}
    cluster.apply(service(template=template(volumes=[scratch])))
    wait_for(lambda: "cannot attach more" in condition(cluster.get("stsvc", "web"), "Placed")["message"], "the reason")
    cluster.delete("VolumeAttachment", "left-a")
    [pod] = cluster.wait_for_ready_pods("web", 1)
    assert cluster.get("pv", "made")["spec"]["claimRef"]["name"] == f"{pod['metadata']['name']}-data"
