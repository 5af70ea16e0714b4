"""Batch work, failures, lost nodes, drains, preemption and quotas, on a real API server."""

from collections import Counter

from stowage.sandbox.control_plane import CONTROLLER_MANAGER
from stowage.sandbox.simulated.behavior import annotations
from tests.support.live.cluster import condition, is_ready, name_of
from tests.support.live.rollouts import uids, wait_for_reason
from tests.support.live.waiting import holds, wait_for, wait_until_equal
from tests.support.objects import group, job, node_label, service, template
from tests.support.recording import recorded

AT_ONCE = {"minHealthyTime": "0s"}


def node_of(pod):
    return pod["spec"].get("nodeName")


def index_of(pod):
    return int(pod["metadata"]["labels"]["stowage.dev/index"])


def budget(workload, **spec):
    spec["selector"] = {"matchLabels": {"stowage.dev/workload": workload}}
    return {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": workload}, "spec": spec}


def test_a_success_never_runs_again_even_if_its_pod_is_deleted_while_the_operator_is_down(cluster, operator):
    cluster.add_node("a")
    with recorded(cluster, "pods") as states:
        cluster.apply(job("batch", group(count=3), type="batch"))
        pods = cluster.wait_for_ready_pods("batch", 3)
        operator.kill()
        for pod in pods[:2]:
            cluster.tell_pod(pod, "finish")
            wait_until_equal(lambda pod=pod: cluster.get("pods", pod)["status"]["phase"], "Succeeded", "its end")
            cluster.delete("pods", pod)
        operator.start()
        wait_until_equal(lambda: uids(cluster.pods("batch")), uids(pods[2:]), "the deleted pods to be released")
        assert cluster.get("stjob", "batch")["status"]["groups"][0]["progress"]["completed"] == "0-1"
        cluster.tell_pod(pods[2], "finish")
        cluster.kubectl("wait", "--for=condition=Complete", "stjob/batch", "--timeout=60s")
        wait_for(lambda: not cluster.get("pods", pods[2])["metadata"].get("finalizers"), "the last finalizer to go")
    assert uids(pod for state in states for pod in state) == uids(pods)


def test_deleting_batch_work_in_any_cascade_mode_leaves_nothing_stuck(cluster, operator):
    cluster.add_node("a")
    modes = ("background", "foreground", "orphan")
    cluster.apply([job(mode, group(count=2), type="batch") for mode in modes])
    kept = [cluster.wait_for_ready_pods(mode, 2) for mode in modes][-1]
    for mode in modes:
        cluster.kubectl("delete", "stjob", mode, f"--cascade={mode}")
    wait_until_equal(lambda: uids(cluster.pods()), uids(kept), "only the orphans to remain")
    assert not any(pod["metadata"].get("ownerReferences") for pod in cluster.pods())
    cluster.apply(service("empty", 0))
    wait_for(lambda: cluster.list("stdeploy"), "a Deployment")
    cluster.kubectl("delete", "stsvc", "empty", "--cascade=orphan")
    wait_until_equal(lambda: cluster.list("controllerrevisions") + cluster.list("stdeploy"), [], "their history to go")

    cluster.delete("pods", kept[0])
    wait_until_equal(lambda: uids(cluster.pods()), uids(kept[1:]), "an orphan to be deletable")
    owner = cluster.apply(job("orphan", group(count=2), type="batch"))["metadata"]["uid"]
    wait_until_equal(lambda: cluster.get("pods", kept[1])["metadata"]["ownerReferences"][0]["uid"], owner, "adoption")
    cluster.wait_for_ready_pods("orphan", 2)


def test_what_a_deleted_workload_owned_goes_even_if_the_garbage_collector_misses_it(cluster, operator):
    cluster.add_node("a")
    cluster.apply(service("web", 3), job("batch", type="batch"))
    shared, forged, _ = cluster.wait_for_ready_pods("web", 3)
    cluster.wait_for_ready_pods("batch", 1)
    account = cluster.get("serviceaccounts", "default")["metadata"]
    other = {"apiVersion": "v1", "kind": "ServiceAccount", "name": account["name"], "uid": account["uid"]}
    cluster.patch("pods", shared, {"metadata": {"ownerReferences": [*shared["metadata"]["ownerReferences"], other]}})
    cluster.plane.stop(CONTROLLER_MANAGER)
    nameless = forged["metadata"]["ownerReferences"][0] | {"name": "..", "uid": "forged"}
    cluster.patch("pods", forged, {"metadata": {"ownerReferences": [nameless]}})
    cluster.delete("stjob", "batch")
    cluster.delete("stsvc", "web")
    successor = cluster.apply(service("web", 1))["metadata"]["uid"]

    def owners():
        found = (each for kind in ("pods", "controllerrevisions", "stdeploy") for each in cluster.list(kind))
        return Counter(each["metadata"]["ownerReferences"][-1]["uid"] for each in found)

    wait_until_equal(owners, {successor: 3, other["uid"]: 1, "forged": 1}, "the deleted workloads' objects to go")
    assert operator.running


def test_a_crashing_pod_restarts_in_place_then_moves_and_is_kept_for_its_logs(cluster, operator):
    cluster.add_node("a")
    cluster.add_node("b")
    cluster.apply(service("web", restart={"attempts": 1}, reschedule={"delay": "1s"}))
    [first] = cluster.wait_for_ready_pods("web", 1)
    cluster.tell_pod(first, "crash")
    wait_until_equal(lambda: cluster.get("pods", first)["status"]["phase"], "Failed", "the pod to be halted")
    assert cluster.get("pods", first)["status"]["containerStatuses"][0]["restartCount"] >= 1
    [second] = cluster.wait_for_ready_pods("web", 1)
    assert (node_of(first), node_of(second)) == ("a", "b")
    assert uids(cluster.pods("web")) == uids([first, second])


def test_a_dead_nodes_pods_are_replaced_and_its_return_leaves_no_duplicate(cluster, operator):
    for name in "abc":
        cluster.add_node(name)
    cluster.apply(service("web", 3, disconnect={"lostAfter": "1s"}))
    cluster.wait_for_ready_pods("web", 3)
    cluster.node_down("a")
    wait_until_equal(lambda: {node_of(p) for p in cluster.wait_for_ready_pods("web", 3)}, {"b", "c"}, "replacement")
    cluster.node_up("a")
    wait_until_equal(lambda: sorted(map(index_of, cluster.pods("web"))), [0, 1, 2], "the lost pod to end")
    assert operator.metric("stowage_stops_total", cause="lost") >= 1


def test_nothing_is_replaced_while_most_nodes_are_silent(cluster, operator):
    for name in "abc":
        cluster.add_node(name)
    cluster.apply(service("web", 3, disconnect={"lostAfter": "1s"}))
    pods = cluster.wait_for_ready_pods("web", 3)
    operator.kill()
    cluster.node_down("a")
    cluster.node_down("b")
    operator.start()
    wait_for(lambda: "fell silent at once" in cluster.get("stsvc", "web")["status"]["warnings"][0], "it to say so")
    assert operator.metric("stowage_lost_node_hold") == 1
    holds(lambda: uids(cluster.pods("web", live=True)) == uids(pods), "the pods stay", 2)
    cluster.node_up("a")
    wait_until_equal(lambda: {node_of(p) for p in cluster.wait_for_ready_pods("web", 3)}, {"a", "c"}, "replacement")


def test_a_drain_starts_the_replacement_first_stops_system_pods_last_and_ends_when_they_are_gone(cluster, operator):
    cluster.add_node("a")
    slow = template(annotations=annotations(stop_after="never"), terminationGracePeriodSeconds=600)
    cluster.apply(service("web", template=slow, migrate=AT_ONCE), job("agent", type="system"))
    [old], [agent] = cluster.wait_for_ready_pods("web", 1), cluster.wait_for_ready_pods("agent", 1)
    cluster.add_node("b")
    with recorded(cluster, "pods") as states:
        cluster.apply(node_label("a", availability="drain"))
        wait_for(lambda: cluster.get("pods", old)["metadata"]["deletionTimestamp"], "the old pod to be evicted")
    for pods in states:
        assert any(
            is_ready(p) and name_of(p).startswith("web") and "deletionTimestamp" not in p["metadata"] for p in pods
        )
    wait_until_equal(lambda: cluster.get("stnode", "a")["status"]["remaining"], 2, "the count")
    holds(lambda: "deletionTimestamp" not in cluster.get("pods", agent)["metadata"], "the system pod stays", 1)

    cluster.delete("pods", old, force=True)
    wait_until_equal(lambda: condition(cluster.get("stnode", "a"), "Drained")["status"], "True", "the drain to end")
    assert {node_of(pod) for pod in cluster.pods()} == {"b"}
    cluster.apply(node_label("a", availability="active"))
    cluster.wait_for_ready_pods("agent", 2)


def test_a_budget_holds_a_drain_until_its_deadline_and_batch_work_cut_off_by_that_runs_again(cluster, operator):
    cluster.add_node("a")
    polite = template(annotations=annotations(stop_exit_code=0))
    cluster.apply(service("web", migrate=AT_ONCE), job("batch", group(template=polite), type="batch"))
    before = cluster.wait_for_ready_pods("web", 1) + cluster.wait_for_ready_pods("batch", 1)
    cluster.create(budget("web", minAvailable=2))
    cluster.add_node("b")
    cluster.apply(node_label("a", availability="drain"))
    wait_for(
        lambda: any("disruption budget" in w for w in cluster.get("stsvc", "web")["status"]["warnings"]), "the budget"
    )
    assert uids(before) <= uids(cluster.pods(live=True))

    cluster.apply(node_label("a", availability="drain", drain={"deadline": "1s"}))
    wait_until_equal(lambda: [node_of(pod) for pod in cluster.pods()], ["b", "b"], "both to be elsewhere")
    assert cluster.get("stjob", "batch")["status"]["groups"][0]["completed"] == 0


def test_plain_kubectl_drain_moves_the_pods(cluster, operator):
    cluster.add_node("a")
    cluster.apply(service("web", 2), job("batch", type="batch"))
    cluster.wait_for_ready_pods(None, 3)
    cluster.add_node("b")
    cluster.kubectl("drain", "a", "--timeout=60s")
    assert {node_of(pod) for pod in cluster.wait_for_ready_pods(None, 3)} == {"b"}


def test_preemption_holds_the_room_and_the_victim_runs_again_when_there_is_some(cluster, operator):
    cluster.add_node("a", memory="1Gi")
    half = template(memory="512Mi", annotations=annotations(stop_after="1s"))
    cluster.apply(
        job("low", group(template=half), type="batch", priority=10), service("mid", template=half, priority=30)
    )
    [spared] = cluster.wait_for_ready_pods("mid", 1)
    cluster.wait_for_ready_pods("low", 1)
    with recorded(cluster, "pods") as states:
        cluster.apply(service("high", template=half, priority=90))
        cluster.wait_for_ready_pods("high", 1)
    assert max(sum(bool(node_of(p)) and p["status"]["phase"] != "Failed" for p in pods) for pods in states) == 2
    assert any(pod["status"].get("nominatedNodeName") == "a" for pods in states for pod in pods)
    assert uids(cluster.pods("mid")) == uids([spared])
    wait_for_reason(cluster, "stjob", "low", "Blocked")

    cluster.delete("stsvc", "high")
    cluster.wait_for_ready_pods("low", 1)


def test_over_quota_places_what_fits_names_the_shortfall_and_wakes_when_it_is_raised(cluster, operator):
    cluster.add_node("a")
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "team"}}
    cluster.apply(quota | {"spec": {"hard": {"requests.cpu": "300m"}}})
    wait_for(lambda: cluster.get("quota", "team")["status"]["used"], "the quota to be counted")
    cluster.apply(service("nowhere", 3, placement={"constraints": ["node.role==manager"]}))
    wait_until_equal(lambda: len(cluster.pods("nowhere")), 3, "waiting pods to use up the quota")

    cluster.apply(service("web", 5))
    cluster.wait_for_ready_pods("web", 3)
    message = "over quota (quota team lacks 200m of requests.cpu)"
    wait_until_equal(lambda: condition(cluster.get("stsvc", "web"), "Placed")["message"], message, "the shortfall")
    assert condition(cluster.get("stsvc", "web"), "Valid")["status"] == "True"
    cluster.apply(quota | {"spec": {"hard": {"requests.cpu": "1"}}})
    cluster.wait_for_ready_pods("web", 5)
    wait_until_equal(lambda: len(cluster.pods("nowhere")), 3, "the waiting pods to come back")
