"""What Stowage writes into a cluster never changes, whatever the code calls it.

Every expected text here is spelt out, or comes from a release's fixtures. Add to them, and never edit one.
"""

import json
from dataclasses import fields, replace

import pytest

from stowage.api import names
from stowage.cluster.snapshot import Snapshot
from stowage.disks.store import Attachment, DiskStore
from stowage.model import stored_keys
from stowage.model.disks import DiskUse, Grant, read_disk_lease
from stowage.model.record import Record, decode_record
from stowage.model.scheduler_config import SchedulerConfig, decode_scheduler_config
from stowage.model.selectors import Requirement
from stowage.model.workloads.analysis import AnalysisState, Point, Verdict
from stowage.model.workloads.manifests import PodFactory
from stowage.model.workloads.revision import Rollout, StepState, read_revision, revision_manifest
from stowage.model.workloads.runs import Run, ScheduleStatus, read_schedule_status
from stowage.model.workloads.settings import Schedule, Settings
from stowage.model.workloads.slots import decode_slots, encode_slots, node_token
from stowage.model.workloads.workload import read_workload
from stowage.scheduler.explanation import Candidate, Explanation
from tests.compatibility.stored import RELEASES, stored

# In these three, no field is at its default, and no two fields of one type are equal unless they are booleans.
RECORD = Record(
    group="api",
    index=1,
    node="a",
    template="digest",
    run="digest-7",
    attempt=2,
    replaces="old-pod",
    copied_rules=(Requirement("disk", "In", ("ssd",)),),
    retries=(1.5, 2.5),
    failures_in_a_row=3,
    disruptions_in_a_row=4,
    avoid=("b",),
    exits_seen=5,
    exits_before_interval=6,
    interval_started=3.5,
    failed_at=4.5,
    healthy_since=5.5,
    run_id=7,
    cause="exited",
    healthy_in_version=8,
)
ROLLOUT = Rollout(
    state="failed",
    message="too slow",
    stable=True,
    started=1.5,
    canary_groups=("api",),
    promoted=False,
    paused_by_user=True,
    failed_by_user=True,
    revert=True,
    pauses=((2.5, 3.5), (4.5, 0.0)),
    most_placed={"api": 2},
    progress_at={"api": 5.5},
    failures={"api": "0"},
    healthy_slots={"api": "1-3"},
    settings=Settings(
        counts={"api": 4},
        stop=True,
        schedule=Schedule(expression="@daily", time_zone="UTC", allow_overlap=True),
        auto_rebalance=True,
    ),
)
PROGRESSIVE = {
    "steps": {"api": StepState(2, 1.5)},
    "approved_step": 3,
    "analysis": {
        "api": AnalysisState(1, 1.5, "step 2", 2.5, {"a": Verdict("pass", "m", "step 1", 3.5, 0.5, 4.5, 2)}, 5.5)
    },
    "zones": {"node.datacenter": ("a",)},
    "zone_slots": {"api": "0-1"},
    "series": {"api/a": (Point(3.5, "pass", 0.5, 4.5),)},
}
CONFIG = SchedulerConfig(
    max_waiting_pods=1,
    preemption=False,
    preemption_gap=2,
    kept_pods=3,
    kept_versions=4,
    sticky_disks=True,
    disk_namespace="disks",
    helper_image="helper:1",
)


def items(release, kind):
    return [item for item in stored(release, "objects")["items"] if item["kind"] == kind]


def revision_with(rollout_text):
    document = items("a412792", "ControllerRevision")[0]
    document["metadata"]["annotations"]["stowage.dev/rollout"] = rollout_text
    return read_revision(document)


@pytest.mark.parametrize(
    ("sample", "keys"),
    [
        (RECORD, stored_keys.RECORD),
        (replace(ROLLOUT, **PROGRESSIVE), stored_keys.ROLLOUT),
        (ROLLOUT.settings, stored_keys.SETTINGS),
        (CONFIG, stored_keys.SCHEDULER_CONFIG),
    ],
)
def test_every_field_has_a_stored_key_and_is_set_in_its_sample(sample, keys):
    field_names = Record._fields if sample is RECORD else [field.name for field in fields(sample)]
    assert sorted(keys) == sorted(field_names)
    assert [name for name in keys if getattr(sample, name) == getattr(type(sample)(), name)] == []


