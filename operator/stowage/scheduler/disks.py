"""Sticky disks: where each one is, which pod may have it, and which are abandoned."""

from collections.abc import Collection
from typing import NamedTuple

from stowage.cluster.snapshot import Snapshot
from stowage.model.disks import DiskLease, Grant, disk_name
from stowage.model.pod import Pod
from stowage.model.workloads.workload import Workload
from stowage.scheduler.plan import WantedPod


class DiskPlan(NamedTuple):
    grants: list[Grant]
    overfull: list[Pod]
    abandoned: list[DiskLease]


def node_with_disk(snapshot: Snapshot, want: WantedPod) -> str:
    """Return the node that has this pod's sticky disk, if any has."""
    workload, group = want.factory.workload, want.factory.group
    if not workload.keeps_disks_of(group):
        return ""
    lease = snapshot.disks.get(disk_name(workload.namespace, workload.uid, group.name, want.slot))
    # `stowage plan` does not read the Leases, but it sees the pod that is to be replaced.
    return (lease and lease.node) or next((pod.node for pod in want.predecessors if pod.shape.disk), "")


def plan_disks(snapshot: Snapshot, workload: Workload | None, leases: Collection[DiskLease]) -> DiskPlan:
    """Decide which disks to grant and to give up, for one workload, which may be gone."""
    plan = DiskPlan([], [], [])
    in_use = set()
    for lease in leases:
        pod = snapshot.pods.observed((lease.grant.namespace, lease.grant.pod))
        if not pod or pod.uid != lease.grant.pod_uid or pod.finished:
            if not workload or not _has_slot(snapshot, workload, lease.grant):
                plan.abandoned.append(lease)
        elif not pod.deleting and not pod.record.failed_at:
            in_use.add(lease.name)
            if lease.overfull == pod.uid:
                plan.overfull.append(pod)
    if not workload or workload.deleting:
        return plan
    served = {lease.grant.pod_uid for lease in leases}
    pods = [p for p in snapshot.pods.owned_by(workload.namespace, workload.uid) if p.shape.disk and p.uid not in served]
    if pods:
        # An adopted pod keeps the disk that it has, which is another workload's.
        served = {lease.grant.pod_uid for lease in snapshot.disks.values()}
    for pod in sorted(pods, key=lambda pod: (pod.created, pod.name)):
        if (grant := _asked_by(pod)) and grant.disk not in in_use and pod.uid not in served:
            in_use.add(grant.disk)
            plan.grants.append(grant)
    return plan


def _asked_by(pod: Pod) -> Grant | None:
    use, record = pod.shape.disk, pod.record
    if not (use and pod.uid and pod.holds_room) or pod.deleting or record.failed_at:
        return None
    if pod.shape.requests.get("ephemeral-storage", 0) < use.size:
        return None  # Stowage did not make this pod, and nothing has reserved the room.
    return Grant(pod.namespace, pod.owner, record.group, record.slot, pod.name, pod.uid, use)


def _has_slot(snapshot: Snapshot, workload: Workload, grant: Grant) -> bool:
    """Whether the disk's slot still exists. A stopped workload keeps its slots, and so does an invalid one."""
    if workload.deleting or workload.spec is None:
        return not workload.deleting
    revisions = snapshot.revisions(workload)
    # Until a version is stable, the last one that was may have to run again.
    in_play = [*revisions[-1:], *[revision for revision in revisions if revision.rollout.stable][-1:]]
    specs = [workload.spec, *(revision.spec for revision in in_play)]
    if not any((group := spec.by_name.get(grant.group)) and workload.keeps_disks_of(group) for spec in specs):
        return False
    if isinstance(grant.slot, str):
        return grant.slot in snapshot.nodes
    # The revision has the counts that are in force, which those of a spec that the API server refuses are not.
    counts = [workload.counts, *(revision.settings.counts for revision in revisions[-1:])]
    return grant.group not in workload.counts or any(grant.slot < each.get(grant.group, 0) for each in counts)
