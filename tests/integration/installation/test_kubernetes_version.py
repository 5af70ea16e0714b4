"""STOWAGE_KUBERNETES_VERSION chooses the control plane of the sandbox, and so of these tests."""

import os
import sys
from pathlib import Path

import pytest
import yaml

from stowage.sandbox import packages
from tests.support.chart import CHART
from tests.support.live.cluster import Cluster, run_program


def test_the_api_server_has_the_chosen_version(cluster: Cluster) -> None:
    served = cluster.run(cluster.client.get("/version"))["gitVersion"]

    assert served.partition("-")[0] == f"v{packages.KUBERNETES_VERSION}"


def test_the_oldest_version_is_the_charts() -> None:
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())

    assert chart["kubeVersion"] == ">={}.{}.0-0".format(*packages.OLDEST_KUBERNETES)


@pytest.mark.parametrize(
    ("version", "complaint"),
    [("1.30", "must be a full version such as 1.30.3, not '1.30'"), ("1.29.4", "is 1.29.4, but Stowage needs 1.30")],
)
def test_a_version_that_cannot_work_is_refused(tmp_path: Path, version: str, complaint: str) -> None:
    command = [sys.executable, "-m", "stowage", "sandbox", "up", "--dir", tmp_path / "sandbox"]

    done = run_program(command, check=False, env={**os.environ, "STOWAGE_KUBERNETES_VERSION": version})

    assert done.returncode == 1
    assert f"STOWAGE_KUBERNETES_VERSION {complaint}" in done.stderr
