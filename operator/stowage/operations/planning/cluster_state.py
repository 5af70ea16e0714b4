"""Reads the objects that `evaluate` needs, from a cluster or from a snapshot file."""

import asyncio
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import orjson

from stowage.api import names
from stowage.api.names import Json
from stowage.cluster.snapshot import Snapshot
from stowage.cluster.store import is_read
from stowage.importers.text import display_name, read_text
from stowage.importers.yaml_input import parse_documents, plain
from stowage.kube.resources import LEASES, NODES, PODS, REVISIONS, SNAPSHOT_KINDS, Resource
from stowage.model.scheduler_config import SchedulerConfig, decode_scheduler_config
from stowage.model.times import format_time, parse_time
from stowage.operations.connection import require_crds
from stowage.operations.errors import Forbidden, InvalidInput
from stowage.operations.manifests.redaction import annotations_of, redact_all

if TYPE_CHECKING:
    from stowage.kube.client import Client

MAX_SNAPSHOT_BYTES = 512 << 20
_TAKEN_AT = "stowage.dev/taken-at"
_NAMESPACE = "stowage.dev/namespace"
_MALFORMED = (KeyError, TypeError, ValueError, AttributeError, IndexError, OverflowError)


@dataclass
class ClusterState:
    documents: list[Json]
    now: float
    namespace: str  # The default for objects that name none.
    source: str = "the cluster"
    warnings: list[str] = field(default_factory=list)

    def to_list(self) -> Json:
        annotations = {_TAKEN_AT: format_time(self.now), _NAMESPACE: self.namespace}
        return {"apiVersion": "v1", "kind": "List", "metadata": {"annotations": annotations}, "items": self.documents}

    def snapshot(self) -> Snapshot:
        snapshot = Snapshot(scheduler_config=self.scheduler_config())
        for document in filter(is_read, self.documents):
            put_unvalidated(snapshot, document, self.source)
        return snapshot

    def scheduler_config(self) -> SchedulerConfig:
        leases = [each for each in self.documents if each["kind"] == "Lease"]
        leases = [each for each in leases if names.CONFIG_ANNOTATION in annotations_of(each)]
        if not leases:
            return SchedulerConfig()
        latest = max(leases, key=lambda lease: str((lease.get("spec") or {}).get("renewTime")))
        try:
            return decode_scheduler_config(annotations_of(latest)[names.CONFIG_ANNOTATION])
        except ValueError:
            self.warnings.append("the operator's settings cannot be read from its Lease, so the defaults are assumed")
            return SchedulerConfig()


def put_unvalidated(snapshot: Snapshot, document: Json, source: str) -> None:
    """Add an object that no API server has validated, naming it in the error if it is malformed."""
    try:
        snapshot.put(document)
    except _MALFORMED as error:
        cause = f"the field {error} is missing" if isinstance(error, KeyError) else f"a field is malformed ({error})"
        raise InvalidInput(f"{source}: {document['kind']} {document['metadata']['name']}: {cause}") from None


async def read_cluster(client: "Client", namespaces: Iterable[str] = ()) -> ClusterState:
    """List the objects. A kind that may not be listed everywhere is listed in `namespaces`, or else left out."""
    await require_crds(client)
    wanted = sorted({*namespaces} or {client.namespace})
    listings = await asyncio.gather(*(_list(client, kind, wanted) for kind in (*SNAPSHOT_KINDS, LEASES)))
    state = ClusterState([item for items, _ in listings for item in items], time.time(), client.namespace)
    reach = dict(zip(SNAPSHOT_KINDS, (reached for _, reached in listings), strict=False))
    if reach[NODES] == "none":
        raise Forbidden("you may not list nodes, and without them nothing can be said about placement")
    if unread := [kind.plural for kind in SNAPSHOT_KINDS if reach[kind] == "none"]:
        state.warnings.append(f"you may not list {', '.join(unread)}; the operator may decide otherwise")
    if reach[PODS] == "some":
        state.warnings.append(f"you may list pods only in {', '.join(wanted)}, so nodes may be fuller than they seem")
    return state


