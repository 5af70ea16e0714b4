"""Stores every kind of object but pods, by namespace and name, and by owner."""

from collections.abc import Callable
from typing import Any, NamedTuple

from stowage.api import names
from stowage.api.names import Json
from stowage.model import storage
from stowage.model.disks import read_disk_lease
from stowage.model.limits import read_budget, read_quota
from stowage.model.node import read_node, read_node_label
from stowage.model.requests import read_limit_range
from stowage.model.workloads.revision import read_revision
from stowage.model.workloads.workload import Workload, read_deployment

CLUSTER_WIDE: dict[str, Callable[[Json], Any]] = {
    "Node": read_node,
    "NodeLabel": read_node_label,
    "Namespace": lambda document: document["metadata"].get("labels") or {},
    "PersistentVolume": storage.read_volume,
    "StorageClass": storage.read_storage_class,
    "CSINode": storage.read_attach_limits,
    "CSIDriver": storage.read_driver,
    "VolumeAttachment": storage.read_attachment,
}
READERS = CLUSTER_WIDE | {
    "ResourceQuota": read_quota,
    "LimitRange": read_limit_range,
    "PodDisruptionBudget": read_budget,
    "PersistentVolumeClaim": storage.read_claim,
    "CSIStorageCapacity": storage.read_capacity,
    "Deployment": read_deployment,
    "ControllerRevision": read_revision,
    "Lease": read_disk_lease,
}
OWNED_KINDS = ("ControllerRevision", "Deployment")
_Scopes = dict[str, dict[str, Any]]  # By namespace or owner, then by name.


class Change(NamedTuple):
    old: Any  # None: the object is new.
    new: Any  # None: it was removed.


def is_read(document: Json) -> bool:
    """Whether a snapshot holds this object. Stowage's kinds share their names with built-in ones."""
    kind = document.get("kind")
    if kind in ("Service", "Job", "NodeLabel", "Deployment"):
        return str(document.get("apiVersion")).startswith(f"{names.GROUP}/")
    return kind == "Pod" or kind in READERS


class ObjectStore:
    def __init__(self) -> None:
        # Cluster-wide objects have the namespace "". Its dictionary is never dropped, so callers may keep it.
        self.by_kind: dict[str, _Scopes] = {
            kind: {"": {}} if kind in CLUSTER_WIDE else {} for kind in (*READERS, "Service", "Job")
        }
        self._by_owner: dict[str, _Scopes] = {kind: {} for kind in OWNED_KINDS}

    def within(self, kind: str, namespace: str = "") -> dict[str, Any]:
        return self.by_kind[kind].get(namespace, {})

    def sorted_by_name(self, kind: str, namespace: str) -> list[Any]:
        return [each for _, each in sorted(self.within(kind, namespace).items())]

    def owned_by(self, kind: str, workload: Workload) -> dict[str, Any]:
        return self._by_owner[kind].get(f"{workload.namespace}/{workload.uid}", {})

    def set(self, kind: str, namespace: str, name: str, new: Any) -> Change:
        """Store an object, or remove it if `new` is None."""
        old = _set_scoped(self.by_kind[kind], namespace, name, new)
        if kind in OWNED_KINDS:
            for owned, entry in ((old, None), (new, new)):
                if owned:
                    _set_scoped(self._by_owner[kind], f"{namespace}/{owned.owner}", name, entry)
        return Change(old, new)


def set_or_remove(objects: dict[str, Any], name: str, value: Any) -> Any:
    """Set an entry, or remove it if `value` is None. Return the old value."""
    old = objects.pop(name, None)
    if value is not None:
        objects[name] = value
    return old


def _set_scoped(scopes: _Scopes, scope: str, name: str, value: Any) -> Any:
    old = set_or_remove(scopes.setdefault(scope, {}), name, value)
    if scope and not scopes[scope]:
        del scopes[scope]
    return old
