"""plan, snapshot, run and explain, against a real API server and the operator."""

import json

import pytest
import yaml

from stowage.api.names import GROUP_LABEL, INDEX_LABEL, WORKLOAD_LABEL
from stowage.sandbox.simulated.behavior import annotations
from tests.support.live.cluster import condition
from tests.support.live.commands import Commands
from tests.support.live.waiting import wait_for
from tests.support.objects import group, job, node_label, service, template

QUICK = {"minHealthyTime": "0s"}


@pytest.fixture
def save(tmp_path):
    def save(*documents, name="file.yaml"):
        (tmp_path / name).write_text(yaml.safe_dump_all(documents))
        return tmp_path / name

    return save


@pytest.fixture
def stowage(cluster):
    return Commands(cluster.kubeconfig)


def plan(stowage, *arguments, code=2):
    ended, out, err = stowage.run("plan", "-o", "json", *arguments)
    assert ended == code, out + err
    return json.loads(out)


def planned(result):
    return {(each["workload"], each["group"], each["index"]): each["node"] for each in result["place"]}


def actual(cluster):
    return {
        (labels[WORKLOAD_LABEL], labels[GROUP_LABEL], int(labels[INDEX_LABEL])): pod["spec"]["nodeName"]
        for pod in cluster.pods(live=True)
        if WORKLOAD_LABEL in (labels := pod["metadata"].get("labels", {})) and "nodeName" in pod["spec"]
    }


def with_password(password, image="app:1", **more):
    made = template(image, **more)
    made["spec"]["containers"][0]["env"] = [{"name": "PASSWORD", "value": password}]
    return made


def core(kind, name, **fields):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **fields}


def test_a_plan_names_exactly_the_nodes_that_the_operator_then_uses(cluster, stowage, operator, save):
    cluster.add_fleet()
    cluster.add_pod("other", "sim-dc2-1", requests={"cpu": "3"})
    cluster.apply(core("LimitRange", "defaults", spec={"limits": [{"type": "Container", "default": {"cpu": "900m"}}]}))
    unsized = {"spec": {"containers": [{"name": "app", "image": "app:1"}]}}

    def workloads(image):
        spread = {"constraints": ["node.labels.use!=spare"], "preferences": [{"spread": "node.labels.datacenter"}]}
        return save(
            service("web", 5, placement=spread, update=QUICK, template=template(image, cpu="700m")),
            job("api", group("a", 5, template=unsized), group("b", 2), priority=55, update=QUICK),
            node_label("sim-dc1-2", labels={"use": "spare"}),
        )

    first = plan(stowage, workloads("app:1"))
    assert (cluster.list("stsvc"), cluster.list("stnode"), len(first["place"])) == ([], [], 12)
    stowage.ok("run", workloads("app:1"))
    assert actual(cluster) == planned(first)
    assert plan(stowage, workloads("app:1"), code=0)["place"] == []

    second = plan(stowage, workloads("app:2"))
    assert (len(second["place"]), len(second["stop"]), second["objects"][-1]["replaces"]) == (5, 5, 5)
    stowage.ok("job", "run", workloads("app:2"))
    assert actual(cluster) == planned(first) | planned(second)


def test_snapshots_hide_values_and_still_tell_a_change(cluster, stowage, operator, save, tmp_path):
    cluster.add_node("a")

    def workloads(password):
        once = with_password("hunter2", annotations=annotations("finish"))
        return save(
            service("web", 2, update=QUICK, template=with_password(password)),
            job("once", group(template=once), type="batch"),
            core("Secret", "key", stringData={"value": password}),
        )

    stowage.ok("run", "--wait", workloads("hunter2"))
    ours, kubectls = tmp_path / "ours.json", tmp_path / "kubectl.yaml"
    ours.write_text(stowage.ok("snapshot"))
    kubectls.write_text(cluster.kubectl("get", "nodes,pods,stowage", "-A", "-o", "yaml").stdout)
    assert "hunter2" not in ours.read_text()
    assert "Lease" in {item["kind"] for item in json.loads(ours.read_text())["items"]}

    for source in ((), ("--cluster", ours), ("--cluster", kubectls, "-n", cluster.namespace)):
        plan(stowage, workloads("hunter2"), *source, code=0)
        changed = plan(stowage, workloads("swordfish"), *source)
        assert [each["workload"] for each in changed["stop"]] == ["web", "web"]
        assert not any(secret in json.dumps(changed) for secret in ("hunter2", "swordfish", "aHVudGVyMg", "c3dvcmRm"))


def test_a_reader_plans_from_the_template_and_is_told_so(cluster, stowage, save, tmp_path):
    cluster.add_node("a")
    cluster.kubectl("create", "serviceaccount", "reader")
    account = f"--serviceaccount={cluster.namespace}:reader"
    cluster.kubectl("create", "role", "read", "--verb=get,list", "--resource=pods,services.stowage.dev")
    cluster.kubectl("create", "rolebinding", "read", "--role=read", account)
    config = yaml.safe_load(cluster.kubeconfig.read_text())
    config["users"][0]["user"] = {"token": cluster.kubectl("create", "token", "reader").stdout.strip()}
    reader = ("--kubeconfig", save(config, name="reader"))
    file = save(service("web", 2), core("Secret", "key", stringData={"value": "x"}))
    assert "you may not list nodes" in stowage.error(*reader, "plan", file)

    cluster.kubectl("create", "clusterrole", cluster.namespace, "--verb=list", "--resource=nodes")
    cluster.kubectl("create", "clusterrolebinding", cluster.namespace, f"--clusterrole={cluster.namespace}", account)
    result = plan(stowage, file, *reader)

    assert [each["node"] for each in result["place"]] == ["a", "a"]
    warnings = "\n".join(result["warnings"])
    for expected in ("admission may change the result", "resourcequotas", "pods only in", "secret/key"):
        assert expected in warnings


