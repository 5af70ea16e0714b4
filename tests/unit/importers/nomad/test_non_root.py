"""The containers that an import adds, and what becomes of them where root may not run."""

import json

import pytest

from stowage.importers.findings import Place
from stowage.importers.patches import Patch, apply_patches
from stowage.operations.deploying.reasons import replacement_reasons
from tests.unit.importers.nomad.jobs import convert, other_task

FILE = 'template {\n destination = "local/app.conf"\n data = "a"\n}\n'
SHIPPER = other_task("shipper", config='args = ["/alloc/logs/app.stdout.0"]')
NON_ROOT = {"securityContext": {"runAsNonRoot": True}}


def patched(spec, **parts):
    """Return the patched pod, and the warnings."""
    body = {"spec": {"groups": [{"name": "web", "template": {"spec": spec}}]}}
    patches = (Patch("Job", "shop", None, body, Place("stowage.yaml")),)
    job = convert(patches=patches, **parts)
    return apply_patches([job.job], patches)[0]["spec"]["groups"][0]["template"]["spec"], job.warnings


@pytest.mark.parametrize(
    ("spec", "user"),
    [
        (NON_ROOT, 65532),
        ({"securityContext": {"runAsNonRoot": True, "runAsUser": 472}}, 472),
        ({"containers": [{"name": "*", **NON_ROOT}]}, 65532),
        ({"initContainers": [{"name": "*", **NON_ROOT}]}, 65532),
        (NON_ROOT | {"initContainers": [{"name": "*", "securityContext": {"runAsNonRoot": False}}]}, 0),
        ({"serviceAccountName": "shop"}, 0),
    ],
)
def test_fixed_files_are_copied_as_root_only_where_root_may_start(spec, user):
    (copier,) = patched(spec, task=FILE)[0]["initContainers"]
    context = copier["securityContext"]
    assert context["runAsUser"] == user
    assert (context.get("runAsNonRoot", False), "add" in context["capabilities"]) == (bool(user), not user)


def test_a_copier_that_is_not_root_gives_no_file_away():
    pod, _ = patched(NON_ROOT, task=FILE + 'user = "7"', group=other_task("other", FILE + 'user = "8"'))
    assert [json.loads(each).get("uid") for each in pod["initContainers"][0]["args"]] == [None, None]


def test_the_copier_of_a_small_task_has_room_for_python():
    (copier,) = convert(task=FILE + "resources { memory = 10 }").pod["initContainers"]
    assert [copier["resources"][kind]["memory"] for kind in ("requests", "limits")] == ["10Mi", "32Mi"]


def test_the_pod_starts_without_its_output_files_and_that_is_reported():
    pod, warnings = patched(NON_ROOT, group=SHIPPER)
    assert (pod["initContainers"], [each for each in pod["volumes"] if "hostPath" in each]) == ([], [])
    assert ("output is not in /alloc/logs" in warnings, "hostPath" in warnings) == (True, False)


def test_a_plan_says_why_pods_without_these_containers_are_replaced():
    before, after = (convert(task=FILE, group=SHIPPER) for _ in range(2))
    del before.pod["initContainers"]
    copier, sidecar = replacement_reasons(before.job, after.job)
    assert ("templates' files" in copier, "/alloc/logs" in sidecar) == (True, True)
    assert replacement_reasons(after.job, after.job) == []
