"""`stowage stack`: each stack in a namespace of its own."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Literal

import typer

from stowage.api import names
from stowage.api.names import Json
from stowage.cli import common, files, following, service_editing, service_listing
from stowage.cli.applying import PlanExecutor, apply_all
from stowage.cli.merging import is_workload, label_of
from stowage.cli.service_listing import Listing, stack_of
from stowage.cli.text import say, warn
from stowage.errors import StowageError
from stowage.importers.load import load_files
from stowage.importers.naming import legal_name
from stowage.importers.swarm.stack import NO_IMAGE
from stowage.kube.client import ApiError, Client
from stowage.kube.resources import CORE_SERVICES, NAMESPACES, SECRETS, SERVICES, Resource

app = common.new_app("Deploy and manage Swarm stacks.")

StackName = Annotated[str, typer.Argument(metavar="STACK", help="Also names its namespace, unless -n does.")]

Allocation = tuple[Resource, Json]


@app.command()
@app.command("up", hidden=True)
def deploy(
    stack: StackName,
    paths: Annotated[
        list[Path], typer.Option("--compose-file", "-c", help="A stack file, or - for standard input. Repeat to merge.")
    ],
    prune: Annotated[bool, typer.Option("--prune", help="Remove the services that the files no longer have.")] = False,
    variables: files.Variables = None,
    env_files: files.EnvFiles = None,
    allow_partial: files.AllowPartial = False,
    publish: files.PublishAs = "cluster",
    with_registry_auth: service_editing.RegistryAuth = False,
    resolve_image: Annotated[Literal["always", "changed", "never"], typer.Option(hidden=True)] = "never",
    detach: following.Detach = False,
    quiet: service_editing.Quiet = False,
    timeout: following.Timeout = None,
    kubeconfig: common.Kubeconfig = None,
    context: common.Context = None,
    namespace: common.Namespace = None,
) -> int:
    """Create a stack or update it, and follow its rollout."""
    seconds, home = following.seconds_of(timeout), _home(stack, namespace)
    options = files.import_options(variables, None, env_files, allow_partial, publish, namespace=home, stack=stack)
    imported = load_files(paths, options)
    if foreign := next((each for each in imported.objects if stack_of(each) != stack), None):
        raise StowageError(f"{label_of(foreign)} does not come from a stack file; apply it with `stowage run`")
    for warning in imported.warnings + [service_editing.REGISTRY_AUTH] * with_registry_auth:
        warn(warning)
    if resolve_image != "never":
        warn("--resolve-image: tags are not pinned to digests; put the digest in the image's name")
    if not imported.objects:
        raise StowageError("none of the stack's services can run, so nothing is deployed")
    for service in filter(is_workload, imported.objects):
        if service["spec"]["template"]["spec"]["containers"][0]["image"].startswith(NO_IMAGE):
            raise StowageError(f"{service['metadata']['name']} has no image, so nothing is deployed")

    async def body(client: Client) -> int:
        await _refuse_to_take_over(client, stack, imported.objects)
        applied = await apply_all(client, [*await _missing_namespace(client), *imported.objects])
        for each in applied:
            if each.document["kind"] == "Secret" and each.action == "configured":
                name = each.document["metadata"]["name"]
                warn(f"running pods keep the old {name} until `stowage service update --force -n {home} SERVICE`")
        await _remove_leftovers(client, stack, imported.objects, prune)
        services = [each.document for each in applied if is_workload(each.document)]
        return await service_editing.converge(client, services, detach, seconds, quiet)

    return common.with_client(body, kubeconfig, context, home)


@app.command("ls")
@app.command("list", hidden=True)
def list_stacks(
    template: service_listing.Template = None,
    output: common.Output = common.Format.text,
    kubeconfig: common.Kubeconfig = None,
    context: common.Context = None,
    namespace: common.Namespace = None,
) -> None:
    """List the stacks of all namespaces, or of the one that -n names."""

    async def body(client: Client) -> list[Json]:
        return await client.items(SERVICES.path(namespace or ""), {"labelSelector": names.STACK_LABEL})

    services = common.with_client(body, kubeconfig, context, namespace)
    counts = Counter((stack_of(each), each["metadata"]["namespace"]) for each in services)
    rows = [{"Name": name, "Namespace": home, "Services": count} for (name, home), count in sorted(counts.items())]
    Listing(output, template).show(rows, {"Name": "NAME", "Namespace": "NAMESPACE", "Services": "SERVICES"}, "Name")


@app.command()
def services(
    stack: StackName,
    template: service_listing.Template = None,
    filters: service_listing.Filters = None,
    quiet: service_listing.Quiet = False,
    output: common.Output = common.Format.text,
    kubeconfig: common.Kubeconfig = None,
    context: common.Context = None,
    namespace: common.Namespace = None,
) -> None:
    """List a stack's services."""

    async def body(client: Client) -> None:
        listing = Listing(output, template, filters, quiet)
        await service_listing.show_services(client, await _services(client, stack), client.namespace, listing)

    common.with_client(body, kubeconfig, context, _home(stack, namespace))


