"""Objects that an earlier release stored, restored with new UIDs as a backup tool would."""

import pytest

from tests.compatibility.stored import RELEASES, stored
from tests.support.live.cluster import name_of
from tests.support.live.rollouts import uids, wait_for_reason
from tests.support.live.waiting import holds, wait_for

AT_REST = {"shop": "stjob", "agent": "stjob", "batch": "stjob", "retried": "stsvc"}


@pytest.mark.parametrize("release", RELEASES)
def test_restored_pods_are_adopted_without_a_restart_and_finished_work_does_not_run_again(
    cluster, start_operator, release
):
    for name in "ab":
        cluster.add_node(name)
    for item in stored(release, "objects")["items"]:
        metadata = {key: item["metadata"][key] for key in ("name", "labels", "annotations") if key in item["metadata"]}
        workload = metadata.get("labels", {}).get("stowage.dev/workload", name_of(item))
        restored = {
            "apiVersion": item["apiVersion"],
            "kind": item["kind"],
            "metadata": metadata,
            "spec": item.get("spec"),
        }
        if item["kind"] == "NodeLabel" or (
            item["kind"] == "Pod" and workload in AT_REST and item["status"]["phase"] == "Running"
        ):
            cluster.create(restored)
        elif item["kind"] in ("Service", "Job") and workload in AT_REST:
            cluster.create(restored)
            cluster.patch(AT_REST[workload], workload, {"status": item["status"]}, subresource="status")
    pods = cluster.pods()
    assert len(pods) == 8

    start_operator()
    wait_for(lambda: all(pod["metadata"]["ownerReferences"] for pod in cluster.pods()), "adoption")
    for name, kind in AT_REST.items():
        wait_for_reason(cluster, kind, name, "Ready")
    holds(lambda: uids(cluster.pods()) == uids(cluster.pods(live=True)) == uids(pods), "the same pods run", 1)
    assert cluster.get("stjob", "batch")["status"]["groups"][0]["completed"] == 1
