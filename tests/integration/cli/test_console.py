"""The console's server on a real API server."""

import pytest
import yaml

from stowage.operations.actions.clients import Pin, PinnedClient
from stowage.operations.errors import Changed
from stowage.operations.workloads import changes
from tests.support.live.commands import Commands
from tests.support.live.console import console
from tests.support.live.kubelet_logs import KubeletLogs
from tests.support.live.rollouts import deployment, wait_for_state
from tests.support.live.waiting import wait_for, wait_until_equal
from tests.support.objects import service, template
from tests.support.sites import nomad_job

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
        cluster.add_node(name, wait=False)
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

        reverting = ui.plan("revert", workload=workload, version=1)
        assert {"path": "spec.template.spec.containers[app].image", "old": "app:2", "new": "app:1"} in reverting[
            "changes"
        ]
        assert "secret-of" not in str(reverting)

        assert ui.plan("scale", workload=workload, count=2)["code"] == "refused"
        assert ui.plan("scale", workload=workload, count=100)["pods"] == {
            "place": 78,
            "stop": 0,
            "preempt": 0,
            "blocked": 20,
        }

        cluster.delete("stsvc", "web")
        assert ui.confirm(reverting)["error"] == "service/web has been deleted"

    operator.stop()
    assert "the operator was stopped" in stowage.run("status")[2]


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


def grant(cluster, name, verbs, resources, groups=("", "stowage.dev")):
    rule = {"apiGroups": list(groups), "resources": resources.split(), "verbs": verbs.split()}
    rbac = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": name}}
    binding = {"roleRef": {"kind": "Role", "name": name}, "subjects": [{"kind": "User", "name": "dana"}]}
    cluster.apply(rbac | {"kind": "Role", "rules": [rule]}, rbac | {"kind": "RoleBinding", **binding})


def as_dana(cluster, folder):
    config = yaml.safe_load(cluster.kubeconfig.read_text())
    config["users"][0]["user"]["as"] = "dana"
    (folder / "dana").write_text(yaml.safe_dump(config))
    return "--allow-changes", "--kubeconfig", folder / "dana"


def test_a_revert_tries_its_services_first_and_says_when_it_stops_partway(cluster, operator, tmp_path):
    cluster.add_node("a")
    for version, services in enumerate(({"shop": ("http", 8080)}, {"shop": ("http", 9090)}), start=1):
        (tmp_path / "shop.nomad").write_text(nomad_job(services))
        Commands(cluster.kubeconfig).ok("run", tmp_path / "shop.nomad", "--detach")
        wait_for_state(cluster, "shop", version, "successful")
    grant(cluster, "read", "get list watch", "*", groups=["*"])
    grant(cluster, "jobs", "patch", "jobs")
    with console(tmp_path, *as_dana(cluster, tmp_path)) as ui:

        def plan(action="revert", **fields):
            return ui.plan(action, workload=f"{cluster.namespace}/job/shop", **fields)

        assert 'cannot patch resource "services"' in plan(version=1)["error"]
        grant(cluster, "services", "patch", "services")
        allowed = wait_for(lambda: "id" in (found := plan(version=1)) and found, "the right to patch Services")
        assert allowed["command"].endswith(f"-n {cluster.namespace} --kubeconfig {tmp_path / 'dana'}")

        cluster.delete("rolebindings", "jobs")
        wait_for(lambda: plan("stop").get("code") == "forbidden", "the right to be gone")
        assert ui.confirm(allowed)["code"] == "unfinished"
    assert 8080 in [port["port"] for port in cluster.get("svc", "shop")["spec"]["ports"]]


def test_logs_and_changes_take_the_users_own_rights(cluster, tmp_path):
    cluster.apply(web("app:1"))
    grant(cluster, "read", "get list watch", "pods services")
    grant(cluster, "more", "get patch", "pods/log services")
    workload = f"{cluster.namespace}/service/web"
    cluster.add_pod("talks", "real")
    flags, log = as_dana(cluster, tmp_path), f"allocations/{cluster.namespace}/talks/log"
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
