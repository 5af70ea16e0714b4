"""The main path, with the real operator: apply, evaluate, plan, allocate, bind."""

import json
from collections import Counter

import yaml

from tests.support.live.cluster import condition, name_of
from tests.support.live.waiting import holds, wait_for, wait_until_equal
from tests.support.objects import group, job, node_label, service, template


def nodes_of(pods):
    return [pod["spec"].get("nodeName") for pod in pods]


def bound(cluster, name):
    return [pod for pod in cluster.pods(name, live=True) if pod["spec"].get("nodeName")]


def waiting_message(cluster, name):
    scheduled = condition(cluster.pods(name)[0], "PodScheduled")
    assert (scheduled["status"], scheduled["reason"]) == ("False", "Unschedulable")
    return scheduled["message"]


def test_nine_replicas_spread_evenly_over_unequal_datacenters_and_a_job_packs(cluster, operator):
    datacenter = {name_of(node): node["metadata"]["labels"]["datacenter"] for node in cluster.add_fleet()}
    quick = {"minHealthyTime": "0s"}
    spread = service("web", 9, placement={"preferences": [{"spread": "node.labels.datacenter"}]}, update=quick)
    cluster.kubectl("apply", "-f", "-", input=yaml.safe_dump_all([spread, job("api", group(count=6), update=quick)]))
    cluster.kubectl("wait", "--for=condition=Ready", "stsvc/web", "stjob/api", "--timeout=60s")

    web = cluster.pods("web")
    assert Counter(datacenter[node] for node in nodes_of(web)) == {"dc1": 3, "dc2": 3, "dc3": 3}
    assert Counter(nodes_of(cluster.pods("api"))).most_common(1)[0][1] == 6
    assert sorted(int(pod["metadata"]["labels"]["stowage.dev/index"]) for pod in web) == list(range(9))
    for pod in web:
        assert pod["spec"]["schedulerName"] == "stowage"
        assert pod["metadata"]["ownerReferences"][0]["name"] == "web"
        explanation = json.loads(pod["metadata"]["annotations"]["stowage.dev/explanation"])
        assert explanation["ranking"][0]["node"] == pod["spec"]["nodeName"]
    assert "all 6 replicas share node" in cluster.get("stjob", "api")["status"]["warnings"][0]
    assert cluster.kubectl("get", "stsvc").stdout.splitlines()[1].split()[:6] == [
        "web",
        "replicated",
        "9",
        "9",
        "1",
        "Ready",
    ]
    assert '"message":"placed"' in operator.log


def test_a_service_waits_for_a_label_with_that_reason_and_is_bound_once_a_nodelabel_supplies_it(cluster, operator):
    cluster.add_node("a")
    cluster.add_node("b")
    cluster.apply(service("db", placement={"constraints": ["node.labels.storage-mount==/mnt/nvme"]}))
    reason = "no suitable node (node.labels.storage-mount==/mnt/nvme not satisfied on 2 nodes)"
    wait_until_equal(lambda: waiting_message(cluster, "db"), reason, "the reason on the pod")
    wait_until_equal(lambda: condition(cluster.get("stsvc", "db"), "Placed")["message"], reason, "it in the status")
    assert cluster.get("stsvc", "db")["status"]["evaluations"][-1]["state"] == "blocked"
    [waiting] = cluster.pods("db")

    cluster.apply(node_label("b", labels={"storage-mount": "/mnt/nvme"}))
    [pod] = cluster.wait_for_ready_pods("db", 1)
    assert (pod["metadata"]["uid"], pod["spec"]["nodeName"]) == (waiting["metadata"]["uid"], "b")
    last = wait_for(lambda: cluster.get("stsvc", "db")["status"]["evaluations"][1], "the second evaluation")
    assert (last["trigger"], last["state"], last["placed"]) == ("node", "complete", 1)


def test_a_waiting_pod_carries_its_rules_and_is_bound_once_they_are_mirrored(cluster, operator):
    cluster.add_node("a")
    cluster.apply(service("db", placement={"constraints": ["node.labels.storage==ssd"]}))
    wait_for(lambda: waiting_message(cluster, "db"), "a waiting pod")
    [waiting] = cluster.pods("db")
    required = waiting["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    assert required["nodeSelectorTerms"] == [
        {"matchExpressions": [{"key": "storage", "operator": "In", "values": ["ssd"]}]}
    ]

    cluster.apply(node_label("a", labels={"storage": "ssd"}))
    [pod] = cluster.wait_for_ready_pods("db", 1)
    assert pod["metadata"]["uid"] == waiting["metadata"]["uid"]


def test_blocked_work_wakes_for_freed_room_and_for_a_new_node_and_not_for_what_cannot_help(cluster, operator):
    cluster.add_node("a", memory="1Gi")
    cluster.add_pod("theirs", "a", requests={"memory": "800Mi"})
    cluster.apply(service("web", 2, template=template(memory="900Mi")))
    wait_until_equal(lambda: waiting_message(cluster, "web"), "no suitable node (insufficient memory on 1 node)", "why")
    wait_until_equal(lambda: operator.metric("stowage_blocked_allocations"), 2, "the blocked pods")

    woken = operator.metric("stowage_evaluations_total", trigger="capacity")
    cluster.add_pod("small", "a", requests={"memory": "1Mi"})
    cluster.delete("pods", "small", force=True)
    holds(lambda: operator.metric("stowage_evaluations_total", trigger="capacity") == woken, "nothing wakes", 1)

    cluster.delete("pods", "theirs", force=True)
    wait_until_equal(lambda: nodes_of(bound(cluster, "web")), ["a"], "the freed room to be used")
    cluster.add_node("b")
    assert sorted(nodes_of(cluster.wait_for_ready_pods("web", 2))) == ["a", "b"]


