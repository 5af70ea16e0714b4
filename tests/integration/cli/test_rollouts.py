"""`stowage deployment`, `history`, `revert`, `scale`, `stop`, `start` and `restart`."""

import asyncio
import json

import pytest

from stowage.kube.auth.credentials import Target
from stowage.kube.client import connect
from stowage.operations.errors import TimedOut
from stowage.operations.workloads import changes, deployments
from stowage.sandbox.simulated import behavior
from tests.support.live.cluster import name_of
from tests.support.live.commands import Commands
from tests.support.live.rollouts import wait_for_reason
from tests.support.live.waiting import wait_for, wait_until_equal
from tests.support.objects import group, job, service, template

QUICK = {"minHealthyTime": "0s", "maxParallel": 0}


@pytest.fixture
def cli(cluster):
    return Commands(cluster.kubeconfig)


def web(image, password="first-secret", **script):
    pods = template(image, annotations=behavior.annotations(**script))
    pods["spec"]["containers"][0]["env"] = [{"name": "PASSWORD", "value": password}]
    return job("web", group(count=2, template=pods), update=QUICK | {"canary": 1})


def wait_for_deployment(cli, version, **expected):
    def probe():
        latest = cli.json("deployment", "list", "web")[0]
        return {key: latest[key] for key in ("version", *expected)}

    wait_until_equal(probe, {"version": version, **expected}, f"the deployment of version {version}")
    return cli.json("deployment", "list", "web")[0]["id"]


def images(cluster):
    return sorted(pod["spec"]["containers"][0]["image"] for pod in cluster.pods("web", live=True))


def test_resume_waits_for_the_operator_while_a_pod_is_down(cluster, cli, monkeypatch):
    cluster.apply(web("app:1"))
    uid = cluster.get("stjob", "web")["metadata"]["uid"]
    target = {"workload": {"kind": "Job", "name": "web", "uid": uid}, "version": 1}
    metadata = {"name": "web-v1"}
    cluster.apply({"apiVersion": "stowage.dev/v1alpha1", "kind": "Deployment", "metadata": metadata, "spec": target})
    monkeypatch.setattr(deployments, "_TIMEOUT", 0.5)

    def resume_when(**status):
        patch = json.dumps({"status": {"state": "paused", **status}})
        cluster.kubectl("patch", "stdeploy", "web-v1", "--subresource=status", "--type=merge", "-p", patch)
        return asyncio.run(wait())

    async def wait():
        async with connect(Target(kubeconfig=str(cluster.kubeconfig))) as client:
            await deployments.wait_until_resumed(client, await deployments.find(client, "web-v1"))

    with pytest.raises(TimedOut):
        resume_when(message="paused; web-0: container app exited with 1")
    resume_when(pausedByOperator=True)


def test_a_canary_is_promoted_only_when_healthy_and_not_paused(cluster, operator, cli):
    cluster.add_node("a")
    cluster.apply(web("app:1"))
    first = wait_for_deployment(cli, 1, state="successful")
    assert "it is successful" in cli.error("deployment", "promote", first)
    assert "it has ended as successful" in cli.error("deployment", "fail", "web")

    cluster.apply(web("app:2", behavior="unready"))
    second = wait_for_deployment(cli, 2, placed=1)
    assert "only 0 of 1 canaries of group app are healthy" in cli.error("deployment", "promote", second)
    assert not cluster.get("stdeploy", second)["spec"]["promote"]
    assert "matches 2 deployments" in cli.error("deployment", "status", "web-")

    [canary] = cluster.list("pods", "stowage.dev/track=canary")
    cluster.tell_pod(canary, "run")
    wait_for_deployment(cli, 2, healthy=1)
    cli.ok("deployment", "pause", second)
    assert "resume it first" in cli.error("deployment", "promote", second)
    assert "awaiting promotion" in cli.ok("deployment", "resume", second)
    assert f"stowage deployment promote {second}" in cli.ok("deployment", "status", "job/web")

    cluster.apply(web("app:3"))
    wait_for_deployment(cli, 3, healthy=1)
    assert "job/web: ready" in cli.ok("deployment", "promote", "web")
    assert images(cluster) == ["app:3", "app:3"]
    assert [each["state"] for each in cli.json("deployment", "list")] == ["successful", "cancelled", "successful"]


