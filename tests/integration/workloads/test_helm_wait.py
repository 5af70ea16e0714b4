"""The real Helm's `--wait` on a chart of workloads."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from stowage.sandbox.simulated.behavior import annotations
from tests.support.chart import helm
from tests.support.live.cluster import condition, is_ready
from tests.support.live.waiting import wait_for
from tests.support.objects import group, job, node_label, service, template

QUICK = {"minHealthyTime": "0s"}


@pytest.fixture
def release(cluster, tmp_path):
    """Installs or upgrades to these objects, and returns Helm's CompletedProcess."""
    (tmp_path / "templates").mkdir()
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: shop, version: 1.0.0}")

    def upgrade(*objects, timeout="100s"):
        (tmp_path / "templates" / "all.yaml").write_text("\n---\n".join(map(json.dumps, objects)))
        flags = ("--install", "--wait", f"--timeout={timeout}")
        return helm("upgrade", "shop", tmp_path, *flags, env=cluster.env, check=False)

    return upgrade


def test_objects_that_the_operator_has_not_seen_are_not_ready(cluster, release):
    done = release(service("web"), job("api"), node_label("a", labels={"disk": "ssd"}), timeout="2s")
    assert done.returncode == 1
    assert done.stderr.count("status: InProgress") == 3, done.stderr


def test_helm_waits_for_the_pods_succeeds_and_then_fails_with_a_rollout(cluster, operator, release):
    cluster.add_node("a")
    unready = template(annotations=annotations("unready"))
    others = (
        job("nightly", group(), type="batch", periodic={"schedule": "0 3 1 1 *"}),
        job("none", group(count=0), type="batch"),
        node_label("a", labels={"disk": "ssd"}),
    )
    with ThreadPoolExecutor() as threads:
        install = threads.submit(release, service("web", template=unready, update=QUICK), *others)
        pod = wait_for(lambda: cluster.pods("web")[0], "the pod")
        wait_for(lambda: condition(cluster.get("stsvc", "web"), "Reconciling"), "the rollout")
        assert not install.done()
        cluster.tell_pod(pod, "run")
        assert install.result().returncode == 0, install.result().stderr
    assert is_ready(cluster.get("stsvc", "web"))
    assert cluster.get("nodes", "a")["metadata"]["labels"]["disk"] == "ssd"

    broken = template("app:2", annotations=annotations("unready"))
    done = release(service("web", template=broken, update=QUICK | {"healthyDeadline": "1s"}), *others)
    assert done.returncode == 1
    assert "/web not ready. status: Failed" in done.stderr
    assert "deadline exceeded" not in done.stderr


def test_a_node_label_is_reconciling_while_it_drains_and_stalled_when_invalid(cluster, operator, release):
    cluster.add_node("a")
    cluster.apply(service("web", update=QUICK))
    cluster.wait_for_ready_pods("web", 1)
    cluster.apply(node_label("a", availability="drain"))
    wait_for(lambda: condition(cluster.get("stnode", "a"), "Reconciling")["reason"] == "Draining", "the drain")
    cluster.delete("stsvc", "web")
    wait_for(lambda: not condition(cluster.get("stnode", "a"), "Reconciling"), "the end of the drain")

    done = release(node_label("b", nodeSelector={"matchExpressions": [{"key": "zone", "operator": "In"}]}))
    assert done.returncode == 1
    assert "/b not ready. status: Failed" in done.stderr
