"""Deploys, lists and removes stacks. A stack lives in the client's namespace."""

from collections import Counter
from collections.abc import Callable, Mapping

from stowage.api import names
from stowage.api.names import Json
from stowage.importers.naming import legal_name
from stowage.importers.swarm.stack import NO_IMAGE
from stowage.kube.client import ApiError, Client
from stowage.kube.resources import CORE_SERVICES, NAMESPACES, SECRETS, SERVICES, Resource
from stowage.operations.api_errors import ignoring
from stowage.operations.errors import InvalidInput, NotFound, Refused
from stowage.operations.lookup import key_of
from stowage.operations.manifests.apply import Applied, Applier, apply_all
from stowage.operations.manifests.merging import is_workload, label_of
from stowage.operations.swarm.services import stack_of
from stowage.operations.views import OnMessage

OnApplied = Callable[[Applied], None]


def namespace_of(stack: str, namespace: str | None) -> str:
    if not stack or not names.is_label_value(stack):
        raise InvalidInput(f"{stack!r} cannot name a stack: use up to 63 letters, digits, dashes, dots and underscores")
    return namespace or legal_name(stack)


def check_deployable(objects: list[Json]) -> None:
    if not objects:
        raise InvalidInput("none of the stack's services can run, so nothing is deployed")
    for service in filter(is_workload, objects):
        if service["spec"]["template"]["spec"]["containers"][0]["image"].startswith(NO_IMAGE):
            raise InvalidInput(f"{service['metadata']['name']} has no image, so nothing is deployed")


async def deploy(
    client: Client, stack: str, objects: list[Json], prune: bool, report: OnApplied, warn: OnMessage
) -> list[Json]:
    """Apply a stack's objects, delete those that it no longer has, and return its Services."""
    await _refuse_to_take_over(client, stack, objects)
    applied = await apply_all(client, [*await _missing_namespace(client), *objects], report)
    for each in applied:
        if each.document["kind"] == "Secret" and each.action == "configured":
            command = f"stowage service update --force -n {client.namespace} SERVICE"
            warn(f"running pods keep the old {each.document['metadata']['name']} until `{command}`")
    await _remove_leftovers(client, stack, objects, prune, report, warn)
    return [each.document for each in applied if is_workload(each.document)]


async def count_services(client: Client, namespace: str) -> Counter[tuple[str | None, str]]:
    """Count the Services of each stack, by its name and namespace."""
    services = await client.items(SERVICES.path(namespace), {"labelSelector": names.STACK_LABEL})
    return Counter((stack_of(each), each["metadata"]["namespace"]) for each in services)


async def services_of(client: Client, stack: str) -> list[Json]:
    if not (found := await client.items(SERVICES.path(client.namespace), _query(stack))):
        raise _no_stack(client, stack)
    return found


async def remove(client: Client, namespaces: Mapping[str, str], report: OnApplied, warn: OnMessage) -> None:
    """Remove stacks, given with their namespaces. Nothing is removed unless all of them exist."""
    objects = []
    for stack, client.namespace in namespaces.items():
        if not (found := await _stored_objects(client, stack, warn)):
            raise _no_stack(client, stack)
        objects += found
    for resource, stored in objects:
        report(await _delete(client, resource, stored))


def _query(stack: str) -> dict[str, str]:
    return {"labelSelector": f"{names.STACK_LABEL}={stack}"}


def _no_stack(client: Client, stack: str) -> NotFound:
    return NotFound(f"there is no stack {stack} in the namespace {client.namespace}")


async def _stored_objects(client: Client, stack: str, warn: OnMessage) -> list[tuple[Resource, Json]]:
    found = []
    for resource in (SERVICES, CORE_SERVICES, SECRETS):
        try:
            found += [(resource, each) for each in await client.items(resource.path(client.namespace), _query(stack))]
        except ApiError as error:
            if error.code != 403 or resource is not SECRETS:
                raise
            warn("you may not list Secrets, so any that the stack no longer needs stay")
    return found


async def _missing_namespace(client: Client) -> list[Json]:
    with ignoring(403):  # The user may have rights in this namespace only.
        if not await client.find(NAMESPACES.path(name=client.namespace)):
            return [{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": client.namespace}}]
    return []


async def _refuse_to_take_over(client: Client, stack: str, objects: list[Json]) -> None:
    applier = Applier(client)
    for manifest in objects:
        stored = await client.find(await applier.path_of(manifest))
        if stored and stack_of(stored) != stack:
            owner = f"belongs to the stack {stack_of(stored)}" if stack_of(stored) else "is not part of the stack"
            raise Refused(
                f"{label_of(manifest)} exists in the namespace {client.namespace} and {owner}; "
                f"remove it, or hand it over with the label {names.STACK_LABEL}={stack}"
            )


async def _remove_leftovers(
    client: Client, stack: str, objects: list[Json], prune: bool, report: OnApplied, warn: OnMessage
) -> None:
    """Delete the ports and aliases that a service has lost. Whole services and Secrets go only with `prune`."""
    wanted = set(map(label_of, objects))
    deployed = {each["metadata"]["name"] for each in objects if is_workload(each)}
    for resource, stored in await _stored_objects(client, stack, warn):
        if label_of(stored) in wanted:
            continue
        if prune or (resource is CORE_SERVICES and stored["metadata"]["labels"].get(names.WORKLOAD_LABEL) in deployed):
            report(await _delete(client, resource, stored))
        elif resource is SERVICES:
            warn(f"{stored['metadata']['name']} is no longer in the files, and runs on; --prune removes it")


async def _delete(client: Client, resource: Resource, stored: Json) -> Applied:
    await client.delete(resource.path(*key_of(stored)), uid=stored["metadata"]["uid"])
    return Applied(stored, "deleted", stored)