def test_a_record_is_stored_under_these_keys():
    text = (
        '{"group":"api","index":1,"node":"a","template":"digest","run":"digest-7","attempt":2,"replaces":"old-pod",'
        '"carried":[["disk","In",["ssd"]]],"retries":[1.5,2.5],"streak":3,"setbacks":4,"avoid":["b"],"exitsSeen":5,'
        '"exitsBefore":6,"exitsSince":3.5,"failedAt":4.5,"watchedSince":5.5,"tick":7,"cause":"exited","proven":8}'
    )
    assert (RECORD.encode(), decode_record(text)) == (text, RECORD)
    assert (Record().encode(), decode_record('{"fromALaterRelease":1}')) == ("{}", Record())


def test_a_rollout_is_stored_under_these_keys():
    text = (
        '{"byHand":true,"canaryGroups":["api"],"failures":{"api":"0"},"message":"too slow","mostPlaced":{"api":2},'
        '"pausedByHand":true,"pauses":[[2.5,3.5],[4.5,0.0]],"progressAt":{"api":5.5},"promoted":false,'
        '"proven":{"api":"1-3"},"revert":true,"settings":{"counts":{"api":4},"rebalance":true,'
        '"schedule":["@daily","UTC",true],"stop":true},"stable":true,"started":1.5,"state":"failed"}'
    )
    assert (ROLLOUT.encode(), revision_with(text).rollout) == (text, ROLLOUT)
    assert revision_with(text).settings.schedule.time_zone == "UTC"
    assert revision_with('{"fromALaterRelease":1}').rollout == Rollout()


def test_steps_and_zones_are_stored_under_these_keys():
    rollout = Rollout(**PROGRESSIVE)
    keys = {
        "steps": {"api": [2, 1.5]},
        "approvedStep": 3,
        "analysis": {"api": [1, 1.5, "step 2", 2.5, {"a": ["pass", "m", "step 1", 3.5, 0.5, 4.5, 2]}, 5.5]},
        "zones": {"node.datacenter": ["a"]},
        "zoneSlots": {"api": "0-1"},
        "series": {"api/a": [[3.5, "pass", 0.5, 4.5]]},
    }

    assert json.loads(rollout.encode()) == json.loads(Rollout().encode()) | keys
    assert revision_with(json.dumps(keys)).rollout == rollout


@pytest.mark.parametrize(
    ("text", "rollout"),
    [
        ('{"stable":true}', Rollout(stable=True)),
        ('{"pausedByHand":true}', Rollout(paused_by_user=True)),
        ('{"byHand":true}', Rollout(failed_by_user=True)),
        ('{"revert":true}', Rollout(revert=True)),
        ('{"settings":{"stop":true}}', Rollout(settings=Settings(stop=True))),
        ('{"settings":{"rebalance":true}}', Rollout(settings=Settings(auto_rebalance=True))),
    ],
)
def test_no_two_flags_of_a_rollout_swap_their_keys(text, rollout):
    assert revision_with(text).rollout == rollout


@pytest.mark.parametrize("text", ["", "[]", '{"pauses":[1]}', '{"settings":{"schedule":["@daily"]}}'])
def test_a_revision_with_a_malformed_rollout_is_ignored(text):
    assert revision_with(text) is None


def test_the_scheduler_config_is_stored_under_these_keys():
    text = (
        '{"max_waiting_pods":1,"preemption":false,"preemption_gap":2,"kept_pods":3,"kept_versions":4,'
        '"sticky_disks":true,"disk_namespace":"disks","helper_image":"helper:1"}'
    )
    assert (CONFIG.encode(), decode_scheduler_config(text)) == (text, CONFIG)
    assert decode_scheduler_config('{"keptPods":1,"later":2}') == replace(SchedulerConfig(), kept_pods=1)


@pytest.mark.parametrize("text", ["", "[]", '{"kept_pods":"1"}', '{"kept_pods":true}', '{"preemption":0}'])
def test_a_malformed_scheduler_config_is_refused(text):
    with pytest.raises(ValueError, match="SchedulerConfig"):
        decode_scheduler_config(text)


@pytest.mark.parametrize("release", RELEASES)
def test_a_releases_records_are_written_back_byte_for_byte(release):
    texts = [pod["metadata"]["annotations"]["stowage.dev/record"] for pod in items(release, "Pod")]
    assert len(texts) >= 17
    assert [decode_record(text).encode() for text in texts] == texts


@pytest.mark.parametrize("release", RELEASES)
def test_a_releases_revisions_are_written_back_as_they_were(release):
    snapshot, documents = Snapshot(stored(release, "objects")["items"]), items(release, "ControllerRevision")
    assert any("revert" in document["data"] for document in documents)
    for document in documents:
        revision = read_revision(document)
        written = json.loads(json.dumps(revision_manifest(snapshot.workloads[revision.owner], revision)))
        assert (written["data"], written["revision"]) == (document["data"], document["revision"])
        assert written["metadata"].items() <= document["metadata"].items()


