"""A new leader's cache gets all earlier writes, however its watches lag, and large kinds are not listed for that."""

import asyncio
from collections import Counter
from types import SimpleNamespace

import pytest
import yaml

from stowage.controller import takeover
from stowage.controller.cache import Cache
from stowage.controller.writer import Writer
from stowage.kube.auth.credentials import Target
from stowage.kube.client import connect
from stowage.model.scheduler_config import SchedulerConfig
from tests.faults.proxy import FaultyProxy, _status
from tests.support.chart import render
from tests.support.live import kubeconfigs
from tests.support.live.waiting import wait_for
from tests.support.objects import job, node_label, service

MARKED = {"pods", "nodes", "controllerrevisions", "deployments", "services", "jobs", "nodelabels"}
MARKED |= {"persistentvolumes", "persistentvolumeclaims"}
MARKED_KINDS = ("pods", "nodes", "controllerrevisions", "stdeploy", "stsvc", "stjob", "stnode", "pv", "pvc")


class LaggingProxy(FaultyProxy):
    """Watches deliver nothing until `flowing` is set. Whole listings are counted by kind."""

    def __init__(self, *arguments):
        super().__init__(*arguments, seed=1)
        self.flowing, self.refuses_patches = True, False
        self.listed, self.held = Counter(), set()

    async def _handle(self, request):
        if request.query.get("limit", "1") != "1":
            self.listed[request.path.rpartition("/")[2]] += 1
        if request.method == "PATCH" and self.refuses_patches:
            return _status(403, "refused by a policy")
        return await super()._handle(request)

    async def _relay_watch(self, request, reply):
        while not self.flowing:
            self.held.add(request.path.rpartition("/")[2])
            await asyncio.sleep(0.02)
        return await super()._relay_watch(request, reply)


@pytest.fixture
def take_over(cluster, operator, tmp_path, monkeypatch):
    """Returns a function that takes over with a cache which has missed the old leader's last writes, and checks it."""
    monkeypatch.setattr(takeover, "MOST_LISTED", 0)
    cluster.add_node("a")
    quick = {"update": {"minHealthyTime": "0s"}}
    cluster.apply(service("web", 2, **quick), job("api", **quick), node_label("a"))
    access = {"accessModes": ["ReadWriteOnce"]}
    for kind, spec in (
        ("PersistentVolume", access | {"capacity": {"storage": "1Gi"}, "hostPath": {"path": "/data"}}),
        ("PersistentVolumeClaim", access | {"resources": {"requests": {"storage": "1Gi"}}}),
    ):
        cluster.apply({"apiVersion": "v1", "kind": kind, "metadata": {"name": "data"}, "spec": spec})
    cluster.wait_for_ready_pods(None, 3)

    def write_as_the_old_leader():
        cluster.patch("stsvc", "web", {"spec": {"replicas": 1}})
        cluster.apply(service("late", **quick), node_label("a", labels={"rack": "7"}))
        cluster.wait_for_ready_pods("late", 1)
        wait_for(lambda: len(cluster.pods("web")) == 1, "a pod to go")
        wait_for(lambda: "rack" in cluster.get("nodes", "a")["metadata"]["labels"], "the label")
        operator.stop()

    async def scene(proxy, meanwhile):
        async with connect(Target(kubeconfig=str(proxy.kubeconfig))) as client:
            cache, listed = Cache(client, SchedulerConfig()), Cache(client, SchedulerConfig())
            await cache.catch_up()
            await asyncio.to_thread(write_as_the_old_leader)
            proxy.listed.clear()
            catching_up = asyncio.create_task(
                takeover.catch_up(Writer(client, cache, SimpleNamespace(leading=True), 8))
            )
            await meanwhile(catching_up)
            await catching_up
            kinds = set(proxy.listed)
            await listed.catch_up()
            assert contents(cache.snapshot) == contents(listed.snapshot)
            return kinds

    with LaggingProxy(cluster, tmp_path) as proxy:
        yield proxy, lambda meanwhile=lambda _: asyncio.sleep(0): asyncio.run(scene(proxy, meanwhile))


def contents(snapshot):
    workloads = [
        (each, each.status, snapshot.revisions(each), snapshot.deployments(each))
        for _, each in sorted(snapshot.workloads.items())
    ]
    return {pod.key: pod for pod in snapshot.pods}, snapshot.node_objects, snapshot.node_labels, workloads


def test_a_new_leader_waits_for_lagging_watches_lists_nothing_and_leaves_no_mark(cluster, take_over, monkeypatch):
    monkeypatch.setattr(takeover, "LONGEST_WAIT", 120)
    proxy, run = take_over
    proxy.flowing = False

    async def lag(catching_up):
        await asyncio.to_thread(wait_for, lambda: proxy.held == MARKED, "a watch of each kind")
        assert not catching_up.done()
        proxy.flowing = True

    assert run(lag).isdisjoint(MARKED)
    for kind in MARKED_KINDS:
        assert takeover.MARKER not in str(cluster.list(kind))


@pytest.mark.parametrize("fault", ["the marker never arrives", "the marker is refused"])
def test_without_proof_a_new_leader_lists(take_over, monkeypatch, fault):
    monkeypatch.setattr(takeover, "LONGEST_WAIT", 0.3)
    proxy, run = take_over
    proxy.flowing, proxy.refuses_patches = False, fault == "the marker is refused"
    assert run() >= MARKED


def test_the_charts_role_may_write_each_marker_and_users_objects_stay_as_they_were(
    cluster, operator, take_over, tmp_path, caplog
):
    cluster.apply([each for each in render(namespace=cluster.namespace) if each["kind"].startswith("ClusterRole")])
    account = f"system:serviceaccount:{cluster.namespace}:stowage"
    wait_for(lambda: cluster.kubectl("get", "nodes", "--as", account, check=False).returncode == 0, "the role")
    config = yaml.safe_load(cluster.kubeconfig.read_text())
    config["users"][0]["user"]["as"] = account
    operator.stop()

    def users_objects():
        found = [each for kind in ("stsvc", "stjob", "stnode", "pv", "pvc") for each in cluster.list(kind)]
        return [each | {"metadata": each["metadata"] | {"resourceVersion": ""}} for each in found]

    async def scene():
        async with connect(Target(kubeconfig=str(kubeconfigs.write(tmp_path / "as-operator", config)))) as client:
            cache = Cache(client, SchedulerConfig())
            await cache.catch_up()
            await takeover.catch_up(Writer(client, cache, SimpleNamespace(leading=True), 8))

    wait_for(lambda: cluster.get("pvc", "data")["status"]["phase"] == "Bound", "the claim to be bound")
    before = users_objects()
    asyncio.run(scene())
    assert "to catch up" not in caplog.text
    assert users_objects() == before
