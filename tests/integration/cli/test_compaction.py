"""`stowage rebalance --compact` against Kubernetes' own disruption controller and evictions."""

from tests.support.live.commands import Commands
from tests.support.live.waiting import wait_until_equal
from tests.support.objects import node_label, service


def test_a_node_is_spare_only_if_its_drain_gets_past_the_budget(cluster, operator):
    for name in "ab":
        cluster.add_node(name)
    cluster.apply(service(replicas=2, update={"minHealthyTime": "0s"}, migrate={"minHealthyTime": "0s"}))
    cluster.wait_for_ready_pods("web", 2)

    def health():
        status = cluster.get("pdb", "keep")["status"]
        return status["currentHealthy"], status["desiredHealthy"]

    def spare_with(wanted):
        spec = {"minAvailable": wanted, "selector": {"matchLabels": {"stowage.dev/workload": "web"}}}
        cluster.apply(
            {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "keep"}, "spec": spec}
        )
        wait_until_equal(health, (2, wanted), "the budget's status")
        return Commands(cluster.kubeconfig).json("rebalance", "--compact")["spare"]

    assert spare_with(3) == []
    # This allows no eviction now, but one as soon as the replacement is ready.
    assert spare_with(2) == ["a"]
    cluster.apply(node_label("a", availability="drain"))
    wait_until_equal(
        lambda: [p["spec"].get("nodeName") for p in cluster.pods("web", live=True)], ["b", "b"], "the drain"
    )
