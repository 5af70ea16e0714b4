"""What a pod tells Cluster Autoscaler and Karpenter about removing its node."""

import pytest

from stowage.scheduler.placement.autoscalers import scale_down_annotations
from tests.support.objects import group, job, service, template
from tests.support.placing import app, cluster, plan_for, zones

SAFE, DAEMON = "cluster-autoscaler.kubernetes.io/safe-to-evict", "cluster-autoscaler.kubernetes.io/daemonset-pod"
UNDISTURBED = "karpenter.sh/do-not-disrupt"
KEEPS_NODE = {SAFE: "false", UNDISTURBED: "true"}
HOST_PATH = [{"name": "logs", "hostPath": {"path": "/var/log"}}]


def annotated(key, value, **spec):
    return job("web", group(template=template(annotations={key: value})), **spec)


@pytest.mark.parametrize(
    ("workload", "added"),
    [
        pytest.param(app(), {}, id="a plain service"),
        pytest.param(app(datacenters=["a", "b"]), {}, id="rules that every node meets"),
        pytest.param(app(datacenters=["a"]), KEEPS_NODE, id="a rule that excludes a node"),
        pytest.param(service(placement={"maxReplicasPerNode": 1}), KEEPS_NODE, id="a cap"),
        pytest.param(app(type="batch"), KEEPS_NODE, id="batch work"),
        pytest.param(app(pod={"volumes": HOST_PATH}), KEEPS_NODE, id="local data"),
        pytest.param(app(type="system", datacenters=["a"], pod={"volumes": HOST_PATH}), {DAEMON: "true"}, id="system"),
        pytest.param(service(mode="global-job"), {DAEMON: "true"}, id="a global job"),
        pytest.param(annotated(SAFE, "true", type="batch"), {}, id="the template allows eviction"),
        pytest.param(annotated(SAFE, "false", type="system"), {UNDISTURBED: "true"}, id="the template forbids it"),
        pytest.param(annotated(UNDISTURBED, "false", type="batch"), {SAFE: "false"}, id="Karpenter's own"),
        pytest.param(annotated(DAEMON, "false", type="system"), {}, id="the template is no daemon"),
    ],
)
def test_a_pod_keeps_its_node_if_it_would_lose_something_or_might_fit_nowhere_else(workload, added):
    snapshot = cluster(zones(a=1, b=1))
    factory = plan_for(snapshot, workload).place[0].want.factory
    assert scale_down_annotations(snapshot.table, factory) == added
