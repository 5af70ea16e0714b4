"""Writes, reads, lists and removes the objects that stand for paths in Nomad's variables, Vault and Consul's store."""

from dataclasses import dataclass
from datetime import datetime

from stowage.api.names import Json
from stowage.importers.secrets.generated import DATA_KEY
from stowage.importers.secrets.paths import Store, clean_path, listing_name, object_kind, object_name
from stowage.importers.secrets.var_input import VariableInput
from stowage.kube.client import FIELD_MANAGER, ApiError, Client
from stowage.operations.errors import InvalidInput, NotFound, Refused
from stowage.operations.manifests.merging import label_of
from stowage.operations.secrets import computed, listings, rotation
from stowage.operations.secrets.objects import (
    PATH_ANNOTATION,
    RESOURCES,
    STORE_LABEL,
    hiding,
    items_of,
    users_of,
    with_items,
)
from stowage.operations.views import OnMessage


@dataclass(frozen=True)
class Variable:
    path: str
    namespace: str
    label: str  # As in `secret/var.nomad.jobs.web`.
    index: int
    created: datetime
    modified: datetime
    items: dict[str, bytes]


async def get(client: Client, store: Store, path: str) -> Variable:
    return _variable(await _existing(client, store, path), clean_path(path))


async def list_below(client: Client, store: Store, namespace: str, prefix: str) -> list[Variable]:
    """List the variables whose path starts with `prefix`. An empty namespace stands for all."""
    query = {"labelSelector": f"{STORE_LABEL}={store}"}
    documents = await client.items(RESOURCES[object_kind(store)].path(namespace), query)
    paths = ((each, (each["metadata"].get("annotations") or {}).get(PATH_ANNOTATION)) for each in documents)
    found = (_variable(each, path) for each, path in paths if path and path.startswith(prefix.lstrip("/")))
    return sorted(found, key=lambda variable: (variable.namespace, variable.path))


async def put(
    client: Client,
    store: Store,
    wanted: VariableInput,
    check_index: int | None,
    force: bool,
    warn: OnMessage,
    restart: bool = True,
) -> Variable:
    """Replace all items. As in Nomad, one that exists is replaced only with `force` or with its current index."""
    if store == "consul" and wanted.items.keys() != {DATA_KEY}:
        raise InvalidInput(f"a key in Consul's store has one value; give it as {DATA_KEY}=TEXT or {DATA_KEY}=@FILE")
    if force and check_index is not None:
        raise InvalidInput("give only one of -force and -check-index")
    resource, name = RESOURCES[object_kind(store)], object_name(store, wanted.path)
    stored = await client.find(resource.path(client.namespace, name))
    if not force:
        # A specification's index may come from Nomad, so it does not keep a variable from being created.
        expected = check_index if check_index is not None else (stored and wanted.index) or 0
        _check_index(stored, wanted.path, expected, "-force")
    document = with_items(stored or {"apiVersion": "v1", "kind": resource.kind}, wanted.items)
    metadata = document["metadata"] = {"name": name, **document.get("metadata", {})}
    metadata["labels"] = {**metadata.get("labels", {}), STORE_LABEL: store}
    metadata["annotations"] = {**metadata.get("annotations", {}), PATH_ANNOTATION: wanted.path}
    with hiding(wanted.items | (items_of(stored) if stored else {})):
        if stored is None:
            after = await client.create(resource.path(client.namespace), document)
        else:
            if force:
                del metadata["resourceVersion"]
            path = resource.path(client.namespace, name)
            after = await client.call("PUT", path, document, params={"fieldManager": FIELD_MANAGER})
    renewed = await _renew_listings(client, store, wanted.path, warn)
    if changed := [after] * (stored is None or items_of(stored) != wanted.items) + renewed:
        changed += await _renew_computed(client, changed, warn)
        await rotation.pass_on(client, changed, stored is None and not renewed, restart, warn)
    return _variable(after, wanted.path)


