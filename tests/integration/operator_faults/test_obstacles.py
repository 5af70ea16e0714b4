"""What stands in one workload's way is told to its owner, and stands in no other's."""

import os
from contextlib import contextmanager

import pytest

from stowage.kube.client import ApiError
from tests.faults.injection import Injection, injected
from tests.support.live.cluster import condition
from tests.support.live.waiting import holds, wait_for, wait_until_equal
from tests.support.objects import group, job, node_label, service, template

FROZEN = {"frozen": "true"}

# Two faults that a workload's name sets off: one before its dry run, and one in it.
PLANTED_BUGS = [
    Injection(
        f"stowage.model.workloads.manifests.PodFactory.{method}",
        "def fault(*_): 1 / 0",
        f"args[0].workload.name == {name!r}",
    )
    for method, name in (("fingerprint", "early"), ("pod_name", "late"))
]


def last_evaluation(cluster, name):
    return cluster.get("stsvc", name)["status"]["evaluations"][-1]


def wait_for_failure(cluster, name, cause):
    wait_for(lambda: cause in last_evaluation(cluster, name)["message"], f"the cause in the status of {name}")
    assert last_evaluation(cluster, name)["state"] == "failed"
    about = f"involvedObject.name={name},reason=EvaluationFailed"
    wait_for(lambda: cause in cluster.list("events", fields=about)[0]["message"], "an event")


def test_a_fault_that_one_workload_trips_is_shown_there_and_stops_no_other(cluster, start_operator):
    cluster.add_node("a")
    with injected(*PLANTED_BUGS):
        operator = start_operator()
        misshapen = template(volumes=[{"name": "scratch", "emptyDir": 3}])
        cluster.apply(service("early"), service("late"), service("misshapen", template=misshapen))
        for name in ("early", "late"):
            wait_for_failure(cluster, name, "a fault in Stowage")
        cluster.apply(service("good"), service("misshapen"))
        for name in ("good", "misshapen"):
            cluster.wait_for_ready_pods(name, 1)
        assert operator.running
        assert len(cluster.get("stsvc", "early")["status"]["evaluations"]) == 1


@pytest.mark.parametrize("resource", ["controllerrevisions.apps", "deployments.stowage.dev"])
def test_a_refused_revision_or_deployment_is_named_and_made_once_it_is_allowed(cluster, operator, resource):
    cluster.add_node("a")
    count = f"count/{resource}"
    cluster.kubectl("create", "quota", "objects", f"--hard={count}=0")
    cluster.patch("quota", "objects", {"status": {"hard": {count: "0"}, "used": {count: "0"}}}, subresource="status")
    cluster.apply(service("web"))
    wait_for_failure(cluster, "web", f"exceeded quota: objects, requested: {count}")
    written = cluster.get("stsvc", "web")["status"]["evaluations"]
    holds(lambda: cluster.get("stsvc", "web")["status"]["evaluations"] == written, "it is said once", 1)

    cluster.delete("quota", "objects")
    wait_until_equal(lambda: last_evaluation(cluster, "web")["state"], "complete", "the repair")
    assert condition(cluster.get("stsvc", "web"), "Placed")["status"] == "True"
    assert len(cluster.list("stdeploy")) == 1


@contextmanager
def frozen(cluster, kind, example):
    """A policy refuses every change to the objects of this kind that are labelled frozen, as `example` is."""
    head = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": cluster.namespace}}
    updates = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": [kind]}
    matching = {"resourceRules": [updates], "objectSelector": {"matchLabels": FROZEN}}
    rule = {"matchConstraints": matching, "validations": [{"expression": "false", "message": "it is frozen"}]}
    binding = {"policyName": cluster.namespace, "validationActions": ["Deny"]}

    def is_frozen():
        try:
            cluster.patch(kind, example, {"metadata": {"annotations": {"probe": os.urandom(4).hex()}}})
        except ApiError as error:
            return "it is frozen" in str(error)

    cluster.create(head | {"kind": "ValidatingAdmissionPolicy", "spec": rule})
    cluster.create(head | {"kind": "ValidatingAdmissionPolicyBinding", "spec": binding})
    try:
        wait_for(is_frozen, "the policy")
        yield
    finally:
        for part in ("ValidatingAdmissionPolicyBinding", "ValidatingAdmissionPolicy"):
            cluster.delete(part, cluster.namespace)


def test_a_node_that_may_not_be_changed_is_named_by_its_nodelabel_and_still_takes_pods(cluster, operator):
    cluster.add_node("a", labels=FROZEN)
    with frozen(cluster, "nodes", "a"):
        cluster.apply(node_label("a", labels={"tier": "gold"}))
        wait_for(lambda: "it is frozen" in condition(cluster.get("stnode", "a"), "Valid")["message"], "the cause")
        cluster.apply(service("web"))
        cluster.wait_for_ready_pods("web", 1)
        cluster.apply(node_label("a", labels={"mount": "/not/mirrored"}))
        wait_until_equal(lambda: condition(cluster.get("stnode", "a"), "Valid")["status"], "True", "the repair")


def test_a_pod_that_may_not_be_changed_keeps_no_other_from_being_deleted(cluster, operator):
    cluster.add_node("a")
    cluster.apply(job("frozen", group(template=template(labels=FROZEN)), type="batch"), job("loose", type="batch"))
    [pod], _ = (cluster.wait_for_ready_pods(name, 1) for name in ("frozen", "loose"))
    with frozen(cluster, "pods", pod):
        operator.kill()
        for name in ("loose", "frozen"):
            cluster.delete("stjob", name)
            wait_for(lambda name=name: cluster.pods(name)[0]["metadata"]["deletionTimestamp"], "the deletion")
        operator.start("--write-concurrency", "1")  # It takes the pods one by one, in the order of their names.
        wait_until_equal(lambda: cluster.pods("loose"), [], "the other pod to go")
    wait_until_equal(cluster.pods, [], "the frozen pod to go")
