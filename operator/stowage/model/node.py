"""Reads Node objects and NodeLabels, and combines them into the node that the scheduler sees."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import orjson

from stowage.api import names
from stowage.api.base import InvalidSpec, validate
from stowage.api.names import Json
from stowage.api.node_label import Drain, NodeLabelSpec
from stowage.api.placement.attributes import LABEL, normal_architecture
from stowage.api.units import parse_duration
from stowage.model.requests import Resources, read_resources
from stowage.model.selectors import NODE_NAME, NOTHING, Labels, Selector, matches, read_selector
from stowage.model.shape import Taint
from stowage.model.times import parse_time

ZONE_LABEL = "topology.kubernetes.io/zone"
CONTROL_PLANE_LABEL = "node-role.kubernetes.io/control-plane"
INSTANCE_TYPE_LABEL = "node.kubernetes.io/instance-type"


class DrainPolicy(NamedTuple):
    allowed: float  # Seconds from the start to the deadline.
    ignore_system: bool


@dataclass(frozen=True)
class NodeLabel:
    name: str
    selector: Selector | None  # None: it covers the node of its name.
    labels: Labels  # They include datacenter, class, pool and role, under their stowage.dev keys.
    availability: str | None
    drain: DrainPolicy | None
    problem: str = ""
    generation: int = 0
    status: Json = field(default_factory=dict, compare=False)

    def covers(self, node: "NodeObject") -> bool:
        return node.name == self.name if self.selector is None else matches(self.selector, node.own_labels)


@dataclass(frozen=True)
class NodeObject:
    """The fields of a Node object that the scheduler uses. A heartbeat changes none of them."""

    name: str
    uid: str
    labels: Labels
    mirrored: Mapping[str, str | None]  # The keys that Stowage set, each with the value that it had before.
    facts: Labels  # The built-in attributes, such as node.ip.
    allocatable: Resources
    taints: tuple[Taint, ...]
    cordoned: bool
    readiness: str  # True, False, or Unknown when the kubelet does not report.
    down_since: float | None
    drain_started: float | None
    up_since: float = 0.0

    @property
    def own_labels(self) -> Labels:
        return {key: value for key, value in {**self.labels, **self.mirrored}.items() if value is not None}


@dataclass(frozen=True)
class Node:
    name: str
    uid: str
    labels: Labels  # The Node's labels once the NodeLabels are mirrored. Kubernetes' own rules use these.
    attributes: Labels  # Stowage's rules use these. They are under their canonical keys.
    allocatable: Resources
    taints: tuple[Taint, ...]
    cordoned: bool
    availability: str
    drain: DrainPolicy | None
    drain_started: float | None
    readiness: str
    down_since: float | None
    up_since: float = 0.0

    @property
    def ready(self) -> bool:
        return self.readiness == "True"

    @property
    def available(self) -> bool:
        return self.availability == "active" and not self.cordoned

    @property
    def simulated(self) -> bool:
        return self.labels.get(names.SIMULATED_LABEL) == "true"

    def attribute(self, key: str) -> str | None:
        value = self.attributes.get(key)
        if value is None and key.startswith("attr."):
            return self.attributes.get(LABEL + key, self.attributes.get(LABEL + key.removeprefix("attr.")))
        return value

    def label(self, key: str) -> str | None:
        return self.name if key == NODE_NAME else self.labels.get(key)

    def satisfies(self, selector: Selector) -> bool:
        return all(requirement.accepts(self.label(requirement.key)) for requirement in selector)

    def drain_deadline(self, now: float) -> float | None:
        return None if self.drain is None else (self.drain_started or now) + self.drain.allowed


def read_node(document: Json) -> NodeObject:
    metadata, spec, status = document["metadata"], document.get("spec") or {}, document.get("status") or {}
    annotations, info = metadata.get("annotations") or {}, status.get("nodeInfo") or {}
    ready: Json = next((c for c in status.get("conditions") or () if c["type"] == "Ready"), {})
    capacity = read_resources(status.get("capacity"))
    facts = {
        "node.id": metadata.get("uid"),
        "node.hostname": metadata["name"],
        "node.ip": next((a["address"] for a in status.get("addresses") or () if a["type"] == "InternalIP"), None),
        "node.platform.os": info.get("operatingSystem"),
        "node.platform.arch": normal_architecture(info.get("architecture") or ""),
        "attr.kernel.version": info.get("kernelVersion"),
        "attr.cpu.numcores": capacity.get("cpu", 0) // 1000,
        "attr.memory.totalbytes": capacity.get("memory"),
        "attr.driver.docker": "1",
    }
    since = parse_time(ready.get("lastTransitionTime") or metadata.get("creationTimestamp")) or 0.0
    return NodeObject(
        name=metadata["name"],
        uid=metadata.get("uid") or metadata["name"],
        labels=metadata.get("labels") or {},
        mirrored=_read_mirrored(annotations.get(names.MIRRORED_ANNOTATION)),
        facts={key: str(value) for key, value in facts.items() if value},
        allocatable=read_resources(status.get("allocatable")) or capacity,
        taints=tuple(Taint(t["key"], t.get("value", ""), t["effect"]) for t in spec.get("taints") or ()),
        cordoned=bool(spec.get("unschedulable") or metadata.get("deletionTimestamp")),
        readiness=ready.get("status", "Unknown"),
        down_since=None if ready.get("status") == "True" else since,
        up_since=since if ready.get("status") == "True" else 0.0,
        drain_started=parse_time(annotations.get(names.DRAIN_STARTED_ANNOTATION)),
    )


def _read_mirrored(text: str | None) -> dict[str, str | None]:
    try:
        return {key: None if value is None else str(value) for key, value in orjson.loads(text or "{}").items()}
    except (ValueError, AttributeError):
        return {}


def read_node_label(document: Json) -> NodeLabel:
    """Read a NodeLabel. An invalid label or field is reported and ignored, so that the rest, such as a pause, holds."""
    metadata, raw = document["metadata"], document.get("spec") or {}
    identity: Json = {"generation": metadata.get("generation", 0), "status": document.get("status") or {}}
    if problem := _problem_in(raw):
        if not isinstance(raw, dict) or _problem_in({"nodeSelector": raw.get("nodeSelector")}):
            return NodeLabel(metadata["name"], NOTHING, {}, None, None, problem, **identity)
        if isinstance(labels := raw.get("labels"), dict):
            raw = raw | {"labels": {k: v for k, v in labels.items() if not _problem_in({"labels": {k: v}})}}
        raw = {name: value for name, value in raw.items() if not _problem_in({name: value})}
    spec = validate(NodeLabelSpec, raw)
    fields = {
        names.DATACENTER_LABEL: spec.datacenter,
        names.CLASS_LABEL: spec.node_class,
        names.POOL_LABEL: spec.pool,
        names.ROLE_LABEL: spec.role,
    }
    return NodeLabel(
        name=metadata["name"],
        selector=None if spec.node_selector is None else read_selector(raw["nodeSelector"]),
        labels=spec.labels | {key: value for key, value in fields.items() if value is not None},
        availability=spec.availability,
        drain=_drain_policy(spec.drain) if spec.drain else None,
        problem=problem,
        **identity,
    )


def _problem_in(spec: Any) -> str:
    try:
        validate(NodeLabelSpec, spec)
    except InvalidSpec as error:
        return str(error)
    return ""


def _drain_policy(drain: Drain) -> DrainPolicy:
    return DrainPolicy(parse_duration(drain.deadline), drain.ignore_system_jobs)


def combine(node: NodeObject, node_labels: Iterable[NodeLabel]) -> Node:
    """Apply NodeLabels to a node. For each key, the one named after it wins, then the first by name, then the Node."""
    covering = sorted((n for n in node_labels if n.covers(node)), key=lambda n: (n.name != node.name, n.name))
    given: dict[str, str] = {}
    for node_label in reversed(covering):
        given |= node_label.labels
    own = node.own_labels
    meta = {**own, **given}
    availability = next((n.availability for n in covering if n.availability), "active")
    drain = next((n.drain for n in covering if n.drain), None)
    derived = {
        "node.role": meta.get(names.ROLE_LABEL) or ("manager" if CONTROL_PLANE_LABEL in own else "worker"),
        "node.datacenter": meta.get(names.DATACENTER_LABEL) or own.get(ZONE_LABEL) or "dc1",
        "node.class": meta.get(names.CLASS_LABEL, ""),
        "node.pool": meta.get(names.POOL_LABEL) or "default",
    }
    if INSTANCE_TYPE_LABEL in own:
        derived["attr.platform.aws.instance-type"] = own[INSTANCE_TYPE_LABEL]
    legal = {key: value for key, value in given.items() if names.is_label_key(key) and names.is_label_value(value)}
    return Node(
        name=node.name,
        uid=node.uid,
        labels={**own, **legal},
        attributes={**node.facts, **derived, **{LABEL + key: value for key, value in meta.items()}},
        allocatable=node.allocatable,
        taints=tuple(taint for taint in node.taints if taint.key != names.UNAVAILABLE_TAINT),
        cordoned=node.cordoned,
        availability=availability,
        drain=(drain or _drain_policy(Drain())) if availability == "drain" else None,
        drain_started=node.drain_started if availability == "drain" else None,
        readiness=node.readiness,
        down_since=node.down_since,
        up_since=node.up_since,
    )
