"""What the Nomad importer makes, before a real API server."""

from pathlib import Path

import pytest

from stowage.importers.load import load_files
from stowage.importers.options import ImportOptions
from stowage.importers.publishing import PublishRule
from stowage.kube.resources import PODS
from tests.unit.importers.nomad.jobs import job_text, other_task

EXAMPLES = Path(__file__).parents[3] / "examples/nomad"

EVERYTHING = job_text(
    job='meta { team-name = "a" }\n update { canary = 1 }',
    group="""
    shutdown_delay = "2s"
    ephemeral_disk { migrate = true }
    volume "Data_1" { source = "shared" }
    volume "own" {
      type = "csi"
      source = "own"
      per_alloc = true
    }
    network {
      hostname = "shop"
      dns { options = ["ndots:2", "rotate"] }
      port "A_very_long_label_for_a_port" { static = 30080 }
      port "udp-53" { static = 53 }
      port "1" {}
    }
    service {
      name = "9.Lives"
      port = "1"
      tags = ["é"]
      check {
        type = "http"
        protocol = "https"
        header { X-Probe = ["a", "b"] }
        success_before_passing = 2
        check_restart { limit = 2 }
      }
    }
    service { name = "portless" }
    """
    + other_task("Set_Up", 'lifecycle { hook = "prestart" }')
    + other_task(
        "proxy",
        'lifecycle {\n hook = "prestart"\n sidecar = true\n}\n service {\n port = "9"\n check { type = "grpc" }\n}',
    ),
    task="""
    user = "nobody:nogroup"
    env = { "a.b-c" = "${meta.some_key} ${attr.unique.network.ip-address} ${NOMAD_SHORT_ALLOC_ID}" }
    resources {
      device "nvidia/gpu" {}
    }
    volume_mount {
      volume = "Data_1"
      destination = "data"
      propagation_mode = "host-to-task"
    }
    volume_mount {
      volume = "own"
      destination = "/own"
    }
    template {
      destination = "secrets/é file"
      data = "fixed"
      perms = "400"
    }
    template {
      destination = "local/index"
      data = "{{ env \\"NOMAD_ALLOC_INDEX\\" }}"
    }
    """,
    config="""
    privileged = true
    cap_drop = ["all"]
    group_add = ["44"]
    shm_size = 1048576
    sysctl = { "net.core.somaxconn" = "1024" }
    security_opt = ["seccomp=unconfined"]
    extra_hosts = ["a:10.0.0.1", "b:10.0.0.1"]
    labels = { "org.example/owner" = "a b" }
    volumes = ["/:/host:ro,rslave", "/srv/${NOMAD_ALLOC_INDEX}:/srv", "/cache"]
    devices = [{ host_path = "/dev/dri" }]
    """,
)


@pytest.mark.parametrize("publish", ["cluster", "nodeport"])
def test_the_api_server_accepts_the_objects_and_their_pods(cluster, tmp_path, publish):
    (tmp_path / "everything").write_text(EVERYTHING)
    paths = [tmp_path / "everything", *EXAMPLES.glob("*.nomad.hcl")]

    stored = cluster.apply(load_files(paths, ImportOptions(publish=(PublishRule(publish),))).objects)

    groups = [group for each in stored if each["kind"] == "Job" for group in each["spec"]["groups"]]
    assert len(groups) == 4
    for group in groups:
        pod = pod_of(group)
        assert cluster.run(cluster.client.create(PODS.path(cluster.namespace), pod, dry_run=True))["metadata"]["uid"]


def pod_of(group):
    """With stand-ins for the volumes that the operator adds."""
    template = group["template"]
    added = [claim["metadata"]["name"] for claim in group.get("volumeClaimTemplates", [])]
    added += ["ephemeral-disk"] if "ephemeralDisk" in group else []
    spec = template["spec"] | {"volumes": template["spec"]["volumes"] + [{"name": name} for name in added]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": template["metadata"] | {"name": "pod"}, "spec": spec}


def test_an_imported_job_runs_scales_and_learns_about_its_node(cluster, operator):
    cluster.add_node("n1", labels={"stowage.dev/datacenter": "north"})

    cluster.apply(load_files([EXAMPLES / "web.nomad.hcl"], ImportOptions(variables={"count": "1"})).objects)
    cluster.kubectl("scale", "stjob/web", "--replicas=2")

    selector = cluster.get("svc", "web")["spec"]["selector"]
    for pod in cluster.wait_for_ready_pods("web", 2):
        assert pod["metadata"]["labels"].items() >= selector.items()
        assert pod["metadata"]["annotations"]["node.stowage.dev/node-datacenter"] == "north"
