"""Stores what this release writes, for every later release to open. Run once per release:

RELEASE=NAME pytest -p tests.integration.conftest tests/compatibility/record.py

NAME is the release's version or commit. The default is the package's version.
"""

import json
import os
import time
from pathlib import Path

from stowage import __version__
from stowage.api.crds import manifests
from stowage.sandbox.simulated.behavior import annotations
from tests.support.live.rollouts import deployment, wait_for_reason
from tests.support.live.waiting import wait_for
from tests.support.objects import group, job, node_label, service, template

KINDS = ("nodes", "stnode", "stsvc", "stjob", "stdeploy", "controllerrevisions", "pods", "pvc", "pv")


def test_record(cluster, operator):
    for name in "ab":
        cluster.add_node(name)
    cluster.apply(node_label("a", labels={"storage": "ssd", "mount": "/mnt"}, datacenter="east"))
    disk = {"accessModes": ["ReadWriteOnce"], "storageClassName": "manual"}
    volume = disk | {"capacity": {"storage": "1Gi"}, "hostPath": {"path": "/data"}}
    cluster.create({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "disk"}, "spec": volume})
    claim = {"metadata": {"name": "data"}, "spec": disk | {"resources": {"requests": {"storage": "1Gi"}}}}

    def release(name, image, **update):
        return service(name, 2, template=template(image), update={"minHealthyTime": "0s", **update})

    spread = {"spreads": [{"attribute": "${node.datacenter}", "targets": [{"value": "east", "percent": 50}]}]}
    crashing = template(annotations=annotations("crash", exit_code=3))
    groups = group("api", 2, **spread), group("cache", ephemeralDisk={"size": "100Mi"})
    cluster.apply(
        release("canary", "app:1"),
        release("reverted", "app:1"),
        job("shop", *groups, update={"minHealthyTime": "0s"}),
        job("agent", type="system", update={"minHealthyTime": "0s"}),
        service("db", volumeClaimTemplates=[claim], update={"minHealthyTime": "0s"}),
        job("batch", group(count=3), type="batch"),
        job("patch", type="sysbatch"),
        service("blocked", placement={"constraints": ["node.labels.storage==nvme"]}),
        job("rolling", type="system", update={"minHealthyTime": "0s", "delay": "1h"}),
        service("halted", template=crashing, restart={"attempts": 0}, reschedule={"delay": "1h"}),
        service("retried", reschedule={"delay": "0s"}, update={"minHealthyTime": "0s"}),
    )
    for kind, names in (
        ("stsvc", ("canary", "reverted", "db", "retried")),
        ("stjob", ("shop", "agent", "batch", "patch", "rolling")),
    ):
        for name in names:
            wait_for_reason(cluster, kind, name, "Ready")
    cluster.apply(release("canary", "app:2", canary=1), release("reverted", "app:2", canary=1))
    wait_for_reason(cluster, "stsvc", "canary", "AwaitingPromotion")
    wait_for_reason(cluster, "stsvc", "reverted", "AwaitingPromotion")
    cluster.patch("stdeploy", cluster.get("stsvc", "reverted")["status"]["deployment"], {"spec": {"fail": True}})
    wait_for_reason(cluster, "stsvc", "reverted", "Reverted")
    cluster.patch("stjob", "rolling", {"spec": {"groups": [group(template=template("app:2"))]}})
    wait_for(lambda: deployment(cluster, "rolling", 2)["status"]["healthy"] == 1, "the first node's update")
    wait_for(lambda: cluster.pods("halted")[0]["status"]["phase"] == "Failed", "the crash loop to be halted")
    cluster.tell_pod(cluster.pods("retried")[0], "fail")
    for name in ("batch", "patch"):
        finished = cluster.pods(name)[0]
        cluster.tell_pod(finished, "finish")
        wait_for(lambda name=name: cluster.get("stjob", name)["status"]["groups"][0]["completed"], "the result")
        cluster.delete("pods", finished)
    wait_for(lambda: len(cluster.pods("retried")) == 2 and cluster.wait_for_ready_pods("retried", 1), "the retry")

    def at_rest():
        before = operator.metric("stowage_evaluations_total")
        time.sleep(2)
        return operator.metric("stowage_evaluations_total") == before

    wait_for(at_rest, "the operator to rest")
    items = [item for kind in KINDS for item in cluster.list(kind)]
    for item in items:
        item["metadata"].pop("managedFields", None)
    folder = Path(__file__).parent / "releases" / os.environ.get("RELEASE", __version__)
    folder.mkdir()  # A release's fixtures are never written twice.
    lines = ",\n".join(json.dumps(item, sort_keys=True) for item in items)
    (folder / "objects.json").write_text(f'{{"recordedAt": {int(time.time())}, "items": [\n{lines}\n]}}\n')
    (folder / "crds.json").write_text(
        "[\n" + ",\n".join(json.dumps(crd, sort_keys=True) for crd in manifests()) + "\n]\n"
    )
