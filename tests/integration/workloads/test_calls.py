"""What a new workload costs the API server, and that no pod is created before its revision is stored."""

from collections import Counter

from stowage.api.names import SIMULATED_LABEL
from stowage.sandbox.simulated import nodes
from tests.faults.proxy import FaultyProxy
from tests.support.live.rollouts import images
from tests.support.live.waiting import holds, wait_for, wait_until_equal
from tests.support.objects import service, template


def test_a_new_workload_takes_nine_calls_beside_one_for_each_pod(cluster, start_operator, tmp_path):
    node = nodes.manifest("a")
    del node["metadata"]["labels"][SIMULATED_LABEL]  # Without a kubelet no pod changes, so the count is exact.
    node["status"]["conditions"] = [{"type": "Ready", "status": "True"}]
    cluster.create(node)
    wait_for(lambda: not cluster.get("nodes", "a")["spec"].get("taints"), "the node to be schedulable")
    calls = Counter()

    def count(path, status, _):
        kind = "/".join(path.partition(f"/namespaces/{cluster.namespace}/")[2].split("/")[::2])
        if kind and (kind, status) != ("events", 200):  # Events are listed because the pods never start.
            calls[kind] += 1

    with FaultyProxy(cluster, tmp_path, seed=1) as proxy:
        proxy.on_reply = count
        operator = start_operator(kubeconfig=proxy.kubeconfig)
        # A workload that a new leader finds costs one call more, so another one shows first that it leads.
        elsewhere = cluster.add_namespace("other")
        cluster.apply(service(replicas=0) | {"metadata": {"name": "first", "namespace": elsewhere}})
        wait_for(lambda: cluster.get("stsvc", "first", namespace=elsewhere)["status"].get("evaluations"), "a leader")
        expected = {
            "pods": 1 + 10,  # With the dry run.
            "controllerrevisions": 2,
            "deployments": 1,
            "deployments/status": 2,
            "services/status": 1,
            "events": 2,
        }
        cluster.apply(service("earlier", 10))
        wait_until_equal(lambda: dict(calls), expected | {"pods/binding": 1}, "the calls of a namespace's first")
        calls.clear()
        cluster.apply(service(replicas=10))
        wait_until_equal(lambda: dict(calls), expected, "the calls")
        holds(lambda: calls == expected, "no further call", 1)

        calls.clear()
        cluster.apply(service(replicas=11))
        wait_for(lambda: calls["services/status"], "the scale-up's report")
        assert list(calls)[:2] == ["pods", "controllerrevisions"]
        assert (calls["pods"], calls["pods/binding"]) == (1, 0)
        operator.kill()


def test_no_pod_is_created_while_its_revision_is_refused(cluster, operator):
    cluster.add_node("a")
    hard = {"count/controllerrevisions.apps": "0"}
    cluster.apply({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "none"}, "spec": {"hard": hard}})
    wait_for(lambda: cluster.get("resourcequotas", "none")["status"].get("used"), "the quota to be in force")
    cluster.apply(service(replicas=3))
    [evaluation] = wait_for(lambda: cluster.get("stsvc", "web")["status"].get("evaluations"), "the failure's report")
    assert "exceeded quota" in evaluation["message"]
    assert cluster.pods("web") == []

    cluster.apply(service(replicas=3, template=template("app:2")))
    cluster.delete("resourcequotas", "none")
    cluster.wait_for_ready_pods("web", 3)
    assert images(cluster, "web") == {"app:2": 3}
