"""`stowage service create` and `update`."""

import contextlib
import io
import itertools
import os
from dataclasses import replace
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

import typer

from stowage.api import names
from stowage.api.names import Json
from stowage.cli import changes, common, files, following
from stowage.cli.applying import PlanExecutor, apply_all
from stowage.cli.progress import State
from stowage.cli.service_flags import given, with_docker_flags
from stowage.cli.service_listing import core_services_of, find_service, stack_of
from stowage.cli.service_views import published_ports
from stowage.cli.text import say, warn
from stowage.errors import StowageError
from stowage.importers.naming import legal_name
from stowage.importers.options import ImportOptions, Publish
from stowage.importers.report import Imported
from stowage.importers.swarm import single
from stowage.importers.swarm.draft import section
from stowage.importers.swarm.network import published_name
from stowage.kube.client import Client
from stowage.kube.resources import CORE_SERVICES, SERVICES

Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Wait without showing progress.")]
MaxConcurrent = Annotated[int | None, typer.Option(help="How many tasks of a replicated-job run at a time.")]
PublishAs = Annotated[Publish | None, typer.Option(help="From where published ports can be reached.")]
RegistryAuth = Annotated[bool, typer.Option("--with-registry-auth", hidden=True)]
NoResolveImage = Annotated[bool, typer.Option("--no-resolve-image", hidden=True)]  # Tags are never resolved.

REGISTRY_AUTH = (
    "--with-registry-auth: your Docker login is not sent to the nodes; "
    "add an image pull secret to the namespace's ServiceAccount"
)
_PUBLISH_OF_TYPE: dict[str, Publish] = {"NodePort": "nodeport", "LoadBalancer": "loadbalancer"}


@with_docker_flags(updating=False)
def create(
    image: Annotated[str, typer.Argument(metavar="IMAGE")],
    command: Annotated[list[str] | None, typer.Argument(metavar="[COMMAND [ARG...]]")] = None,
    name: Annotated[str | None, typer.Option(help="Without it, the service is named after its image.")] = None,
    mode: Annotated[
        Literal["replicated", "global", "replicated-job", "global-job"], typer.Option(help="How tasks are counted.")
    ] = "replicated",
    max_concurrent: MaxConcurrent = None,
    publish_as: PublishAs = None,
    allow_partial: files.AllowPartial = False,
    with_registry_auth: RegistryAuth = False,
    no_resolve_image: NoResolveImage = False,
    detach: following.Detach = False,
    quiet: Quiet = False,
    timeout: following.Timeout = None,
    kubeconfig: common.Kubeconfig = None,
    context: common.Context = None,
    namespace: common.Namespace = None,
    **flags: Any,
) -> int:
    """Create a service, and print its name. Flags go before the image."""
    seconds = following.seconds_of(timeout)
    wanted = single.Changes(given(flags), image=image, command=command or None, max_concurrent=max_concurrent)
    options = ImportOptions(environment=dict(os.environ), allow_partial=allow_partial, publish=publish_as or "cluster")

    async def body(client: Client) -> int:
        imported = single.create(await _free_name(client, name, image), mode, wanted, options)
        _warn_of(imported, with_registry_auth)
        service = (await apply_all(client, imported.objects, report=lambda applied: None))[-1].document
        say(service["metadata"]["name"])
        return await converge(client, [service], detach, seconds, quiet)

    return common.with_client(body, kubeconfig, context, namespace)


@with_docker_flags(updating=True)
def update(
    reference: Annotated[str, typer.Argument(metavar="SERVICE")],
    image: Annotated[str | None, typer.Option(help="The new image.")] = None,
    args: Annotated[str | None, typer.Option(help="The new command, as one line.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace every task, and place it afresh.")] = False,
    rollback: Annotated[bool, typer.Option("--rollback", help="Go back to the previous version.")] = False,
    max_concurrent: MaxConcurrent = None,
    publish_as: PublishAs = None,
    allow_partial: files.AllowPartial = False,
    with_registry_auth: RegistryAuth = False,
    no_resolve_image: NoResolveImage = False,
    detach: following.Detach = False,
    quiet: Quiet = False,
    timeout: following.Timeout = None,
    kubeconfig: common.Kubeconfig = None,
    context: common.Context = None,
    namespace: common.Namespace = None,
    **flags: Any,
) -> int:
    """Change a service. What the flags do not name stays as it is."""
    seconds = following.seconds_of(timeout)
    wanted = single.Changes(given(flags), given(flags, "remove"), image, args, max_concurrent)
    if rollback and (force or publish_as or wanted != single.Changes()):
        raise StowageError("--rollback does not go with other changes")

    async def body(client: Client) -> int:
        service = await find_service(client, reference)
        client.namespace = service["metadata"]["namespace"]
        if rollback:
            service = await changes.revert(client, service)
        else:
            options = ImportOptions(environment=dict(os.environ), allow_partial=allow_partial)
            service, imported = await _update(client, service, wanted, options, publish_as, force)
            _warn_of(imported, with_registry_auth)
        say(service["metadata"]["name"])
        return await converge(client, [service], detach, seconds, quiet)

    return common.with_client(body, kubeconfig, context, namespace)