@app.command()
def ps(
    stack: StackName,
    template: service_listing.Template = None,
    filters: service_listing.Filters = None,
    quiet: service_listing.Quiet = False,
    no_trunc: service_listing.NoTrunc = False,
    output: common.Output = common.Format.text,
    kubeconfig: common.Kubeconfig = None,
    context: common.Context = None,
    namespace: common.Namespace = None,
) -> None:
    """List a stack's tasks."""

    async def body(client: Client) -> None:
        listing = Listing(output, template, filters, quiet)
        await service_listing.show_tasks(client, await _services(client, stack), listing)

    common.with_client(body, kubeconfig, context, _home(stack, namespace))


@app.command("rm")
@app.command("remove", hidden=True)
@app.command("down", hidden=True)
def remove(
    stacks: Annotated[list[str], typer.Argument(metavar="STACK...")],
    kubeconfig: common.Kubeconfig = None,
    context: common.Context = None,
    namespace: common.Namespace = None,
) -> None:
    """Remove stacks. Their namespaces and volumes stay."""
    homes = {stack: _home(stack, namespace) for stack in stacks}

    async def body(client: Client) -> None:
        members = []
        for stack, client.namespace in homes.items():
            if not (found := await _members(client, stack)):
                raise _no_stack(client, stack)
            members += found
        for member in members:
            await _delete(client, member)

    common.with_client(body, kubeconfig, context, namespace)


def _home(stack: str, namespace: str | None) -> str:
    if not stack or not names.is_label_value(stack):
        raise StowageError(f"{stack!r} cannot name a stack: use up to 63 letters, digits, dashes, dots and underscores")
    return namespace or legal_name(stack)


def _query(stack: str) -> dict[str, str]:
    return {"labelSelector": f"{names.STACK_LABEL}={stack}"}


def _no_stack(client: Client, stack: str) -> StowageError:
    return StowageError(f"there is no stack {stack} in the namespace {client.namespace}")


async def _services(client: Client, stack: str) -> list[Json]:
    if not (found := await client.items(SERVICES.path(client.namespace), _query(stack))):
        raise _no_stack(client, stack)
    return found


async def _members(client: Client, stack: str) -> list[Allocation]:
    members = []
    for resource in (SERVICES, CORE_SERVICES, SECRETS):
        try:
            members += [(resource, each) for each in await client.items(resource.path(client.namespace), _query(stack))]
        except ApiError as error:
            if error.code != 403 or resource is not SECRETS:
                raise
            warn("you may not list Secrets, so any that the stack no longer needs stay")
    return members


async def _missing_namespace(client: Client) -> list[Json]:
    try:
        if await client.find(NAMESPACES.path(name=client.namespace)):
            return []
    except ApiError as error:
        if error.code == 403:
            return []  # Someone with rights in one namespace only.
        raise
    return [{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": client.namespace}}]


async def _refuse_to_take_over(client: Client, stack: str, objects: list[Json]) -> None:
    applier = PlanExecutor(client)
    for manifest in objects:
        stored = await client.find(await applier.path_of(manifest))
        if stored and stack_of(stored) != stack:
            owner = f"belongs to the stack {stack_of(stored)}" if stack_of(stored) else "is not part of the stack"
            raise StowageError(
                f"{label_of(manifest)} exists in the namespace {client.namespace} and {owner}; "
                f"remove it, or hand it over with the label {names.STACK_LABEL}={stack}"
            )


async def _remove_leftovers(client: Client, stack: str, objects: list[Json], prune: bool) -> None:
    """A port or an alias that a service has lost always goes. A whole service, or a Secret, goes only when pruning."""
    wanted = set(map(label_of, objects))
    deployed = {each["metadata"]["name"] for each in objects if is_workload(each)}
    for resource, stored in await _members(client, stack):
        if label_of(stored) in wanted:
            continue
        if prune or (resource is CORE_SERVICES and stored["metadata"]["labels"].get(names.WORKLOAD_LABEL) in deployed):
            await _delete(client, (resource, stored))
        elif resource is SERVICES:
            warn(f"{stored['metadata']['name']} is no longer in the files, and runs on; --prune removes it")


async def _delete(client: Client, member: Allocation) -> None:
    resource, stored = member
    metadata = stored["metadata"]
    await client.delete(resource.path(metadata["namespace"], metadata["name"]), uid=metadata["uid"])
    say(f"{label_of(stored)} deleted")
