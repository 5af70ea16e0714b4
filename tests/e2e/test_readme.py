"""The commands of the README's tour, on real nodes."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from tests.e2e.support import containers
from tests.e2e.support.real_cluster import RealCluster
from tests.e2e.support.release import Release
from tests.support.live.waiting import wait_until_equal

PROJECT = Path(__file__).parents[2]
PLAN_HAS_CHANGES = 2


def tour() -> list[list[str]]:
    section = (PROJECT / "README.md").read_text().partition("## Try it")[2].partition("\n## ")[0]
    lines = re.findall(r"^(?:stowage|kubectl) .*", section, re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines if not line.startswith("stowage sandbox")]


@pytest.mark.one_node
@pytest.mark.timeout(420)
def test_the_readmes_tour_works(
    cluster: RealCluster, operator: Release, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    # Only the images differ from the README, since the nodes may be unable to pull any.
    for file in Path(shutil.copytree(PROJECT / "examples", tmp_path / "examples")).glob("*/*"):
        file.write_text(re.sub(r"nginx:[\w.-]+|busybox:[\w.-]+", containers.IMAGE, file.read_text()))
    monkeypatch.chdir(tmp_path)
    printed = {}

    for program, verb, *arguments in tour():
        done = getattr(cluster, program)(verb, *arguments, check=False)
        assert done.returncode == (PLAN_HAS_CHANGES if verb == "plan" else 0), done.stdout + done.stderr
        printed[verb] = done.stdout
        if verb == "apply":
            cluster.wait_for_ready_pods("cache", 9, 120)

    assert list(printed) == ["plan", "apply", "status", "explain", "run"]
    for node in {pod["spec"]["nodeName"] for pod in cluster.pods("cache")}:
        assert node in printed["plan"]
        assert node in printed["explain"]
    cluster.wait_for_ready_pods("web", 3)
    wait_until_equal(lambda: cluster.fetch("http://web"), ["Hello from the job web"], "the Nomad job to answer")