async def converge(
    client: Client,
    services: list[Json],
    detach: bool,
    seconds: float | None,
    quiet: bool = False,
    despite: State | None = None,
) -> int:
    if detach:
        return 0
    with contextlib.redirect_stdout(io.StringIO()) if quiet else contextlib.nullcontext():
        return following.exit_code_of(await following.follow_all(client, services, timeout=seconds, despite=despite))


async def _free_name(client: Client, name: str | None, image: str) -> str:
    taken = {
        each["metadata"]["name"]
        for resource in (SERVICES, CORE_SERVICES)
        for each in await client.items(resource.path(client.namespace))
    }
    if name is not None:
        if clash := sorted(taken & {legal_name(name), published_name(legal_name(name))}):
            raise StowageError(f"a Service named {clash[0]} exists already in the namespace {client.namespace}")
        return name
    stem = legal_name(image.partition("@")[0].rpartition("/")[2].partition(":")[0], 40)
    candidates = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return next(each for each in candidates if taken.isdisjoint((each, published_name(each))))


async def _update(
    client: Client, service: Json, wanted: single.Changes, options: ImportOptions, publish: Publish | None, force: bool
) -> tuple[Json, Imported]:
    name = published_name(service["metadata"]["name"])
    published = (await core_services_of(client, service)).get(name)
    touches_ports = wanted.touches_ports or publish is not None
    if published:
        publish = publish or _PUBLISH_OF_TYPE.get(published["spec"]["type"])
    options = replace(options, publish=publish or "cluster")

    def changed(spec: Json) -> Imported:
        return single.update(service | {"spec": spec}, published_ports(published), wanted, options)

    def change(spec: Json) -> None:
        new_spec = changed(spec).objects[0]["spec"]
        if force:
            now = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
            section(new_spec, "template", "metadata", "annotations")[names.RESTARTED_ANNOTATION] = now
        spec.clear()
        spec.update(new_spec)

    imported = changed(service["spec"])
    if imported.objects[0]["spec"]["template"] == service["spec"]["template"]:
        if force:
            await changes.refuse_failed_spec(client, service)
        elif changes.is_reverted(service):
            warn("the spec still holds the template that failed; `stowage service rollback` puts the running one back")
    ports = next((each for each in imported.objects[1:] if each["metadata"]["name"] == name), None)
    if touches_ports and ports:
        if not published and await client.find(CORE_SERVICES.path(client.namespace, name)):
            raise StowageError(f"the ports need the name {name}, which another Service has")
        if stack := stack_of(service):
            ports["metadata"]["labels"][names.STACK_LABEL] = stack
        await PlanExecutor(client).apply(ports, dry_run=True)
    stored = await changes.edit_spec(client, service, change)
    if patch := _metadata_patch(service["metadata"], imported.objects[0]["metadata"]):
        stored = await client.patch(common.workload_path(service), {"metadata": patch})
    if touches_ports and ports:
        await PlanExecutor(client).apply(ports)
    elif touches_ports and published:
        await client.delete(CORE_SERVICES.path(client.namespace, name), uid=published["metadata"]["uid"])
    return stored, imported


def _metadata_patch(before: Json, after: Json) -> Json:
    patch = {}
    for field in ("labels", "annotations"):
        old, new = before.get(field) or {}, after.get(field) or {}
        if different := {key: new.get(key) for key in old.keys() | new.keys() if old.get(key) != new.get(key)}:
            patch[field] = different
    return patch


def _warn_of(imported: Imported, with_registry_auth: bool) -> None:
    for warning in imported.warnings + [REGISTRY_AUTH] * with_registry_auth:
        warn(warning.replace("--publish=", "--publish-as="))
