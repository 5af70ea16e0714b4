"""Laying a file over a cluster, and looking ahead to what the operator would do. Nothing here reads or writes."""

from collections import Counter
from dataclasses import dataclass, field

from stowage.api.names import Json
from stowage.api.units import format_quantity
from stowage.cli.common import reference_of
from stowage.cli.concealing import conceal_like, digests_in
from stowage.cli.diffing import Difference, differences
from stowage.cli.merging import in_order, is_workload, merged, patch_for
from stowage.cli.survey import Survey, put
from stowage.cluster.snapshot import Snapshot
from stowage.cluster.store import is_read
from stowage.errors import StowageError
from stowage.importers.load import CLUSTER_SCOPED
from stowage.model.limits import read_quota
from stowage.model.workloads.workload import Workload
from stowage.whatif.preview import Preview, assume_complete, assume_history, preview, wait_of


@dataclass
class Change:
    """What applying does to one object."""

    before: Json | None
    after: Json
    known: bool = True  # False when the stored object cannot be seen.
    preview: Preview | None = None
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
    """Without an API server. A merge leaves the generation alone, which would pass for an unchanged spec."""
    after = merged(stored, patch_for(manifest, stored))
    after["metadata"] = after["metadata"] | {"generation": after["metadata"].get("generation", 0) + 1}
    return Change(stored, after)


def changes_offline(survey: Survey, manifests: list[Json]) -> list[Change]:
    stored = {_key(document): document for document in survey.documents}
    has_namespaces = any(document["kind"] == "Namespace" for document in survey.documents)
    digests = digests_in(survey.documents)
    changes = []
    for manifest in in_order(manifests):
        if manifest["kind"] not in CLUSTER_SCOPED and not manifest["metadata"].get("namespace"):
            manifest = manifest | {"metadata": manifest["metadata"] | {"namespace": survey.namespace}}
        before = stored.get(_key(manifest))
        change = Change(before, conceal_like(applied_to(manifest, before).after, before, digests))
        change.known = before is not None or (is_read(manifest) and (has_namespaces or manifest["kind"] != "Namespace"))
        changes.append(change)
    return changes


def _key(document: Json) -> tuple[str, ...]:
    kind, metadata = document["kind"], document["metadata"]
    namespace = "" if kind in CLUSTER_SCOPED else metadata.get("namespace") or "default"
    return document["apiVersion"].rpartition("/")[0], kind, namespace, metadata["name"]


def lay_over(snapshot: Snapshot, changes: list[Change]) -> list[str]:
    """Returns warnings."""
    warnings = []
    for change in changes:
        document = change.after
        if not change.known or not is_read(document):
            continue
        if is_workload(document) and change.before:
            if "deletionTimestamp" in change.before["metadata"]:
                raise StowageError(f"{reference_of(document)} is being deleted; try again once it is gone")
            if (running := workload_in(snapshot, document)) and not assume_history(snapshot, running):
                what = "is not settled, and its versions (ControllerRevisions) are missing"
                warnings.append(f"{reference_of(document)} {what}, so the plan is a guess")
        put(snapshot, document, "the file")
        if document["kind"] == "ResourceQuota" and change.action != "none":
            snapshot.put(_counted(snapshot, document))
    return warnings


def _counted(snapshot: Snapshot, document: Json) -> Json:
    """A quota with the status that Kubernetes is about to give it."""
    quota, used = read_quota(document | {"status": {}}), Counter[str]()
    for pod in snapshot.pods.in_namespace(document["metadata"]["namespace"]):
        if not pod.finished:
            used.update(quota.charges(pod.shape))
    return document | {"status": {"used": {key: format_quantity(key, amount) for key, amount in used.items()}}}


def workload_in(snapshot: Snapshot, document: Json) -> Workload | None:
    return snapshot.workload(document["kind"], document["metadata"]["namespace"], document["metadata"]["name"])


def look_ahead(snapshot: Snapshot, changes: list[Change], now: float, to_the_end: bool) -> None:
    """Each workload sees the cluster as those before it leave it. One that waits for others goes after them."""
    left = [(c, workload) for c in changes if is_workload(c.after) and (workload := workload_in(snapshot, c.after))]
    awaited = {(workload.namespace, *dependency) for _, workload in left for dependency in workload.depends_on}
    while left:
        turn = next((at for at, (_, workload) in enumerate(left) if not wait_of(snapshot, workload, now)), 0)
        change, workload = left.pop(turn)
        change.preview = preview(snapshot, workload, now, to_the_end=to_the_end)
        if problem := change.preview.first.problem:
            raise StowageError(f"{reference_of(change.after)} is not valid: {problem}")
        if (workload.namespace, workload.kind, workload.name, "Complete") in awaited and not change.preview.blocked:
            assume_complete(snapshot, snapshot.workloads[workload.uid])
