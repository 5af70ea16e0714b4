"""Reads and writes versions as ControllerRevisions. Each holds a spec, and its rollout's state in an annotation."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import orjson
from pydantic import TypeAdapter, with_config

from stowage.api import names
from stowage.api.base import InvalidSpec
from stowage.api.names import Json
from stowage.model import stored_keys
from stowage.model.times import parse_time
from stowage.model.workloads.analysis import AnalysisState, Series
from stowage.model.workloads.settings import Settings
from stowage.model.workloads.spec import Spec
from stowage.model.workloads.translate import translate
from stowage.model.workloads.workload import Workload

ACTIVE_STATES = ("running", "paused")


class StepState(NamedTuple):
    number: int = 1
    holding_since: float = 0.0  # 0 until the step's canaries are healthy.


@with_config(stored_keys.stored_under(stored_keys.ROLLOUT))
@dataclass(frozen=True)
class Rollout:
    state: str = "running"  # Or paused, successful, failed, cancelled; none for work that runs to completion.
    message: str = ""  # Why it ended.
    stable: bool = False
    started: float = 0.0
    canary_groups: tuple[str, ...] = ()
    promoted: bool = True
    paused_by_user: bool = False
    failed_by_user: bool = False
    revert: bool = False  # It failed, and a revert must follow.
    pauses: tuple[tuple[float, float], ...] = ()  # The start and end of each. The end is 0 while it lasts.
    # Per group.
    most_placed: Mapping[str, int] = field(default_factory=dict)  # The most slots that have had a node.
    progress_at: Mapping[str, float] = field(default_factory=dict)  # When it last made progress, if that is timed.
    failures: Mapping[str, str] = field(default_factory=dict)  # The slots that failed, from `encode_slots`.
    healthy_slots: Mapping[str, str] = field(default_factory=dict)  # Those whose new pod has been healthy.
    settings: Settings | None = None  # As last applied. They are kept here because a revision's data is immutable.
    steps: Mapping[str, StepState] = field(default_factory=dict)  # Per group.
    approved_step: int = 0
    analysis: Mapping[str, AnalysisState] = field(default_factory=dict)  # Per group that is judged.
    zones: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # Per attribute: the values reached, in order.
    zone_slots: Mapping[str, str] = field(default_factory=dict)  # Per group: its slots in those zones.
    series: Series = field(default_factory=dict)

    @property
    def active(self) -> bool:
        return self.state in ACTIVE_STATES

    @property
    def abandoned(self) -> bool:
        """Whether it failed, and its pods have not turned healthy since."""
        return self.state == "failed" and not self.stable

    def promotes(self, group: str) -> bool:
        return self.promoted or group not in self.canary_groups

    def open_zones(self, attribute: str) -> tuple[str, ...]:
        """Return the only values of the attribute that the version may reach now. Empty means all."""
        return self.zones.get(attribute, ()) if self.active else ()

    @property
    def stage(self) -> tuple[object, ...]:
        """All that the pods' roles depend on."""
        steps = {group: state.number for group, state in self.steps.items()}
        return self.promoted, self.abandoned, bool(self.analysis), steps, self.zones if self.active else {}

    def ended(self, **changes: Any) -> "Rollout":
        """Return a copy with these changes, and without the fields that only a rollout in progress needs."""
        return replace(self, pauses=(), progress_at={}, healthy_slots={}, zone_slots={}, **changes)

    def encode(self) -> str:
        stored = _ROLLOUT.dump_python(self)
        stored = {key: value for key, value in stored.items() if value or key not in stored_keys.OPTIONAL_IN_ROLLOUT}
        return orjson.dumps(stored, default=list, option=orjson.OPT_SORT_KEYS).decode()


_ROLLOUT = TypeAdapter(Rollout)


class Revert(NamedTuple):
    of: int  # The version that failed.
    to: int  # The stable version that is run again.
    failed_spec: Spec  # While the workload's spec is this one, the revert runs in its place.
    cause: str


@dataclass(frozen=True)
class Revision:
    number: int
    spec: Spec
    counts: Mapping[str, int]  # Each group's count when the revision was created.
    rollout: Rollout
    revert: Revert | None = None
    # The metadata of the stored object.
    owner: str = field(default="", compare=False)
    uid: str = field(default="", compare=False)
    resource_version: str = field(default="", compare=False)
    created: float = field(default=0.0, compare=False)

    @property
    def settings(self) -> Settings:
        return self.rollout.settings or Settings(self.counts)


def read_revision(document: Json, workloads: Mapping[str, Workload] | None = None) -> Revision | None:
    """Read a ControllerRevision. Return None if it is another controller's, or malformed.

    If its owner is among `workloads`, by UID, and has the same spec, that is not parsed a second time.
    """
    metadata = document["metadata"]
    owners = metadata.get("ownerReferences") or ()
    owner = next((ref for ref in owners if ref["apiVersion"].startswith(f"{names.GROUP}/")), None)
    if owner is None:
        return None
    try:
        data = document["data"]
        revert = None
        if stored := data.get("revert"):
            failed_spec = translate(owner["kind"], owner["name"], stored["spec"]).spec
            revert = Revert(stored["of"], stored["to"], failed_spec, stored["cause"])
        spec = workload.spec if (workload := (workloads or {}).get(owner["uid"])) else None
        if spec is None or spec.source != data["spec"]:
            spec = translate(owner["kind"], owner["name"], data["spec"]).spec
        return Revision(
            number=document["revision"],
            spec=spec,
            counts=data["counts"],
            rollout=_ROLLOUT.validate_json((metadata.get("annotations") or {}).get(names.ROLLOUT_ANNOTATION, "{}")),
            revert=revert,
            owner=owner["uid"],
            uid=metadata.get("uid", ""),
            resource_version=metadata.get("resourceVersion", ""),
            created=parse_time(metadata.get("creationTimestamp")) or 0.0,
        )
    except (InvalidSpec, KeyError, TypeError, ValueError, AttributeError):
        return None


def revision_manifest(workload: Workload, revision: Revision) -> Json:
    data: Json = {"spec": revision.spec.source, "counts": dict(revision.counts)}
    if revert := revision.revert:
        data["revert"] = {"of": revert.of, "to": revert.to, "spec": revert.failed_spec.source, "cause": revert.cause}
    return {
        "apiVersion": "apps/v1",
        "kind": "ControllerRevision",
        "metadata": {
            "name": workload.version_name(revision.number),
            "namespace": workload.namespace,
            "labels": workload.selector | {names.VERSION_LABEL: str(revision.number)},
            "annotations": {names.ROLLOUT_ANNOTATION: revision.rollout.encode()},
            "ownerReferences": [workload.owner_reference],
        },
        "revision": revision.number,
        "data": data,
    }
