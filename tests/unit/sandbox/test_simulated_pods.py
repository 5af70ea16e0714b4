import math

import pytest

from stowage.errors import StowageError
from stowage.model.times import format_time
from stowage.sandbox.simulated.admission import NodeUsage, requests
from stowage.sandbox.simulated.behavior import PREFIX, annotations, read_script
from stowage.sandbox.simulated.conditions import condition
from stowage.sandbox.simulated.pods import advance, is_finished

START = 1_800_000_000


def container(cpu="0", **fields):
    return {"name": "main", "image": "example", "resources": {"requests": {"cpu": cpu}}, **fields}


def new_pod(script=None, uid="1", **spec):
    metadata = {"uid": uid, "annotations": script or {}}
    return {"metadata": metadata, "spec": {"containers": [container()], **spec}, "status": {"phase": "Pending"}}


def live(pod, until, since=0):
    """Plays the kubelet's loop, and returns each report as (second, state, restarts)."""
    now, seen = START + since, []
    while now <= START + until and not is_finished(pod):
        step = advance(pod, now, host_ip="198.18.0.1", pod_ip="10.128.0.1")
        if step.status == pod["status"]:
            assert step.wake > now
            now = step.wake
            continue
        pod["status"] = step.status
        seen.append((now - START, summary(step.status), step.status["containerStatuses"][0]["restartCount"]))
    return seen


def summary(status):
    state = status["containerStatuses"][0]["state"]
    if "terminated" in state:
        return f"{status['phase']} {state['terminated']['exitCode']}"
    if "waiting" in state:
        return state["waiting"]["reason"]
    return "ready" if condition(status, "Ready")["status"] == "True" else "unready"


@pytest.mark.parametrize(
    ("behavior", "policy", "outcome"),
    [
        ("finish", "Never", "Succeeded 0"),
        ("finish", "OnFailure", "Succeeded 0"),
        ("finish", "Always", "CrashLoopBackOff"),
        ("crash", "Never", "Failed 1"),
        ("crash", "OnFailure", "CrashLoopBackOff"),
        ("crash", "Always", "CrashLoopBackOff"),
        ("fail", "Always", "Failed 1"),
        ("unready", "Always", "unready"),
    ],
)
def test_what_follows_an_exit_depends_on_the_restart_policy(behavior, policy, outcome):
    pod = new_pod(annotations(behavior, after="5s"), restartPolicy=policy)
    assert live(pod, until=5)[:2] == [(0, "ready", 0), (5, outcome, 0)]


def test_restarts_back_off_and_a_pod_that_stops_crashing_becomes_ready():
    seen = live(new_pod(annotations("crash", times=4, backoff="10s")), until=1000)
    starts = [each for each in seen if each[1] != "CrashLoopBackOff"]
    assert starts == [(0, "unready", 0), (0, "unready", 1), (10, "unready", 2), (30, "unready", 3), (70, "ready", 4)]


def test_readiness_waits_for_its_delay_and_keeps_its_time_afterwards():
    pod = new_pod(annotations(ready_after="3s"))
    assert live(pod, until=10) == [(0, "unready", 0), (3, "ready", 0)]
    assert live(pod, since=50, until=60) == []
    assert condition(pod["status"], "Ready")["lastTransitionTime"] == format_time(START + 3)


def test_readiness_waits_for_the_gates():
    pod = new_pod(readinessGates=[{"conditionType": "example.com/registered"}])
    assert live(pod, until=1) == [(0, "unready", 0)]
    pod["status"]["conditions"].append({"type": "example.com/registered", "status": "True"})
    assert live(pod, since=2, until=3) == [(2, "ready", 0)]


def test_a_deadline_fails_even_a_pod_that_exits_cleanly():
    pod = new_pod(annotations(stop_exit_code=0), activeDeadlineSeconds=7)
    assert live(pod, until=60)[-1] == (7, "Failed 0", 0)
    assert pod["status"]["reason"] == "DeadlineExceeded"


@pytest.mark.parametrize(
    ("script", "reports"),
    [
        ({}, [(10, "Failed 143", 0)]),
        ({"stop_after": "5s", "stop_exit_code": 0}, [(15, "Succeeded 0", 0)]),
        ({"stop_after": "60s", "stop_exit_code": 0}, [(40, "Failed 137", 0)]),
        ({"stop_after": "never"}, []),
    ],
)
def test_a_deleted_pod_stops_in_its_own_time_or_is_killed_after_its_grace(script, reports):
    pod = new_pod(annotations(**script))
    live(pod, until=1)
    pod["metadata"] |= {"deletionTimestamp": format_time(START + 40), "deletionGracePeriodSeconds": 30}
    assert live(pod, since=10, until=1000) == reports


def test_a_misspelt_annotation_keeps_the_pod_from_starting_until_it_is_mended():
    pod = new_pod({PREFIX + "behaviour": "crash"})
    assert live(pod, until=5) == [(0, "CreateContainerConfigError", 0)]
    assert "unknown annotation sandbox.stowage.dev/behaviour" in pod["status"]["message"]
    pod["metadata"]["annotations"] = {}
    assert live(pod, since=6, until=7) == [(6, "ready", 0)]
    assert "message" not in pod["status"]


@pytest.mark.parametrize(
    ("name", "text"),
    [("behavior", "explode"), ("after", "2"), ("after", ""), ("after", "-1s"), ("exit-code", "0"), ("times", "x")],
)
def test_a_bad_value_is_refused_by_name(name, text):
    with pytest.raises(StowageError, match=f"annotation {PREFIX}{name} must be"):
        read_script({PREFIX + name: text})


def test_durations_are_read_as_seconds():
    script = read_script(annotations(after="1m30s", backoff="500ms", stop_after="never"))
    assert (script.after, script.backoff, script.stop_after) == (90, 0.5, math.inf)


def test_requests_count_sidecars_the_largest_init_container_and_overhead():
    init = [container("100m", restartPolicy="Always"), container("2")]
    spec = {"containers": [container("500m"), container("1")], "initContainers": init, "overhead": {"cpu": "10m"}}
    assert requests(spec) == {"cpu": 2110, "pods": 1}
    assert requests({**spec, "resources": {"requests": {"cpu": "3"}}}) == {"cpu": 3010, "pods": 1}


@pytest.mark.parametrize(("pods", "cpu", "reason"), [("1", "2", "OutOfpods"), ("2", "1999m", "OutOfcpu")])
def test_a_full_node_refuses_a_pod_until_room_is_released(pods, cpu, reason):
    usage, allocatable = NodeUsage(), {"pods": pods, "cpu": cpu}
    first, second = (new_pod(uid=uid, containers=[container("1")]) for uid in "12")
    assert usage.admit(first, allocatable) is None
    assert usage.admit(second, allocatable).reason == reason
    usage.release("1")
    assert usage.admit(second, allocatable) is None
