"""Describes sticky disks as Kubernetes objects: a volume in each pod, and a Lease for each disk.

The Leases are in a namespace that users cannot write to. On each, the operator says which pod may have the disk, and
the nodes' agents say where its files are. A pod's volume names no disk, so no pod can ask for another's.
"""

from typing import NamedTuple

from stowage.api import names
from stowage.api.names import Json
from stowage.api.units import parse_quantity
from stowage.model.workloads.slots import SlotId
from stowage.model.workloads.spec import Disk, digest_of

# Written by the operator.
POD_LABEL = f"{names.DISK_DRIVER}/pod"
WORKLOAD_LABEL = f"{names.DISK_DRIVER}/workload"
_NAMESPACE, _POD, _GROUP, _INDEX, _NODE, _SIZE, _MIGRATE = (
    f"{names.DISK_DRIVER}/{key}" for key in ("namespace", "pod", "group", "index", "node", "size", "migrate")
)
_GROUP_POLICY = f"{names.DISK_DRIVER}/fs-group-change-policy"
# Written by the agents.
COPY, OVERFULL, TICKET = (f"{names.DISK_DRIVER}/{key}" for key in ("copy", "overfull", "ticket"))


class DiskUse(NamedTuple):
    size: int
    migrate: bool
    on_root_mismatch: bool = False  # The pod's fsGroupChangePolicy, which the kubelet does not tell a driver.


class Grant(NamedTuple):
    """Gives one pod the use of its slot's disk."""

    namespace: str
    workload: str  # Its UID.
    group: str
    slot: SlotId
    pod: str
    pod_uid: str
    use: DiskUse

    @property
    def disk(self) -> str:
        return disk_name(self.namespace, self.workload, self.group, self.slot)

    def metadata(self) -> Json:
        annotations = {
            _NAMESPACE: self.namespace,
            _POD: self.pod,
            _GROUP: self.group,
            _INDEX if isinstance(self.slot, int) else _NODE: str(self.slot),
            _SIZE: str(self.use.size),
            _MIGRATE: str(self.use.migrate).lower(),
            _GROUP_POLICY: "OnRootMismatch" if self.use.on_root_mismatch else "Always",
        }
        labels = {POD_LABEL: self.pod_uid, WORKLOAD_LABEL: self.workload}
        return {"name": self.disk, "labels": labels, "annotations": annotations}


class DiskLease(NamedTuple):
    name: str
    uid: str
    resource_version: str
    grant: Grant
    node: str  # Where the files are. Empty until a pod has had the disk.
    copy: str  # Which folder there holds them. Every other folder of this disk, on any node, is abandoned.
    overfull: str  # The UID of the pod that wrote more than the size.
    ticket: str  # A digest of the secret with which another node may fetch the files.


def disk_name(namespace: str, workload_uid: str, group: str, slot: SlotId) -> str:
    return f"disk-{digest_of([namespace, workload_uid, group, slot], 32)}"


def sticky_volume(disk: Disk) -> Json:
    attributes = {"size": disk.size, "migrate": str(disk.migrate).lower()}
    return {"csi": {"driver": names.DISK_DRIVER, "volumeAttributes": attributes}}


def read_disk_use(spec: Json) -> DiskUse | None:
    for volume in spec.get("volumes") or ():
        if (source := volume.get("csi")) and source.get("driver") == names.DISK_DRIVER:
            attributes = source.get("volumeAttributes") or {}
            policy = (spec.get("securityContext") or {}).get("fsGroupChangePolicy")
            try:
                size = parse_quantity("storage", attributes["size"])
                return DiskUse(size, attributes.get("migrate") == "true", policy == "OnRootMismatch")
            except (KeyError, ValueError):
                return None
    return None


def read_disk_lease(document: Json) -> DiskLease | None:
    """Read a disk's Lease, or return None for any other Lease."""
    metadata = document["metadata"]
    labels, annotations = metadata.get("labels") or {}, metadata.get("annotations") or {}
    try:
        slot = annotations.get(_NODE) or int(annotations[_INDEX])
        use = DiskUse(
            int(annotations[_SIZE]), annotations[_MIGRATE] == "true", annotations.get(_GROUP_POLICY) == "OnRootMismatch"
        )
        grant = Grant(
            annotations[_NAMESPACE],
            labels[WORKLOAD_LABEL],
            annotations[_GROUP],
            slot,
            annotations[_POD],
            labels[POD_LABEL],
            use,
        )
    except (KeyError, ValueError):
        return None
    return DiskLease(
        name=metadata["name"],
        uid=metadata.get("uid", ""),
        resource_version=metadata.get("resourceVersion", ""),
        grant=grant,
        node=(document.get("spec") or {}).get("holderIdentity") or "",
        copy=annotations.get(COPY, ""),
        overfull=annotations.get(OVERFULL, ""),
        ticket=annotations.get(TICKET, ""),
    )
