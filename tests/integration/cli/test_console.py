"""The console's server on a real API server."""

import signal

import pytest
import yaml

from stowage.operations.actions.clients import Pin, PinnedClient
from stowage.operations.errors import Changed
from stowage.operations.workloads import changes
from stowage.sandbox.control_plane import API_SERVER
from tests.support.live.commands import Commands
from tests.support.live.console import console
from tests.support.live.kubelet_logs import KubeletLogs
from tests.support.live.rollouts import deployment, images
from tests.support.live.waiting import wait_for, wait_until_equal
from tests.support.objects import service, template

STEPS = {
    "minHealthyTime": "0s",
    "maxParallel": 0,
    "steps": [{"canary": 1, "approve": True}, {"canary": 2, "approve": True}],
}


def web(image, **spec):
    pod = template(image)
    pod["spec"]["containers"][0]["env"] = [{"name": "PASSWORD", "value": f"secret-of-{image}"}]
    return service("web", **{"replicas": 2, "template": pod, "update": STEPS, **spec})


def test_a_rollout_is_shown_and_steered_and_a_plan_runs_only_on_the_state_that_it_showed(cluster, operator, tmp_path):
    for name in "ab":
        cluster.add_node(name, taints=[{"key": "old", "effect": "PreferNoSchedule"}], wait=False)
    cluster.apply(web("app:1"))
    stowage, workload = Commands(cluster.kubeconfig), f"{cluster.namespace}/service/web"
    with console(tmp_path, "--allow-changes", env=cluster.env) as ui:

        def page(status, version):
            def probe():
                shown = ui.ask(f"workloads/{workload}")
                assert (shown["summary"]["status"], shown["rollout"]["version"]) == (status, version)
                return shown

            return wait_for(probe, f"version {version} to be {status}")

        def steer(action, version):
            return ui.plan(
                action, workload=workload, deployment=deployment(cluster, "web", version)["metadata"]["name"]
            )

        page("ready", 1)
        cluster.apply(web("app:2"))
        shown = page("awaiting approval", 2)
        [group] = shown["rollout"]["groups"]
        assert [step["state"] for step in group["steps"]] == ["current", "ahead"]
        assert [(each["version"], each["total"], each["canaries"]) for each in group["pods"]] == [(2, 1, 1), (1, 2, 0)]
        assert [each["action"] for each in shown["actions"]][:4] == ["approve", "promote", "pause", "fail"]
        assert shown["versions"] == stowage.json("history", "web")
        assert shown["allocations"]["items"] == stowage.json("alloc", "list", "web")
        assert "secret-of" not in str(shown)

        # A plan changes nothing, runs once, and does not outlast the step that it was made at.
        first, second, promotion = steer("approve", 2), steer("approve", 2), steer("promote", 2)
        assert (first["pods"]["place"], promotion["pods"]["stop"]) == (1, 2)
        assert deployment(cluster, "web", 2)["metadata"]["generation"] == 1
        assert ui.confirm(first)["message"] == "Approved step 1 of version 2 of service/web."
        assert [ui.confirm(each)["code"] for each in (first, second, promotion)] == ["not-found", "changed", "changed"]

        ui.confirm(steer("pause", 2))
        page("paused", 2)
        ui.confirm(steer("resume", 2))
        page("awaiting approval", 2)
        scaling = ui.plan("scale", workload=workload, count=3)
        failure = steer("fail", 2)
        assert "Version 1 runs again" in failure["effects"][1]
        ui.confirm(failure)
        shown = page("reverted", 3)
        assert shown["summary"]["attention"] == stowage.json("status")[0]["attention"]
        assert "error   service/web   Reverted   version 2 failed (failed by hand" in stowage.ok("status")
        assert (shown["failedRollout"]["version"], shown["rollout"]["revert"]["to"]) == (2, 1)
        assert [ui.confirm(scaling)["code"], steer("promote", 2)["code"]] == ["changed", "changed"]

        ui.confirm(steer("retry", 3))
        page("awaiting approval", 4)
        ui.confirm(steer("promote", 4))
        page("ready", 4)
        reverting = ui.plan("revert", workload=workload, version=1)
        assert {"path": "spec.template.spec.containers[app].image", "old": "app:2", "new": "app:1"} in reverting[
            "changes"
        ]
        assert "secret-of" not in str(reverting)
        assert reverting["effects"][-1] == "The new version goes through 2 steps, and waits for approval."
        ui.confirm(reverting)
        page("awaiting approval", 5)
        ui.confirm(steer("promote", 5))
        page("ready", 5)
        assert images(cluster, "web") == {"app:1": 2}

        assert ui.plan("scale", workload=workload, count=2)["code"] == "refused"
        assert ui.plan("scale", workload=workload, count=100)["pods"] == {
            "place": 78,
            "stop": 0,
            "preempt": 0,
            "blocked": 20,
        }
        ui.confirm(ui.plan("scale", workload=workload, count=3))
        node = cluster.wait_for_ready_pods("web", 3)[0]["spec"]["nodeName"]

        draining = ui.plan("drain", node=node, deadline="10m")
        assert {(each["verb"], each["to"]) for each in draining["moves"]} == {("move", "b" if node == "a" else "a")}
        assert cluster.get("nodelabels", node) is None
        ui.confirm(draining)
        shown = wait_for(lambda: (found := ui.ask(f"nodes/{node}"))["drain"] and found, "the drain")
        assert (shown["node"]["taints"][0], shown["node"]["podCapacity"]["allocatable"]) == (
            "old:PreferNoSchedule",
            110,
        )
        ui.confirm(ui.plan("undrain", node=node))
        assert stowage.json("node", "status", node)["availability"] == "active"

        ui.confirm(ui.plan("stop", workload=workload))
        page("stopped", 5)


