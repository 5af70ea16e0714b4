"""The snapshot holds all that `evaluate` reads, and answers its queries.

The operator keeps one snapshot up to date and evaluates between changes, so it is never copied.
"""

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

from stowage.api.names import Json
from stowage.cluster.memory import LeaderMemory
from stowage.cluster.node_index import NodeIndex
from stowage.cluster.node_table import NodeTable
from stowage.cluster.pod_index import PodIndex
from stowage.cluster.settled import Settled
from stowage.cluster.store import CLUSTER_WIDE, READERS, Change, ObjectStore, is_read
from stowage.model import storage
from stowage.model.disks import DiskLease
from stowage.model.limits import Budget, Quota
from stowage.model.node import NodeLabel, NodeObject
from stowage.model.pod import Key, Pod, read_pod, with_first_deletion
from stowage.model.requests import LimitRange
from stowage.model.scheduler_config import SchedulerConfig
from stowage.model.selectors import Labels
from stowage.model.workloads.revision import Revision, read_revision
from stowage.model.workloads.workload import Deployment, Workload, read_workload


class Snapshot:
    def __init__(self, documents: Iterable[Json] = (), scheduler_config: SchedulerConfig | None = None) -> None:
        self.scheduler_config = scheduler_config or SchedulerConfig()
        self.memory = LeaderMemory()
        self.store = ObjectStore()
        # These are live views of the store.
        self.node_objects: dict[str, NodeObject] = self.store.within("Node")
        self.node_labels: dict[str, NodeLabel] = self.store.within("NodeLabel")
        self.volumes: dict[str, storage.Volume] = self.store.within("PersistentVolume")
        self.storage_classes: dict[str, storage.StorageClass] = self.store.within("StorageClass")
        self.attach_limits: dict[str, dict[str, float]] = self.store.within("CSINode")
        self.attachments: dict[str, storage.Attachment] = self.store.within("VolumeAttachment")
        self.claims_by_namespace: dict[str, dict[str, storage.Claim]] = self.store.by_kind["PersistentVolumeClaim"]

        self._node_index = NodeIndex(self.node_objects, self.node_labels)
        self.nodes = self._node_index.nodes
        self.pods = PodIndex(self._node_index.on_use, self.reopen_slot)
        self.settled: dict[str, Settled] = {}  # By the workload's UID. It saves time, and changes no plan.
        self.workloads: dict[str, Workload] = {}  # By UID.
        for document in filter(is_read, documents):
            self.put(document)

    def put(self, document: Json) -> Change:
        kind, metadata = document["kind"], document["metadata"]
        if kind == "Pod":
            pod = read_pod(document)
            old = self.pods.get(pod.key)
            self.pods.put(with_first_deletion(pod, old))
            return Change(old, self.pods.get(pod.key))
        namespace, name = "" if kind in CLUSTER_WIDE else metadata.get("namespace", "default"), metadata["name"]
        if kind == "ControllerRevision":
            return self.update(kind, namespace, name, read_revision(document, self.workloads))
        if kind in READERS:
            return self.update(kind, namespace, name, READERS[kind](document))
        workload = read_workload(document, self.workload(kind, namespace, name))
        return self.update(kind, namespace, name, replace(workload, sticky_disks=self.scheduler_config.sticky_disks))

    def remove(self, kind: str, namespace: str, name: str) -> Change:
        if kind == "Pod":
            old = self.pods.get((namespace, name))
            self.pods.remove((namespace, name))
            return Change(old, self.pods.get((namespace, name)))
        return self.update(kind, namespace, name, None)

    def update(self, kind: str, namespace: str, name: str, value: Any) -> Change:
        """Store a parsed object other than a pod, or remove it if `value` is None, and update the indexes."""
        old, new = change = self.store.set(kind, namespace, name, value)
        if kind in ("Service", "Job"):
            if old and not (new and new.uid == old.uid):
                self.workloads.pop(old.uid, None)
                self.memory.forget(old)
                self.settled.pop(old.uid, None)
            if new:
                self.workloads[new.uid] = new
        elif kind == "Node" and old != new:
            self._node_index.on_node(name)
            self._reopen_slots_on([name])
        elif kind == "NodeLabel" and old != new:
            self._node_index.on_node_label(name, old, new)
            self._reopen_slots_on(self.nodes_covered(old, new) if self.settled else ())
        return change

    def reopen_slot(self, pod: Pod) -> None:
        """Have its workload's next evaluation read this pod, since something about it has changed."""
        if settled := self.settled.get(pod.controller):
            settled.on_change(pod)

    def _reopen_slots_on(self, nodes: Iterable[str]) -> None:
        for node in nodes:
            for pod in self.pods.on_node(node):
                self.reopen_slot(pod)

    @property
    def table(self) -> NodeTable:
        return self._node_index.table(self.pods.used)

    def nodes_covered(self, *node_labels: NodeLabel | None) -> set[str]:
        return self._node_index.covered_by(*node_labels)

    @property
    def disks(self) -> dict[str, DiskLease]:
        return self.store.within("Lease", self.scheduler_config.disk_namespace)

    def driver(self, name: str) -> storage.Driver:
        return self.store.within("CSIDriver").get(name) or storage.Driver()

    def capacities(self, storage_class: str) -> list[storage.Capacity] | None:
        """Return the capacities that a class's driver publishes, or None if it does not ask schedulers to use them."""
        if not self.driver(self.storage_classes[storage_class].provisioner).tracks_capacity:
            return None
        published = (each for named in self.store.by_kind["CSIStorageCapacity"].values() for each in named.values())
        return [capacity for capacity in published if capacity.storage_class == storage_class]

    def claims(self, namespace: str) -> dict[str, storage.Claim]:
        return self.claims_by_namespace.get(namespace, {})

    def namespace_labels(self, namespace: str) -> Labels:
        return self.store.within("Namespace").get(namespace) or {"kubernetes.io/metadata.name": namespace}

    def quotas(self, namespace: str) -> list[Quota]:
        return self.store.sorted_by_name("ResourceQuota", namespace)

    def limit_ranges(self, namespace: str) -> list[LimitRange]:
        return self.store.sorted_by_name("LimitRange", namespace)

    def budgets(self, namespace: str) -> list[Budget]:
        return self.store.sorted_by_name("PodDisruptionBudget", namespace)

    def workload(self, kind: str, namespace: str, name: str) -> Workload | None:
        return self.store.within(kind, namespace).get(name)

    def owner_of(self, pod: Pod) -> Workload | None:
        workload = self.workloads.get(pod.owner)
        return workload if workload and workload.namespace == pod.namespace else None

    def claim_owners(self, pod: Pod) -> list[Workload]:
        """Return the workloads whose `volumeClaimTemplates` own a claim that this pod writes to."""
        claims = (self.claims(pod.namespace).get(use.name) for use in pod.shape.claims if use.writable)
        owners = (claim.owner for claim in claims if claim and claim.owner and claim.owner.kind in ("Service", "Job"))
        return [workload for owner in owners if (workload := self.workload(owner.kind, pod.namespace, owner.name))]

    def claim_sharers(self, pod: Pod) -> set[str]:
        """Return the UIDs of the workloads whose pods share a node with this one, or must, because of a claim."""
        claims = filter(None, (self.claims(pod.namespace).get(use.name) for use in pod.shape.claims))
        names = (claim.name for claim in claims if storage.is_for_one_node(claim.modes))
        return {user.owner for name in names for user in self.pods.using_claim(pod.namespace, name) if user.owner}

    def pods_of(self, workload: Workload) -> list[Pod]:
        """Return a workload's pods, and the orphans that have its labels, as after a restore from a backup."""
        return [*self.pods.owned_by(workload.namespace, workload.uid), *self.orphans_of(workload)]

    def pods_among(self, workload: Workload, keys: Iterable[Key]) -> list[Pod]:
        """Return those of a workload's own pods that have one of these keys, and all its orphans."""
        return [*self.pods.owned_among(workload.namespace, workload.uid, keys), *self.orphans_of(workload)]

    def orphans_of(self, workload: Workload) -> Collection[Pod]:
        return self.pods.orphans_of(workload.namespace, workload.kind, workload.name)

    def revisions(self, workload: Workload) -> list[Revision]:
        """Return a workload's revisions, oldest first. One under a name that Stowage would not give is ignored."""
        owned = self.store.owned_by("ControllerRevision", workload)
        genuine = (revision for name, revision in owned.items() if name == workload.version_name(revision.number))
        return sorted(genuine, key=lambda revision: revision.number)

    def deployment(self, workload: Workload, version: int) -> Deployment | None:
        found = self.store.owned_by("Deployment", workload).get(workload.version_name(version))
        return found if found and found.version == version else None

    def deployments(self, workload: Workload) -> list[Deployment]:
        owned = self.store.owned_by("Deployment", workload)
        return [deployment for name, deployment in owned.items() if name == workload.version_name(deployment.version)]
