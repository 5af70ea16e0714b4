"""The objects of a routeTemplate on a real API server, with the chart's rights. The test answers for the gateway."""

import pytest
import yaml

from stowage.kube.resources import CORE_SERVICES, CRDS
from tests.support.chart import render
from tests.support.gateway import ROUTE_TEMPLATE, serving
from tests.support.live import kubeconfigs
from tests.support.live.cluster import condition, name_of
from tests.support.live.gateway import CRD, ROUTES, answer, backends
from tests.support.live.operators import LEASE_NAMESPACE
from tests.support.live.rollouts import deployment, steer, uids
from tests.support.live.waiting import holds, wait_for, wait_until_equal
from tests.support.objects import service


def grant(cluster, enabled):
    values = {"routes": {"enabled": enabled}, "operator": {"leaseNamespace": LEASE_NAMESPACE}}
    rendered = render(values, namespace=cluster.namespace)
    cluster.apply([each for each in rendered if "Role" in each["kind"] or each["kind"] == "ServiceAccount"])


@pytest.fixture
def restricted_operator(cluster, start_operator, tmp_path):
    grant(cluster, False)
    token = cluster.kubectl("create", "token", "stowage").stdout.strip()
    server = yaml.safe_load(cluster.kubeconfig.read_text())["clusters"][0]["cluster"]
    kubeconfigs.write(tmp_path / "kubeconfig", kubeconfigs.kubeconfig(server, {"token": token}))
    yield start_operator(kubeconfig=tmp_path / "kubeconfig")
    cluster.kubectl("delete", "--ignore-not-found", "crd", "httproutes.gateway.networking.k8s.io")


def release(cluster, image, host):
    """Another host makes another version, for which the route is tried again at once."""
    route = {"port": "http", "spec": ROUTE_TEMPLATE["spec"] | {"hostnames": [host]}}
    update = {"steps": [{"canary": 1, "weight": 30, "approve": True}], "minHealthyTime": "0s"}
    cluster.apply(service(template=serving(image), routeTemplate=route, update=update))


def wait_for_warning(cluster, text):
    wait_for(lambda: text in "".join(cluster.get("stsvc", "web")["status"]["warnings"]), f"the warning {text!r}")


def test_a_route_says_what_it_lacks_follows_the_gateway_and_goes_with_its_field(cluster, restricted_operator):
    cluster.add_node("a")
    release(cluster, "app:1", "a.test")
    wait_for_warning(cluster, "install the Gateway API's CRDs")
    pods = cluster.wait_for_ready_pods("web", 1)

    crd = name_of(cluster.apply(CRD))
    wait_for(lambda: condition(cluster.get(CRDS, crd), "Established")["status"] == "True", "the CRD")
    release(cluster, "app:1", "b.test")
    wait_for_warning(cluster, "set the chart value routes.enabled to true")

    grant(cluster, True)
    theirs = {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": "web-canary"},
        "spec": {"ports": [{"port": 1}]},
    }
    theirs = cluster.create(theirs)
    release(cluster, "app:2", "c.test")
    wait_for(
        lambda: "web-canary exists and is not this workload's" in deployment(cluster, "web", 3)["status"]["message"],
        "the step to be held",
    )
    assert (cluster.get(CORE_SERVICES, "web-canary"), cluster.get(ROUTES, "web")) == (theirs, None)

    cluster.delete(CORE_SERVICES, "web-canary")
    release(cluster, "app:2", "d.test")
    wait_until_equal(lambda: backends(cluster), {"web-stable": 70, "web-canary": 30}, "the step's weight")
    answer(cluster, "False", "NotAllowedByListeners")
    wait_for_warning(cluster, "public says that Accepted is false: NotAllowedByListeners")

    steer(cluster, "web", 4, fail=True)
    wait_until_equal(lambda: backends(cluster), {"web-stable": 100}, "weight 0")
    holds(lambda: len(cluster.pods("web", live=True)) == 2, "the canary stays until the gateway has answered", 1)
    answer(cluster)
    assert uids(cluster.wait_for_ready_pods("web", 1)) == uids(pods)

    cluster.apply(service(template=serving("app:1")))
    wait_until_equal(lambda: cluster.list(ROUTES) + cluster.list(CORE_SERVICES), [], "the route and its Services to go")
    wait_for(
        lambda: "route.stowage.dev/web-stable" not in cluster.get("pods", pods[0])["metadata"]["labels"], "no label"
    )
    assert "Traceback" not in restricted_operator.log
