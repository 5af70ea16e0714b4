"""Applying objects of any kind, interchangeably with `kubectl apply`."""

import asyncio
import time
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

from stowage.api import names
from stowage.api.base import suggestion
from stowage.api.names import Json
from stowage.cli.common import NOT_INSTALLED
from stowage.cli.merging import content_of, in_order, is_workload, label_of, patch_for
from stowage.cli.text import say
from stowage.errors import StowageError
from stowage.kube.client import FIELD_MANAGER, MERGE_PATCH, ApiError, Client
from stowage.kube.resources import Resource
from stowage.model.redaction import confidential_values, without_values

Action = Literal["created", "configured", "unchanged"]

_TURN_SECONDS = 3.0


class Applied(NamedTuple):
    document: Json  # As the server stored it.
    action: Action
    before: Json | None

    def __str__(self) -> str:
        return f"{label_of(self.document)} {self.action}"


class UnknownKind(StowageError):
    """The cluster does not serve it."""


class PlanExecutor:
    """An object that names no namespace goes into `client.namespace`."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._served: dict[str, dict[str, Resource]] = {}

    async def resource_of(self, manifest: Json) -> Resource:
        version, kind = manifest["apiVersion"], manifest["kind"]
        if kind not in self._served.get(version, {}):
            self._served[version] = await self._discover(version)
        served = self._served[version]
        if kind in served:
            return served[kind]
        if version == names.API_VERSION and not served:
            raise StowageError(NOT_INSTALLED)
        raise UnknownKind(f"{label_of(manifest)}: this cluster has no {kind} in {version}{suggestion(kind, served)}")

    async def _discover(self, version: str) -> dict[str, Resource]:
        parts = version.split("/")
        if len(parts) > 2 or not all(names.is_dns_label(label) for part in parts for label in part.split(".")):
            return {}
        found = await self._client.find("/api/v1" if version == "v1" else f"/apis/{version}") or {}
        return {
            each["kind"]: Resource(version, each["kind"], each["name"], each["namespaced"])
            for each in found.get("resources", ())
            if "/" not in each["name"]
        }

    async def locate(self, manifest: Json) -> tuple[Resource, Json]:
        """Its resource, and the manifest with the namespace that it will have."""
        resource = await self.resource_of(manifest)
        metadata = {key: value for key, value in manifest["metadata"].items() if key != "namespace"}
        if resource.namespaced:
            metadata["namespace"] = manifest["metadata"].get("namespace") or self._client.namespace
        return resource, manifest | {"metadata": metadata}

    async def path_of(self, manifest: Json) -> str:
        resource, manifest = await self.locate(manifest)
        return resource.path(manifest["metadata"].get("namespace", ""), manifest["metadata"]["name"])

    async def apply(self, manifest: Json, *, dry_run: bool = False) -> Applied:
        resource, manifest = await self.locate(manifest)
        path = await self.path_of(manifest)
        stored = None
        try:
            stored = await self._client.find(path)
            patch = patch_for(manifest, stored)
            if stored is None:
                collection = resource.path(manifest["metadata"].get("namespace", ""))
                return Applied(await self._client.create(collection, patch, dry_run=dry_run), "created", None)
            if "deletionTimestamp" in stored["metadata"]:
                raise StowageError(f"{label_of(manifest)} is being deleted; try again once it is gone")
            if not patch:
                return Applied(stored, "unchanged", stored)
            params = {"fieldManager": FIELD_MANAGER, "fieldValidation": "Strict"} | (
                {"dryRun": "All"} if dry_run else {}
            )
            after = await self._client.call("PATCH", path, patch, params=params, content_type=MERGE_PATCH)
        except ApiError as error:
            cause = without_values(
                _cause(error, manifest), confidential_values(manifest) | confidential_values(stored or {})
            )
            raise ApiError(error.code, f"{label_of(manifest)}: {cause}", status=error.status) from error
        return Applied(after, "unchanged" if content_of(after) == content_of(stored) else "configured", stored)

    async def rehearse(self, manifest: Json, others: Iterable[Json]) -> Applied | None:
        """A dry run. None when it needs a namespace or a kind that one of the others has yet to bring."""
        coming = {(other["kind"], other["metadata"]["name"]) for other in others}
        try:
            return await self.apply(manifest, dry_run=True)
        except UnknownKind:
            if not any(kind == "CustomResourceDefinition" for kind, _ in coming):
                raise
        except ApiError as error:
            namespace = manifest["metadata"].get("namespace") or self._client.namespace
            if error.code != 404 or ("Namespace", namespace) not in coming:
                raise
        return None


async def apply_all(
    client: Client, manifests: Iterable[Json], report: Callable[[Applied], None] = say
) -> list[Applied]:
    """Each is tried in a dry run before any is written, so that a bad one leaves the cluster as it was."""
    applier, ordered = PlanExecutor(client), in_order(manifests)
    if len(ordered) > 1:
        for manifest in ordered:
            await applier.rehearse(manifest, ordered)
    results: list[Applied] = []
    unseen: list[Json] = []
    answers = True
    for manifest in ordered:
        # The operator meets workloads in this order and after the NodeLabels, as `stowage plan` assumes.
        while answers and unseen and is_workload(manifest):
            answers = await _until_observed(client, await applier.path_of(unseen.pop()))
        results.append(applied := await applier.apply(manifest))
        report(applied)
        if applied.action != "unchanged" and (is_workload(manifest) or manifest["kind"] == "NodeLabel"):
            unseen.append(manifest)
    return results


async def _until_observed(client: Client, path: str) -> bool:
    deadline = time.monotonic() + _TURN_SECONDS
    while (document := await client.find(path)) and not is_observed(document):
        if time.monotonic() > deadline:
            return False
        await asyncio.sleep(0.05)
    return True


def is_observed(document: Json) -> bool:
    return bool((document.get("status") or {}).get("observedGeneration", 0) >= document["metadata"]["generation"])


def _cause(error: ApiError, manifest: Json) -> str:
    """The server quotes a patch that it cannot decode in full, secret values included."""
    message = str(error)
    if "Invalid value: " in message and '\\"' in message:
        return (
            message.rpartition('": ')[2] if "strict decoding" not in message else message[message.rindex("strict d") :]
        )
    if error.code == 404 and (error.status.get("details") or {}).get("kind") == "namespaces":
        return f"the namespace {manifest['metadata']['namespace']} does not exist"
    return message
