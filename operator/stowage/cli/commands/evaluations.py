"""`stowage eval`."""

from functools import partial
from typing import Annotated, Literal

import typer

from stowage.cli.app import App
from stowage.cli.options import AllNamespaces, Cluster, OnlyWorkload, Output
from stowage.cli.render.rollouts import print_evaluation, print_evaluations
from stowage.cli.render.text import show
from stowage.operations.workloads.evaluations import find_evaluation, list_evaluations

app = App("Look at the scheduler's runs. Each workload keeps its last ten.")

Id = Annotated[str, typer.Argument(metavar="ID", help="The evaluation's ID, or the start of it.")]
State = Literal["pending", "blocked", "complete", "failed", "cancelled"]


@app.command("list", aliases=["ls"])
def ls(
    cluster: Cluster,
    name: OnlyWorkload = None,
    state: Annotated[State | None, typer.Option("--state", "--status", help="Only those in this state.")] = None,
    all_namespaces: AllNamespaces = False,
    output: Output = "text",
) -> None:
    """List evaluations, the latest first."""
    found, namespace = cluster.list_in(all_namespaces, name, partial(list_evaluations, name=name, state=state))
    show(found, output, partial(print_evaluations, namespace=namespace))


@app.command()
def status(cluster: Cluster, evaluation: Id, output: Output = "text") -> None:
    """Show what one evaluation decided."""
    show(cluster.call(find_evaluation, evaluation), output, print_evaluation)
