"""Finds the objects whose workload no longer exists, for garbage collection."""

from typing import NamedTuple

from stowage.cluster.snapshot import Snapshot
from stowage.cluster.store import OWNED_KINDS
from stowage.model.pod import Key


class Dependent(NamedTuple):
    kind: str
    key: Key
    owner: str  # The workload's UID.


def ownerless_objects(snapshot: Snapshot) -> set[Dependent]:
    gone = ((namespace, uid) for namespace, uid in snapshot.pods.owners() if uid not in snapshot.workloads)
    pods = (pod for owner in gone for pod in snapshot.pods.owned_by(*owner) if pod.owner)
    return {Dependent("Pod", pod.key, pod.owner) for pod in pods if pod.uid and not pod.deleting} | {
        Dependent(kind, (namespace, name), each.owner)
        for kind in OWNED_KINDS
        for namespace, named in snapshot.store.by_kind[kind].items()
        for name, each in named.items()
        if each.owner not in snapshot.workloads
    }
