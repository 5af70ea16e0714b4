"""Budgets and the scale subresource, with the real disruption controller and real evictions."""

from stowage.kube.client import ApiError
from stowage.sandbox.simulated.behavior import annotations
from tests.support.live.cluster import condition, name_of
from tests.support.live.waiting import wait_for, wait_until_equal
from tests.support.objects import group, job, service, template

# An evicted pod's successor must not turn ready, or the budget would allow the next eviction.
HELD = template(annotations=annotations("unready"))
GUARD = "stowage-guard-service-web"


def budget(workload="web", **spec):
    spec["selector"] = {"matchLabels": {"stowage.dev/workload": workload}}
    return {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": workload}, "spec": spec}


def start(cluster, count):
    pods = wait_for(lambda: len(found := cluster.pods("web")) == count and found, f"{count} pods")
    for pod in pods:
        cluster.tell_pod(pod, "run")
    return cluster.wait_for_ready_pods("web", count)


def wait_for_allowance(cluster, allowed, name="web"):
    def probe():
        pdb = cluster.get("pdb", name)
        return pdb["status"]["observedGeneration"] == pdb["metadata"]["generation"], pdb["status"]["disruptionsAllowed"]

    wait_until_equal(probe, (True, allowed), "the disruption controller")


def evicted(cluster, pods):
    """Ask to evict each, and return how many went."""
    count = 0
    for pod in pods:
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name_of(pod)}}
        try:
            cluster.run(cluster.client.create(cluster.path("pods", pod, "eviction"), eviction))
            count += 1
        except ApiError as error:
            if "budget" not in str(error).lower():
                raise
    return count


def advice(cluster, kind):
    return [each for each in cluster.get(kind, "web")["status"].get("warnings", ()) if "budget" in each]


def test_a_global_service_loses_no_pod_to_a_miscounted_budget_and_one_to_the_budget_that_it_advises(cluster, operator):
    for name in "abc":
        cluster.add_node(name, wait=False)
    cluster.wait_for_nodes()
    cluster.apply(service("web", mode="global", template=HELD, update={"minHealthyTime": "0s"}))
    pods = start(cluster, 3)
    wait_for(lambda: condition(cluster.get("stsvc", "web"), "Ready")["status"] == "True", "the workload to be at rest")
    cluster.apply(budget(maxUnavailable=1))
    wait_for_allowance(cluster, 3)
    assert "write minAvailable: 2 instead" in wait_for(lambda: advice(cluster, "stsvc"), "the warning")[0]
    assert evicted(cluster, pods) == 0
    wait_for_allowance(cluster, 0, GUARD)

    assert "one pod per node" in cluster.kubectl("scale", "stsvc/web", "--replicas=3", check=False).stderr
    cluster.delete("pdb", GUARD)
    wait_for(lambda: cluster.get("pdb", GUARD), "the guard to be put back")
    cluster.apply(budget(minAvailable=2))
    wait_for(lambda: not cluster.get("pdb", GUARD) and not advice(cluster, "stsvc"), "the guard to go")
    wait_for_allowance(cluster, 1)
    assert evicted(cluster, pods) == 1


def test_a_job_with_a_count_is_told_to_use_replicas_which_replaces_no_pod(cluster, operator):
    cluster.add_node("a")
    cluster.apply(budget(maxUnavailable=1), job("web", group(count=4, template=HELD)))
    pods = start(cluster, 4)
    wait_for(lambda: condition(cluster.get("pdb", "web"), "DisruptionAllowed")["reason"] == "SyncFailed", "the failure")
    assert "spec.replicas: 4 in place of count" in wait_for(lambda: advice(cluster, "stjob"), "the warning")[0]
    assert evicted(cluster, pods[:1]) == 0

    cluster.apply(job("web", group(template=HELD), replicas=4))
    wait_for(lambda: not advice(cluster, "stjob"), "the warning to go")
    cluster.kubectl("annotate", "pdb", "web", "example.com/sync=now")  # The controller does not watch workloads.
    wait_for_allowance(cluster, 1)
    assert evicted(cluster, pods) == 1


def test_the_scale_selects_the_pods_that_replicas_stands_for_while_canaries_run(cluster, operator):
    cluster.add_node("a")
    cluster.apply(service("web", 3, update={"canary": 2, "minHealthyTime": "0s"}))
    stable = cluster.wait_for_ready_pods("web", 3)
    wait_for(lambda: condition(cluster.get("stsvc", "web"), "Ready")["status"] == "True", "the first version")
    cluster.patch("stsvc", "web", {"spec": {"template": template("app:2")}})
    cluster.wait_for_ready_pods("web", 5)
    scale = cluster.run(cluster.client.get(cluster.path("stsvc", "web", "scale")))
    assert [*map(name_of, cluster.list("pods", scale["status"]["selector"]))] == [*map(name_of, stable)]


def test_a_pod_that_turns_unready_is_preempted_under_always_allow(cluster, operator):
    cluster.add_node("a")
    cluster.apply(service("low", priority=10, template=template(cpu="4")))
    [low] = cluster.wait_for_ready_pods("low", 1)
    cluster.apply(budget("low", minAvailable=1, unhealthyPodEvictionPolicy="AlwaysAllow"))
    wait_for_allowance(cluster, 0, "low")
    cluster.apply(service("web", template=template(cpu="4")))
    wait_for(lambda: condition(cluster.get("stsvc", "web"), "Placed")["reason"] == "Blocked", "the budget to hold")
    cluster.tell_pod(low, "unready")
    cluster.wait_for_ready_pods("web", 1)
