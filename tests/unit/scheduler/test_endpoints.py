"""Which Services keep a pod that is not ready."""

import pytest

from stowage.api.base import FieldError
from stowage.api.pod_annotations import check_annotations
from stowage.api.service_checks import SERVICE_CHECKS
from stowage.model.pod import read_pod
from stowage.scheduler.traffic.endpoints import endpoint_changes, passing_labels
from stowage.whatif import simulation
from tests.support.checked_pods import STARTED, checked_pod, status
from tests.unit.scheduler.cases import V2, release, web

NOW = STARTED + 100


def passing(document, node_is_ready=True, now=NOW):
    return "".join(sorted(passing_labels(read_pod(document), node_is_ready, now)))


def pod(*unready, **fields):
    document = checked_pod() | {"status": status(*unready, **fields)}
    document["metadata"]["uid"] = "uid"
    return document


def service(name, selector, target="http", **spec):
    ports = [{"name": "main", "port": 80, "protocol": "TCP", "targetPort": target}]
    return {"metadata": {"name": name}, "spec": {"selector": selector, "ports": ports, "ipFamilies": ["IPv4"], **spec}}


@pytest.mark.parametrize(
    ("document", "labels"),
    [
        pytest.param(pod(), "", id="a ready pod needs nothing"),
        pytest.param(pod("app"), "bc", id="the task's own probe fails"),
        pytest.param(pod("check"), "ac", id="the other container's probe fails"),
        pytest.param(pod("app", "check"), "c", id="a service without checks stays"),
        pytest.param(pod("app", unready_since=STARTED - 1), "b", id="that one waits until the pod has been ready"),
        pytest.param(pod("app", down="app"), "", id="the task does not run"),
        pytest.param(pod("app", "proxy"), "", id="a container that belongs to no service fails"),
        pytest.param(pod(ready=False), "", id="only the node controller says that it is not ready"),
    ],
)
def test_a_service_keeps_the_pod_only_while_all_that_it_depends_on_passes(document, labels):
    assert passing(document) == labels


def test_no_service_keeps_a_pod_that_stops_or_has_lost_its_node_or_waits_for_a_gate():
    stopping, gated = pod("app"), pod("app")
    stopping["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z"
    gated["spec"]["readinessGates"] = [{"conditionType": "example.com/balanced"}]
    assert (passing(stopping), passing(gated), passing(pod("app"), node_is_ready=False)) == ("", "", "")


def test_after_a_restart_another_containers_probe_counts_only_once_it_could_have_failed():
    restarted = pod("app", restarts=1, unready_since=STARTED - 1)
    assert [passing(restarted, now=STARTED + seconds) for seconds in (20, 21)] == ["", "b"]


def test_only_services_that_select_passing_labels_alone_get_a_slice():
    services = [
        service("a", {"a": "true"}),
        service("b", {"b": "true"}),
        service("by-number", {"b": "true"}, 9000, ipFamilies=["IPv6"]),
        service("both", {"a": "true", "b": "true"}),
        service("canaries", {"b": "true", "track": "canary"}),
        service("whole-pod", {"track": "stable"}),
        service("outside", {"b": "true"}, type="ExternalName"),
    ]
    changes = endpoint_changes(read_pod(pod("app")), {"b"}, services, [], set())
    found = {
        each["metadata"]["labels"]["kubernetes.io/service-name"]: (*each["endpoints"][0]["addresses"], port["port"])
        for each in changes.create
        for port in each["ports"]
    }
    assert found == {"b": ("10.0.0.7", 8080), "by-number": ("fd00::7", 9000)}
    assert changes.labels == {"b": "checks-pass"}


def test_a_pod_that_is_ready_again_keeps_its_slice_until_kubernetes_lists_it():
    services, ready = [service("b", {"b": "true"})], pod()
    own = endpoint_changes(read_pod(pod("app")), {"b"}, services, [], set()).create
    ready["metadata"]["labels"]["b"] = "checks-pass"
    assert endpoint_changes(read_pod(ready), set(), services, own, set()) == ([], {"b": "true"}, [])
    assert endpoint_changes(read_pod(ready), set(), services, own, {("b", "uid")}).delete == own


@pytest.mark.parametrize(("document", "at_once"), [(pod("app"), 1), (pod("app", down="app"), 3)])
def test_a_rollout_replaces_pods_in_their_turn_while_some_service_keeps_them(document, at_once):
    world = web(update={"order": "stop-first"})
    for each in world.pods():
        simulation.change(world.snapshot, each, ready=False, checks=read_pod(document).checks)
    world.behave(V2, ready=False)
    release(world)
    world.react()
    assert len(world.stops()) == at_once


@pytest.mark.parametrize(
    "text", ["", "7", "[7]", '{"a": 1}', '[{"labels": [[]], "tasks": ["app"], "checks": []}]', "[" * 100_000,
             '[{"labels": ["a"], "tasks": ["other"], "checks": []}]',
             '[{"labels": ["route.stowage.dev/a"], "tasks": ["app"], "checks": []}]'], ids=lambda text: text[:30],
)  # fmt: skip
def test_a_damaged_annotation_is_refused_in_a_template_and_keeps_a_pod_in_no_service(text):
    document = pod("app")
    document["metadata"]["annotations"][SERVICE_CHECKS] = text
    assert passing(document) == ""
    with pytest.raises(FieldError, match="must be a JSON list"):
        check_annotations(document)
