"""Changes a snapshot as the API server would, for simulations, which have none."""

from dataclasses import replace

from stowage.api.names import Json
from stowage.cluster.snapshot import Snapshot
from stowage.model.pod import Pod
from stowage.model.storage import Claim
from stowage.model.workloads.workload import Workload


def set_status(snapshot: Snapshot, workload: Workload, status: Json) -> None:
    snapshot.update(workload.kind, workload.namespace, workload.name, replace(workload, status=status))


def set_claim(snapshot: Snapshot, namespace: str, claim: Claim) -> None:
    snapshot.update("PersistentVolumeClaim", namespace, claim.name, claim)


def charge_quotas(snapshot: Snapshot, pod: Pod, sign: int) -> None:
    """Add a pod to the use of its namespace's quotas, or with the sign -1 take it off."""
    for quota in snapshot.quotas(pod.namespace):
        used = {key: quota.used.get(key, 0) + sign * amount for key, amount in quota.charges(pod.shape).items()}
        snapshot.update("ResourceQuota", pod.namespace, quota.name, quota._replace(used={**quota.used, **used}))
