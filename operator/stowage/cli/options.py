"""The options and arguments that many commands share."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Concatenate, ParamSpec, TypeVar

import typer

from stowage.api.base import MAX_COUNT
from stowage.api.units import parse_duration
from stowage.cli.app import OptionGroup
from stowage.cli.render.text import Format
from stowage.errors import StowageError
from stowage.operations.connection import connect

if TYPE_CHECKING:
    from stowage.kube.client import Client

P = ParamSpec("P")
T = TypeVar("T")
_option = partial(typer.Option, rich_help_panel="Cluster")

Kubeconfig = Annotated[str | None, _option("--kubeconfig", metavar="FILE", help="The kubeconfig file.")]
Context = Annotated[str | None, _option("--context", metavar="NAME", help="The kubeconfig's context.")]
Namespace = Annotated[str | None, _option("--namespace", "-n", metavar="NAME", help="In place of the context's own.")]
AllNamespaces = Annotated[bool, _option("--all-namespaces", "-A", help="Look in every namespace.")]
Output = Annotated[Format, typer.Option("--output", "-o", help="The form of the output.")]
WorkloadName = Annotated[str, typer.Argument(metavar="NAME", help="A workload: NAME, job/NAME or service/NAME.")]
OnlyWorkload = Annotated[str | None, typer.Argument(metavar="[NAME]", help="Only those of this workload.")]
# Pipelines pass these to Nomad, to get what Stowage always does.
Verbose = Annotated[
    bool, typer.Option("--verbose", help="For Nomad's scripts. It changes nothing: IDs are always in full.")
]
Yes = Annotated[
    bool, typer.Option("--yes", help="For Nomad's scripts. It changes nothing: no command asks a question.")
]
SnapshotFile = Annotated[
    Path | None, typer.Option("--cluster", metavar="SNAPSHOT", help="Work on a snapshot, without a cluster.")
]


@dataclass
class Cluster(OptionGroup):
    kubeconfig: Kubeconfig = None
    context: Context = None
    namespace: Namespace = None

    def connect(self) -> AbstractAsyncContextManager["Client"]:
        return connect(self.kubeconfig, self.context, self.namespace)

    def call(self, operation: Callable[Concatenate["Client", P], Awaitable[T]], *args: P.args, **kwargs: P.kwargs) -> T:
        """Connect, run one operation, and return its result."""

        async def connected() -> T:
            async with self.connect() as client:
                return await operation(client, *args, **kwargs)

        return asyncio.run(connected())

    def list_in(
        self, all_namespaces: bool, name: str | None, operation: Callable[["Client", str], Awaitable[T]]
    ) -> tuple[T, str]:
        """Run a listing, and return its result with the namespace that it covered, which is empty for all."""
        if name is not None and all_namespaces:
            raise StowageError("a workload is in one namespace: pass NAME or --all-namespaces, not both")

        async def listing(client: "Client") -> tuple[T, str]:
            namespace = "" if all_namespaces else client.namespace
            return await operation(client, namespace), namespace

        return self.call(listing)

    def offline_warnings(self) -> list[str]:
        return ["--kubeconfig and --context have no effect with --cluster"] * bool(self.kubeconfig or self.context)


def parse_seconds(flag: str, text: str) -> float:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise StowageError(f"{flag}: {error}") from None


def is_count(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) < 10 and int(text) <= MAX_COUNT
