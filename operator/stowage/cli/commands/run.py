"""`stowage run`."""

from typing import Annotated

import typer

from stowage.cli.app import App
from stowage.cli.file_options import Files, Import
from stowage.cli.following import Detach, Following, Timeout
from stowage.cli.options import Cluster
from stowage.cli.render.text import say, warn
from stowage.errors import StowageError
from stowage.kube.client import Client
from stowage.operations.manifests.apply import apply_all
from stowage.operations.manifests.merging import is_workload

app = App()

Wait = Annotated[bool, typer.Option("--wait", help="Also wait for room, for a promotion, and for batch work to end.")]


@app.command()
def run(
    importing: Import,
    cluster: Cluster,
    paths: Files,
    detach: Detach = False,
    wait: Wait = False,
    timeout: Timeout = None,
) -> int:
    """Apply FILE and follow the rollout. Exits with 1 if it is invalid, fails or reverts, and 2 if it is blocked."""
    if detach and (wait or timeout):
        raise StowageError(f"--detach does not go with {'--wait' if wait else '--timeout'}")
    following, imported = Following(detach, timeout), importing.load(paths, cluster.namespace)
    warn(*imported.warnings)

    async def apply_and_follow(client: Client) -> int:
        applied = [each.document for each in await apply_all(client, imported.objects, report=say)]
        return await following.follow(client, *filter(is_workload, applied), wait=wait)

    return cluster.call(apply_and_follow)
