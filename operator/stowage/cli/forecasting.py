"""What `stowage simulate` and `stowage rebalance` share: a private snapshot, and showing pods that change nodes."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stowage.api.names import Json
from stowage.cli import common
from stowage.cli.survey import Survey, from_cluster, from_file
from stowage.cli.text import print_table
from stowage.cluster.snapshot import Snapshot
from stowage.model.pod import Pod
from stowage.model.workloads.workload import Workload
from stowage.whatif.forecast import Shift
from stowage.whatif.preview import assume_history

if TYPE_CHECKING:
    from stowage.kube.client import Client

Cluster = Annotated[
    Path | None, typer.Option("--cluster", metavar="SNAPSHOT", help="Work on a snapshot, without a cluster.")
]


def private_snapshot(
    cluster: Path | None, kubeconfig: str | None, context: str | None, namespace: str | None
) -> tuple[Survey, Snapshot]:
    common.check_namespace(namespace)
    if cluster:
        survey = from_file(cluster)
        survey.namespace = namespace or survey.namespace
        snapshot = survey.snapshot()
        if kubeconfig or context:
            survey.warnings.append("--kubeconfig and --context have no effect with --cluster")
    else:
        survey, snapshot = common.with_client(_from_cluster, kubeconfig, context, namespace)
    for workload in list(snapshot.workloads.values()):
        if not assume_history(snapshot, workload):
            what = "is not settled, and its versions (ControllerRevisions) are missing"
            survey.warnings.append(f"{title_of(workload)} {what}, so this is a guess")
    return survey, snapshot


async def _from_cluster(client: "Client") -> tuple[Survey, Snapshot]:
    from stowage.cli.live_planning import admit_all, without_admission

    survey = await from_cluster(client)
    snapshot = survey.snapshot()
    for workload in snapshot.workloads.values():
        if obstacle := await admit_all(client, snapshot, workload):
            survey.warnings.append(without_admission(obstacle))
    return survey, snapshot


def title_of(workload: Workload) -> str:
    return f"{workload.kind.lower()}/{workload.name} in {workload.namespace}"


def shift_json(shift: Shift) -> Json:
    """A pod of another controller has no workload, group or index."""
    pod = shift.pod
    own = pod.guest is None
    return {
        "namespace": pod.namespace,
        "workload": pod.workload_name if own else None,
        "group": pod.record.group if own else None,
        "index": pod.record.index if own else None,
        "pod": pod.name,
        "from": shift.old and shift.old.node,
        "to": shift.new and shift.new.node,
    }


def print_shifts(shifts: Sequence[tuple[str, Shift]]) -> None:
    """Each comes with the word for it."""
    if shifts:
        rows = [(action, s.pod.namespace, s.pod.name, _node(s.old), _node(s.new)) for action, s in shifts]
        print_table(("ACTION", "NAMESPACE", "POD", "FROM", "TO"), rows)
        print()


def _node(pod: Pod | None) -> str:
    return pod.node if pod else "-"
