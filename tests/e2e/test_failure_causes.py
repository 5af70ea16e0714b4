"""The status and the events give the first real cause of a failure, as real kubelets report it."""

import pytest

from tests.e2e.support import containers
from tests.support.live.cluster import condition
from tests.support.live.waiting import wait_for


def ready_message(cluster, name):
    return condition(cluster.get("stsvc", name), "Ready")["message"]


def test_a_crash_loop_is_reported_with_its_exit_code_and_last_lines_also_once_it_is_halted(cluster, operator):
    task = containers.shell("echo starting; echo no database at db:5432; exit 3")
    cluster.apply(containers.service("web", task, restart={"attempts": 1}, reschedule={"delay": "1h"}))

    wait_for(lambda: cluster.pods("web")[0]["status"]["phase"] == "Failed", "the pod to be halted", 120)

    cause = "container main exited with 3: starting | no database at db:5432"
    wait_for(lambda: cause in ready_message(cluster, "web"), "the cause in the status")
    assert any(cause in event["message"] for event in cluster.list("events", fields="reason=PodFailed"))


@pytest.mark.timeout(300)
def test_a_pod_that_cannot_start_is_reported_with_what_it_lacks(cluster, operator):
    idle = containers.shell("sleep 3600")
    mounting = containers.service("volume", idle | {"volumeMounts": [{"name": "keys", "mountPath": "/keys"}]})
    mounting["spec"]["template"]["spec"]["volumes"] = [{"name": "keys", "secret": {"secretName": "tls"}}]
    cluster.apply(
        containers.service("image", idle | {"image": "absent:1", "imagePullPolicy": "Never"}),
        containers.service("variable", idle | {"envFrom": [{"secretRef": {"name": "login"}}]}),
        mounting,
    )

    causes = {
        "image": "image absent:1 cannot be pulled",
        "variable": 'secret "login" not found',
        "volume": 'secret "tls" not found',
    }
    for name, cause in causes.items():
        wait_for(lambda name=name, cause=cause: cause in ready_message(cluster, name), f"the cause for {name}")
