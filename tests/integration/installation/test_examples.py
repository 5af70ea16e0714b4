"""Every example runs on the sandbox's nodes, and does what its comment says."""

from collections import Counter
from pathlib import Path

import pytest

from stowage.api.names import WORKLOAD_LABEL
from tests.support.live.commands import Commands
from tests.support.live.waiting import wait_for

EXAMPLES = Path(__file__).parents[3] / "examples"
ALONE = ("availability", "pending", "preemption", "preemption-victim", "quota")
FILES = {file.stem: file for folder in ("services", "jobs") for file in sorted((EXAMPLES / folder).iterdir())}
ALL = "dc1-1 dc1-2 dc1-3 dc1-4 dc2-1 dc2-2 dc2-3 dc3-1 dc3-2"

# How many pods, and the nodes that they may use.
WITHIN = {
    "on-workers": (2, ALL.replace("dc3-1", "")),
    "pinned": (1, "dc2-3"),
    "on-managers": (1, "dc3-1"),
    "payments": (2, "dc1-1 dc1-2"),
    "not-in-development": (7, "dc1-1 dc1-2 dc1-3 dc1-4 dc2-3 dc3-1 dc3-2"),
    "training": (1, "dc2-2"),
    "edge": (2, "dc1-1 dc2-1"),
    "records": (1, "dc1-3"),
    "critical-api": (2, "dc1-1 dc1-3"),
    "standard-api": (2, "dc1-2 dc1-4"),
    "high-iops": (1, "dc1-4"),
    "archive": (2, "dc1-2 dc2-2 dc2-3 dc3-2"),
    "database": (2, "dc3-1 dc3-2"),
    "general": (7, "dc1-1 dc1-2 dc1-3 dc1-4 dc2-1 dc2-2 dc2-3"),
    "red-app": (2, "dc1-1 dc1-2"),
    "blue-app": (2, "dc2-1 dc2-2"),
    "fast-reads": (6, "dc1-1 dc1-3 dc2-1 dc3-1"),
    "crunch": (1, "dc2-3"),
    "agent": (2, "dc3-1 dc3-2"),
    "outlying": (2, "dc2-1 dc2-2 dc2-3 dc3-1 dc3-2"),
    "particular": (1, "dc2-2"),
    "render": (2, "dc1-2"),
    "choosy": (2, "dc2-1 dc3-1"),
    "log-shipper": (3, "dc2-1 dc2-2 dc2-3"),
    "inventory": (2, "dc3-1 dc3-2"),
    "report": (3, ALL),
    "careful": (4, ALL),
    "switch": (2, ALL),
    "scratch": (1, ALL),
}
PER_DATACENTER = {
    "cache": {"dc1": 3, "dc2": 3, "dc3": 3},
    "redundant": {"dc1": 4, "dc2": 4, "dc3": 4},
    "fast-reads": {"dc1": 2, "dc2": 2, "dc3": 2},
    "gradual": {"dc1": 2, "dc2": 2, "dc3": 2},
    "regional": {"dc1": 2, "dc2": 2},
    "weighted": {"dc1": 6, "dc2": 3, "dc3": 1},
    "quorum": {"dc1": 1, "dc2": 1, "dc3": 1},
}
NODES_USED = {"packed": 1, "roomy": 3, "one-each": 3, "resilient": 2}


def nodes_by_workload(cluster, namespace=None):
    found = {}
    for pod in cluster.pods(namespace=namespace):
        if "deletionTimestamp" not in pod["metadata"] and (node := pod["spec"].get("nodeName")):
            found.setdefault(pod["metadata"]["labels"][WORKLOAD_LABEL], []).append(node.removeprefix("sim-"))
    return found


@pytest.mark.slow
def test_the_examples_run_side_by_side(cluster, operator):
    cluster.add_fleet()
    Commands(cluster.kubeconfig).ok("run", "--wait", *(file for name, file in FILES.items() if name not in ALONE))

    placed = nodes_by_workload(cluster)
    assert placed.keys() == {*WITHIN, *PER_DATACENTER, *NODES_USED}
    for name, (count, nodes) in WITHIN.items():
        assert (len(placed[name]), set(placed[name]) - set(nodes.split())) == (count, set()), name
    assert {name: Counter(node[:3] for node in placed[name]) for name in PER_DATACENTER} == PER_DATACENTER
    assert {name: len(set(placed[name])) for name in NODES_USED} == NODES_USED


@pytest.mark.slow
def test_the_examples_that_block_or_evict(cluster, operator):
    cluster.add_fleet()
    stowage = Commands(cluster.kubeconfig)
    stowage.ok("run", "--detach", FILES["preemption-victim"])
    cluster.wait_for_ready_pods("filler", 1)
    assert "1 to evict" in stowage.run("plan", FILES["preemption"])[1]

    code, out, err = stowage.run("run", *(FILES[name] for name in ALONE if name != "preemption-victim"))

    assert code == 2, err
    assert "service/misspelt: blocked" in out
    assert "job/capped: blocked" in out
    assert nodes_by_workload(cluster) == {"urgent": ["dc3-2"], "on-active-nodes": ["dc2-3", "dc2-3"]}
    wait_for(lambda: len(nodes_by_workload(cluster, "quota-example")["capped"]) == 2, "two pods within the quota")
    assert "did you mean storage?" in stowage.ok("explain", "misspelt")
