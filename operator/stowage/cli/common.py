"""What every command that talks to a cluster needs: its options, a client, and finding a workload by name."""

import asyncio
from collections.abc import Awaitable, Callable
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from stowage.api import names
from stowage.api.names import Json
from stowage.errors import StowageError
from stowage.kube.resources import WORKLOADS, Resource

if TYPE_CHECKING:
    from stowage.kube.client import Client

Result = TypeVar("Result")

NOT_INSTALLED = "Stowage's CRDs are not installed in this cluster; install the Helm chart, or run `stowage crds apply`"
_PANEL = "Cluster"
_KINDS = {
    **dict.fromkeys(("job", "jobs", "stjob", "job.stowage.dev", "jobs.stowage.dev"), "Job"),
    **dict.fromkeys(("service", "services", "svc", "stsvc", "service.stowage.dev", "services.stowage.dev"), "Service"),
}


class Format(StrEnum):
    text = "text"
    json = "json"


Kubeconfig = Annotated[
    str | None, typer.Option("--kubeconfig", metavar="FILE", help="The kubeconfig file.", rich_help_panel=_PANEL)
]
Context = Annotated[
    str | None, typer.Option("--context", metavar="NAME", help="The kubeconfig's context.", rich_help_panel=_PANEL)
]
Namespace = Annotated[
    str | None,
    typer.Option("--namespace", "-n", metavar="NAME", help="In place of the context's own.", rich_help_panel=_PANEL),
]
AllNamespaces = Annotated[
    bool, typer.Option("--all-namespaces", "-A", help="Look in every namespace.", rich_help_panel=_PANEL)
]
Output = Annotated[Format, typer.Option("--output", "-o", help="The form of the output.")]
WorkloadName = Annotated[str, typer.Argument(metavar="NAME", help="A workload: NAME, job/NAME or service/NAME.")]


class NotFound(StowageError):
    """No workload has that name."""


def new_app(summary: str | None = None) -> typer.Typer:
    """With one command it is that command; with several, a group that `summary` describes."""
    return typer.Typer(help=summary, add_completion=False)


def with_client(
    body: Callable[["Client"], Awaitable[Result]],
    kubeconfig: str | None,
    context: str | None,
    namespace: str | None = None,
) -> Result:
    """Run `body` to its end. `client.namespace` is what `-n` said, or else the context's."""
    # Commands that need no cluster do not pay for importing an HTTP client.
    from stowage.kube.auth.credentials import Target
    from stowage.kube.client import ApiError, connect

    check_namespace(namespace)

    async def connected() -> Result:
        async with connect(Target(kubeconfig, context)) as client:
            client.namespace = namespace or client.namespace
            try:
                return await body(client)
            except ApiError as error:
                if error.code == 404 and not await is_installed(client):
                    raise StowageError(NOT_INSTALLED) from error
                raise

    return asyncio.run(connected())


def check_namespace(namespace: str | None) -> None:
    if namespace and not names.is_dns_label(namespace):
        raise StowageError(f"{namespace!r} is not a namespace's name: use lower-case letters, digits and dashes")


async def is_installed(client: "Client") -> bool:
    return await client.find(f"/apis/{names.API_VERSION}") is not None


def scope(client: "Client", all_namespaces: bool) -> str:
    """The namespace to give to `Resource.path`."""
    return "" if all_namespaces else client.namespace


def split_reference(reference: str, kind: str | None = None) -> tuple[list[Resource], str]:
    """The kinds that NAME, job/NAME or service/NAME may mean, and the bare name."""
    prefix, slash, name = reference.rpartition("/")
    if not name or (slash and prefix.lower() not in _KINDS):
        raise StowageError(f"{reference!r} is not NAME, job/NAME or service/NAME")
    named = _KINDS[prefix.lower()] if slash else kind
    if kind and named != kind:
        raise StowageError(f"this command is for a {kind}, not for {reference}")
    return [WORKLOADS[named]] if named else list(WORKLOADS.values()), name


async def find_workload(client: "Client", reference: str, kind: str | None = None) -> Json:
    """The Job or Service in `client.namespace`. `kind` narrows the search to one of the two."""
    resources, name = split_reference(reference, kind)
    replies = [await client.find(resource.path(client.namespace, name)) for resource in resources]
    found = [reply for reply in replies if reply]
    if len(found) > 1:
        raise StowageError(f"both a Job and a Service are named {name}; say job/{name} or service/{name}")
    if found:
        return found[0]
    if not await is_installed(client):
        raise StowageError(NOT_INSTALLED)
    kinds = " or ".join(resource.kind for resource in resources)
    raise NotFound(f"no {kinds} named {name} in the namespace {client.namespace}{await _hint(client, resources, name)}")


async def _hint(client: "Client", resources: list[Resource], name: str) -> str:
    from stowage.api.base import suggestion
    from stowage.kube.client import ApiError

    try:
        others = [item for resource in resources for item in await client.items(resource.path(client.namespace))]
    except ApiError:
        return ""
    return suggestion(name, (item["metadata"]["name"] for item in others))


def reference_of(workload: Json) -> str:
    """As in `job/web`."""
    return f"{workload['kind'].lower()}/{workload['metadata']['name']}"


def workload_path(workload: Json, subresource: str = "") -> str:
    metadata = workload["metadata"]
    return WORKLOADS[workload["kind"]].path(metadata["namespace"], metadata["name"], subresource)


def selector_of(workload: Json) -> dict[str, str]:
    """The query that lists a workload's pods."""
    name = workload["metadata"]["name"]
    return {"labelSelector": f"{names.WORKLOAD_LABEL}={name},{names.KIND_LABEL}={workload['kind']}"}
