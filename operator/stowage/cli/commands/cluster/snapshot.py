"""`stowage snapshot`."""

import sys
from typing import Annotated, Literal

import typer

from stowage.cli.app import App
from stowage.cli.options import Cluster
from stowage.cli.render.manifests import to_yaml
from stowage.cli.render.text import print_json, warn
from stowage.operations.planning.cluster_state import take_snapshot

app = App()

Format = Literal["json", "yaml"]


@app.command()
def snapshot(
    cluster: Cluster, output: Annotated[Format, typer.Option("--output", "-o", help="The form of the output.")] = "json"
) -> None:
    """Print all that the scheduler reads, without values that may hold a password, for `stowage plan --cluster`.

    It covers every namespace that you may read. -n names the one that plans on it use by default.
    """
    state = cluster.call(take_snapshot)
    warn(*state.warnings)
    if output == "json":
        print_json(state.to_list())
    else:
        sys.stdout.write(to_yaml([state.to_list()], ascii_only=True))