def test_workloads_racing_for_the_last_gigabyte_never_both_get_it(cluster, operator):
    racers = [f"racer-{number}" for number in range(8)]
    cluster.add_node("a", memory="1Gi")
    cluster.kubectl(
        "apply", "-f", "-", input=yaml.safe_dump_all(service(n, template=template(memory="1Gi")) for n in racers)
    )

    def placed():
        return Counter(condition(cluster.get("stsvc", name), "Placed")["reason"] for name in racers)

    wait_until_equal(placed, {"Placed": 1, "Blocked": 7}, "one winner")
    [winner] = bound(cluster, None)
    cluster.delete("stsvc", winner["metadata"]["labels"]["stowage.dev/workload"])
    wait_for(lambda: name_of(bound(cluster, None)[0]) != name_of(winner), "the next winner")
    holds(lambda: len([pod for pod in cluster.pods() if pod["spec"].get("nodeName")]) == 1, "one pod has the room", 1)


def test_scaling_replacing_a_deleted_pod_stopping_and_deleting(cluster, operator):
    cluster.add_node("a")
    cluster.apply(service("web", 2), job("api", group(count=1)))
    first = cluster.wait_for_ready_pods("web", 2)
    cluster.kubectl("scale", "stsvc/web", "stjob/api", "--replicas=4")
    cluster.wait_for_ready_pods("api", 4)
    assert {name_of(pod) for pod in first} < {name_of(pod) for pod in cluster.wait_for_ready_pods("web", 4)}
    scale = cluster.run(cluster.client.get(cluster.path("stsvc", "web", "scale")))
    assert len(cluster.list("pods", scale["status"]["selector"])) == 4

    cluster.patch("stsvc", "web", {"spec": {"replicas": 1}})
    [last] = cluster.wait_for_ready_pods("web", 1)
    cluster.delete("pods", last)
    assert cluster.wait_for_ready_pods("web", 1)[0]["metadata"]["uid"] != last["metadata"]["uid"]

    cluster.patch("stsvc", "web", {"spec": {"stop": True}})
    wait_until_equal(lambda: cluster.pods("web"), [], "the pods to stop")
    wait_until_equal(lambda: condition(cluster.get("stsvc", "web"), "Ready")["reason"], "Stopped", "the status")
    cluster.patch("stsvc", "web", {"spec": {"stop": False}})
    cluster.wait_for_ready_pods("web", 1)
    assert cluster.get("stsvc", "web")["status"]["version"] == 1

    cluster.kubectl("delete", "stsvc/web", "stjob/api")
    wait_until_equal(
        lambda: cluster.pods() + cluster.list("controllerrevisions") + cluster.list("stdeploy"), [], "nothing"
    )


def test_cordons_taints_pauses_and_dead_nodes_keep_pods_off(cluster, operator):
    cluster.add_node("tainted", taints=[{"key": "gpu", "effect": "NoSchedule"}])
    for name in ("cordoned", "paused", "down"):
        cluster.add_node(name)
    cluster.kubectl("cordon", "cordoned")
    cluster.apply(node_label("paused", availability="pause"))
    cluster.node_down("down")
    wait_for(lambda: cluster.get("nodes", "paused")["spec"]["taints"], "the pause")
    cluster.apply(service("web"))
    reason = "taint gpu:NoSchedule not tolerated on 1 node; 2 nodes not available for new pods; 1 node not ready"
    wait_until_equal(lambda: waiting_message(cluster, "web"), f"no suitable node ({reason})", "the reasons")
    cluster.kubectl("uncordon", "cordoned")
    assert nodes_of(cluster.wait_for_ready_pods("web", 1)) == ["cordoned"]


def test_a_template_gets_the_attributes_of_its_node(cluster, operator):
    cluster.add_node("a", labels={"rack": "r7"})
    cluster.apply(service("web", 10, template=template(annotations={"node.stowage.dev/rack": "${meta.rack}"})))
    pods = cluster.wait_for_ready_pods("web", 10)
    assert {pod["metadata"]["annotations"]["node.stowage.dev/rack"] for pod in pods} == {"r7"}


def test_pods_are_placed_by_what_admission_makes_of_them(cluster, operator):
    cluster.add_node("a", memory="1Gi")
    defaults = {"limits": [{"type": "Container", "defaultRequest": {"memory": "400Mi"}}]}
    cluster.create({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "defaults"}, "spec": defaults})
    cluster.apply(service("web", 3, template={"spec": {"containers": [{"name": "app", "image": "app:1"}]}}))
    wait_until_equal(lambda: cluster.get("stsvc", "web")["status"]["groups"][0]["blocked"], 1, "one to be blocked")
    assert len(bound(cluster, "web")) == 2


def test_a_system_job_follows_nodes_as_they_join_and_leave(cluster, operator):
    cluster.add_node("a")
    cluster.apply(job("agent", type="system"))
    cluster.wait_for_ready_pods("agent", 1)
    cluster.add_node("b")
    assert sorted(nodes_of(cluster.wait_for_ready_pods("agent", 2))) == ["a", "b"]
    cluster.delete("nodes", "a")
    assert nodes_of(cluster.wait_for_ready_pods("agent", 1)) == ["b"]


def test_a_gated_pod_is_placed_once_its_gate_is_lifted(cluster, operator):
    cluster.add_node("a")
    cluster.apply(service("web", template=template(schedulingGates=[{"name": "example.com/hold"}])))
    wait_for(lambda: "example.com/hold" in condition(cluster.get("stsvc", "web"), "Placed")["message"], "the reason")
    [gated] = cluster.pods("web")
    cluster.patch("pods", gated, {"spec": {"schedulingGates": None}})
    assert name_of(cluster.wait_for_ready_pods("web", 1)[0]) == name_of(gated)
