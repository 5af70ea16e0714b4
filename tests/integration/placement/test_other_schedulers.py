"""Stowage beside Kubernetes' own scheduler, and beside people who delete things."""

import pytest

from stowage.sandbox.simulated.behavior import annotations
from tests.faults.proxy import FaultyProxy
from tests.support.live.cluster import condition
from tests.support.live.rollouts import wait_for_reason, wait_for_state
from tests.support.live.waiting import holds, wait_for, wait_until_equal
from tests.support.objects import service, template
from tests.support.placing import repelled, selecting


def test_room_that_kube_scheduler_freed_is_kept_until_its_pod_is_bound_or_gone(cluster, operator, kube_scheduler):
    cluster.add_node("a", cpu="4")
    urgent = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": cluster.namespace}}
    cluster.create(urgent | {"value": 1000})
    cluster.add_pod("quick", "a", requests={"cpu": "2"})
    lingering = {"annotations": annotations(stop_after="never"), "terminationGracePeriodSeconds": 600}
    cluster.add_pod("slow", "a", requests={"cpu": "2"}, **lingering)
    wait_for(lambda: all(pod["status"]["phase"] == "Running" for pod in cluster.pods()), "the victims to run")
    cluster.add_pod("urgent", requests={"cpu": "4"}, priorityClassName=cluster.namespace)
    wait_for(lambda: cluster.get("pods", "urgent")["status"]["nominatedNodeName"], "the preemption")
    wait_until_equal(lambda: cluster.get("pods", "quick"), None, "the first victim to go")

    cluster.apply(service("web", template=template(cpu="1")))

    assert "insufficient cpu" in wait_for_reason(cluster, "stsvc", "web", "Blocked", of="Placed", timeout=20)["message"]
    cluster.delete("pods", "urgent")
    cluster.wait_for_ready_pods("web", 1)


def test_a_guest_is_bound_once_the_pod_that_repelled_it_is_deleted(cluster, operator):
    cluster.add_node("a")
    cluster.add_pod("blocker", "a", **repelled(selecting("shy")))
    cluster.add_pod("shy", labels={"app": "shy"}, schedulerName="stowage")
    wait_for(lambda: "anti-affinity" in condition(cluster.get("pods", "shy"), "PodScheduled")["message"], "the reason")
    # Writing the reason triggers one more evaluation, which must be over before the deletion.
    holds(lambda: "nodeName" not in cluster.get("pods", "shy")["spec"], "the guest waits", 1.5)

    cluster.delete("pods", "blocker")

    wait_for(lambda: cluster.get("pods", "shy")["spec"]["nodeName"], "the binding", 20)


def test_a_deployment_goes_with_its_revision_and_its_number_is_not_used_again(cluster, operator):
    cluster.add_node("a")
    update = {"canary": 1, "minHealthyTime": "0s"}
    cluster.apply(service("web", 2, update=update))
    wait_for_state(cluster, "web", 1, "successful")
    cluster.apply(service("web", 2, template=template("app:2"), update=update))
    wait_for_state(cluster, "web", 2, "running")

    cluster.kubectl("delete", "controllerrevisions", "-l", "stowage.dev/version=2")

    def states():
        return {each["spec"]["version"]: each["status"]["state"] for each in cluster.list("stdeploy")}

    wait_until_equal(states, {1: "successful", 3: "running"}, "the Deployments", 20)


@pytest.mark.slow
def test_nothing_is_decided_while_the_watch_of_services_is_silent(cluster, start_operator, tmp_path):
    cluster.add_node("a")
    with FaultyProxy(cluster, tmp_path, seed=1) as proxy:
        operator = start_operator(kubeconfig=proxy.kubeconfig)
        cluster.apply(service("web", 1))
        [pod] = cluster.wait_for_ready_pods("web", 1)

        def is_unready_while_silenced():
            proxy.break_watches("silent watch", of="/services")
            return operator.http("/readyz")[0] == 503

        wait_for(is_unready_while_silenced, "the operator to notice", 40)
        cluster.patch("stsvc", "web", {"spec": {"replicas": 0}})
        cluster.delete("pods", pod)
        holds(lambda: not cluster.pods(live=True), "the deleted pod is not made again from the old spec", 0.5)

        proxy.break_watches("cut watch", of="/services")
        wait_for(lambda: cluster.get("stsvc", "web")["status"]["desired"] == 0, "decisions to resume")
