"""All that `evaluate` reads.

The operator keeps one up to date and evaluates between changes, so it is never copied. `evaluate` only reads it.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from stowage.api import names
from stowage.api.names import Json
from stowage.cluster.node_table import NodeTable
from stowage.cluster.pod_index import PodIndex
from stowage.model import storage
from stowage.model.disks import DiskLease, read_disk_lease
from stowage.model.limits import Budget, Quota, read_budget, read_quota
from stowage.model.node import Node, NodeLabel, NodeObject, combine, read_node, read_node_label
from stowage.model.pod import Key, Pod, read_pod, with_first_deletion
from stowage.model.requests import LimitRange, Resources, read_limit_range
from stowage.model.scheduler_config import SchedulerConfig as SchedulerConfig
from stowage.model.selectors import Labels
from stowage.model.shape import Port, Shape
from stowage.model.workloads.revision import Revision, read_revision
from stowage.model.workloads.workload import Deployment, Workload, read_deployment, read_workload


class Hold(NamedTuple):
    """Room kept for pods that cannot be bound yet, against work of the same or a lower priority."""

    node: str
    requests: Resources
    priority: int
    after: frozenset[Key]  # The pods whose room it takes over as they go.
    ports: tuple[Port, ...] = ()
    # Each claim with the volume chosen for it, which work of any priority leaves alone. Empty: a new one on this node.
    volumes: tuple[tuple[Key, str], ...] = ()


class Admission(NamedTuple):
    """What the API server made of a template in a dry run."""

    shape: Shape | None = None  # None when it gave no pod: then the template stands in.
    refusal: str = ""
    outage: str = ""  # Why no verdict could be had. That blocks new pods, and makes no spec invalid.


class Dependent(NamedTuple):
    kind: str
    key: Key
    owner: str  # The workload's UID.


class Change(NamedTuple):
    old: Any
    new: Any


class Scoped(dict[str, dict[str, Any]]):
    """Objects by namespace, then by name."""

    def within(self, namespace: str) -> dict[str, Any]:
        return self.get(namespace, {})

    def set(self, scope: str, name: str, value: Any) -> Change:
        objects = self.setdefault(scope, {})
        old = _set(objects, name, value).old
        if not objects:
            del self[scope]
        return Change(old, value)


_READERS: dict[str, Callable[[Json], Any]] = {
    "ResourceQuota": read_quota,
    "LimitRange": read_limit_range,
    "PodDisruptionBudget": read_budget,
    "PersistentVolumeClaim": storage.read_claim,
    "PersistentVolume": storage.read_volume,
    "StorageClass": storage.read_storage_class,
    "CSINode": storage.read_attach_limits,
    "CSIDriver": storage.read_driver,
    "VolumeAttachment": storage.read_attachment,
    "CSIStorageCapacity": storage.read_capacity,
    "Namespace": lambda document: document["metadata"].get("labels") or {},
    "Deployment": read_deployment,
    "ControllerRevision": read_revision,
    "NodeLabel": read_node_label,
    "Node": read_node,
    "Lease": read_disk_lease,
}
_CLUSTER_WIDE = (
    "Node", "NodeLabel", "Namespace", "PersistentVolume", "StorageClass", "CSINode", "CSIDriver", "VolumeAttachment",
)  # fmt: skip
_OWN_KINDS = ("Service", "Job", "NodeLabel", "Deployment")


def is_read(document: Json) -> bool:
    """Our kinds share their names with built-in ones."""
    kind = document.get("kind")
    if kind in _OWN_KINDS:
        return str(document.get("apiVersion")).startswith(f"{names.GROUP}/")
    return kind == "Pod" or kind in _READERS


class Snapshot:
    def __init__(self, documents: Iterable[Json] = (), scheduler_config: SchedulerConfig | None = None) -> None:
        self.scheduler_config = scheduler_config or SchedulerConfig()
        self.pods = PodIndex(self._on_use)
        self.nodes: dict[str, Node] = {}
        self.workloads: dict[str, Workload] = {}  # By UID.
        # Inputs that are not objects, by the workload's UID.
        self.admissions: dict[str, dict[str, Admission]] = {}  # Then by the recipe's fingerprint.
        self.holds: dict[str, tuple[Hold, ...]] = {}
        self.short_of_quota: dict[str, str] = {}  # Those with pods that fit but for the quota, with their namespace.

        self.start_failures: dict[str, str] = {}  # By the pod's UID: what the kubelet says only in events.
        self._objects = {kind: Scoped() for kind in (*_READERS, "Service", "Job")}
        self._revisions = Scoped()  # By namespace and owner, then by name.
        self._deployments = Scoped()  # Likewise.
        self._selecting: dict[str, NodeLabel] = {}
        self._table: NodeTable | None = None
        for document in filter(is_read, documents):
            self.put(document)

    @property
    def table(self) -> NodeTable:
        if self._table is None:
            self._table = NodeTable(self.nodes.values(), self.pods.used)
        return self._table

    @property
    def node_objects(self) -> dict[str, NodeObject]:
        return self._objects["Node"].within("")

    @property
    def node_labels(self) -> dict[str, NodeLabel]:
        return self._objects["NodeLabel"].within("")

    @property
    def volumes(self) -> dict[str, storage.Volume]:
        return self._objects["PersistentVolume"].within("")

    @property
    def storage_classes(self) -> dict[str, storage.StorageClass]:
        return self._objects["StorageClass"].within("")

    @property
    def attach_limits(self) -> dict[str, dict[str, float]]:
        return self._objects["CSINode"].within("")

    @property
    def attachments(self) -> dict[str, storage.Attachment]:
        return self._objects["VolumeAttachment"].within("")

    @property
    def claims_by_namespace(self) -> dict[str, dict[str, storage.Claim]]:
        return self._objects["PersistentVolumeClaim"]

    @property
    def disks(self) -> dict[str, DiskLease]:
        return self._objects["Lease"].within(self.scheduler_config.disk_namespace)

    def driver(self, name: str) -> storage.Driver:
        return self._objects["CSIDriver"].within("").get(name) or storage.Driver()

    def capacities(self, storage_class: str) -> list[storage.Capacity] | None:
        """None unless the class's driver asks schedulers to go by them."""
        if not self.driver(self.storage_classes[storage_class].provisioner).tracks_capacity:
            return None
        published = (each for named in self._objects["CSIStorageCapacity"].values() for each in named.values())
        return [capacity for capacity in published if capacity.storage_class == storage_class]

    def namespace_labels(self, namespace: str) -> Labels:
        labels: Labels = self._objects["Namespace"].within("").get(namespace, {})
        return labels or {"kubernetes.io/metadata.name": namespace}

    def claims(self, namespace: str) -> dict[str, storage.Claim]:
        return self._objects["PersistentVolumeClaim"].within(namespace)

    def quotas(self, namespace: str) -> list[Quota]:
        return self._by_name("ResourceQuota", namespace)

    def limit_ranges(self, namespace: str) -> list[LimitRange]:
        return self._by_name("LimitRange", namespace)

    def budgets(self, namespace: str) -> list[Budget]:
        return self._by_name("PodDisruptionBudget", namespace)

    def workload(self, kind: str, namespace: str, name: str) -> Workload | None:
        found: Workload | None = self._objects[kind].within(namespace).get(name)
        return found

    def owner_of(self, pod: Pod) -> Workload | None:
        workload = self.workloads.get(pod.owner)
        return workload if workload and workload.namespace == pod.namespace else None

    def claim_owners(self, pod: Pod) -> list[Workload]:
        """Return the workloads whose `volumeClaimTemplates` own a claim that this pod writes to."""
        claims = (self.claims(pod.namespace).get(use.name) for use in pod.shape.claims if use.writable)
        owners = (claim.owner for claim in claims if claim and claim.owner and claim.owner.kind in ("Service", "Job"))
        return [workload for owner in owners if (workload := self.workload(owner.kind, pod.namespace, owner.name))]

    def pods_of(self, workload: Workload) -> list[Pod]:
        """With the orphans that bear its labels, as after a restore from a backup."""
        owned = self.pods.owned_by(workload.namespace, workload.uid)
        return [*owned, *self.pods.orphans_of(workload.namespace, workload.kind, workload.name)]

    def revisions(self, workload: Workload) -> list[Revision]:
        """Oldest first."""
        owned = self._revisions.within(f"{workload.namespace}/{workload.uid}")
        genuine = (revision for name, revision in owned.items() if name == workload.version_name(revision.number))
        return sorted(genuine, key=lambda revision: revision.number)

    def deployment(self, workload: Workload, version: int) -> Deployment | None:
        found: Deployment | None = (
            self._objects["Deployment"].within(workload.namespace).get(workload.version_name(version))
        )
        return found if found and (found.owner, found.version) == (workload.uid, version) else None

    def deployments(self, workload: Workload) -> list[Deployment]:
        owned = self._deployments.within(f"{workload.namespace}/{workload.uid}")
        return [deployment for name, deployment in owned.items() if name == workload.version_name(deployment.version)]

    def left_behind(self) -> set[Dependent]:
        """What belongs to a workload that is not here."""
        ownerless = (pod for pod in self.pods if pod.owner and pod.owner not in self.workloads)
        return {Dependent("Pod", pod.key, pod.owner) for pod in ownerless if pod.uid and not pod.deleting} | {
            Dependent(kind, (namespace, name), each.owner)
            for kind in ("ControllerRevision", "Deployment")
            for namespace, named in self._objects[kind].items()
            for name, each in named.items()
            if each.owner not in self.workloads
        }

    def put(self, document: Json) -> Change:
        kind, metadata = document["kind"], document["metadata"]
        if kind == "Pod":
            pod = read_pod(document)
            old = self.pods.get(pod.key)
            self.pods.put(with_first_deletion(pod, old))
            return Change(old, self.pods.get(pod.key))
        namespace, name = "" if kind in _CLUSTER_WIDE else metadata.get("namespace", "default"), metadata["name"]
        if kind in _READERS:
            return self._set(kind, namespace, name, _READERS[kind](document))
        workload = read_workload(document, self.workload(kind, namespace, name))
        return self._set(kind, namespace, name, replace(workload, sticky_disks=self.scheduler_config.sticky_disks))

    def remove(self, kind: str, namespace: str, name: str) -> Change:
        if kind == "Pod":
            old = self.pods.get((namespace, name))
            self.pods.remove((namespace, name))
            return Change(old, self.pods.get((namespace, name)))
        return self._set(kind, namespace, name, None)

    def keep_promises(self, workload: Workload, holds: tuple[Hold, ...], short_of_quota: bool) -> None:
        """Record what a workload's latest plan asks the others to respect."""
        _set(self.holds, workload.uid, holds or None)
        _set(self.short_of_quota, workload.uid, workload.namespace if short_of_quota else None)

    def set_status(self, workload: Workload, status: Json) -> None:
        """For simulations, which have no API server to do it."""
        self._set(workload.kind, workload.namespace, workload.name, replace(workload, status=status))

    def set_claim(self, namespace: str, claim: storage.Claim) -> None:
        """For simulations, which have no API server to do it."""
        self._set("PersistentVolumeClaim", namespace, claim.name, claim)

    def charge_quotas(self, pod: Pod, sign: int) -> None:
        """For simulations, which have no API server to do it."""
        for quota in self.quotas(pod.namespace):
            used = {key: quota.used.get(key, 0) + sign * amount for key, amount in quota.charges(pod.shape).items()}
            self._set("ResourceQuota", pod.namespace, quota.name, quota._replace(used={**quota.used, **used}))

    def _set(self, kind: str, namespace: str, name: str, value: Any) -> Change:
        old, new = change = self._objects[kind].set(namespace, name, value)
        if kind in ("Service", "Job"):
            self._index_workload(old, new)
        elif kind in ("ControllerRevision", "Deployment"):
            by_owner = self._deployments if kind == "Deployment" else self._revisions
            for owned, entry in ((old, None), (new, new)):
                if owned:
                    by_owner.set(f"{namespace}/{owned.owner}", name, entry)
        elif kind == "Node" and old != new:
            self._combine(name)
        elif kind == "NodeLabel" and old != new:
            _set(self._selecting, name, new if new and new.selector is not None else None)
            for node in self.nodes_covered(old, new):
                self._combine(node)
        return change

    def nodes_covered(self, *node_labels: NodeLabel | None) -> set[str]:
        covered: set[str] = set()
        for node_label in filter(None, node_labels):
            if node_label.selector is not None:
                covered.update(node.name for node in self.node_objects.values() if node_label.covers(node))
            elif node_label.name in self.node_objects:
                covered.add(node_label.name)
        return covered

    def _index_workload(self, old: Workload | None, new: Workload | None) -> None:
        if old and not (new and new.uid == old.uid):
            for by_uid in (self.workloads, self.admissions, self.holds, self.short_of_quota):
                by_uid.pop(old.uid, None)
        if new:
            self.workloads[new.uid] = new

    def _combine(self, name: str) -> None:
        node, named = self.node_objects.get(name), self.node_labels.get(name)
        candidates = {**self._selecting, **({name: named} if named else {})}
        old, new = _set(self.nodes, name, combine(node, candidates.values()) if node else None)
        if old != new:
            self._table = None

    def _by_name(self, kind: str, namespace: str) -> list[Any]:
        objects = self._objects[kind].within(namespace)
        return [objects[name] for name in sorted(objects)]

    def _on_use(self, node: str, resource: str) -> None:
        if self._table is not None:
            self._table.refresh_use(node, resource)


def _set(objects: dict[str, Any], name: str, value: Any) -> Change:
    old = objects.pop(name, None)
    if value is not None:
        objects[name] = value
    return Change(old, value)
