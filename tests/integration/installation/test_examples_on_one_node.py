"""The examples that examples/README.md lists for kind's one node run there in full."""

import re
from pathlib import Path

from stowage.api.names import Json
from tests.support.live.cluster import Cluster
from tests.support.live.commands import Commands
from tests.support.live.waiting import wait_for

EXAMPLES = Path(__file__).parents[3] / "examples"
# Those of the node of `make kind-up`.
LABELS = {"datacenter": "dc1", "topology.kubernetes.io/zone": "dc1", "rack": "r1", "storage": "ssd"}


def test_every_pod_of_the_listed_examples_is_placed_on_the_one_node(cluster: Cluster, operator: object) -> None:
    section = (EXAMPLES / "README.md").read_text().partition("## On kind")[2]
    files = [next(EXAMPLES.glob(f"*/{name}")) for name in re.findall(r"`([\w.-]+\.(?:yaml|hcl))`", section)]
    cluster.add_node("only", cpu="16", labels=LABELS)
    assert len(files) > 10

    # A namespace for each, since two examples have the same name.
    for file in files:
        Commands(cluster.kubeconfig).ok("run", "--detach", f"--namespace={cluster.add_namespace('example')}", file)

    def is_placed(workload: Json) -> bool:
        pods = cluster.pods(workload, namespace=workload["metadata"]["namespace"])
        assert [pod["spec"].get("nodeName") for pod in pods] == ["only"] * workload["status"]["desired"], workload
        return bool(pods)

    def workloads() -> list[Json]:
        return cluster.list("stsvc", namespace="") + cluster.list("stjob", namespace="")

    assert len(workloads()) == len(files)
    wait_for(lambda: all(map(is_placed, workloads())), "every pod to be placed")
