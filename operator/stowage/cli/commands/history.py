"""`stowage history`."""

from typing import Annotated

import typer

from stowage.cli.app import App
from stowage.cli.options import Cluster, Output, WorkloadName
from stowage.cli.render.rollouts import describe_version
from stowage.cli.render.text import say, show
from stowage.operations.lookup import find_workload, reference_of
from stowage.operations.workloads.history import list_versions

app = App()


@app.command()
async def history(
    cluster: Cluster,
    name: WorkloadName,
    version: Annotated[int | None, typer.Option("--version", metavar="VERSION", help="Only this one.")] = None,
    diffs: Annotated[bool, typer.Option("--diff/--no-diff", "-p", help="Show what each version changed.")] = True,
    output: Output = "text",
) -> None:
    """List a workload's versions, the latest first. Values that may hold a password are not shown."""
    async with cluster.connect() as client:
        workload = await find_workload(client, name)
        versions = await list_versions(client, workload, version, diffs)
    nothing = f"{reference_of(workload)} has no version yet."
    show(versions, output, lambda views: say("\n\n".join(map(describe_version, views)) or nothing))
