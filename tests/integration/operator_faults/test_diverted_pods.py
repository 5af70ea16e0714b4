"""A pod that admission gave to another scheduler is removed, even if the reply to its creation was never read."""

from stowage.api import names
from stowage.model.pod import read_pod
from stowage.model.workloads.naming import pod_suffix
from tests.support.live.cluster import name_of
from tests.support.live.waiting import wait_until_equal
from tests.support.objects import job


def test_a_diverted_pod_is_removed_by_the_leader_or_the_next_and_no_other_pod_is(cluster, operator):
    cluster.add_node("a")
    cluster.apply(job("batch", type="batch"))
    [own] = cluster.wait_for_ready_pods("batch", 1)
    cluster.add_pod("theirs", labels=own["metadata"]["labels"], schedulerName="other")

    def land_late(attempt):
        metadata = {key: own["metadata"][key] for key in ("labels", "ownerReferences")}
        record = read_pod(own).record._replace(attempt=attempt)
        suffix = pod_suffix(metadata["ownerReferences"][0]["uid"], record.group, 0, 1, attempt, 0)
        metadata |= {"name": f"batch-{record.group}-{suffix}", "finalizers": [names.RESULT_FINALIZER]}
        metadata["annotations"] = {names.RECORD_ANNOTATION: record.encode()}
        spec = {"containers": [{"name": "app", "image": "app:1"}], "schedulerName": "other"}
        cluster.create({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})

    def wait_for_removal():
        wait_until_equal(lambda: list(map(name_of, cluster.pods())), [name_of(own), "theirs"], "the removal", 20)

    land_late(1)
    wait_for_removal()
    operator.kill()
    land_late(2)
    operator.start()
    wait_for_removal()
