"""Completes the manifests of one plan's pods with what depends on the node: hostname, mounts, ports and annotations."""

from collections.abc import Callable, Iterable
from typing import TypeVar

import orjson

from stowage.api import names
from stowage.api.names import Json
from stowage.api.pod_annotations import dynamic_ports
from stowage.cluster.snapshot import Snapshot
from stowage.model.node import Node
from stowage.model.pod import Pod, annotation_bytes
from stowage.model.workloads.dynamic_ports import with_free_ports
from stowage.model.workloads.manifests import node_annotations, pod_manifest
from stowage.scheduler.guests import is_guest_owner
from stowage.scheduler.placement.autoscalers import scale_down_annotations
from stowage.scheduler.plan import Placement, WantedPod
from stowage.scheduler.task_templates import hostname_for, mount_paths_for, task_annotations

T = TypeVar("T")

# Kubernetes allows 256 KiB. A Binding is not checked against that, and a pod beyond it can never be updated again.
_ANNOTATION_ROOM = 254 * 1024


class PodManifests:
    """Builds each manifest when it is asked for. `refuse` makes the error to raise for a faulty task template."""

    def __init__(
        self, snapshot: Snapshot, placements: Iterable[Placement], refuse: Callable[[WantedPod, str], Exception]
    ) -> None:
        self._snapshot, self._refuse = snapshot, refuse
        self.nodes: dict[str, Node] = {}  # As the plan saw them.
        self._scale_down: dict[tuple[str, int], dict[str, str]] = {}
        self._ports_taken: dict[str, set[int]] = {}  # By node. The empty name is for pods that have none yet.
        for placement in placements:
            self.nodes[placement.node], factory = snapshot.nodes[placement.node], placement.want.factory
            # A guest's annotations are its owner's to choose.
            if (key := factory_key(placement)) not in self._scale_down and not is_guest_owner(factory.workload.uid):
                self._scale_down[key] = scale_down_annotations(snapshot.table, factory)

    def unbound(self, want: WantedPod, node: str = "") -> Json:
        """Return a pod without `nodeName`. `node` is where it will be bound, if that is known."""
        helper_image = self._snapshot.scheduler_config.helper_image
        manifest = pod_manifest(want.factory, want.name, want.record, want.canary, helper_image)
        if hostname := self.hostname(want, node):
            manifest["spec"]["hostname"] = hostname
        if paths := self._filled(mount_paths_for, want, node):
            main = manifest["spec"]["containers"][0]
            mounts = main.get("volumeMounts", ())
            main["volumeMounts"] = [m | {"mountPath": paths.get(m["mountPath"], m["mountPath"])} for m in mounts]
        return self._with_free_ports(manifest, node) if dynamic_ports(manifest["metadata"]["annotations"]) else manifest

    def bound(self, placement: Placement, annotations: dict[str, str]) -> Json:
        manifest = self.unbound(placement.want, placement.node)
        manifest["metadata"]["annotations"] |= annotations
        manifest["spec"]["nodeName"] = placement.node
        return manifest

    def hostname(self, want: WantedPod, node: str) -> str | None:
        return self._filled(hostname_for, want, node)

    def annotations(self, placement: Placement) -> dict[str, str]:
        """Return the annotations that a pod gets with its node. The explanation is left out if it does not fit."""
        want = placement.want
        annotations = node_annotations(want.factory.group, self.nodes[placement.node])
        annotations |= self._filled(task_annotations, want, placement.node)
        annotations |= self._scale_down.get(factory_key(placement), {})
        explanation = orjson.dumps(placement.explanation.to_json())
        written = (want.factory.group.template.get("metadata") or {}).get("annotations") or {}
        taken = max(annotation_bytes(written | annotations), want.pod.annotation_bytes if want.pod else 0)
        if taken + len(explanation) <= _ANNOTATION_ROOM:
            annotations[names.EXPLANATION_ANNOTATION] = explanation.decode()
        return annotations

    def _with_free_ports(self, manifest: Json, node: str) -> Json:
        if node:
            self._ports_taken.setdefault(node, set()).update(_host_ports(self._snapshot.pods.on_node(node)))
        elif node not in self._ports_taken:  # A waiting pod may go anywhere, so all pods count. They are read once.
            self._ports_taken[node] = _host_ports(self._snapshot.pods)
        manifest = with_free_ports(manifest, self._ports_taken[node])
        self._ports_taken[node].update(dynamic_ports(manifest["metadata"]["annotations"]).values())
        return manifest

    def _filled(self, fill: Callable[[WantedPod, Node | None], T], want: WantedPod, node: str) -> T:
        try:
            return fill(want, self.nodes.get(node) or self._snapshot.nodes.get(want.record.node))
        except ValueError as error:
            raise self._refuse(want, f"{want.factory.group.path}.template.{error}") from None


def factory_key(placement: Placement) -> tuple[str, int]:
    """Return what tells a plan's pod factories apart: the group and the version."""
    return placement.want.factory.group.name, placement.want.factory.version


def _host_ports(pods: Iterable[Pod]) -> set[int]:
    return {number for pod in pods for number in (*pod.dynamic_ports, *(port.number for port in pod.shape.ports))}
