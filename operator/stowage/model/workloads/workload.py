"""Reads a Service or a Job, and the Deployment through which users promote, pause or fail its rollout."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from stowage.api import names
from stowage.api.base import InvalidSpec
from stowage.api.names import Json
from stowage.model.times import parse_time
from stowage.model.workloads.settings import Dependency, Schedule, Settings
from stowage.model.workloads.slots import SlotId, decode_slots
from stowage.model.workloads.spec import Group, Spec, digest_of
from stowage.model.workloads.translate import Translation, translate


class Results(NamedTuple):
    """The finished slots of a group that runs to completion. A per-node slot is given by its `node_token`."""

    run: str
    completed: frozenset[SlotId] = frozenset()
    failed: frozenset[SlotId] = frozenset()


@dataclass(frozen=True)
class Workload:
    kind: str
    namespace: str
    name: str
    uid: str
    generation: int
    created: float
    deleting: bool
    annotations: Mapping[str, str]  # Those under stowage.dev.
    spec: Spec | None  # None when it is invalid.
    counts: Mapping[str, int]
    stop: bool
    problem: str
    warnings: tuple[str, ...]
    status: Json = field(compare=False)
    depends_on: tuple[Dependency, ...] = ()
    schedule: Schedule | None = None
    auto_rebalance: bool = False
    ttl_after_finished: float | None = None
    sticky_disks: bool = False  # Whether the installation has them.
    scale: int | None = None  # What the scale subresource answers: spec.replicas, also while the spec is invalid.

    def keeps_disks_of(self, group: Group) -> bool:
        return self.sticky_disks and bool(group.disk and group.disk.sticky)

    @property
    def settings(self) -> Settings:
        return Settings(self.counts, self.stop, self.schedule, self.auto_rebalance)

    @property
    def rebalance_asked(self) -> str:
        """The token of a rebalance that someone has asked for, until the status shows that it is done."""
        token = self.annotations.get(names.REBALANCE_ANNOTATION, "")
        return "" if token == self.status.get("rebalanced") else token

    @property
    def selector(self) -> dict[str, str]:
        return {names.WORKLOAD_LABEL: self.name, names.KIND_LABEL: self.kind}

    @property
    def owner_reference(self) -> Json:
        return {
            "apiVersion": names.API_VERSION,
            "kind": self.kind,
            "name": self.name,
            "uid": self.uid,
            "controller": True,
            "blockOwnerDeletion": True,
        }

    def version_name(self, version: int) -> str:
        """Return the name of a version's ControllerRevision, which is also that of its Deployment."""
        return f"{self.name}-{digest_of(self.uid, 5)}-v{version}"

    def results(self, group: str, run: str) -> Results:
        for status in self.status.get("groups") or ():
            for progress in (status.get("progress") or {}, *(status.get("overlapping") or ())):
                if status.get("name") == group and progress.get("run") == run:
                    return Results(run, decode_slots(progress.get("completed")), decode_slots(progress.get("failed")))
        return Results(run)


def read_workload(document: Json, previous: Workload | None = None) -> Workload:
    """Read a Service or a Job. The parsed spec of `previous` is reused if only the status has changed."""
    metadata = document["metadata"]
    namespace, name = metadata.get("namespace", "default"), metadata["name"]
    uid, generation = metadata.get("uid") or f"{document['kind']}/{namespace}/{name}", metadata.get("generation", 0)
    parsed: Json
    if previous and generation and (previous.uid, previous.generation) == (uid, generation):
        parsed = {key: getattr(previous, key) for key in (*Translation._fields, "problem")}
    else:
        try:
            parsed = translate(document["kind"], name, document.get("spec"))._asdict() | {"problem": ""}
        except InvalidSpec as error:
            # Whatever else is wrong with it, a workload can be stopped.
            stop = isinstance(spec := document.get("spec"), dict) and spec.get("stop") is True
            parsed = {"spec": None, "counts": {}, "stop": stop, "warnings": (), "problem": str(error)}
    return Workload(
        kind=document["kind"],
        namespace=namespace,
        name=name,
        uid=uid,
        generation=generation,
        created=parse_time(metadata.get("creationTimestamp")) or 0.0,
        deleting="deletionTimestamp" in metadata,
        annotations={k: v for k, v in (metadata.get("annotations") or {}).items() if k.startswith(f"{names.GROUP}/")},
        status=document.get("status") or {},
        scale=_scale(document),
        **parsed,
    )


def _scale(document: Json) -> int | None:
    """Return `spec.replicas`. A Service's defaults to 1 in every mode, and a Job's has no default."""
    replicas = spec.get("replicas") if isinstance(spec := document.get("spec"), dict) else None
    if isinstance(replicas, int):
        return replicas
    return 1 if document["kind"] == "Service" else None


@dataclass(frozen=True)
class Deployment:
    """A Deployment object. The rollout's state is on the revision, so deleting this loses none of it."""

    namespace: str
    name: str
    uid: str
    owner: str
    version: int
    paused: bool = False
    promote: bool = False
    fail: bool = False
    approved_step: int = 0
    status: Json = field(default_factory=dict, compare=False)


def read_deployment(document: Json) -> Deployment:
    metadata, spec = document["metadata"], document["spec"]
    return Deployment(
        namespace=metadata.get("namespace", "default"),
        name=metadata["name"],
        uid=metadata.get("uid", ""),
        owner=spec["workload"]["uid"],
        version=spec["version"],
        paused=spec.get("paused", False),
        approved_step=spec.get("approvedStep") or 0,
        promote=spec.get("promote", False),
        fail=spec.get("fail", False),
        status=document.get("status") or {},
    )