def test_the_annotations_keep_their_names():
    annotations = names.RECORD_ANNOTATION, names.ROLLOUT_ANNOTATION, names.CONFIG_ANNOTATION
    assert annotations == ("stowage.dev/record", "stowage.dev/rollout", "stowage.dev/tuning")


def test_slots_are_stored_as_ranges_and_node_digests():
    slots = {0, 1, 2, 5, node_token("uid-a")}
    assert (encode_slots(slots), decode_slots("0-2,5,n3ac092cea3")) == ("0-2,5,n3ac092cea3", slots)


def test_the_runs_of_a_schedule_are_stored_under_these_keys():
    run = Run(run_id=60, time=120.0, state="failed", completed=1, failed=2)
    status = ScheduleStatus(rule="@daily (UTC)", next=180.0, runs=(run,))
    document = {
        "rule": "@daily (UTC)",
        "next": "1970-01-01T00:03:00Z",
        "runs": [{"id": 60, "time": "1970-01-01T00:02:00Z", "state": "failed", "completed": 1, "failed": 2}],
    }
    assert (status.to_json(), read_schedule_status({"schedule": document})) == (document, status)


@pytest.mark.parametrize(
    ("slot", "key", "name"),
    [(3, "index", "9ffae74a8b6efffdf8353d5569748e2b"), ("a", "node", "90fac2f130be7d056dfbe8c09a150ed2")],
)
def test_a_disks_lease_is_stored_under_these_keys(slot, key, name):
    use = DiskUse(size=1024, migrate=True, on_root_mismatch=True)
    grant = Grant("shop", "workload-uid", "db", slot, "db-3", "pod-uid", use)
    granted = {"namespace": "shop", "pod": "db-3", "group": "db", key: str(slot), "size": "1024", "migrate": "true"}
    granted["fs-group-change-policy"] = "OnRootMismatch"
    metadata = {
        "name": f"disk-{name}",
        "labels": {"disks.stowage.dev/pod": "pod-uid", "disks.stowage.dev/workload": "workload-uid"},
        "annotations": {f"disks.stowage.dev/{key}": value for key, value in granted.items()},
    }
    assert grant.metadata() == metadata
    metadata["annotations"] |= {f"disks.stowage.dev/{key}": key.upper() for key in ("copy", "overfull", "ticket")}
    lease = read_disk_lease({"metadata": metadata})
    assert (lease.grant, lease.copy, lease.overfull, lease.ticket) == (grant, "COPY", "OVERFULL", "TICKET")


def test_a_disks_attachment_is_stored_on_its_node_under_these_keys(tmp_path):
    target = str(tmp_path / "link")
    DiskStore(tmp_path).attach(Attachment(disk="d", copy="c", pod_uid="p", size=1, target=target))
    written = json.loads((tmp_path / "uses" / "d.json").read_text())
    assert written == {"disk": "d", "copy": "c", "pod_uid": "p", "size": 1, "target": target}


def test_an_explanation_is_stored_under_these_keys():
    candidate = Candidate(node="a", score=0.5, terms=[("binpack", 0.25)], spreads=(("east", 1),))
    explanation = Explanation(nodes=3, feasible=2, spreads=("node.datacenter",), ranking=[candidate], note="why")
    spread = {"attribute": "node.datacenter", "value": "east", "pods": 1}
    ranking = [{"node": "a", "score": 0.5, "terms": {"binpack": 0.25}, "spreads": [spread]}]
    assert explanation.to_json() == {"nodes": 3, "feasible": 2, "ranking": ranking, "note": "why"}


def test_digests_and_the_names_that_contain_them_stay_the_same():
    spec = {
        "template": {"spec": {"containers": [{"name": "c", "image": "app:1"}]}},
        "ephemeralDisk": {"size": "1Gi", "sticky": True},
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": {}}],
    }
    workload = read_workload({"kind": "Service", "metadata": {"name": "db", "uid": "uid"}, "spec": spec})
    factory = PodFactory(workload, workload.spec, workload.spec.groups[0], 2)
    assert (factory.group.digest, workload.version_name(2)) == ("ab5dd77c1383", "db-0c18f-v2")
    pods = factory.pod_name(0, 1), factory.pod_name(0, 1, 60), factory.pod_name("a", 1)
    assert pods == ("db-0-bbde118", "db-0-26c8d3f", "db-3d4955635cf3")
    assert factory.claim_names(0) + factory.claim_names("a") == ["data-db-0", "data-db-ac8d8342bb"]
