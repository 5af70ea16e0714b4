"""`stowage ui`."""

import asyncio
import time
from typing import Annotated

import typer

from stowage.api import names
from stowage.cli import boards, common
from stowage.cli.survey import Survey
from stowage.cli.text import say, warn
from stowage.kube.client import ApiError, Client
from stowage.kube.resources import LEASES, SNAPSHOT_KINDS
from stowage.model.redaction import without_credentials
from stowage.model.scheduler_config import SchedulerConfig
from stowage.ui.board import Board
from stowage.ui.feed import Feed
from stowage.ui.server import serving

app = common.new_app()


@app.command()
def ui(
    port: Annotated[int, typer.Option("--port", min=0, max=65535, help="On 127.0.0.1; 0 is any that is free.")] = 0,
    rack_label: boards.RackLabel = "rack",
    cluster: boards.SnapshotFile = None,
    kubeconfig: common.Kubeconfig = None,
    context: common.Context = None,
    namespace: boards.OnlyNamespace = None,
) -> None:
    """Serve the map as a read-only web page, with rollouts and the reason for each pod's place."""

    async def from_cluster(client: Client) -> None:
        board = Board(
            without_credentials(client.credentials.server), rack_label, namespace or "", await _tuning(client)
        )
        boards.quieten_watches()
        await Feed(client, board, SNAPSHOT_KINDS).follow(lambda: _serve(board, port, client))

    if cluster:
        asyncio.run(_serve(boards.from_file(cluster, rack_label, namespace, bool(kubeconfig or context)), port))
    else:
        common.with_client(from_cluster, kubeconfig, context, namespace)


async def _serve(board: Board, port: int, client: Client | None = None) -> None:
    async with serving(board, port, client) as address:
        for warning in board.missing:
            warn(warning)
        say(f"{address}\nWhoever has this address sees what you may see. Ctrl-C stops it.")
        await asyncio.Event().wait()


async def _tuning(client: Client) -> SchedulerConfig:
    """The operator's settings, or the defaults for a user who may not read its Lease."""
    try:
        leases = await client.items(LEASES.path(), {"labelSelector": f"{names.LEASE_LABEL}=leader"})
    except ApiError as error:
        if error.code != 403:
            raise
        return SchedulerConfig()
    return Survey(leases, time.time(), client.namespace).scheduler_config()
