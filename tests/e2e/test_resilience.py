"""Dead nodes, drains and crashes, on real kubelets."""

from tests.e2e.support import containers
from tests.e2e.support.real_cluster import NO_REPLY
from tests.support.live.cluster import condition, name_of
from tests.support.live.waiting import wait_for, wait_until_equal
from tests.support.objects import node_label


def node_of(pod):
    return pod["spec"]["nodeName"]


def test_a_killed_nodes_work_returns_elsewhere_and_the_node_comes_back_without_it(cluster, operator):
    doomed = operator.free_node()
    liking = [{"attribute": "node.hostname", "value": doomed}]
    cluster.apply(containers.job("web", containers.web(), affinities=liking, group={"disconnect": {"lostAfter": "1s"}}))
    url = cluster.expose("web", {"stowage.dev/workload": "web"})
    assert node_of(cluster.wait_for_ready_pods("web", 1)[0]) == doomed

    cluster.stop_node(doomed)

    [successor] = wait_for(
        lambda: [p for p in cluster.wait_for_ready_pods("web", 1) if node_of(p) != doomed], "it", 120
    )
    wait_until_equal(lambda: cluster.fetch(url), [containers.reply_of(successor)], "its reply")
    cluster.start_node(doomed)
    wait_until_equal(
        lambda: list(map(name_of, cluster.pods("web"))), [name_of(successor)], "the lost pod to be gone", 120
    )


def test_draining_the_node_of_a_one_replica_service_loses_no_request(cluster, operator):
    cluster.apply(containers.service("web", containers.web(linger=4), migrate={"minHealthyTime": "1s"}))
    url = cluster.expose("web", {"stowage.dev/workload": "web"})
    [old] = cluster.wait_for_ready_pods("web", 1)

    with cluster.traffic(url, cluster.nodes[2]) as replies:
        cluster.apply(node_label(node_of(old), availability="drain"))
        wait_until_equal(
            lambda: condition(cluster.get("stnode", node_of(old)), "Drained")["status"], "True", "the drain"
        )

    # A node is drained once its pods have exited. The kubelet removes their objects a little later.
    [new] = [pod for pod in cluster.pods("web") if pod["status"]["phase"] != "Succeeded"]
    assert node_of(new) != node_of(old)
    assert NO_REPLY not in replies
    assert (replies[0], replies[-1]) == (containers.reply_of(old), containers.reply_of(new))


def test_a_crashing_task_restarts_in_place_and_then_moves_leaving_its_logs(cluster, operator):
    script = f'if [ "$NODE" = {cluster.nodes[0]} ]; then echo giving up; exit 1; fi; sleep 3600'
    task = containers.shell(script, env=[{"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}])
    policies = {"restart": {"attempts": 1}, "reschedule": {"delay": "1s"}}
    cluster.apply(
        containers.job(
            "task", task, affinities=[{"attribute": "node.hostname", "value": cluster.nodes[0]}], group=policies
        )
    )

    [failed] = wait_for(
        lambda: [pod for pod in cluster.pods("task") if pod["status"]["phase"] == "Failed"], "a failure", 120
    )

    assert node_of(failed) == cluster.nodes[0]
    assert failed["status"]["containerStatuses"][0]["restartCount"] >= 1
    assert node_of(cluster.wait_for_ready_pods("task", 1)[0]) != cluster.nodes[0]
    assert cluster.kubectl("logs", name_of(failed)).stdout == "giving up\n"
