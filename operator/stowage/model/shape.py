"""Reads a pod's shape: the parts of its spec that Kubernetes' own scheduling rules look at."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from stowage.api.names import Json
from stowage.model.disks import DiskUse, read_disk_use
from stowage.model.requests import Resources, pod_resources
from stowage.model.selectors import NOTHING, Labels, Selector, equalities, key_selector, read_node_term, read_selector
from stowage.model.storage import InlineDisk, read_inline_disks

_DECIMAL = re.compile(r"0|-?[1-9][0-9]{0,18}")


class Taint(NamedTuple):
    key: str
    value: str
    effect: str

    def __str__(self) -> str:
        return f"{self.key}{'=' if self.value else ''}{self.value}:{self.effect}"


class Toleration(NamedTuple):
    key: str
    operator: str
    value: str
    effect: str

    def tolerates(self, taint: Taint) -> bool:
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        if self.operator in ("Gt", "Lt"):
            if not (_is_int64(self.value) and _is_int64(taint.value)):
                return False
            return int(taint.value) > int(self.value) if self.operator == "Gt" else int(taint.value) < int(self.value)
        return self.operator == "Exists" or (self.operator in ("", "Equal") and self.value == taint.value)


class Port(NamedTuple):
    number: int
    protocol: str
    address: str  # Empty for every address.


class PodTerm(NamedTuple):
    """A term of pod affinity or anti-affinity. The weight is 0 if it is required, and negative if it repels."""

    topology_key: str
    selector: Selector
    namespaces: tuple[str, ...]
    namespace_selector: Selector
    same_labels: tuple[str, ...]
    other_labels: tuple[str, ...]
    weight: int = 0

    def for_pod(self, labels: Labels) -> "PodTerm":
        """Merge `matchLabelKeys` and `mismatchLabelKeys` into the selector, for a pod with these labels."""
        if not (self.same_labels or self.other_labels):
            return self
        added = key_selector(labels, self.same_labels) + key_selector(labels, self.other_labels, "NotIn")
        return self._replace(selector=self.selector + added, same_labels=(), other_labels=())


class TopologySpread(NamedTuple):
    topology_key: str
    selector: Selector
    same_labels: tuple[str, ...]
    max_skew: int
    min_domains: int
    required: bool
    honours_affinity: bool
    honours_taints: bool


class ClaimUse(NamedTuple):
    name: str
    writable: bool
    ephemeral: bool = False


@dataclass(frozen=True, slots=True, weakref_slot=True)
class Shape:
    requests: Resources = field(default_factory=dict)  # They include `pods: 1`.
    limits: Resources = field(default_factory=dict)
    ports: tuple[Port, ...] = ()
    node_selector: Selector = ()
    node_terms: tuple[Selector, ...] = ()  # Any one of them must hold.
    preferred_nodes: tuple[tuple[Selector, int], ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    affinity: tuple[PodTerm, ...] = ()
    anti_affinity: tuple[PodTerm, ...] = ()
    preferred_pods: tuple[PodTerm, ...] = ()
    topology_spreads: tuple[TopologySpread, ...] = ()
    gates: tuple[str, ...] = ()
    operating_system: str = ""
    priority_class: str = ""
    has_deadline: bool = False
    crosses_namespaces: bool = False  # Its pod affinity or anti-affinity does. A quota may limit that.
    uses_devices: bool = False  # Dynamic resource allocation, which admission may add to a template.
    gang_field: str = ""  # The field with which it asks to be scheduled together with other pods.
    disk: DiskUse | None = None  # Its sticky disk.
    inline_disks: tuple[InlineDisk, ...] = ()  # Stowage places no such pod, but counts those of other schedulers.
    # Each pod's claims have their own names, so they are left out when shapes are compared.
    claims: tuple[ClaimUse, ...] = field(default=(), compare=False)

    def terms_affecting_others(self, labels: Labels) -> list[PodTerm]:
        """Return the terms that also affect where later pods go, for a pod with these labels."""
        return [term.for_pod(labels) for term in self.anti_affinity + self.preferred_pods]


def read_shape(spec: Json, status: Json, namespace: str, pod_name: str = "") -> Shape:
    affinity = spec.get("affinity") or {}
    nodes, attract, repel = (affinity.get(kind) or {} for kind in ("nodeAffinity", "podAffinity", "podAntiAffinity"))
    required, preferred = (f"{form}DuringSchedulingIgnoredDuringExecution" for form in ("required", "preferred"))
    return Shape(
        requests=pod_resources(spec, status) | {"pods": 1},
        limits=pod_resources(spec, status, "limits"),
        ports=_ports(spec),
        node_selector=equalities(spec.get("nodeSelector")),
        node_terms=tuple(map(read_node_term, (nodes.get(required) or {}).get("nodeSelectorTerms") or ())),
        preferred_nodes=tuple((read_node_term(t["preference"]), t["weight"]) for t in nodes.get(preferred) or ()),
        tolerations=tuple(
            Toleration(t.get("key", ""), t.get("operator", ""), t.get("value", ""), t.get("effect", ""))
            for t in spec.get("tolerations") or ()
        ),
        affinity=tuple(_pod_term(term, namespace) for term in attract.get(required) or ()),
        anti_affinity=tuple(_pod_term(term, namespace) for term in repel.get(required) or ()),
        preferred_pods=tuple(
            _pod_term(term["podAffinityTerm"], namespace, sign * term["weight"])
            for sign, terms in ((1, attract), (-1, repel))
            for term in terms.get(preferred) or ()
        ),
        topology_spreads=tuple(map(_topology_spread, spec.get("topologySpreadConstraints") or ())),
        gates=tuple(gate["name"] for gate in spec.get("schedulingGates") or ()),
        operating_system=(spec.get("os") or {}).get("name", ""),
        priority_class=spec.get("priorityClassName", ""),
        has_deadline=spec.get("activeDeadlineSeconds") is not None,
        crosses_namespaces=any(
            term.get("namespaces") or term.get("namespaceSelector") is not None
            for terms in (attract, repel)
            for term in (*(terms.get(required) or ()), *(t["podAffinityTerm"] for t in terms.get(preferred) or ()))
        ),
        uses_devices=bool(spec.get("resourceClaims")),
        gang_field=next((key for key in ("schedulingGroup", "workloadRef") if spec.get(key)), ""),
        disk=read_disk_use(spec),
        inline_disks=read_inline_disks(spec.get("volumes") or []),
        claims=_claims(spec, pod_name),
    )


def _is_int64(text: str) -> bool:
    return _DECIMAL.fullmatch(text) is not None and -(2**63) <= int(text) < 2**63


def _ports(spec: Json) -> tuple[Port, ...]:
    sidecars = [c for c in spec.get("initContainers") or () if c.get("restartPolicy") == "Always"]
    ports = []
    for container in (*sidecars, *(spec.get("containers") or ())):
        for port in container.get("ports") or ():
            if number := port.get("hostPort") or (spec.get("hostNetwork") and port.get("containerPort")):
                address = port.get("hostIP", "")
                ports.append(Port(number, port.get("protocol", "TCP"), "" if address == "0.0.0.0" else address))
    return tuple(ports)


def _pod_term(term: Json, namespace: str, weight: int = 0) -> PodTerm:
    namespace_selector = read_selector(term.get("namespaceSelector"))
    return PodTerm(
        term["topologyKey"],
        _selector_as_written(term),
        tuple(term.get("namespaces") or ((namespace,) if namespace_selector is NOTHING else ())),
        namespace_selector,
        tuple(term.get("matchLabelKeys") or ()),
        tuple(term.get("mismatchLabelKeys") or ()),
        weight,
    )


def _selector_as_written(rule: Json) -> Selector:
    """Return the selector without the `matchLabelKeys` that the API server merged in, which differ by pod."""
    merged = {(key, "In", 1) for key in rule.get("matchLabelKeys") or ()}
    merged |= {(key, "NotIn", 1) for key in rule.get("mismatchLabelKeys") or ()}
    selector = read_selector(rule.get("labelSelector"))
    return tuple(part for part in selector if (part.key, part.operator, len(part.values)) not in merged)


def _topology_spread(rule: Json) -> TopologySpread:
    return TopologySpread(
        rule["topologyKey"],
        _selector_as_written(rule),
        tuple(rule.get("matchLabelKeys") or ()),
        rule["maxSkew"],
        rule.get("minDomains") or 1,
        rule["whenUnsatisfiable"] == "DoNotSchedule",
        rule.get("nodeAffinityPolicy") != "Ignore",
        rule.get("nodeTaintsPolicy") == "Honor",
    )


def _claims(spec: Json, pod_name: str) -> tuple[ClaimUse, ...]:
    claims = []
    for volume in spec.get("volumes") or ():
        if claim := volume.get("persistentVolumeClaim"):
            claims.append(ClaimUse(claim["claimName"], not claim.get("readOnly")))
        elif volume.get("ephemeral") and pod_name:
            # No other pod ever gets this claim, so it cannot have two writers.
            claims.append(ClaimUse(f"{pod_name}-{volume['name']}", writable=False, ephemeral=True))
    return tuple(claims)
