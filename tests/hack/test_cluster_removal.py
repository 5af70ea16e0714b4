"""hack/cluster.py leaves nothing behind. This needs root, so `make e2e` runs it."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.live.waiting import wait_until_equal

SCRIPT = Path(__file__).parents[2] / "hack" / "cluster.py"
START_A_POD = """set -e
kubectl run sleeper --image=busybox:e2e -- sleep 86400 >&2
kubectl wait --for=condition=Ready --timeout=2m pod/sleeper >&2
echo started
sleep 86400"""


def processes_of(name):
    """The programs of the cluster's control plane and nodes. Their containers cannot outlive them."""
    found = set()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if f"STOWAGE_CLUSTER={name}".encode() in (process / "environ").read_bytes().split(b"\0"):
                found.add((process / "comm").read_text().strip())
    return found


def files_of(name):
    cgroups = Path("/sys/fs/cgroup")
    places = [(cgroups, f"*-{name}"), (cgroups, f"*/*-{name}"), (Path("/run/stowage-clusters"), name)]
    return [path for folder, pattern in places for path in folder.glob(pattern)]


@pytest.mark.timeout(900)
def test_killing_the_script_removes_its_cluster_and_the_running_pods():
    name = f"removal-{os.getpid()}"
    command = [sys.executable, SCRIPT, "--name", name, "run", "--", "sh", "-c", START_A_POD]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as script:
        try:
            assert script.stdout.readline() == "started\n"
            assert {"etcd", "kubelet", "containerd-shim"} <= processes_of(name)
            assert len(files_of(name)) >= 2
        finally:
            script.kill()

    wait_until_equal(lambda: (processes_of(name), files_of(name)), (set(), []), "the cluster to go")
