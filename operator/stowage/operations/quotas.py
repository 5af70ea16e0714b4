"""Quotas and namespaces. Nomad defines a quota once and attaches it to namespaces; here each of them gets a copy."""

from stowage.api.base import suggestion
from stowage.api.names import Json
from stowage.importers.naming import legal_name
from stowage.importers.nomad.quota import DESCRIPTION_ANNOTATION, QUOTA_LABEL
from stowage.kube.client import Client
from stowage.kube.resources import NAMESPACES, QUOTAS
from stowage.operations.errors import NotFound

# No pods run there, so a quota that is kept there limits nothing.
DEFINITIONS = "stowage-quotas"


async def apply_quota(client: Client, manifest: Json, namespace: str | None) -> list[str]:
    """Set a quota in one namespace, or else define it and update its copies. Returns the namespaces that it limits."""
    namespaces = [namespace] if namespace else await _define(client, manifest)
    for each in namespaces:
        await _copy_to(client, manifest, each)
    return namespaces


async def apply_namespace(client: Client, name: str, description: str | None, quota: str | None) -> str:
    """Create or change a namespace, and return a word for what happened. None keeps a setting, and "" removes it."""
    definition = await _definition(client, legal_name(quota)) if quota else None
    path = NAMESPACES.path(name=name)
    if is_new := not await client.find(path):
        await client.create(NAMESPACES.path(), {"metadata": {"name": name}})
    if description is not None:
        await client.patch(path, {"metadata": {"annotations": {DESCRIPTION_ANNOTATION: description or None}}})
    if quota is not None:
        await _replace_quota(client, name, definition)
    return "created" if is_new else "unchanged" if description is None and quota is None else "updated"


async def _copy_to(client: Client, manifest: Json, namespace: str) -> None:
    source = manifest["metadata"]
    labels = (source.get("labels") or {}) | {QUOTA_LABEL: source["name"]}
    metadata = {"name": source["name"], "labels": labels, "annotations": source.get("annotations") or {}}
    copy = {"apiVersion": "v1", "kind": QUOTAS.kind, "metadata": metadata, "spec": manifest.get("spec") or {}}
    await client.apply(QUOTAS.path(namespace, source["name"]), copy)


async def _define(client: Client, manifest: Json) -> list[str]:
    """Store a quota's definition, and return the namespaces that have a copy of it."""
    name = manifest["metadata"]["name"]
    namespace = {"apiVersion": "v1", "kind": NAMESPACES.kind, "metadata": {"name": DEFINITIONS}}
    if not await client.find(NAMESPACES.path(name=DEFINITIONS)):
        await client.apply(NAMESPACES.path(name=DEFINITIONS), namespace)
    await _copy_to(client, manifest, DEFINITIONS)
    query = {"labelSelector": f"{QUOTA_LABEL}={name}", "fieldSelector": f"metadata.name={name}"}
    copies = await client.items(QUOTAS.path(), query)
    return sorted({each["metadata"]["namespace"] for each in copies} - {DEFINITIONS})


async def _definition(client: Client, name: str) -> Json:
    defined = {each["metadata"]["name"]: each for each in await client.items(QUOTAS.path(DEFINITIONS))}
    if name not in defined:
        hint = suggestion(name, defined) or "; define it with `stowage quota apply FILE`"
        raise NotFound(f"there is no quota {name}{hint}")
    return defined[name]


async def _replace_quota(client: Client, namespace: str, definition: Json | None) -> None:
    """Add the new copy before deleting the old, so that a limit always applies. Other people's quotas stay."""
    if definition:
        await _copy_to(client, definition, namespace)
    for old in await client.items(QUOTAS.path(namespace), {"labelSelector": QUOTA_LABEL}):
        if not definition or old["metadata"]["name"] != definition["metadata"]["name"]:
            await client.delete(QUOTAS.path(namespace, old["metadata"]["name"]), uid=old["metadata"]["uid"])
