"""Claim names are joined with dashes, so different workloads can derive the same one. Only one may use it."""

import pytest

from stowage.api import names
from stowage.model.record import Record
from stowage.model.workloads.manifests import PodFactory, pod_manifest
from stowage.model.workloads.spec import digest_of
from tests.support.objects import foreign_pod, group, job, node, service, template
from tests.support.placing import app, claim, claim_template, cluster, mounting, plan_for, storage_class, volume
from tests.support.world import World

DYNAMIC = storage_class(provisioner="disks.example.com")


def stateful_service(name="db-main", claim_name="data", **spec):
    return service(name, volumeClaimTemplates=[claim_template(claim_name)], **spec)


def stateful_group(name="main", claim_name="data"):
    return group(name, volumeClaimTemplates=[claim_template(claim_name)])


def mounted(world, name):
    return [(use.name, bool(pod.node)) for pod in world.pods(name) for use in pod.shape.claims]


def labelled(document, kind, workload, group_name):
    labels = {names.KIND_LABEL: kind, names.WORKLOAD_LABEL: workload, names.GROUP_LABEL: group_name}
    return document | {"metadata": document["metadata"] | {"labels": labels}}


LONG = "a" * 50


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (stateful_service(), job("db", stateful_group())),
        (stateful_service("c", "a-b"), stateful_service("b-c", "a")),
        (job("a-b", stateful_group("c")), job("a", stateful_group("b-c"))),
        (stateful_service(mode="global"), job("db", stateful_group(), type="system")),
        (stateful_service(LONG), stateful_service(f"{LONG[:42]}-{digest_of(LONG, 5)}")),
        (stateful_service("a.b"), stateful_service(f"a-b-{digest_of('a.b', 5)}")),
    ],
    ids=["service and job", "templates", "two jobs", "per node", "shortened", "dots"],
)
@pytest.mark.parametrize("first_is", ["running", "stopped", "deleted"])
def test_a_workload_gets_no_pod_on_a_claim_that_was_made_for_another(first, second, first_is):
    one, other = first["metadata"]["name"], second["metadata"]["name"]
    world = World(node("a"), DYNAMIC, first)
    [(name, _)] = mounted(world, one)
    if first_is == "stopped":
        world.edit(one, stop=True)
    elif first_is == "deleted":
        world.remove(first["kind"], one)
    world.apply(second)
    world.advance(120)
    assert mounted(world, other) == []
    placed = world.condition("Placed", other)
    assert placed["reason"] == "Blocked"
    assert placed["message"].startswith(f"claim {name} belongs to ")
    assert f"{first['kind']} {one}" in placed["message"]


def test_two_groups_of_one_job_do_not_share_a_claim():
    world = World(node("a"), DYNAMIC, job("db", stateful_group("db-main", "x"), stateful_group("main", "x-db")))
    world.advance(60)
    assert mounted(world, "db") == [("x-db-db-main-0", True)]
    assert "belongs to group db-main of Job db" in world.condition("Placed", "db")["message"]


def test_a_workload_that_is_deleted_and_applied_again_finds_its_claim():
    world = World(node("a"), DYNAMIC, stateful_service(), job("db", stateful_group()))
    assert (mounted(world, "db"), mounted(world, "db-main")) == ([("data-db-main-0", True)], [])
    before = world.snapshot.claims("default")["data-db-main-0"]
    world.remove("Job", "db")
    world.advance(120)
    world.apply(job("db", stateful_group()))
    assert (mounted(world, "db"), mounted(world, "db-main")) == ([("data-db-main-0", True)], [])
    assert world.snapshot.claims("default")["data-db-main-0"] == before


@pytest.mark.parametrize("copied_labels", [False, True])
def test_a_claim_that_was_made_beforehand_goes_to_the_first_workload_that_uses_it(copied_labels):
    made = claim("data-db-main-0", "pv")
    made = labelled(made, "Service", "original", "original") if copied_labels else made
    world = World(node("a"), volume("pv"), made, stateful_service())
    assert mounted(world, "db-main") == [("data-db-main-0", True)]
    world.edit("db-main", stop=True)
    world.apply(job("db", stateful_group()))
    world.advance(120)
    assert mounted(world, "db") == []


def test_a_claim_without_labels_goes_to_the_workload_that_already_runs_on_it():
    world = World(node("a"), DYNAMIC, stateful_service())
    with world.operator_down():
        world.apply(volume("pv"), claim("data-db-main-0", "pv"), job("db", stateful_group(), priority=90))
    world.edit("db-main", stop=True)
    world.advance(120)
    assert mounted(world, "db") == []


