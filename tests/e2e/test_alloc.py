"""`stowage alloc`, reaching into real containers."""

import json
import subprocess
import sys

import pytest

from tests.e2e.support import containers
from tests.support.live.cluster import name_of
from tests.support.live.waiting import wait_for, wait_until_equal

LISTENER = """trap "echo reloaded" HUP; trap "exit 0" TERM; echo listening; while :; do sleep 1 & wait $!; done"""


def states(cluster):
    found = json.loads(cluster.stowage("alloc", "list", "-o", "json").stdout)
    return {each["workload"]: each["status"] for each in found}


def start_listener(cluster, **spec):
    container = containers.shell("", command=["sh", "-c", LISTENER])
    cluster.apply(containers.job("listener", container, group={"template": containers.template(container, **spec)}))
    [pod] = cluster.wait_for_ready_pods("listener", 1)
    wait_for(lambda: cluster.kubectl("logs", name_of(pod)).stdout, "its signal handlers")
    return name_of(pod)


def test_list_and_status_tell_how_each_allocation_stands(cluster, operator):
    cluster.apply(
        containers.job("web", containers.web()),
        containers.job("huge", containers.web(cpu="1000")),
        containers.job("done", containers.shell("true"), type="batch"),
        containers.job("broken", containers.shell("exit 3"), type="batch"),
    )

    expected = {"web": "running", "huge": "pending", "done": "complete", "broken": "failed"}
    wait_until_equal(lambda: states(cluster), expected, "the four states")
    [pod] = cluster.pods("web")
    status = json.loads(cluster.stowage("alloc", "status", name_of(pod), "-o", "json").stdout)
    assert (status["node"], status["address"]) == (pod["spec"]["nodeName"], pod["status"]["podIP"])


@pytest.mark.parametrize("shared", [False, True], ids=["own processes", "shared processes"])
def test_a_signal_reaches_the_main_process_and_a_followed_log_shows_it(cluster, operator, shared):
    pod = start_listener(cluster, shareProcessNamespace=shared)
    command = [sys.executable, "-m", "stowage", "alloc", "logs", "-f", pod]

    with subprocess.Popen(command, env=cluster.env, stdout=subprocess.PIPE, text=True) as follower:
        try:
            assert follower.stdout.readline() == "listening\n"
            assert cluster.stowage("alloc", "signal", "-s", "SIGHUP", pod).stderr == ""
            assert follower.stdout.readline() == "reloaded\n"
        finally:
            follower.kill()

    assert cluster.stowage("alloc", "logs", pod).stdout == "listening\nreloaded\n"


def test_exec_carries_input_both_outputs_and_the_exit_code(cluster, operator):
    pod = start_listener(cluster)

    done = cluster.stowage(
        "alloc", "exec", pod, "sh", "-c", "tr a-z A-Z; hostname >&2; exit 7", input="hi\n", check=False
    )

    assert (done.stdout, done.stderr, done.returncode) == ("HI\n", f"{pod}\n", 7)


def test_a_stopped_allocation_is_replaced(cluster, operator):
    pod = start_listener(cluster)
    uid = cluster.get("pods", pod)["metadata"]["uid"]

    cluster.stowage("alloc", "stop", pod)

    [successor] = cluster.wait_for_ready_pods("listener", 1)
    assert successor["metadata"]["uid"] != uid
