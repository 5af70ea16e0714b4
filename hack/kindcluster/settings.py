"""The settings of a kind cluster, read from environment variables."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from kindcluster.programs import KindError

# Published with kind 0.31.0. Only the digest identifies it: kind's releases reuse the tags.
NODE_IMAGE = "kindest/node:v1.34.3@sha256:08497ee19eace7b4b5348db5c6a1591d7752b164530a36f855cb0f2bdcbadd48"
BUSYBOX_IMAGE = "busybox:1.37"

VARIABLES = {
    "STOWAGE_KIND_WORKERS": "how many workers beside the control plane (default: 3 for run, 0 for up)",
    "STOWAGE_KIND_CONFIG": "a kind configuration file, in place of STOWAGE_KIND_WORKERS",
    "STOWAGE_KIND_NODE_IMAGE": f"the nodes' image (default: {NODE_IMAGE.partition('@')[0]}, by digest)",
    "STOWAGE_KIND_BASE_IMAGE": "the base of Stowage's image (default: the Dockerfile's)",
    "STOWAGE_KIND_BUSYBOX_IMAGE": f"what test pods run, loaded as busybox:e2e (default: {BUSYBOX_IMAGE})",
    "STOWAGE_KIND_PIP_CONF": "a pip.conf for the image's build, which names a package mirror",
    "STOWAGE_KIND_VALUES": "a file of values for the chart",
    "STOWAGE_TIMEOUT_FACTOR": "multiplies the time-outs, for a slow machine (default: 1)",
}


@dataclass(frozen=True)
class Settings:
    workers: int
    config: Path | None
    node_image: str
    base_image: str | None
    busybox_image: str
    pip_conf: Path | None
    values: Path | None
    timeout_factor: float

    @classmethod
    def read(cls, environment: Mapping[str, str], default_workers: int) -> Self:
        given = {name: value for name, value in environment.items() if value}
        if unknown := sorted(name for name in given if name.startswith("STOWAGE_KIND_") and name not in VARIABLES):
            raise KindError(f"{unknown[0]} is not a setting; there are {', '.join(VARIABLES)}")
        if {"STOWAGE_KIND_WORKERS", "STOWAGE_KIND_CONFIG"} <= given.keys():
            raise KindError("set STOWAGE_KIND_WORKERS or STOWAGE_KIND_CONFIG, not both: the file lists the nodes")
        return cls(
            workers=_workers(given.get("STOWAGE_KIND_WORKERS", str(default_workers))),
            config=_file(given, "STOWAGE_KIND_CONFIG"),
            node_image=given.get("STOWAGE_KIND_NODE_IMAGE", NODE_IMAGE),
            base_image=given.get("STOWAGE_KIND_BASE_IMAGE"),
            busybox_image=given.get("STOWAGE_KIND_BUSYBOX_IMAGE", BUSYBOX_IMAGE),
            pip_conf=_file(given, "STOWAGE_KIND_PIP_CONF"),
            values=_file(given, "STOWAGE_KIND_VALUES"),
            timeout_factor=_factor(given.get("STOWAGE_TIMEOUT_FACTOR", "1")),
        )

    def scaled(self, seconds: int) -> int:
        return math.ceil(seconds * self.timeout_factor)

    def kind_config(self) -> str:
        """The text of kind's configuration. JSON is YAML too."""
        if self.config:
            return self.config.read_text()
        # As in hack/cluster.py, a dead node is noticed in about 16 s, so that the tests need not wait a minute.
        monitor = {"node-monitor-period": "2s", "node-monitor-grace-period": f"{self.scaled(16)}s"}
        patches = [
            {"kind": "ClusterConfiguration", "controllerManager": {"extraArgs": monitor}},
            {"kind": "KubeletConfiguration", "nodeLeaseDurationSeconds": self.scaled(8)},
        ]
        return json.dumps(
            {
                "apiVersion": "kind.x-k8s.io/v1alpha4",
                "kind": "Cluster",
                "nodes": [{"role": "control-plane"}, *[{"role": "worker"}] * self.workers],
                "kubeadmConfigPatches": [json.dumps(patch) for patch in patches],
            }
        )


def _workers(text: str) -> int:
    if not (text.isascii() and text.isdigit()):
        raise KindError(f"STOWAGE_KIND_WORKERS must be a whole number, not {text!r}")
    return int(text)


def _factor(text: str) -> float:
    try:
        if 1 <= (factor := float(text)) < math.inf:
            return factor
    except ValueError:
        pass
    raise KindError(f"STOWAGE_TIMEOUT_FACTOR must be a number of at least 1, not {text!r}")


def _file(given: Mapping[str, str], name: str) -> Path | None:
    if name not in given:
        return None
    if not (path := Path(given[name]).expanduser()).is_file():
        raise KindError(f"{name} names {path}, which is not a file")
    return path.resolve()
