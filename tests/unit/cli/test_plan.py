"""`stowage plan --cluster`: files against snapshots, with no cluster."""

import copy
import json

import pytest
import yaml

from stowage.api import names
from stowage.cli.main import exit_code
from stowage.cluster.snapshot import Snapshot
from stowage.model.times import format_time
from stowage.model.workloads.manifests import pod_manifest
from stowage.model.workloads.revision import Revision, Rollout, revision_manifest
from stowage.operations.manifests.redaction import redact_all
from stowage.scheduler.evaluate import evaluate
from tests.support.objects import foreign_pod, group, job, node, node_label, service, template

NODES = [node("a", labels={"disk": "ssd"}), node("b", labels={"disk": "hdd"})]


@pytest.fixture
def plan(tmp_path, capsys):
    """Returns the exit code, and the JSON or else all that was printed."""

    def plan(documents, cluster=NODES, *flags):
        file, snapshot = tmp_path / "file", tmp_path / "snapshot"
        file.write_text(yaml.safe_dump_all(documents))
        listing = {"apiVersion": "v1", "kind": "List", "items": cluster}
        snapshot.write_bytes(cluster if isinstance(cluster, bytes) else json.dumps(listing).encode())
        code = exit_code(["plan", str(file), "--cluster", str(snapshot), *(flags or ("-o", "json"))])
        out, err = capsys.readouterr()
        return code, json.loads(out) if out and not flags else out + err

    return plan


def running(document, history=True):
    """The cluster once this workload has settled in it."""
    document = copy.deepcopy(document) | {"status": {"version": 1}}
    document["metadata"] |= {"namespace": "default", "uid": "uid-1", "generation": 1}
    snapshot = Snapshot([*NODES, document])
    workload = snapshot.workloads["uid-1"]
    revision = Revision(1, workload.spec, workload.counts, Rollout("successful", stable=True))
    cluster = [*NODES, document, *([revision_manifest(workload, revision)] if history else [])]
    snapshot.put(revision_manifest(workload, revision))
    for placement in evaluate(snapshot, workload, 0).place:
        want = placement.want
        pod = copy.deepcopy(pod_manifest(want.factory, want.name, want.record, canary=False))
        pod["spec"]["nodeName"] = placement.node
        pod["status"] = {
            "phase": "Running",
            "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": format_time(1)}],
            "containerStatuses": [{"name": "app", "state": {"running": {"startedAt": format_time(1)}}}],
        }
        cluster.append(pod)
    return cluster


def with_secrets(value="hunter2", file="hunter2", image="app:1"):
    made = template(image, annotations={"files.stowage.dev/settings": file})
    made["spec"]["containers"][0]["env"] = [{"name": "PASSWORD", "value": value}]
    return made


def places(result):
    return [(each["workload"], each["node"]) for each in result["place"]]


def test_workloads_are_planned_by_priority_and_see_those_before(plan):
    big = template(cpu="3")
    code, result = plan([job("late", group(count=2, template=big)), job("early", group(template=big), priority=55)])
    assert (code, places(result)) == (2, [("early", "a"), ("late", "b")])
    assert [(each["workload"], each["count"]) for each in result["blocked"]] == [("late", 1)]


def test_a_workload_is_planned_after_what_it_depends_on_and_takes_its_room(plan):
    def after(name, condition):
        return [{"kind": "Job", "name": name, "condition": condition}]

    big = group(count=2, template=template(cpu="3"))
    web, api = service(dependsOn=after("api", "Ready")), job("api", big, dependsOn=after("schema", "Complete"))
    _, result = plan([web, api, job("schema", big, type="batch"), job("lost", dependsOn=after("absent", "Ready"))])
    assert [name for name, _ in places(result)] == ["web", "api", "api", "schema", "schema", "lost"]
    assert result["warnings"] == [
        "job/lost: it does not start yet: waiting for Job absent to be Ready (it does not exist)"
    ]