def test_a_write_fails_if_the_object_changes_between_the_check_and_the_write(cluster):
    stored = cluster.apply(web("app:1"))
    path, edits = cluster.path("stsvc", "web"), []

    class Raced(Pin):
        async def check(self, client):
            current = await super().check(client)
            if edits:
                await cluster.client.patch(path, edits.pop())
            return current

    def run(edit, operation, *arguments):
        seen = cluster.get("stsvc", stored)
        edits.append(edit)
        client = PinnedClient(
            cluster.client, cluster.namespace, [Raced.of("web", path, seen, lambda each: each["spec"])]
        )
        return cluster.run(operation(client, seen, *arguments))["spec"]

    assert run({"metadata": {"labels": {"harmless": "yes"}}}, changes.scale, 3)["replicas"] == 3
    with pytest.raises(Changed):
        run({"spec": {"replicas": 4}}, changes.stop)
    with pytest.raises(Changed):
        run({"spec": {"replicas": 5}}, changes.scale, 9)
    assert [cluster.get("stsvc", stored)["spec"].get(key) or None for key in ("replicas", "stop")] == [5, None]


def test_trouble_is_listed_first_and_a_stopped_operator_and_a_hung_connection_are_said(
    cluster, start_operator, tmp_path
):
    operator, nowhere = start_operator(), {"placement": {"constraints": ["node.labels.disk==ssd"]}}
    cluster.add_node("a")
    quick = {"update": {"minHealthyTime": "0s"}}
    cluster.apply(service("fine", **quick), service("web", 2, **quick), service("pending", **nowhere))
    cluster.apply(service("agent", mode="global", **nowhere))
    with console(tmp_path, env=cluster.env) as ui:

        def listed():
            return [(w["name"], w["attention"] and w["attention"]["reason"]) for w in ui.ask("workloads")["workloads"]]

        wait_for(lambda: ui.ask("workloads?q=web")["workloads"][0]["status"] == "ready", "web to be ready")
        for pod in cluster.pods("web"):
            cluster.tell_pod(pod, "fail")
        expected = [("web", "Down"), ("pending", "Blocked"), ("agent", "NoNodes"), ("fine", None)]
        wait_until_equal(listed, expected, "the list")
        [blocked] = ui.ask(f"workloads/{cluster.namespace}/service/pending")["blocked"]
        assert (blocked["filters"][0]["nodes"], blocked["count"]) == (["a"], 1)
        assert ui.plan("stop", workload=f"{cluster.namespace}/service/web")["code"] == "read-only"

        assert ui.ask("status")["operator"]["state"] == "running"
        operator.stop()
        assert "the operator was stopped" in Commands(cluster.kubeconfig).run("status")[2]
        wait_until_equal(lambda: ui.ask("status")["operator"]["state"], "stopped", "the operator's state")

        cluster.plane.processes[API_SERVER].signal(signal.SIGSTOP)
        status = wait_for(lambda: (found := ui.ask("status"))["staleSince"] and found, "the data to be stale")
        assert not status["live"]
        assert status["staleSince"] < status["now"]
        wait_until_equal(
            lambda: ui.ask("status")["operator"]["state"], "unknown", "the operator's state to be in doubt"
        )
        cluster.plane.processes[API_SERVER].signal(signal.SIGCONT)
        cluster.delete("stsvc", "fine")
        wait_until_equal(lambda: (ui.ask("status")["live"], listed()), (True, expected[:3]), "it to catch up")


