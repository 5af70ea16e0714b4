"""Workloads that want the same claim or the same volume, with the real API server and its volume controller."""

from types import SimpleNamespace

from stowage.api import names
from stowage.controller.apply import claims
from stowage.controller.cache import Cache
from stowage.controller.writer import Writer
from stowage.model.scheduler_config import SchedulerConfig
from stowage.model.storage import SELECTED_NODE, read_claim, read_volume
from stowage.model.workloads.naming import ClaimOwner
from stowage.scheduler.plan import ClaimBinding
from tests.support.live.cluster import condition
from tests.support.live.rollouts import wait_for_reason
from tests.support.live.waiting import wait_for
from tests.support.objects import foreign_pod, group, job, service
from tests.support.placing import claim, claim_template, mounting, storage_class, volume

DATA = {"volumeClaimTemplates": [claim_template()]}


def placed(cluster, kind, name):
    return condition(cluster.get(kind, name), "Placed")["message"]


def add_volumes(cluster, *nodes):
    cluster.create(storage_class())
    for name in nodes:
        cluster.add_node(name, wait=False)
        cluster.create(volume(f"on-{name}", name))
    cluster.wait_for_nodes()
    # A workload that is already waiting may have bound one by now.
    wait_for(lambda: all(each["status"]["phase"] in ("Available", "Bound") for each in cluster.list("pv")), "volumes")


def test_workloads_that_are_evaluated_together_share_neither_a_volume_nor_a_claim(cluster, start_operator):
    add_volumes(cluster, *"abcde")
    other = cluster.add_namespace("other")
    elsewhere = service("left", **DATA) | {"metadata": {"name": "left", "namespace": other}}
    cluster.apply(service("left", **DATA), service("right", **DATA), elsewhere)
    # The first pair derives the name of a new claim, and the second that of a claim that was made beforehand.
    cluster.create(claim("data-kv-main-0"))
    for name in ("db", "kv"):
        cluster.apply(service(f"{name}-main", **DATA), job(name, group("main", **DATA)))
    start_operator()

    def running():
        return [pod for space in (cluster.namespace, other) for pod in cluster.pods(namespace=space) if _runs(pod)]

    wait_for(lambda: len(running()) == 5, "a pod on each volume")
    assert sorted(pod["spec"]["nodeName"] for pod in running()) == list("abcde")
    for each in cluster.list("pv"):
        assert each["metadata"]["annotations"]["pv.kubernetes.io/bound-by-controller"] == "yes"
    for name in ("db", "kv"):
        labels = cluster.get("pvc", f"data-{name}-main-0")["metadata"]["labels"]
        [(kind, loser)] = [
            pair for pair in (("stsvc", f"{name}-main"), ("stjob", name)) if pair[1] != labels[names.WORKLOAD_LABEL]
        ]
        wait_for(lambda: "belongs to" in placed(cluster, kind, loser), "the reason")  # noqa: B023
        assert cluster.pods(loser) == []


def test_a_claim_stays_with_its_workload_until_it_is_handed_over(cluster, operator):
    add_volumes(cluster, "a")
    cluster.apply(service("db-main", **DATA))
    cluster.wait_for_ready_pods("db-main", 1)
    cluster.delete("stsvc", "db-main")
    wait_for(lambda: not cluster.pods("db-main"), "the Service's pod to go")
    cluster.apply(job("db", group("main", **DATA)))
    wait_for(lambda: "data-db-main-0 belongs to Service db-main" in placed(cluster, "stjob", "db"), "the reason", 20)
    assert cluster.pods("db") == []

    cluster.kubectl("label", "pvc", "data-db-main-0", f"{names.WORKLOAD_LABEL}-")
    cluster.wait_for_ready_pods("db", 1)
    assert cluster.get("pvc", "data-db-main-0")["metadata"]["labels"][names.KIND_LABEL] == "Job"


def test_the_status_names_another_pod_for_as_long_as_it_writes_to_the_workloads_claim(cluster, operator):
    def warnings():
        return cluster.get("stsvc", "db")["status"].get("warnings")

    add_volumes(cluster, "a")
    cluster.apply(service("db", update={"minHealthyTime": "0s"}, **DATA))
    wait_for_reason(cluster, "stsvc", "db", "Ready")
    other = cluster.create(foreign_pod("db-0", "a", namespace=cluster.namespace, **mounting("data-db-0")))
    wait_for(warnings, "the warning")
    assert warnings()[0].startswith("claim data-db-0 is written to by db-0, ")
    cluster.delete("pods", other)
    wait_for(lambda: not warnings(), "the warning to go")


def test_the_status_says_how_to_free_a_claim_that_names_anothers_volume(cluster, operator):
    add_volumes(cluster, "a", "b")
    cluster.create(claim("winner", volumeName="on-a"))
    wait_for(lambda: cluster.get("pvc", "winner")["status"]["phase"] == "Bound", "the first claim to be bound")
    cluster.create(claim("data-db-0", volumeName="on-a"))
    cluster.apply(service("db", **DATA))
    wait_for(lambda: "another claim has: delete the claim" in placed(cluster, "stsvc", "db"), "the advice", 20)
    cluster.delete("pvc", "data-db-0")
    assert cluster.wait_for_ready_pods("db", 1)[0]["spec"]["nodeName"] == "b"


def test_the_status_names_the_missing_storage_class_until_it_comes(cluster, operator):
    cluster.add_node("a")
    cluster.apply(service("named", **DATA))
    cluster.apply(service("default", volumeClaimTemplates=[claim_template(storageClassName=None)]))
    wait_for(lambda: "no default StorageClass" in placed(cluster, "stsvc", "default"), "the cause", 20)
    wait_for(lambda: "StorageClass disks does not exist" in placed(cluster, "stsvc", "named"), "the cause")
    add_volumes(cluster, "b")
    cluster.wait_for_ready_pods("named", 1)


def test_a_write_that_comes_second_changes_nothing(cluster):
    add_volumes(cluster, "a")
    writer = Writer(cluster.client, Cache(cluster.client, SchedulerConfig()), SimpleNamespace(leading=True), 1)
    namespace, free = cluster.namespace, read_volume(cluster.get("pv", "on-a"))
    first, second, contested = (read_claim(cluster.create(claim(name))) for name in ("one", "two", "data-db-main-0"))
    for each in (first, second):
        cluster.run(claims.bind(writer, namespace, ClaimBinding(each, free), "a"))
    assert cluster.get("pv", "on-a")["spec"]["claimRef"]["uid"] == first.uid
    assert "volumeName" not in cluster.get("pvc", "two")["spec"]

    for node in "ab":
        cluster.run(claims.bind(writer, namespace, ClaimBinding(second, None), node))
    assert cluster.get("pvc", "two")["metadata"]["annotations"][SELECTED_NODE] == "a"

    owners = ClaimOwner("Service", "db-main", "db-main"), ClaimOwner("Job", "db", "main")
    assert [cluster.run(claims.adopt(writer, namespace, contested, owner)) for owner in owners] == [True, False]
    manifests = [claim() | {"metadata": {"name": "data-db-main-1", "labels": o.labels}} for o in (*owners, owners[0])]
    assert [cluster.run(claims.create(writer, namespace, each)) for each in manifests] == [True, False, True]


def _runs(pod):
    return pod["status"]["phase"] == "Running"
