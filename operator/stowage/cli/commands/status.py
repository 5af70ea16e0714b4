"""`stowage status`."""

from functools import partial
from typing import Annotated

import typer

from stowage.cli.app import App
from stowage.cli.options import AllNamespaces, Cluster, Output
from stowage.cli.render.text import show
from stowage.cli.render.workloads import print_workload, print_workloads
from stowage.operations.workloads.status import describe_workload, list_workloads

app = App()

Name = Annotated[str | None, typer.Argument(metavar="[NAME]", help="NAME, job/NAME or service/NAME.")]


@app.command()
def status(cluster: Cluster, name: Name = None, all_namespaces: AllNamespaces = False, output: Output = "text") -> None:
    """List the Jobs and Services, or show one with its groups, deployment and allocations."""
    if name is None or all_namespaces:
        found, namespace = cluster.list_in(all_namespaces, name, list_workloads)
        show(found, output, partial(print_workloads, namespace=namespace))
    else:
        show(cluster.call(describe_workload, name), output, print_workload)