def test_what_admission_refuses_is_an_error_in_plan_and_in_run(cluster, stowage, operator, save):
    cluster.add_node("a")
    file = save(service(template=template(hostNetwrok=True)))
    for command in ("plan", "run"):
        error = stowage.error(command, file)
        assert "spec.template.spec.hostNetwrok: unknown field" in error


def test_run_and_kubectl_apply_take_turns_and_each_removes_what_the_file_dropped(cluster, stowage, save):
    def settings(*keys):
        return save(core("ConfigMap", "settings", data=dict.fromkeys(keys, "1")))

    def keys():
        return set(cluster.get("configmaps", "settings")["data"])

    assert stowage.ok("run", settings("a", "b", "c")) == "configmap/settings created\n"
    cluster.patch("configmaps", "settings", {"data": {"theirs": "1"}})
    assert cluster.kubectl("apply", "-f", settings("a", "b", "d")).stderr == ""
    assert keys() == {"a", "b", "d", "theirs"}
    assert stowage.ok("run", settings("a")) == "configmap/settings configured\n"
    assert keys() == {"a", "theirs"}
    assert stowage.ok("run", settings("a")) == "configmap/settings unchanged\n"


def test_one_bad_object_keeps_the_whole_file_from_being_applied_and_is_not_quoted(cluster, stowage, save):
    secret = core("Secret", "key", stringData={"value": "hunter2"})
    stowage.ok("run", save(secret))
    for bad in (secret | {"immutabel": True}, secret | {"immutable": "yes please"}):
        error = stowage.error("run", save(core("ConfigMap", "fine"), bad))
        assert "secret/key: " in error
        assert "immutab" in error
        assert not any(value in error for value in ("hunter2", "aHVudGVyMg"))
    assert cluster.get("configmaps", "fine") is None


def test_run_stops_at_canaries_and_fails_on_a_revert(cluster, stowage, operator, save):
    cluster.add_node("a")

    def version(image, behavior=None, **update):
        pods = template(image, annotations=annotations(behavior))
        return save(service("web", 2, template=pods, update=QUICK | {"autoRevert": True, **update}))

    stowage.ok("run", version("app:1"))
    out = stowage.ok("run", version("app:2", canary=1))
    assert "stowage deployment promote web-" in out

    error = stowage.error("run", version("app:3", "unready", healthyDeadline="2s"))
    assert "service/web: reverted: version 3 failed" in error
    assert {pod["spec"]["containers"][0]["image"] for pod in cluster.wait_for_ready_pods("web", 2)} == {"app:1"}


def test_run_reports_failed_batch_work(cluster, stowage, operator, save):
    cluster.add_node("a")
    file = save(job("once", group(template=template(annotations=annotations("fail"))), type="batch"))
    said = stowage.error("run", "--wait", file)
    cause = f"{cluster.pods('once')[0]['metadata']['name']}: container app exited with 1"
    assert said == f"Error: job/once: failed: 0 of 1 completed, 1 failed; {cause}\n"


def test_run_waits_for_a_dependency_only_while_that_is_on_its_way(cluster, stowage, operator, save):
    cluster.add_node("a")
    slow = job("schema", group(template=template(annotations=annotations("finish", after="5s"))), type="batch")

    def after(name):
        return service(
            f"after-{name}", update=QUICK, dependsOn=[{"kind": "Job", "name": name, "condition": "Complete"}]
        )

    code, out, _ = stowage.run("run", save(after("schema"), after("absent"), slow))
    assert code == 2
    assert "service/after-schema: ready" in out
    assert out.count("service/after-absent: waiting") == 1


def test_run_times_out_when_no_operator_answers(cluster, stowage, save):
    error = stowage.error("run", "-timeout=1s", save(service()))
    assert "still waiting for the operator after 1s" in error


def test_explain_shows_the_recorded_scores_and_the_nearest_miss(cluster, stowage, operator):
    cluster.add_node("big", memory="1Gi")
    cluster.add_node("small", memory="512Mi")
    cluster.add_node("tainted", taints=[{"key": "mine", "effect": "NoSchedule"}])
    cluster.apply(job("web", group("fits", 1), group("huge", 1, template=template(memory="1224Mi"))))
    wait_for(lambda: condition(cluster.get("stjob", "web"), "Placed")["reason"] == "Blocked", "the job to be blocked")
    waiting = wait_for(lambda: cluster.list("pods", f"{GROUP_LABEL}=huge"), "a waiting pod")[0]
    wait_for(lambda: actual(cluster), "a placed pod")

    found = json.loads(stowage.ok("explain", "web", "-o", "json"))
    assert [each["node"] for each in found["placed"][0]["explanation"]["ranking"]] == ["small", "big"]
    assert [each["nodes"] for each in found["blocked"][0]["filters"]] == [["tainted"], ["big", "small"]]
    assert "big lacks 200Mi" in stowage.ok("explain", waiting["metadata"]["name"])
    assert "small (chosen)" in stowage.ok("explain", f"pod/{found['placed'][0]['pod']}")

    cluster.apply(service("web"))
    assert "say job/web or service/web" in stowage.error("explain", "web")
    assert "did you mean web?" in stowage.error("explain", "wbe")
    assert cluster.stowage("__complete", "explain", "w").stdout == "web\n"
