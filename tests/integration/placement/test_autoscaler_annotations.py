"""The annotations that node autoscalers read, on pods that were bound in either way."""

from tests.support.objects import group, job, service


def told(cluster, workload, count):
    """The distinct sets of annotations for autoscalers that the workload's pods have."""
    found = (pod["metadata"]["annotations"] for pod in cluster.wait_for_ready_pods(workload, count))
    keys = ("cluster-autoscaler.kubernetes.io/", "karpenter.sh/")
    return {" ".join(f"{k.partition('/')[2]}={v}" for k, v in sorted(a.items()) if k.startswith(keys)) for a in found}


def test_bound_pods_say_whether_their_node_may_be_removed(cluster, operator):
    cluster.add_node("a", labels={"disk": "ssd"}, wait=False)
    cluster.add_node("b", wait=False)
    cluster.wait_for_nodes()
    cluster.apply(
        service("plain"),
        service("pinned", 9, placement={"constraints": ["node.labels.disk==ssd"]}),  # Most are created bound.
        job("agent", group(), type="system"),
        job("task", group(), type="batch"),
    )
    assert told(cluster, "plain", 1) == {"safe-to-evict=true"}
    assert told(cluster, "pinned", 9) == {"safe-to-evict=false do-not-disrupt=true"}
    assert told(cluster, "agent", 2) == {"daemonset-pod=true safe-to-evict=true"}
    assert told(cluster, "task", 1) == {"safe-to-evict=false do-not-disrupt=true"}
