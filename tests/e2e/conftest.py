"""The suite is given a cluster and an image by `hack/cluster.py` or `hack/kind.py`. docs/end-to-end.md has more."""

import os
import shlex
from datetime import UTC, datetime
from pathlib import Path

import pytest

from stowage.sandbox.connection import Connection
from tests.e2e.support.real_cluster import Given, RealCluster
from tests.e2e.support.release import Release
from tests.support.live.waiting import scaled


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):
            own = item.get_closest_marker("timeout")
            seconds = own.args[0] if own else float(config.getini("timeout"))
            item.add_marker(pytest.mark.timeout(scaled(seconds)), append=False)


@pytest.fixture(scope="session")
def given():
    try:
        kubeconfig, driver, image = (os.environ[f"STOWAGE_E2E_{name}"] for name in ("KUBECONFIG", "DRIVER", "IMAGE"))
    except KeyError as missing:
        pytest.exit(f"{missing} is not set: run these tests with `make e2e` or `make e2e-kind`", returncode=1)
    with Connection(Path(kubeconfig)) as api:
        yield Given(Path(kubeconfig), shlex.split(driver), image, api)


@pytest.fixture(scope="session")
def _release(given, tmp_path_factory):
    folder = tmp_path_factory.mktemp("helm")
    release = Release(RealCluster(given, "helm", folder), folder)
    release.remove_everything()  # A cluster that stays up between runs has the last run's image and CRDs.
    return release


@pytest.fixture
def cluster(given, tmp_path_factory, request):
    """A fresh namespace on real nodes. Only a test marked `one_node` runs where there are not exactly three."""
    if len(given.nodes) != 3 and not request.node.get_closest_marker("one_node"):
        pytest.skip(f"needs three workers, and the cluster has {len(given.nodes)}")
    cluster = RealCluster(given, "test", tmp_path_factory.mktemp("cluster"))
    yield cluster
    cluster.restore()


@pytest.fixture
def operator(_release, cluster):
    """The installed chart. The test fails if the operator logs a traceback or lacks a right."""
    if not _release.installed:
        _release.install()
    _release.leader()
    since = datetime.now(UTC).isoformat()
    yield _release
    assert _release.faults(since) == []


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and "cluster" in item.funcargs and report.when != "teardown":
        report.sections.append(("the cluster", item.funcargs["cluster"].describe()))
        if "_release" in item.funcargs:
            lines = item.funcargs["_release"].log("--prefix").splitlines()[-80:]
            report.sections.append(("end of the operator's log", "\n".join(lines)))
    return report
