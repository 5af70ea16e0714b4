"""Whatever an earlier release stored opens whole, and upgrading restarts nothing."""

import copy

import pytest

from stowage.api.crds import manifests
from stowage.cluster.snapshot import Snapshot
from stowage.scheduler.evaluate import evaluate
from stowage.scheduler.status.workload import deployment_status, workload_status
from tests.compatibility.schemas import breaks
from tests.compatibility.stored import RELEASES, stored


@pytest.mark.parametrize("release", RELEASES)
def test_no_crd_loses_a_field_or_tightens_one(release):
    current = {crd["metadata"]["name"]: crd for crd in manifests()}
    assert [each for old in stored(release, "crds") for each in breaks(old, current[old["metadata"]["name"]])] == []


@pytest.mark.parametrize("release", RELEASES)
def test_stored_workloads_carry_on_with_no_new_version_and_no_pod_touched(release):
    recording = stored(release, "objects")
    snapshot, now = Snapshot(recording["items"]), recording["recordedAt"]
    assert len(snapshot.workloads) >= 9
    revisions = [item for item in recording["items"] if item["kind"] == "ControllerRevision"]
    assert sum(len(snapshot.revisions(workload)) for workload in snapshot.workloads.values()) == len(revisions)
    for workload in snapshot.workloads.values():
        plan = evaluate(snapshot, workload, now)
        assert (workload.name, plan.problem, plan.place, plan.stop, plan.discard) == (workload.name, "", [], [], [])
        assert all(waiting.want.pod for waiting in plan.waiting)
        status = workload_status(plan, now)
        assert status["version"] == workload.status["version"]
        assert _reasons(status).items() >= _reasons(workload.status).items()
        for before, after in zip(workload.status["groups"], status["groups"], strict=True):
            assert after.items() >= before.items()


@pytest.mark.parametrize("release", RELEASES)
def test_the_status_of_a_current_deployment_keeps_every_stored_key_and_count(release):
    recording = stored(release, "objects")
    snapshot, compared = Snapshot(recording["items"]), 0
    for workload in snapshot.workloads.values():
        plan = evaluate(snapshot, workload, recording["recordedAt"])
        if deployment := snapshot.deployment(workload, plan.current.number):
            status = deployment_status(plan, plan.current)
            assert status.keys() >= deployment.status.keys()
            assert status["groups"] == deployment.status["groups"]
            compared += 1
    assert compared >= 7


def _reasons(status):
    return {condition["type"]: condition["reason"] for condition in status["conditions"]}


@pytest.mark.parametrize(
    ("change", "found"),
    [
        (lambda spec: spec["properties"].pop("priority"), "spec.priority: removed"),
        (lambda spec: spec["properties"]["priority"].update(maximum=99), "spec.priority: maximum changed"),
        (lambda spec: spec["properties"]["priority"].update(default=1), "spec.priority: default changed"),
        (lambda spec: spec["properties"]["mode"]["enum"].pop(), "spec.mode: enum changed"),
        (lambda spec: spec["required"].append("placement"), "spec: required changed"),
        (
            lambda spec: spec["x-kubernetes-validations"].append({"rule": "self.stop"}),
            "spec: x-kubernetes-validations changed",
        ),
    ],
)
def test_the_check_of_crds_can_fail(change, found):
    old = manifests()[0]
    new = copy.deepcopy(old)
    change(new["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"])
    assert list(breaks(old, new)) == [f"services.stowage.dev.{found}"]
