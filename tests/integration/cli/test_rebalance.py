"""`stowage rebalance` and `stowage simulate` against an operator."""

from collections import Counter

from tests.support.live.commands import Commands
from tests.support.live.waiting import wait_for
from tests.support.objects import service, template

QUICK = {"update": {"minHealthyTime": "0s"}, "migrate": {"minHealthyTime": "0s"}}


def test_a_rebalance_after_a_node_joins_makes_the_moves_of_its_dry_run_and_a_second_makes_none(cluster, operator):
    stowage = Commands(cluster.kubeconfig)
    cluster.add_node("a")
    cluster.apply(service(replicas=4, **QUICK))
    cluster.kubectl("wait", "stsvc/web", "--for=condition=Ready", "--timeout=120s")
    assert stowage.run("simulate", "--without", "node.hostname==a")[0] == 2
    cluster.add_node("b")

    def spread():
        return Counter(pod["spec"].get("nodeName") for pod in cluster.pods("web", live=True))

    foreseen = stowage.json("rebalance", "--dry-run")["move"]
    assert stowage.json("rebalance", "--compact")["spare"] == ["b"]
    assert len(stowage.json("simulate", "--without", "node.hostname==a")["move"]) == 4
    assert spread() == {"a": 4}

    assert stowage.json("rebalance", "web")["move"] == foreseen
    assert spread() == {"a": 2, "b": 2}
    assert "Nothing to move." in stowage.ok("rebalance")


def test_a_rebalance_uses_the_room_that_it_frees_and_reports_a_move_that_was_under_way(cluster, operator):
    stowage = Commands(cluster.kubeconfig)

    def start(name, count, cpu, constraint):
        pods = template(cpu=cpu, labels={"app": name})
        cluster.apply(service(name, count, template=pods, placement={"constraints": [constraint]}, **QUICK))
        cluster.kubectl("wait", f"stsvc/{name}", "--for=condition=Ready", "--timeout=120s")

    def routes(*flags):
        return [(each["workload"], each["from"], each["to"]) for each in stowage.json("rebalance", *flags)["move"]]

    cluster.add_node("a", cpu="4")
    start("first", 2, "2", "node.hostname!=c")
    cluster.add_node("b", cpu="4")
    start("second", 1, "4", "node.labels.closed!=yes")
    cluster.kubectl("create", "pdb", "second", "--selector=app=second", "--min-available=2")
    cluster.add_node("c", cpu="4")
    cluster.kubectl("label", "node", "b", "closed=yes")
    wait_for(lambda: "disruption budget" in stowage.run("rebalance", "--timeout", "2s")[2], "a refused eviction")

    expected = [("first", "a", "b"), ("second", "b", "c")]
    assert routes("--dry-run") == expected
    cluster.kubectl("delete", "pdb", "second")
    assert expected[0] in routes()
    assert routes() == []
