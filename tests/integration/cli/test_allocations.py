"""`stowage alloc`, `status`, `eval` and `finalizers`. Logs, exec and signals need real kubelets: see tests/e2e."""

import pytest
import yaml

from stowage.api.names import RESULT_FINALIZER
from stowage.sandbox.simulated import behavior
from tests.support.live.cluster import name_of
from tests.support.live.commands import Commands
from tests.support.live.waiting import wait_for, wait_until_equal
from tests.support.objects import group, job, service, template

QUICK = {"minHealthyTime": "0s"}


@pytest.fixture
def cli(cluster):
    return Commands(cluster.kubeconfig)


def pinned(name, node, **spec):
    return service(name, placement={"constraints": [f"node.hostname=={node}"]}, update=QUICK, **spec)


def test_allocations_show_in_all_five_states(cluster, operator, cli):
    for name in ("a", "b", "c"):
        cluster.add_node(name)
    on_a = [{"attribute": "${node.unique.name}", "value": "a"}]
    batch = {
        f"once-{name}": group(template=template(annotations=behavior.annotations(name, exit_code=7)))
        for name in ("finish", "fail")
    }
    cluster.apply(
        pinned("runs", "a"),
        pinned("waits", "nowhere"),
        pinned("strays", "b", disconnect={"lostAfter": "1s", "replace": False}),
        *(job(name, each, type="batch", constraints=on_a) for name, each in batch.items()),
    )
    cluster.add_pod("foreign", "a")
    cluster.wait_for_ready_pods("strays", 1)
    cluster.node_down("b")

    wait_until_equal(
        lambda: {each["workload"]: each["status"] for each in cli.json("alloc", "list")},
        {"runs": "running", "waits": "pending", "strays": "lost", "once-finish": "complete", "once-fail": "failed"},
        "one allocation in each state",
    )
    assert "a (simulated)" in cli.ok("alloc", "list", "runs")
    assert cluster.namespace in cli.ok("alloc", "list", "-A")
    assert "node.hostname==nowhere not satisfied" in cli.ok("alloc", "status", "waits")
    assert "its node has been down" in cli.json("alloc", "status", "strays")["reason"]
    assert "exit code 7" in cli.ok("alloc", "status", "once-fail")
    [pod] = cluster.pods("runs")
    by_uid = cli.json("alloc", "status", pod["metadata"]["uid"][:13])
    assert (by_uid["id"], by_uid["requests"]) == (name_of(pod), {"cpu": "100m", "memory": "64Mi"})

    assert "matches 2 allocations" in cli.error("alloc", "status", "once")
    assert "not scheduled by Stowage" in cli.error("alloc", "stop", "foreign")
    assert "already ended as complete" in cli.error("alloc", "stop", "once-finish")
    assert "has no node yet" in cli.error("alloc", "logs", "-f", "waits")
    assert "has no task db; it has app" in cli.error("alloc", "logs", "runs", "db")
    for command in (["logs", "-stderr", "runs"], ["exec", "runs", "app", "ls"], ["signal", "-signal=SIGHUP", "runs"]):
        assert "simulated node a" in cli.error("alloc", *command)


def test_a_stopped_allocation_is_replaced_unless_a_budget_forbids_it(cluster, operator, cli):
    cluster.add_node("a")
    cluster.apply(service("web", 1, update=QUICK))
    [first] = cluster.wait_for_ready_pods("web", 1)

    cli.ok("alloc", "stop", name_of(first))

    wait_for(lambda: cluster.pods("web", live=True)[0]["metadata"]["uid"] != first["metadata"]["uid"], "a new pod")
    [second] = cluster.wait_for_ready_pods("web", 1)
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"stowage.dev/workload": "web"}}}
    cluster.create(
        {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "all"}, "spec": spec}
    )
    assert "disruption budget all" in cli.error("alloc", "stop", name_of(second))
    assert "deletionTimestamp" not in cluster.get("pods", second)["metadata"]


def test_status_and_evaluations_follow_a_workload_from_blocked_to_ready(cluster, operator, cli):
    assert cli.ok("status") == f"No Services or Jobs in the namespace {cluster.namespace}.\n"
    cluster.add_node("a")
    cluster.apply(service("db", 2, placement={"constraints": ["node.labels.disk==ssd"]}, update=QUICK))

    [blocked] = wait_for(lambda: cli.json("eval", "list", "--state", "blocked"), "a blocked evaluation")
    assert (blocked["workload"], blocked["blocked"]) == ("db", 2)
    assert "node.labels.disk==ssd not satisfied" in cli.ok("eval", "status", blocked["id"][:6])
    wait_for(lambda: "node.labels.disk==ssd not satisfied" in cli.ok("status"), "the reason in the list")
    assert "no evaluation 'zz'" in cli.error("eval", "status", "zz")

    cli.ok("node", "update", "--label-add", "disk=ssd", "a")

    wait_until_equal(lambda: cli.json("status")[0]["status"], "ready", "db to be ready")
    shown = cli.json("status", "service/db")
    assert (shown["ready"], shown["desired"], shown["deployment"]["state"]) == (2, 2, "successful")
    assert [each["node"] for each in shown["allocations"]] == ["a", "a"]
    text = cli.ok("job", "status", "db")
    assert all(each["id"] in text for each in (*shown["allocations"], shown["evaluations"][-1]))
    assert cli.json("eval", "list", "db")[0]["state"] == "complete"
    assert cli.json("eval", "status", blocked["id"])["state"] == "cancelled"
    assert "did you mean db?" in cli.error("status", "dbb")


def test_someone_who_may_read_only_pods_can_list_allocations(cluster, operator, tmp_path):
    cluster.add_node("a")
    cluster.apply(service("web", 1, update=QUICK))
    [pod] = cluster.wait_for_ready_pods("web", 1)
    cluster.kubectl("create", "role", "reader", "--verb=get,list", "--resource=pods")
    cluster.kubectl("create", "rolebinding", "reader", "--role=reader", f"--serviceaccount={cluster.namespace}:default")
    config = yaml.safe_load(cluster.kubeconfig.read_text())
    config["users"][0]["user"] = {"token": cluster.kubectl("create", "token", "default").stdout.strip()}
    (tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))
    reader = Commands(tmp_path / "kubeconfig")

    assert reader.json("alloc", "status", "web")["status"] == "running"
    assert 'resource "pods/exec"' in reader.error("alloc", "exec", "--no-stdin", name_of(pod), "ls")


def test_releasing_finalizers_frees_pods_and_leaves_other_finalizers(cluster, cli):
    for name, finalizers in {"ours": [RESULT_FINALIZER], "shared": ["example.com/keep", RESULT_FINALIZER]}.items():
        cluster.add_pod(name)
        cluster.patch("pods", name, {"metadata": {"finalizers": finalizers}})
        cluster.delete("pods", name)

    assert "Would release 2 pods" in cli.ok("finalizers", "release", "--dry-run")
    assert "Released 0 pods" in cli.ok("finalizers", "release", "-n", "default")
    assert len(cluster.pods()) == 2
    assert "Released 2 pods" in cli.ok("finalizers", "release")

    assert {name_of(pod): pod["metadata"]["finalizers"] for pod in cluster.pods()} == {"shared": ["example.com/keep"]}
