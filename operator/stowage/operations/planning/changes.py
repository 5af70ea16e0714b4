"""Works out what a file changes, and puts the changed objects into a snapshot. Nothing here reads or writes."""

from collections import Counter
from dataclasses import dataclass, field

from stowage.api.names import Json
from stowage.api.units import format_quantity
from stowage.cluster.snapshot import Snapshot
from stowage.cluster.store import is_read
from stowage.importers.load import CLUSTER_SCOPED
from stowage.model.limits import read_quota
from stowage.model.workloads.workload import Workload
from stowage.operations.errors import Refused
from stowage.operations.lookup import reference_of
from stowage.operations.manifests.diff import Difference, differences
from stowage.operations.manifests.merging import in_order, is_workload, merged, patch_for
from stowage.operations.manifests.redaction import digests_in, redact_like
from stowage.operations.planning.cluster_state import ClusterState, put_unvalidated
from stowage.whatif.preview import Preview, assume_history


@dataclass
class Change:
    """Holds what applying a manifest does to one object."""

    before: Json | None
    after: Json
    known: bool = True  # False when the stored object cannot be seen.
    preview: Preview | None = None
    reasons: list[str] = field(default_factory=list)
    differences: list[Difference] = field(init=False)

    def __post_init__(self) -> None:
        self.differences = differences(self.before, self.after) if self.before else []

    @property
    def action(self) -> str:
        if not self.known:
            return "unknown"
        return "create" if self.before is None else "update" if self.differences else "none"

    @property
    def has_effect(self) -> bool:
        moves = self.preview is not None and bool(self.preview.place or self.preview.stop or self.preview.preempt)
        return moves or self.action in ("create", "update")


def applied_to(manifest: Json, stored: Json | None) -> Change:
    """Merge a manifest as the API server would. The generation is raised, or the spec would pass for unchanged."""
    after = merged(stored, patch_for(manifest, stored))
    after["metadata"] = after["metadata"] | {"generation": after["metadata"].get("generation", 0) + 1}
    return Change(stored, after)


def changes_offline(state: ClusterState, manifests: list[Json]) -> list[Change]:
    stored = {_key(document): document for document in state.documents}
    has_namespaces = any(document["kind"] == "Namespace" for document in state.documents)
    digests = digests_in(state.documents)
    changes = []
    for manifest in in_order(manifests):
        if manifest["kind"] not in CLUSTER_SCOPED and not manifest["metadata"].get("namespace"):
            manifest = manifest | {"metadata": manifest["metadata"] | {"namespace": state.namespace}}
        before = stored.get(_key(manifest))
        change = Change(before, redact_like(applied_to(manifest, before).after, before, digests))
        change.known = before is not None or (is_read(manifest) and (has_namespaces or manifest["kind"] != "Namespace"))
        changes.append(change)
    return changes


def _key(document: Json) -> tuple[str, ...]:
    kind, metadata = document["kind"], document["metadata"]
    namespace = "" if kind in CLUSTER_SCOPED else metadata.get("namespace") or "default"
    return document["apiVersion"].rpartition("/")[0], kind, namespace, metadata["name"]


def overlay(snapshot: Snapshot, changes: list[Change]) -> list[str]:
    """Put the changed objects into the snapshot, and return warnings."""
    warnings = []
    for change in changes:
        document = change.after
        if not change.known or not is_read(document):
            continue
        if is_workload(document) and change.before:
            if "deletionTimestamp" in change.before["metadata"]:
                raise Refused(f"{reference_of(document)} is being deleted; try again once it is gone")
            if (running := workload_in(snapshot, document)) and not assume_history(snapshot, running):
                what = "is not settled, and its versions (ControllerRevisions) are missing"
                warnings.append(f"{reference_of(document)} {what}, so the plan is a guess")
        put_unvalidated(snapshot, document, "the file")
        if document["kind"] == "ResourceQuota" and change.action != "none":
            snapshot.put(_with_usage(snapshot, document))
    return warnings


def _with_usage(snapshot: Snapshot, document: Json) -> Json:
    """Return the quota with the status that Kubernetes is about to give it."""
    quota, used = read_quota(document | {"status": {}}), Counter[str]()
    for pod in snapshot.pods.in_namespace(document["metadata"]["namespace"]):
        if not pod.finished:
            used.update(quota.charges(pod.shape))
    return document | {"status": {"used": {key: format_quantity(key, amount) for key, amount in used.items()}}}


def workload_in(snapshot: Snapshot, document: Json) -> Workload | None:
    return snapshot.workload(document["kind"], document["metadata"]["namespace"], document["metadata"]["name"])
