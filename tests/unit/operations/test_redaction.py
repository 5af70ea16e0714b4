"""No diff, snapshot or message shows a value that may be a password."""

import copy
import json
from pathlib import Path

import pytest

from stowage.model.redaction import commands_of, confidential_values, without_credentials, without_values
from stowage.operations.manifests.diff import differences
from stowage.operations.manifests.redaction import redact_all
from tests.support.objects import foreign_pod, service, template
from tests.unit.cli.test_plan import NODES, plan, running  # noqa: F401

PLACES = {
    "command": lambda word: {"command": ["mysql", f"-p{word}"]},
    "args": lambda word: {"args": ["--password", word]},
    "exec probe": lambda word: {"livenessProbe": {"exec": {"command": ["redis-cli", "-a", word, "ping"]}}},
    "header": lambda word: {"startupProbe": {"httpGet": {"port": 80, "httpHeaders": [{"name": "Key", "value": word}]}}},
    "query": lambda word: {"readinessProbe": {"httpGet": {"port": 80, "path": f"/health?token={word}"}}},
    "hook": lambda word: {"lifecycle": {"preStop": {"exec": {"command": ["sh", "-c", f"logout {word}"]}}}},
    "malformed": lambda word: {
        "args": {"password": word},
        "startupProbe": {"httpGet": {"httpHeaders": {"name": word}}},
    },
}


def in_container(place, word):
    made = template(initContainers=[{"name": "init", "image": "init:1", **PLACES[place](word)}])
    made["spec"]["containers"][0] |= PLACES[place](word)
    return service(template=made)


def annotated(word):
    document = service()
    document["metadata"]["annotations"] = {"example.com/login": word}
    return document


def with_claim(word):
    claim = {"metadata": {"name": "data", "annotations": {"example.com/key": word}}, "spec": {}}
    return service(replicas=0, volumeClaimTemplates=[claim])


def with_volume(**source):
    return service(template=template(volumes=[{"name": "data", **source}]))


WORKLOADS = {place: lambda word, place=place: in_container(place, word) for place in PLACES} | {
    "pod annotation": lambda word: service(template=template(annotations={"example.com/login": word})),
    "workload annotation": annotated,
    "claim annotation": with_claim,
    "url": lambda word: with_volume(gitRepo={"repository": f"https://bot:{word}@git.example/app"}),
    "driver option": lambda word: with_volume(csi={"driver": "smb", "volumeAttributes": {"password": word}}),
}
each_place = pytest.mark.parametrize("make", WORKLOADS.values(), ids=WORKLOADS)


@each_place
@pytest.mark.parametrize("form", ["text", "json"])
def test_a_plan_says_that_a_password_changed_and_shows_neither(plan, make, form):  # noqa: F811
    for before in (make("hunter2"), service()):
        code, text = plan([make("swordfish")], running(before), "-o", form)
        assert (code, "hunter2" in text, "swordfish" in text, "(hidden)" in text) == (2, False, False, True)


@each_place
def test_a_snapshot_holds_no_password_and_plans_as_the_cluster_does(plan, make):  # noqa: F811
    cluster = running(make("hunter2"))
    snapshot = redact_all(cluster)
    assert "hunter2" not in json.dumps(snapshot)
    for file, expected in ((make("hunter2"), 0), (make("swordfish"), 2), (service(priority=60), 2)):
        (code, live), (offline_code, offline) = plan([file], cluster), plan([file], snapshot)
        assert code == offline_code == expected
        assert bool(live["objects"][0].pop("diff")) == bool(offline["objects"][0].pop("diff"))
        assert offline == live


def test_a_snapshot_from_the_first_release_still_plans(plan):  # noqa: F811
    """It hides environment values, and holds arguments as they are."""
    snapshot = Path(__file__).with_name("snapshot-0.1.0.json").read_bytes()
    made = template()
    made["spec"]["containers"][0] |= {"args": ["--port", "80"], "env": [{"name": "A", "value": "b"}]}
    assert plan([service(template=made)], snapshot)[0] == 0
    made["spec"]["containers"][0]["args"] = ["--port", "81"]
    assert plan([service(template=made)], snapshot)[1]["objects"][0]["replaces"] == 1


