"""The commands agree with the operator on which pods are lost."""

from tests.support.live.commands import Commands
from tests.support.live.waiting import wait_until_equal
from tests.support.objects import service


def test_only_pods_that_the_operator_gives_up_are_called_lost(cluster, operator):
    cli = Commands(cluster.kubeconfig)
    for name in "abc":
        cluster.add_node(name)
    on_a = {"placement": {"constraints": ["node.hostname==a"]}, "update": {"minHealthyTime": "0s"}}
    cluster.apply(
        service("agent", mode="global", **on_a),
        service("web", 1, disconnect={"lostAfter": "1s", "replace": False}, **on_a),
    )
    for name in ("agent", "web"):
        cluster.wait_for_ready_pods(name, 1)

    def states():
        tasks = cli.json("service", "ps", "agent", "web")
        return [
            (a["status"], t["CurrentState"].split()[0]) for a, t in zip(cli.json("alloc", "list"), tasks, strict=True)
        ]

    cluster.node_down("a")
    wait_until_equal(states, [("running", "Running"), ("lost", "Orphaned")], "only the replicated pod to be lost")
    # Most nodes are silent now, so the operator holds on to their pods.
    cluster.node_down("b")
    assert states() == [("running", "Running")] * 2
    assert "its node has been down" in cli.json("alloc", "status", "web")["reason"]