def test_node_labels_in_the_file_are_laid_over_the_cluster(plan):
    web = service(placement={"constraints": ["node.labels.use==web", "node.labels.kept==too"]})
    cluster = [*NODES, node_label("b", labels={"kept": "too"})]
    assert places(plan([web, node_label("b", labels={"use": "web"})], cluster)[1]) == [("web", "b")]


def test_a_new_quota_counts_the_pods_that_already_run(plan):
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "q"}, "spec": {"hard": {"pods": "3"}}}
    _, result = plan([service(replicas=3), quota], [*NODES, foreign_pod("other", "a")])
    assert (len(result["place"]), result["blocked"][0]["count"]) == (2, 1)


@pytest.mark.parametrize("history", [True, False])
def test_a_plan_tells_replacing_from_changing_in_place(plan, history):
    cluster = running(service(replicas=2), history)

    def outcome(**spec):
        code, result = plan([service(**{"replicas": 2, **spec})], cluster)
        entry = result["objects"][0]
        return code, entry["newVersion"], entry["replaces"], len(result["place"]), len(result["stop"])

    assert outcome() == outcome(priority=50, mode="replicated") == (0, None, 0, 0, 0)
    assert outcome(replicas=3) == (2, None, 0, 1, 0)
    assert outcome(priority=60) == (2, 2, 0, 0, 0)
    assert outcome(template=template("app:2")) == (2, 2, 2, 2, 2)
    assert outcome(template=template("app:2"), update={"order": "start-first"}) == (2, 2, 2, 2, 2)
    assert outcome(template=template("app:2"), update={"canary": 1}) == (2, 2, 2, 2, 2)
    assert outcome(placement={"constraints": ["node.labels.disk==ssd"]}) == (2, 2, 1, 1, 1)
    assert outcome(rebalance="auto")[0] == 2


def test_a_long_rollout_is_cut_short_unless_all_of_it_is_asked_for(plan, monkeypatch):
    monkeypatch.setattr("stowage.whatif.preview._MOST_POD_STEPS", 1)
    file, cluster = [service(replicas=12, template=template("app:2"))], running(service(replicas=12))
    _, result = plan(file, cluster)
    assert len(result["place"]) < result["objects"][0]["replaces"] == 12
    assert "--verbose" in result["warnings"][0]
    assert "Plan: 12 to start, 12 to stop" in plan(file, cluster, "--verbose")[1]


def test_the_text_shows_the_diff_and_the_steps(plan):
    changed = service(replicas=1, template=template("app:2\x1b[2J"), update={"canary": 1})
    _, text = plan([changed], running(service(replicas=1)), "-o", "text")
    assert '~ spec.template.spec.containers[app].image: "app:1" -> "app:2\\u001b[2J"' in text
    assert "Version 2 replaces 1 pod." in text
    assert "once you promote them" in text
    assert "Plan: 1 to start, 1 to stop, 0 to evict, 0 blocked." in text


def test_the_file_decides_the_spec_but_an_open_count_and_a_restart_stay(plan):
    restarted = template(annotations={names.RESTARTED_ANNOTATION: "then"})
    assert plan([service()], running(service(replicas=2, template=restarted)))[0] == 0
    _, result = plan([service()], running(service(stop=True, priority=70)))
    assert [each["path"] for each in result["objects"][0]["diff"]] == ["spec.priority", "spec.stop"]
    _, result = plan([job("web", group(count=1))], running(job("web", group(count=1), replicas=2)))
    assert len(result["stop"]) == 1


def test_a_snapshot_without_values_still_tells_a_change_from_none(plan):
    cluster = redact_all(running(service(template=with_secrets())))
    assert "hunter2" not in json.dumps(cluster)
    assert plan([service(template=with_secrets())], cluster)[0] == 0
    for changed in (with_secrets(value="other"), with_secrets(file="other")):
        _, result = plan([service(template=changed)], cluster)
        assert result["objects"][0]["replaces"] == 1
        assert "environment values" in result["objects"][0]["diff"][0]["path"]
    _, result = plan([service(template=with_secrets(image="app:2"))], cluster)
    assert [each["new"] for each in result["objects"][0]["diff"]] == ["app:2"]