async def collect(client: Client, store: Store, prefix: str, warn: OnMessage) -> Variable:
    """Make the listing of a prefix, which `put` and `purge` then keep current."""
    prefix = prefix.strip("/") and clean_path(prefix)
    existed = await client.find(RESOURCES[object_kind(store)].path(client.namespace, listing_name(store, prefix)))
    document, has_changed = await listings.collect(client, store, prefix)
    if has_changed:
        changed = [document, *await _renew_computed(client, [document], warn)]
        await rotation.pass_on(client, changed, not existed, True, warn)
    return _variable(document, prefix)


async def purge(client: Client, store: Store, path: str, check_index: int | None, warn: OnMessage) -> None:
    """Remove a variable. As in Nomad, one that is gone already is no error, and one that is in use goes too."""
    url = RESOURCES[object_kind(store)].path(client.namespace, object_name(store, path))
    stored = await client.find(url)
    if check_index is not None:
        _check_index(stored, clean_path(path), check_index, "no -check-index")
    if stored is None:
        warn(f"there is no variable {clean_path(path)} in the namespace {client.namespace}")
        return
    checked = ("uid",) if check_index is None else ("uid", "resourceVersion")
    await client.call("DELETE", url, {"preconditions": {key: stored["metadata"][key] for key in checked}})
    for user in await _users(client, stored, warn):
        warn(f"{user} uses it, so its new pods cannot start")
    renewed = await _renew_listings(client, store, clean_path(path), warn)
    if renewed := renewed + await _renew_computed(client, [stored, *renewed], warn):
        await rotation.pass_on(client, renewed, False, True, warn)


async def compute(client: Client, restart: bool, warn: OnMessage) -> list[str]:
    """Renew every computed Secret in the namespace, and return those that changed, as in `secret/NAME`."""
    changed, failed = [], []
    for outcome in await computed.renew(client, None, warn):
        failed += [outcome.secret] * outcome.has_failed
        if outcome.changed:
            changed.append(label_of(outcome.changed))
            await rotation.pass_on(client, [outcome.changed], outcome.is_new, restart, warn)
    if failed:
        raise Refused(f"not computed: {', '.join(failed)}")
    return changed


async def _renew_computed(client: Client, changed: list[Json], warn: OnMessage) -> list[Json]:
    try:
        return [outcome.changed for outcome in await computed.renew(client, changed, warn) if outcome.changed]
    except ApiError as error:
        warn(f"variables that templates compute from it may keep the old value: {error}")
        return []


async def _renew_listings(client: Client, store: Store, path: str, warn: OnMessage) -> list[Json]:
    try:
        return await listings.renew(client, store, path)
    except (ApiError, Refused) as error:
        warn(f"templates that list this path may not see the change: {error}")
        return []


async def _existing(client: Client, store: Store, path: str) -> Json:
    if found := await client.find(RESOURCES[object_kind(store)].path(client.namespace, object_name(store, path))):
        return found
    raise NotFound(f"there is no variable {clean_path(path)} in the namespace {client.namespace}")


async def _users(client: Client, document: Json, warn: OnMessage) -> list[str]:
    """Find the users after a write, which must not seem to have failed if they cannot be read."""
    try:
        return await users_of(client, document, stopped=True)
    except ApiError as error:
        warn(f"cannot tell which workloads use it: {error}")
        return []


def _check_index(stored: Json | None, path: str, expected: int, otherwise: str) -> None:
    if stored is None and expected:
        raise Refused(f"check-and-set conflict: there is no variable {path}")
    if stored and (index := _index_of(stored)) != expected:
        raise Refused(
            f"check-and-set conflict: {path} has the index {index}; pass -check-index={index}, or {otherwise}"
        )


def _index_of(document: Json) -> int:
    return int(document["metadata"]["resourceVersion"])


def _variable(document: Json, path: str) -> Variable:
    metadata = document["metadata"]
    created = metadata["creationTimestamp"]
    modified = max(created, *(each.get("time", created) for each in metadata.get("managedFields") or [{}]))
    times = datetime.fromisoformat(created), datetime.fromisoformat(modified)
    return Variable(path, metadata["namespace"], label_of(document), _index_of(document), *times, items_of(document))
