"""The chart on a real API server: it is admitted, and its roles grant what they should and no more."""

import pytest

from stowage.controller.process import LEASE_NAME
from stowage.kube.resources import SNAPSHOT_KINDS, TRAFFIC_KINDS
from stowage.model.traffic.routes import is_route
from tests.support.chart import render
from tests.support.live.waiting import wait_for

REVIEWS = "/apis/authorization.k8s.io/v1/subjectaccessreviews"


@pytest.fixture
def rendered(cluster):
    return render(namespace=cluster.namespace)


def may(cluster, user, verb, resource, namespace=None, name=""):
    """`resource` is as in "pods/binding" or "jobs.stowage.dev/status"."""
    resource, _, subresource = resource.partition("/")
    resource, _, group = resource.partition(".")
    attributes = {"verb": verb, "group": group, "resource": resource, "subresource": subresource, "name": name}
    attributes["namespace"] = cluster.namespace if namespace is None else namespace
    review = {"spec": {"user": user, "resourceAttributes": attributes}}
    return cluster.run(cluster.client.create(REVIEWS, review))["status"]["allowed"]


def test_its_pods_are_admitted_at_the_restricted_level(cluster, rendered):
    namespace = cluster.add_namespace("restricted", {"pod-security.kubernetes.io/enforce": "restricted"})
    cluster.apply([each for each in rendered if each["kind"] == "PriorityClass"])
    templates = [each["spec"]["template"] for each in rendered if each["kind"] in ("Deployment", "Job")]

    assert len(templates) == 2
    for template in templates:
        pod = {"metadata": {"name": "operator"}, "spec": {**template["spec"], "serviceAccountName": "default"}}
        cluster.run(cluster.client.create(cluster.path("pods", namespace=namespace), pod, dry_run=True))


def test_the_operator_and_the_hook_get_their_own_rights_only(cluster, rendered):
    cluster.apply([each for each in rendered if each["kind"] not in ("Deployment", "Job")])
    operator = f"system:serviceaccount:{cluster.namespace}:stowage"
    hook = f"{operator}-crd-upgrade"
    leases = "leases.coordination.k8s.io"
    crds = "customresourcedefinitions.apiextensions.k8s.io"

    wait_for(lambda: may(cluster, operator, "create", "pods/binding", "default"), "the operator's role")
    wait_for(lambda: may(cluster, operator, "update", leases, name=LEASE_NAME), "the role for its lease")
    wait_for(lambda: may(cluster, hook, "patch", crds, "", "jobs.stowage.dev"), "the hook's role")
    assert may(cluster, hook, "create", crds, "")
    assert may(cluster, operator, "patch", "persistentvolumes", "")
    for resource in SNAPSHOT_KINDS:
        group = resource.api_version.rpartition("/")[0]
        assert may(cluster, operator, "watch", f"{resource.plural}.{group}", ""), resource
    for resource in TRAFFIC_KINDS.values():
        name = f"{resource.plural}.{resource.api_version.rpartition('/')[0]}"
        patched = resource.kind == "Service" or is_route({"kind": resource.kind})
        allowed = [may(cluster, operator, verb, name) for verb in ("list", "delete", "patch", "create")]
        assert allowed == [True, True, patched, False], resource
    slices = "endpointslices.discovery.k8s.io"
    assert [may(cluster, operator, verb, slices) for verb in ("create", "delete", "patch")] == [True, True, False]
    assert not may(cluster, operator, "get", "secrets")
    assert not may(cluster, operator, "delete", "persistentvolumes", "")
    assert not may(cluster, operator, "delete", "persistentvolumeclaims")
    assert not may(cluster, operator, "update", leases, "kube-system", LEASE_NAME)
    assert not may(cluster, operator, "update", leases, name="another")
    assert not may(cluster, operator, "list", "secrets")
    assert not may(cluster, operator, "create", "pods/exec")
    assert not may(cluster, operator, "patch", "jobs.stowage.dev")
    assert not may(cluster, operator, "patch", "services.stowage.dev")
    assert [may(cluster, operator, "delete", f"{kind}.stowage.dev") for kind in ("jobs", "services")] == [True, False]
    assert not may(cluster, operator, "patch", crds, "", "jobs.stowage.dev")
    assert not may(cluster, hook, "patch", crds, "", "widgets.example.com")
    assert not may(cluster, hook, "delete", crds, "", "jobs.stowage.dev")


def test_the_built_in_roles_cover_the_namespaced_kinds_but_not_node_labels(cluster, rendered):
    cluster.apply([each for each in rendered if each["kind"] == "ClusterRole"])
    for role in ("view", "edit", "admin"):
        cluster.kubectl("create", "clusterrolebinding", f"test-{role}", f"--clusterrole={role}", f"--user={role}")

    for kind in ("services.stowage.dev", "jobs.stowage.dev", "deployments.stowage.dev"):
        for user, verb in (("view", "watch"), ("edit", "watch"), ("edit", "patch"), ("admin", "delete")):
            wait_for(lambda: may(cluster, user, verb, kind), f"{user} to {verb} {kind}")  # noqa: B023
        assert not may(cluster, "view", "patch", kind)
        assert not may(cluster, "admin", "patch", f"{kind}/status")
    assert may(cluster, "edit", "patch", "services.stowage.dev/scale")
    assert not may(cluster, "admin", "create", "nodelabels.stowage.dev", "")
