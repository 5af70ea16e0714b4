"""What simulating and rebalancing share: a private snapshot to try changes on, and a view of a pod that moves."""

from typing import TYPE_CHECKING, Self

from pydantic import Field

from stowage.cluster.snapshot import Snapshot
from stowage.model.workloads.workload import Workload
from stowage.operations.planning.cluster_state import ClusterState, read_cluster
from stowage.operations.views import View, pod_fields
from stowage.whatif.forecast import Shift
from stowage.whatif.preview import assume_history

if TYPE_CHECKING:
    from stowage.kube.client import Client


class MoveView(View):
    """Describes a pod that moves, starts or stops. Another controller's pod has no workload, group or index."""

    namespace: str
    workload: str | None = None
    group: str | None = None
    index: int | None = None
    pod: str
    old_node: str | None = Field(serialization_alias="from")
    new_node: str | None = Field(serialization_alias="to")

    @classmethod
    def of(cls, shift: Shift) -> Self:
        pod, nodes = shift.pod, [side.node if side else None for side in shift]
        fields = pod_fields(pod) if pod.guest is None else {"namespace": pod.namespace, "pod": pod.name}
        return cls(**fields, old_node=nodes[0], new_node=nodes[1])


async def read_with_dry_runs(client: "Client") -> tuple[ClusterState, Snapshot]:
    from stowage.operations.planning.dry_runs import admit_all, without_admission

    state = await read_cluster(client)
    snapshot = state.snapshot()
    for workload in snapshot.workloads.values():
        if reason := await admit_all(client, snapshot, workload):
            state.warnings.append(without_admission(reason))
    return state, snapshot


def assume_versions(state: ClusterState, snapshot: Snapshot) -> None:
    """Fill in the versions that the snapshot lacks, and warn where that is a guess."""
    for workload in list(snapshot.workloads.values()):
        if not assume_history(snapshot, workload):
            what = "is not settled, and its versions (ControllerRevisions) are missing"
            state.warnings.append(f"{title_of(workload)} {what}, so this is a guess")


def title_of(workload: Workload) -> str:
    return f"{workload.kind.lower()}/{workload.name} in {workload.namespace}"
