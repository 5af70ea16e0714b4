"""`stowage simulate`."""

from pathlib import Path
from typing import Annotated

import typer

from stowage.cli.app import App
from stowage.cli.options import Cluster, Output, SnapshotFile
from stowage.cli.render.forecasts import print_simulation
from stowage.cli.render.text import show
from stowage.cluster.snapshot import Snapshot
from stowage.errors import StowageError
from stowage.operations.connection import check_namespace
from stowage.operations.planning.cluster_state import ClusterState, read_snapshot_file
from stowage.operations.planning.forecasts import assume_versions, read_with_dry_runs
from stowage.operations.planning.simulate import simulate_nodes

app = App()

_BLOCKED = 2
_MOST_NEW_NODES = 5000

Without = Annotated[
    list[str] | None,
    typer.Option(metavar="EXPRESSION", help="Lose the nodes that match, as in node.labels.zone==a. Repeatable."),
]
AddNodes = Annotated[int | None, typer.Option(metavar="N", min=1, max=_MOST_NEW_NODES, help="Add this many nodes.")]
Like = Annotated[str | None, typer.Option(metavar="NODE", help="The node that new ones copy.")]


@app.command()
def simulate(
    cluster: Cluster,
    without: Without = None,
    add_nodes: AddNodes = None,
    like: Like = None,
    snapshot_file: SnapshotFile = None,
    output: Output = "text",
) -> int:
    """Show what losing or adding nodes would do in all namespaces. Exits with 2 if a pod would be left blocked."""
    if (add_nodes is None) != (like is None):
        raise StowageError("--add-nodes N and --like NODE go together")
    if not (without or add_nodes):
        raise StowageError("say what to simulate: --without EXPRESSION, or --add-nodes N --like NODE")
    state, snapshot = private_snapshot(cluster, snapshot_file)
    if cluster.namespace:
        state.warnings.append("-n does not narrow a simulation: it covers all namespaces")
    result = simulate_nodes(state, snapshot, without or (), add_nodes or 0, like or "")
    show(result, output, print_simulation)
    return _BLOCKED if result.blocked else 0


def private_snapshot(cluster: Cluster, path: Path | None) -> tuple[ClusterState, Snapshot]:
    check_namespace(cluster.namespace)
    if path:
        state = read_snapshot_file(path)
        state.namespace = cluster.namespace or state.namespace
        snapshot = state.snapshot()
        state.warnings += cluster.offline_warnings()
    else:
        state, snapshot = cluster.call(read_with_dry_runs)
    assume_versions(state, snapshot)
    return state, snapshot