def test_a_snapshot_hides_the_options_of_storage_and_still_tells_a_change(plan):  # noqa: F811
    def storage(word):
        fields = {"provisioner": "smb", "parameters": {"key": word}, "mountOptions": [f"password={word}"]}
        return {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "share"}, **fields}

    snapshot = redact_all([*NODES, storage("hunter2")])
    assert "hunter2" not in json.dumps(snapshot)
    assert plan([storage("hunter2")], snapshot)[0] == 0
    code, text = plan([storage("swordfish")], snapshot, "-o", "text")
    assert (code, "swordfish" in text) == (2, False)


def test_a_snapshot_keeps_what_scheduling_reads():
    disk = {"driver": "disks.stowage.dev", "volumeAttributes": {"size": "1Gi", "migrate": "true"}}
    pod = foreign_pod("p", "a", labels={"command": "x"}, volumes=[{"name": "disk", "csi": disk}])
    pod["metadata"]["annotations"] = {"stowage.dev/placement": "strategy: spread"}
    notes = {"volume.kubernetes.io/selected-node": "a"}
    claim = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "c", "annotations": notes}}
    assert redact_all(copy.deepcopy([pod, claim])) == [pod, claim]


def test_a_snapshot_hides_passwords_in_messages():
    cluster = running(in_container("args", "hunter2"))
    workload, pod = cluster[len(NODES)], cluster[-1]
    workload["status"]["conditions"] = [{"type": "Ready", "message": "exited with 1: bad login hunter2"}]
    pod["status"]["containerStatuses"][0]["lastState"] = {"terminated": {"message": "bad login hunter2"}}
    pod["metadata"]["annotations"]["stowage.dev/record"] = json.dumps({"cause": "bad login hunter2"})
    text = json.dumps(redact_all(cluster))
    assert ("hunter2" in text, "exited with 1: bad login (hidden)" in text) == (False, True)


def test_a_diff_of_another_kind_hides_the_same_and_shows_the_rest():
    def deployment(word, image):
        made = template(image, labels={"args": image})
        made["spec"]["containers"][0]["args"] = [word]
        return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "a"}, "spec": {"template": made}}

    assert list(map(str, differences(deployment("hunter2", "a"), deployment("swordfish", "b")))) == [
        '~ spec.template.metadata.labels.args: "a" -> "b"',
        '~ spec.template.spec.containers[app].image: "a" -> "b"',
        "~ spec.template.spec.containers[app].args: (hidden)",
    ]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("postgres://app:hunter2@db:5432/shop", "postgres://(hidden)@db:5432/shop"),
        ("redis://:p@ss/word@cache and more", "redis://(hidden)@cache and more"),
        ("https://token@git.example/a", "https://(hidden)@git.example/a"),
        ('Get "http://10.0.0.1:80/up?key=hunter2": refused', 'Get "http://10.0.0.1:80/up?(hidden)": refused'),
        ("http://example.com:8080/a b@c", "http://example.com:8080/a b@c"),
        ("docker-pullable://nginx@sha256:ab", "docker-pullable://nginx@sha256:ab"),
    ],
)
def test_a_url_loses_its_credentials(text, shown):
    assert without_credentials(text) == shown


def test_a_message_loses_the_values_and_keeps_the_names():
    made = template("postgres:17")
    made["spec"]["containers"][0] |= {"command": ["/bin/server"], "args": ["postgres", "app", "pw", 'a"<b>c']}
    message = r'container "app" of postgres:17 runs "/bin/server" with ["pw","a\"\u003cb\u003ec"]'
    shown = 'container "app" of postgres:17 runs "/bin/server" with [(hidden),(hidden)]'
    assert without_values(message, confidential_values(made)) == shown


def test_the_kubelets_message_loses_the_command_of_a_hook():
    commands = commands_of(in_container("hook", "hunter2")["spec"]["template"])
    message = 'Exec lifecycle hook ([sh -c logout hunter2]) for Container "app" failed'
    assert without_values(message, commands) == 'Exec lifecycle hook ([(hidden)]) for Container "app" failed'
