"""The chart, installed with the real helm."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from prometheus_client.parser import text_string_to_metric_families

from stowage.api.crds import manifests
from stowage.kube.resources import PODS
from tests.support.chart import CHART
from tests.support.live.cluster import is_ready, name_of, run_program
from tests.support.live.waiting import scaled, wait_for

NAME = "stowage"
NAMESPACE = "stowage-system"
_SELECTOR = "app.kubernetes.io/component=operator"
_WAIT = ("--wait", f"--timeout={scaled(120)}s")
_FAULT = re.compile(r"Traceback|cannot \w+ resource|cannot set blockOwnerDeletion")


class Release:
    def __init__(self, cluster, folder):
        self._cluster = cluster
        # The image is fixed for the run, so edits to the chart must not reach it either.
        self._chart = shutil.copytree(CHART, folder / "chart")
        # Files, so that the user's own can override the first.
        (folder / "values.yaml").write_text(
            f"operator: {{leaseDuration: {scaled(15)}s, evaluationLimit: {scaled(1)}s}}"
        )
        files = (folder / "values.yaml", os.environ.get("STOWAGE_E2E_VALUES"))
        self._values = [f"--values={file}" for file in files if file]

    def helm(self, *arguments, check=True):
        return run_program(["helm", f"--namespace={NAMESPACE}", *arguments], check=check, env=self._cluster.env)

    @property
    def installed(self):
        return NAME in self.helm("list", "--deployed", "--short").stdout.split()

    def install(self, *flags):
        """Or upgrade. Returns once a replica leads."""
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        self._cluster.apply(
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE, "labels": labels}}
        )
        repository, _, tag = self._cluster.plane.image.rpartition(":")
        image = f"--set-string=image.repository={repository},image.tag={tag}"
        self.helm("upgrade", NAME, self._chart, "--install", "--reset-values", *_WAIT, *self._values, image, *flags)
        self.leader()

    @contextmanager
    def running(self) -> Iterator[None]:
        """Install the chart if need be. The block fails if the operator logs a traceback or lacks a right."""
        if not self.installed:
            self.install()
        self.leader()
        since = datetime.now(UTC).isoformat()
        yield
        assert self.faults(since) == []

    def uninstall(self):
        self.helm("uninstall", NAME, "--ignore-not-found", *_WAIT)
        wait_for(lambda: not self._cluster.list(PODS, _SELECTOR, namespace=NAMESPACE), "the operator's pods to go")

    def remove_everything(self):
        self.uninstall()
        self._cluster.kubectl("delete", "crd", "--ignore-not-found", *map(name_of, manifests()))

    def pods(self):
        found = self._cluster.list(PODS, _SELECTOR, namespace=NAMESPACE)
        return [pod for pod in found if "deletionTimestamp" not in pod["metadata"]]

    def leader(self):
        """The leader's pod, once all replicas are ready and exactly one leads."""
        replicas = self._cluster.get("deployments.apps", NAME, namespace=NAMESPACE)["spec"]["replicas"]

        def probe():
            pods = self.pods()
            assert [is_ready(pod) for pod in pods] == [True] * replicas
            leaders = [pod for pod in pods if self.metric(pod, "stowage_leader")]
            assert len(leaders) == 1
            return leaders[0]

        return wait_for(probe, f"{replicas} ready replicas and one leader", 120)

    def free_node(self):
        """One that runs no replica, and so can be stopped or filled without touching the operator."""
        taken = {pod["spec"]["nodeName"] for pod in self.pods()}
        return next(node for node in reversed(self._cluster.nodes) if node not in taken)

    def metric_families(self, pod):
        path = PODS.path(NAMESPACE, name_of(pod)) + ":8080/proxy/metrics"
        return list(text_string_to_metric_families(self._cluster.kubectl("get", f"--raw={path}").stdout))

    def metric(self, pod, name, **labels):
        """The sum of the samples with this name and at least these labels."""
        samples = [sample for family in self.metric_families(pod) for sample in family.samples]
        return sum(each.value for each in samples if each.name == name and labels.items() <= each.labels.items())

    def log(self, *flags):
        """Of all replicas."""
        command = [
            "logs",
            f"--namespace={NAMESPACE}",
            f"--selector={_SELECTOR}",
            "--tail=-1",
            "--ignore-errors",
            *flags,
        ]
        return self._cluster.kubectl(*command, check=False).stdout

    def faults(self, since):
        """Lines that show an unexpected exception, or a right that the chart's RBAC lacks."""
        return [line for line in self.log(f"--since-time={since}").splitlines() if _FAULT.search(line)]
