"""Reads Kubernetes manifests. Stowage's own kinds are validated, and the others pass through."""

from collections.abc import Iterator
from typing import Any

from stowage.api import names
from stowage.api.base import Model, suggestion, validate
from stowage.api.deployment import DeploymentSpec
from stowage.api.names import Json
from stowage.api.node_label import NodeLabelSpec
from stowage.api.workloads import JobSpec, ServiceSpec
from stowage.importers.findings import Place
from stowage.importers.yaml_input import plain

_SPECS: dict[str, type[Model]] = {
    "Service": ServiceSpec,
    "Job": JobSpec,
    "NodeLabel": NodeLabelSpec,
    "Deployment": DeploymentSpec,
}
_FIELDS = ("apiVersion", "kind", "metadata", "spec", "status")
_METADATA_FIELDS = (
    "name", "generateName", "namespace", "labels", "annotations", "finalizers", "ownerReferences", "uid", "selfLink",
    "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds",
    "managedFields",
)  # fmt: skip


def is_manifest(document: Any) -> bool:
    if isinstance(document, list):
        return any(map(is_manifest, document))
    return isinstance(document, dict) and ("apiVersion" in document or "kind" in document)


def read_manifests(document: Any, file: str) -> Iterator[Json]:
    place = Place(file, getattr(document, "line", None))
    if isinstance(document, dict) and str(document.get("kind")).endswith("List") and "items" in document:
        document = document["items"] or []
    if isinstance(document, list):
        for item in document:
            yield from read_manifests(item, file)
        return
    if not isinstance(document, dict):
        raise place.error("a Kubernetes object must be a mapping with apiVersion, kind and metadata")
    manifest = plain(document)
    check_common_fields(manifest, place)
    if manifest["apiVersion"].partition("/")[0] == names.GROUP:
        manifest["spec"] = _without_nulls(manifest.get("spec") or {})
        check_object(manifest, Place(file, place.line, f"{manifest['kind']} {manifest['metadata']['name']}"))
    yield manifest


def check_object(manifest: Json, place: Place) -> None:
    """Refuse an object of Stowage's that the API server or the operator would refuse."""
    kind, metadata = manifest["kind"], manifest["metadata"]
    if manifest["apiVersion"] != names.API_VERSION:
        raise place.error(f"apiVersion: must be {names.API_VERSION}")
    if kind not in _SPECS:
        raise place.error(f"kind: {names.GROUP} has no {kind}{suggestion(kind, _SPECS)}")
    for prefix, mapping, known in (("", manifest, _FIELDS), ("metadata.", metadata, _METADATA_FIELDS)):
        for key in mapping:
            if key not in known:
                raise place.error(f"{prefix}{key}: unknown field{suggestion(key, known)}")
    if kind in ("Service", "Job") and not names.is_dns_label(metadata["name"]):
        raise place.error("metadata.name: must be at most 63 lower-case letters, digits and dashes")
    place.call(validate, _SPECS[kind], manifest["spec"])


def check_common_fields(manifest: Json, place: Place) -> None:
    metadata = manifest["metadata"] if isinstance(manifest.get("metadata"), dict) else {}
    required = {key: manifest.get(key) for key in ("apiVersion", "kind")} | {"metadata.name": metadata.get("name")}
    for path, value in required.items():
        if not value or not isinstance(value, str):
            raise place.error(f"{path}: {'must be text' if value else 'required'}")
    if not isinstance(metadata.get("namespace") or "", str):
        raise place.error("metadata.namespace: must be text")
    for field in ("labels", "annotations"):
        values = metadata.get(field) or {}
        if not isinstance(values, dict) or not all(isinstance(value, str | None) for value in values.values()):
            raise place.error(f"metadata.{field}: must map names to text; put numbers and booleans in quotes")


def _without_nulls(value: Any) -> Any:
    """Drop null fields as the API server does: everywhere but inside templates, which have no schema."""
    if isinstance(value, list):
        return [_without_nulls(item) for item in value]
    if not isinstance(value, dict):
        return value
    kept = ("template", "volumeClaimTemplates", "labels")
    return {key: item if key in kept else _without_nulls(item) for key, item in value.items() if item is not None}