@pytest.mark.parametrize("form", ["text", "json"])
def test_no_diff_shows_a_secret_value(plan, form):
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "key"}, "data": {"old": "hunter2"}}
    cluster = [*running(job("web", group("a", template=with_secrets()))), secret]
    groups = group("a", template=with_secrets("swordfish", "swordfish")), group("b", template=with_secrets())
    code, text = plan([job("web", *groups), secret | {"data": {"old": "swordfish"}}], cluster, "-o", form)
    assert (code, "hunter2" in text, "swordfish" in text) == (2, False, False)
    assert "spec.groups[b].template.spec.containers[app].env[PASSWORD].value" in text


def test_an_object_that_no_snapshot_holds_is_reported_and_is_no_change(plan):
    code, result = plan([{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}}])
    assert (code, result["objects"][0]["action"]) == (0, "unknown")
    assert "configmap/settings" in result["warnings"][0]


def test_the_operators_settings_come_from_its_lease(plan):
    cluster = running(job("low", group(count=2, template=template(cpu="3")), priority=10))
    urgent = [job("high", group(template=template(cpu="3")), priority=90)]
    assert [each["workload"] for each in plan(urgent, cluster)[1]["preempt"]] == ["low"]
    metadata = {"name": "stowage", "annotations": {names.CONFIG_ANNOTATION: '{"preemption": false}'}}
    lease = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata}
    assert plan(urgent, [*cluster, lease])[1]["preempt"] == []


@pytest.mark.parametrize(
    "saved",
    [
        yaml.safe_dump_all(NODES).encode(),
        yaml.safe_dump({"kind": "List", "items": NODES}).replace("\n", "\r\n").encode("utf-16"),
        json.dumps(NODES).encode("utf-8-sig"),
        json.dumps(
            {
                "apiVersion": "v1",
                "kind": "NodeList",
                "items": [{k: n[k] for k in ("metadata", "status")} for n in NODES],
            }
        ).encode(),
    ],
    ids=["documents", "utf-16", "array", "typed-list"],
)
def test_snapshots_are_read_however_they_were_saved(plan, saved):
    assert places(plan([service(replicas=2)], saved)[1]) == [("web", "a"), ("web", "b")]


def test_a_whole_number_may_be_written_with_a_point(plan):
    saved = json.dumps(running(service(replicas=2))).replace('"replicas": 2', '"replicas": 2.0')
    assert plan([service(replicas=2)], saved.encode())[0] == 0


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (b"", "is empty"),
        (b'{"kind": "List", "items": [', "not valid JSON"),
        (b"NAME STATUS\nworker Ready\n", "is not a snapshot: item 1"),
        ([NODES[0], {"kind": "Node"}], "is not a snapshot: item 2"),
        ([node("a", ready=True)], "Node a: the status of a condition must be"),
        ([node("a", cpu="lots")], "Node a: a field is malformed ('lots' is not a quantity"),
        ([node("a", labels={"rack": 1})], "Node a: metadata.labels must map names to text"),
        ([{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}}], "Pod p: the field 'spec' is missing"),
    ],
)
def test_a_bad_snapshot_is_refused_with_the_cause(plan, saved, message):
    code, text = plan([service()], saved)
    assert code == 1
    assert message in text


def test_a_snapshot_without_claims_makes_the_plan_of_work_with_claims_a_guess(plan):
    mounts = service(template=template(volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]))
    assert "shows no claims, so the plan is a guess" in plan([mounts])[1]["warnings"][0]


def test_a_plan_warns_of_a_spread_over_a_misspelt_label(plan):
    [warning] = plan([service(placement={"preferences": [{"spread": "node.labels.dsk"}]})])[1]["warnings"]
    assert warning.endswith("has no effect: no node has the label dsk; did you mean disk?")