async def _list(client: "Client", kind: Resource, namespaces: list[str]) -> tuple[list[Json], str]:
    """Return the objects that the user may list, and whether that is `all`, `some` or `none` of them."""
    from stowage.operations.api_errors import ignoring

    selector = {REVISIONS: names.WORKLOAD_LABEL, LEASES: f"{names.LEASE_LABEL}=leader"}.get(kind, "")
    for reach, scopes in (("all", [""]), *([("some", namespaces)] if kind.namespaced else [])):
        with ignoring(403):
            pages = [await client.items(kind.path(scope), {"labelSelector": selector}) for scope in scopes]
            return [item for page in pages for item in page], reach
    return [], "none"


def read_snapshot_file(path: Path) -> ClusterState:
    name = display_name(path)
    roots = _parse(read_text(path, MAX_SNAPSHOT_BYTES), name)
    if not roots:
        raise InvalidInput(f"{name} is empty; `stowage snapshot` prints a snapshot")
    documents = [_checked(item, position, name) for position, item in enumerate(_items(roots), start=1)]
    annotations = annotations_of(roots[0]) if isinstance(roots[0], dict) else {}
    try:
        now = parse_time(annotations.get(_TAKEN_AT)) or time.time()
    except _MALFORMED:
        raise InvalidInput(f"{name}: the annotation {_TAKEN_AT} is not a time") from None
    return ClusterState(documents, now, str(annotations.get(_NAMESPACE) or "default"), name)


def _parse(text: str, name: str) -> list[Any]:
    try:
        return [orjson.loads(text)]
    except orjson.JSONDecodeError:
        return [plain(document) for document in parse_documents(text, name, headroom=len(text))]


def _items(roots: list[Any]) -> Iterator[Any]:
    """Flatten lists into objects. The API server's own lists leave the kind out of their items, so it is added."""
    for root in roots:
        if isinstance(root, dict) and str(root.get("kind")).endswith("List") and "items" in root:
            kind, items = root["kind"].removesuffix("List"), root["items"] or []
            implied = {"apiVersion": root.get("apiVersion"), "kind": kind} if kind else {}
            for item in items if isinstance(items, list) else [items]:
                yield implied | item if isinstance(item, dict) else item
        else:
            yield from root if isinstance(root, list) else [root]


def _checked(item: Any, position: int, name: str) -> Json:
    metadata = item.get("metadata") if isinstance(item, dict) else None
    if not isinstance(metadata, dict) or not all(
        text and isinstance(text, str) for text in (item.get("apiVersion"), item.get("kind"), metadata.get("name"))
    ):
        raise InvalidInput(
            f"{name} is not a snapshot: item {position} is not a Kubernetes object with apiVersion, kind and "
            "metadata.name; `stowage snapshot` prints one"
        )
    where = f"{name}: {item['kind']} {metadata['name']}"
    for key in ("labels", "annotations"):
        values = metadata.get(key) or {}
        if not isinstance(values, dict) or not all(isinstance(value, str) for value in values.values()):
            raise InvalidInput(f"{where}: metadata.{key} must map names to text; put numbers and booleans in quotes")
    for key in ("namespace", "uid"):
        if not isinstance(metadata.get(key, ""), str):
            raise InvalidInput(f"{where}: metadata.{key} must be text")
    for key in ("spec", "status"):
        if not isinstance(item.get(key) or {}, dict):
            raise InvalidInput(f"{where}: {key} must be a mapping")
    conditions = (item.get("status") or {}).get("conditions") if item["kind"] in ("Node", "Pod") else None
    for condition in conditions if isinstance(conditions, list) else ():
        if not isinstance(condition, dict) or condition.get("status") not in ("True", "False", "Unknown"):
            raise InvalidInput(f'{where}: the status of a condition must be "True", "False" or "Unknown", in quotes')
    # Some tools write 2 as 2.0, which Kubernetes takes and Stowage's strict models do not.
    document: Json = item if item["kind"] in ("Node", "Pod") else plain(item)
    return document


async def take_snapshot(client: "Client") -> ClusterState:
    """Read the cluster, with the values that may hold a password redacted."""
    state = await read_cluster(client)
    return replace(state, documents=redact_all(state.documents))