def test_a_version_is_failed_retried_and_reverted_and_the_history_tells(cluster, operator, cli):
    cluster.add_node("a")
    cluster.apply(web("app:1"))
    first = wait_for_deployment(cli, 1, state="successful")
    assert "it is successful, not failed" in cli.error("deployment", "retry", first)
    cluster.apply(web("app:2", "second-secret"))
    second = wait_for_deployment(cli, 2, healthy=1)

    assert "Version 1 runs again, as version 3" in cli.ok("deployment", "fail", second)
    wait_for_deployment(cli, 3, state="successful")
    assert "stowage deployment retry" in cli.error("revert", "web", 2)
    assert "stowage revert job/web 1" in cli.error("deployment", "retry", first)
    assert "spec of version 2, which failed. Run `stowage revert job/web 3` first" in cli.error("restart", "web")
    code, out, err = cli.run("scale", "web", 4)
    assert (code, "ready: 4 of 4 pods ready" in out, "stays reverted" in err) == (0, True, True)
    assert images(cluster) == ["app:1"] * 4

    assert "awaiting promotion" in cli.ok("deployment", "retry", second)
    cli.ok("deployment", "promote", "web")
    cli.ok("scale", "web", 3)
    assert images(cluster) == ["app:2"] * 3

    assert "the versions kept are: 1, 2, 3, 4" in cli.error("revert", "web", 9)
    cli.ok("job", "revert", "web", 1)
    cli.ok("deployment", "promote", "web")
    assert images(cluster) == ["app:1"] * 3

    versions = cli.json("history", "web")
    marks = [(each["version"], each["stable"], each["state"]) for each in versions]
    assert marks == [(n, n != 2, "failed" if n == 2 else "successful") for n in (5, 4, 3, 2, 1)]
    text = cli.ok("job", "history", "web")
    assert 'containers[app].image: "app:1" -> "app:2"' in text
    assert "env[PASSWORD].value: (hidden)" in text
    assert "runs version 1 again, because version 2 failed" in text
    assert "-secret" not in text + str(versions)


def test_a_workload_is_scaled_restarted_stopped_and_started(cluster, operator, cli):
    cluster.add_node("a")
    cluster.apply(job("web", group("api", 1), group("ui", 1), update=QUICK), service("agent", mode="global"))

    assert "name one of api, ui" in cli.error("scale", "web", 2)
    assert "has no group db" in cli.error("scale", "web", "db", 2)
    assert "a count from 0 to 20000" in cli.error("scale", "web", "api", "many")
    assert "one pod per node" in cli.error("scale", "agent", 2)
    cli.ok("scale", "web", "api", 2)
    before = {name_of(pod) for pod in cluster.pods("web", live=True)}
    assert (len(before), cli.json("status", "web")["version"]) == (3, 1)

    cli.ok("restart", "web")
    after = {name_of(pod) for pod in cluster.pods("web", live=True)}
    assert len(after - before) == 3

    cli.ok("stop", "web")
    assert cluster.pods("web", live=True) == []
    cli.ok("start", "web")
    wait_for(lambda: len(cluster.pods("web", live=True)) == 3, "the pods to be back")

    cluster.patch("stsvc", "agent", {"spec": {"placement": {"constraints": ["node.rol==worker"]}}})
    wait_for_reason(cluster, "stsvc", "agent", "InvalidSpec")
    assert "service/agent: stopped" in cli.ok("stop", "agent")
    assert cluster.pods("agent", live=True) == []


def test_a_change_is_made_on_top_of_one_that_came_between(cluster):
    stale = cluster.apply(job("web", group("api", 1), group("ui", 1)))
    cluster.apply(job("web", group("ui", 5), group("api", 1, template=template("app:2"))))

    spec = cluster.run(changes.scale(cluster.client, stale, 3, "api"))["spec"]

    groups = {g["name"]: (g["count"], g["template"]["spec"]["containers"][0]["image"]) for g in spec["groups"]}
    assert groups == {"api": (3, "app:2"), "ui": (5, "app:1")}
