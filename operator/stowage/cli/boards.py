"""What `map` and `ui` have in common: their options, and a board from a file or a cluster."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from stowage.cli import common, survey
from stowage.cli.text import warn
from stowage.cluster.store import is_read
from stowage.errors import StowageError
from stowage.ui.board import Board

SnapshotFile = Annotated[
    Path | None, typer.Option("--cluster", metavar="SNAPSHOT", help="Draw a snapshot file instead of a cluster.")
]
RackLabel = Annotated[str, typer.Option("--rack-label", metavar="KEY", help="The node label that names a rack.")]
OnlyNamespace = Annotated[
    str | None,
    typer.Option("--namespace", "-n", metavar="NAME", help="Show only its pods.", rich_help_panel="Cluster"),
]


def from_file(path: Path, rack_label: str, namespace: str | None, names_cluster: bool) -> Board:
    common.check_namespace(namespace)
    if names_cluster:
        warn("--kubeconfig and --context have no effect with --cluster")
    found = survey.from_file(path)
    board = Board(found.source, rack_label, namespace or "", found.scheduler_config())
    board.taken_at = found.now
    for document in filter(is_read, found.documents):
        survey.put(board, document, found.source)
    board.nodes_known = bool(board.nodes)
    try:
        board.view()
    except (KeyError, TypeError, AttributeError) as error:
        raise StowageError(f"{found.source}: the status of a Job or Service is malformed ({error})") from None
    return board


def quieten_watches() -> None:
    """The view tells of a watch that has stopped. A log line for each retry would scroll the map away."""
    logging.getLogger("stowage.kube.watch").setLevel(logging.ERROR)
