"""`stowage status`."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Annotated, TypeVar

import typer

from stowage.cli.app import App
from stowage.cli.options import AllNamespaces, Cluster, Output
from stowage.cli.render.text import show, warn
from stowage.cli.render.workloads import print_workload, print_workloads
from stowage.kube.client import Client
from stowage.operations.operator_state import read_operator_state
from stowage.operations.workloads.status import describe_workload, list_workloads

T = TypeVar("T")
app = App()

Name = Annotated[str | None, typer.Argument(metavar="[NAME]", help="NAME, job/NAME or service/NAME.")]


@app.command()
def status(cluster: Cluster, name: Name = None, all_namespaces: AllNamespaces = False, output: Output = "text") -> None:
    """List the Jobs and Services, or show one with its groups, deployment and allocations."""
    if name is None or all_namespaces:
        found, namespace = cluster.list_in(all_namespaces, name, partial(_checking_operator, list_workloads))
        show(found, output, partial(print_workloads, namespace=namespace))
    else:
        show(cluster.call(partial(_checking_operator, describe_workload), name), output, print_workload)


async def _checking_operator(read: Callable[[Client, str], Awaitable[T]], client: Client, what: str) -> T:
    """A status is the operator's last word, so warn if that has stopped."""
    found = await read(client, what)
    if (operator := await read_operator_state(client)).state == "stopped":
        warn(operator.message)
    return found