def test_logs_and_changes_take_the_users_own_rights(cluster, tmp_path):
    cluster.apply(web("app:1"))
    for name, verbs, resources in (
        ("read", "get list watch", "pods services"),
        ("more", "get patch", "pods/log services"),
    ):
        rule = {"apiGroups": ["", "stowage.dev"], "resources": resources.split(), "verbs": verbs.split()}
        rbac = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": name}}
        binding = {"roleRef": {"kind": "Role", "name": name}, "subjects": [{"kind": "User", "name": "dana"}]}
        cluster.apply(rbac | {"kind": "Role", "rules": [rule]}, rbac | {"kind": "RoleBinding", **binding})
    config = yaml.safe_load(cluster.kubeconfig.read_text())
    config["users"][0]["user"]["as"] = "dana"
    (tmp_path / "dana").write_text(yaml.safe_dump(config))
    workload = f"{cluster.namespace}/service/web"
    cluster.add_pod("talks", "real")
    flags, log = ("--allow-changes", "--kubeconfig", tmp_path / "dana"), f"allocations/{cluster.namespace}/talks/log"
    with KubeletLogs(cluster, tmp_path) as kubelet, console(tmp_path, *flags) as ui:
        with ui.stream(log) as events:
            kubelet.say("event: end\n\n<b>")
            assert next(events) == ("lines", {"lines": ["event: end", ""]})
            kubelet.say("bold\n")
            assert (next(events), kubelet.readers) == (("lines", {"lines": ["<b>bold"]}), 1)
        wait_until_equal(lambda: kubelet.readers, 0, "the log to be closed once nobody reads it")

        assert ui.ask("status")["operator"]["message"].startswith("you may not list its Lease")
        assert ui.ask(f"workloads/{workload}")["summary"]["status"] == "waiting for the operator"
        plan = ui.plan("scale", workload=workload, count=5)
        assert (plan["pods"], plan["changes"]) == (None, [{"path": "spec.replicas", "old": 2, "new": 5}])

        cluster.delete("rolebindings", "more")
        wait_for(lambda: ui.plan("stop", workload=workload).get("code") == "forbidden", "the right to be gone")
        with ui.stream(log) as events:
            assert next(events)[1]["code"] == "forbidden"
        refusal = ui.confirm(plan)
        assert (refusal["code"], 'User "dana" cannot patch' in refusal["error"]) == ("forbidden", True)
    assert cluster.get("stsvc", "web")["spec"]["replicas"] == 2
