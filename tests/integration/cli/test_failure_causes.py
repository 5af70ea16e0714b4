"""Every command gives the first cause of a failure, and not the kubelet's account of how Stowage ended the pod."""

import json
from urllib.request import ProxyHandler, build_opener

import yaml

from stowage.api.names import KIND_LABEL, WORKLOAD_LABEL
from stowage.sandbox.simulated.behavior import annotations
from tests.support.live.cluster import name_of
from tests.support.live.commands import Commands
from tests.support.live.waiting import wait_for
from tests.support.maps import running
from tests.support.objects import node, service, template


def report(cluster, pod, reason, message, kind="Warning"):
    """Adds an event of the real kubelet's, which the simulated one does not send."""
    about = {"kind": "Pod", **{key: pod["metadata"][key] for key in ("name", "namespace", "uid")}}
    fields = {"involvedObject": about, "type": kind, "reason": reason, "message": message}
    cluster.create({"apiVersion": "v1", "kind": "Event", "metadata": {"generateName": "kubelet-"}, **fields})


def outputs(cli, pod):
    commands = (("status", "web"), ("alloc", "status", name_of(pod)), ("service", "ps", "web"))
    return [cli.ok(*command, "-o", form) for command in commands for form in ("text", "json")]


def test_a_halted_pod_shows_its_own_exit_code(cluster, operator, tmp_path):
    cli, file = Commands(cluster.kubeconfig), tmp_path / "web.yaml"
    cluster.add_node("a")
    crashing = template(annotations=annotations("crash", exit_code=3, backoff="1h", stop_exit_code=137))
    file.write_text(yaml.safe_dump(service(template=crashing, restart={"attempts": 1})))

    printed = [cli.error("run", file)]

    [pod] = wait_for(lambda: [each for each in cluster.pods("web") if each["status"]["phase"] == "Failed"], "the halt")
    report(cluster, pod, "DeadlineExceeded", pod["status"]["message"], "Normal")
    for text in printed + outputs(cli, pod):
        assert "container app exited with 3" in text
        assert "longer than" not in text
    assert [task["exitCode"] for task in cli.json("alloc", "status", name_of(pod))["tasks"]] == [3]


def test_a_missing_secret_shows_though_only_an_event_tells_of_it(cluster, tmp_path):
    cluster.create(node("without-kubelet"))
    cluster.apply(service())
    labels = {WORKLOAD_LABEL: "web", KIND_LABEL: "Service"}
    pod = cluster.add_pod("web-0", "without-kubelet", labels=labels, schedulerName="stowage")
    report(cluster, pod, "FailedMount", "MountVolume.SetUp failed for volume key: secret db-key not found")
    report(cluster, pod, "FailedMount", "Unable to attach or mount volumes: timed out waiting for the condition")

    printed = outputs(Commands(cluster.kubeconfig), pod)
    with running(tmp_path, "ui", env=cluster.env) as lines:
        address = f"{lines()[0]}api/allocations/{cluster.namespace}/web-0"
        with build_opener(ProxyHandler({})).open(address) as reply:
            printed.append(json.load(reply)["reason"])

    assert [text for text in printed if "secret db-key not found" not in text] == []