def test_a_pod_that_already_runs_on_anothers_claim_stays_and_is_reported():
    world = World(node("a"), DYNAMIC, job("db", stateful_group()))
    world.settle()
    [pod] = world.pods("db")
    with world.operator_down():
        world.apply(volume("pv"), labelled(claim("data-db-main-0", "pv"), "Service", "db-main", "db-main"))
    assert world.status("db")["warnings"][0].startswith(f"{pod.name} runs, but is not replaced: claim data-db-main-0")
    world.edit("db", groups=[stateful_group() | {"template": template("app:2")}])
    world.advance(60)
    assert world.pods("db") == [pod]


def test_a_waiting_pod_on_anothers_claim_is_stopped():
    theirs = labelled(claim("data-db-main-0", "pv"), "Service", "db-main", "db-main")
    snapshot = cluster(node("a"), volume("pv"), theirs)
    workload = snapshot.put(job("db", stateful_group())).new
    factory = PodFactory(workload, workload.spec, workload.spec.groups[0], 1)
    snapshot.put(pod_manifest(factory, "waits", Record("main", template=factory.group.digest), canary=False))
    plan = plan_for(snapshot, job("db", stateful_group()))
    assert (plan.place, plan.waiting, [stop.pod.name for stop in plan.stop]) == ([], [], ["waits"])


@pytest.mark.parametrize("kind", ["StatefulSet", "Pod"])
def test_a_claim_that_a_stateful_set_or_a_pod_controls_is_not_taken(kind):
    theirs = claim("data-db-0", "pv")
    theirs["metadata"]["ownerReferences"] = [{"kind": kind, "name": "db", "uid": "1", "controller": True}]
    plan = plan_for(cluster(node("a"), volume("pv"), theirs), stateful_service("db"))
    assert plan.place == []
    assert plan.blocked[0].message.startswith(f"claim data-db-0 belongs to {kind} db")


def test_a_stateful_sets_claim_is_taken_over_only_once_its_pod_has_gone():
    theirs = foreign_pod("db-0", "a", labels={"statefulset.kubernetes.io/pod-name": "db-0"}, **mounting("data-db-0"))
    world = World(node("a"), volume("pv"), claim("data-db-0", "pv"), theirs, stateful_service("db"))
    assert mounted(world, "db") == []
    world.remove("Pod", "db-0")
    world.advance(60)
    assert mounted(world, "db") == [("data-db-0", True)]


def test_an_ephemeral_volume_does_not_use_a_claim_that_was_not_made_for_its_pod():
    scratch = {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim_template()["spec"]}}}
    snapshot, document = cluster(node("a"), DYNAMIC, volume("pv")), app(pod={"volumes": [scratch]})
    name = f"{plan_for(snapshot, document).place[0].pod.name}-scratch"
    snapshot.put(claim(name, "pv"))
    plan = plan_for(snapshot, document)
    assert (plan.place, plan.blocked[0].message) == ([], f"claim {name} was not made for this pod's ephemeral volume")


def stateful_sets_pod(claim_name="data-db-0", **source):
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": claim_name, **source}}]
    return foreign_pod("db-0", "a", labels={"statefulset.kubernetes.io/pod-name": "db-0"}, volumes=volumes)


@pytest.mark.parametrize("replicas", [1, 0])
def test_a_workload_names_another_pod_that_writes_to_its_claim(replicas):
    world = World(node("a"), volume("pv"), claim("data-db-0", "pv"), stateful_service("db"))
    world.edit("db", replicas=replicas)
    world.settle()
    before = world.pods("db")
    assert (len(before), world.status("db").get("warnings")) == (replicas, None)
    with world.operator_down():
        world.apply(stateful_sets_pod())
    assert world.status("db")["warnings"] == [
        "claim data-db-0 is written to by db-0, which is not a pod of this workload: two writers can corrupt its data"
    ]
    assert world.pods("db") == before
    with world.operator_down():
        world.remove("Pod", "db-0")
    assert not world.status("db").get("warnings")


@pytest.mark.parametrize("other", [stateful_sets_pod(readOnly=True), stateful_sets_pod("logs-db-0")])
def test_a_pod_that_only_reads_the_claim_or_writes_to_another_causes_no_warning(other):
    world = World(node("a"), volume("pv"), claim("data-db-0", "pv"), claim("logs-db-0"), stateful_service("db"))
    with world.operator_down():
        world.apply(other)
    assert not world.status("db").get("warnings")


def test_the_snapshot_finds_the_workload_to_evaluate_when_a_writer_comes_or_goes():
    world = World(node("a"), volume("pv"), claim("data-db-0", "pv"), stateful_service("db"))
    writer, reader = (world.snapshot.put(stateful_sets_pod(readOnly=each)).new for each in (False, True))
    assert [workload.name for workload in world.snapshot.claim_owners(writer)] == ["db"]
    assert world.snapshot.claim_owners(reader) == []
