"""Programs, artifacts and host volumes of Nomad jobs, before a real API server."""

import re
from pathlib import Path

import pytest

from tests.support.live.cluster import condition
from tests.support.live.waiting import wait_for
from tests.support.placing import claim, storage_class, volume
from tests.unit.importers.nomad.jobs import job_text
from tests.unit.importers.nomad.test_storage import MOUNT

pytestmark = pytest.mark.usefixtures("operator")

DOCS = Path(__file__).parents[3] / "docs/tasks.md"
# The pods have an init container and a hook, so the API server judges those too.
PROGRAM = """task "side" {
  driver = "exec"
  config { command = "app" }
  artifact { source = "s3::https://a.test/bucket/app-${attr.cpu.arch}.zip" }
}"""
GROUP = 'count = 2\n update { min_healthy_time = "0s" }\n volume "data" {\n source = "uploads"\n}\n'


def add_claim(cluster, name):
    modes = {"accessModes": ["ReadWriteMany"]}
    cluster.create(volume(f"{cluster.namespace}-{name}", **modes))
    cluster.create(claim(name, f"{cluster.namespace}-{name}", **modes))


def claims_of(pods):
    volumes = (each for pod in pods for each in pod["spec"]["volumes"] if each["name"] == "data")
    return sorted(each["persistentVolumeClaim"]["claimName"] for each in volumes)


@pytest.mark.slow
def test_replicas_wait_for_a_host_volumes_claim_unless_they_have_their_own(cluster):
    cluster.add_node("n1")
    cluster.create(storage_class())
    add_claim(cluster, "data-shop-web-1")
    text = job_text(group=GROUP + PROGRAM, task=MOUNT)

    cluster.stowage("job", "run", "--detach", "--exec-image=base:1", "-", input=text)

    wait_for(lambda: "uploads" in condition(cluster.get("stjob", "shop"), "Placed")["message"], "the reason")
    wait_for(lambda: claims_of(cluster.list("pods", fields="spec.nodeName=n1")) == ["data-shop-web-1"], "one pod")
    assert len(cluster.list("pvc")) == 1
    add_claim(cluster, "uploads")
    cluster.kubectl("scale", "stjob/shop", "--replicas=3")
    assert claims_of(cluster.wait_for_ready_pods("shop", 3)) == ["data-shop-web-1", "uploads", "uploads"]


def test_a_system_job_waits_for_its_host_volumes_claim_and_then_gets_each_nodes_own_folder(cluster):
    for name in ("n1", "n2"):
        cluster.add_node(name)
    cluster.create(storage_class())
    text = job_text(job='type = "system"', group='volume "data" {\n source = "uploads"\n}', task=MOUNT)

    cluster.stowage("job", "run", "--detach", "-", input=text)

    wait_for(lambda: "uploads" in condition(cluster.get("stjob", "shop"), "Placed")["message"], "the reason")
    assert cluster.list("pvc") == []
    documented = re.search(r"```yaml\n(.*?)```", DOCS.read_text(), re.DOTALL)[1]
    cluster.kubectl("apply", "--filename=-", input=documented)
    pods = cluster.wait_for_ready_pods("shop", 2)
    assert ({pod["spec"]["nodeName"] for pod in pods}, claims_of(pods)) == ({"n1", "n2"}, ["uploads", "uploads"])
