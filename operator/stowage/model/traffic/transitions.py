"""Reads and writes the records with which a deploy hands the rest of its work to whoever sees the rollout end.

The workload's record only says where to look. What is to be done to an object is recorded on that object, so nobody can
ask for a change to it without the right to change it.
"""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, field_validator

from stowage.api import names
from stowage.api.names import Json
from stowage.model.traffic.routes import Backend, is_route, targets_of
from stowage.model.workloads.spec import Spec, digest_of

# The fields of a Service's spec that may have to wait for a rollout. The later ones depend on its type.
HELD_FIELDS = (
    "selector", "ports", "type", "clusterIP", "externalTrafficPolicy", "healthCheckNodePort", "loadBalancerClass",
    "loadBalancerSourceRanges", "allocateLoadBalancerNodePorts",
)  # fmt: skip


class Stored(BaseModel):
    """JSON in an annotation. Running clusters hold the names of its fields, so none may change."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    @classmethod
    def decode(cls, text: str | None) -> Self | None:
        """Return None if the annotation is missing or malformed."""
        try:
            return cls.model_validate_json(text) if text else None
        except ValidationError:
            return None

    def encode(self) -> str:
        return self.model_dump_json(exclude_defaults=True)


class _ServicePort(BaseModel, strict=True, defer_build=True):
    port: int
    name: str = ""
    protocol: str = ""
    targetPort: int | str = 0
    nodePort: int = 0


class _ServiceSpec(BaseModel, strict=True, defer_build=True):
    """What the decisions read of a Service's spec."""

    type: str = ""
    selector: dict[str, str] = {}
    ports: list[_ServicePort] = []


class Pending(Stored):
    """On a workload. It is written together with the spec, after the objects have their transitions."""

    deploy: str
    kinds: list[str]
    ports: str  # The `ports_digest` of the spec that was deployed.


class Transition(Stored):
    """On a core Service or a route: what it was before a deploy, and what it is to become."""

    deploy: str
    applied: str = ""  # The `applied_digest` of the object.
    remove: bool = False
    spec_before: Json = {}  # A Service's HELD_FIELDS.
    spec_after: Json = {}
    backends_before: list[Backend] = []  # A route's.
    backends_after: list[Backend] = []

    @field_validator("spec_before", "spec_after")
    @classmethod
    def _only_held_fields(cls, spec: Json) -> Json:
        check_service_spec(spec)
        return held_fields(spec)


def transition_of(document: Json) -> Transition | None:
    """Read an object's transition. It is void once another tool has applied the object, or a route has other rules."""
    transition = Transition.decode(annotation_of(document, names.TRANSITION_ANNOTATION))
    if transition is None or transition.applied != applied_digest(document):
        return None
    count = len(targets_of(document)) if is_route(document) else 0
    return transition if len(transition.backends_before) == len(transition.backends_after) == count else None


def check_service_spec(spec: Any) -> None:
    """Raise ValueError if a Service's spec lacks what a transition needs."""
    _ServiceSpec.model_validate(spec)


def applied_digest(document: Json) -> str:
    return digest_of(annotation_of(document, names.LAST_APPLIED))


def annotation_of(document: Json, key: str) -> str | None:
    return (document["metadata"].get("annotations") or {}).get(key)


def held_fields(spec: Json) -> Json:
    return {key: spec[key] for key in HELD_FIELDS if key in spec}


def workload_labelled(document: Json) -> tuple[Any, Any]:
    """Return the kind and the name of the workload that the object's labels name. Either may be None."""
    labels = document["metadata"].get("labels") or {}
    return labels.get(names.KIND_LABEL), labels.get(names.WORKLOAD_LABEL)


def owners_of(document: Json) -> list[Json]:
    """Return the object's owner references to workloads."""
    references = document["metadata"].get("ownerReferences") or ()
    return [each for each in references if each["apiVersion"].startswith(f"{names.GROUP}/")]


def container_ports(template: Json) -> list[Json]:
    spec = template["spec"]
    sidecars = [each for each in spec.get("initContainers") or () if each.get("restartPolicy") == "Always"]
    ports = (port for container in (*spec["containers"], *sidecars) for port in container.get("ports") or ())
    return [port for port in ports if "containerPort" in port]


def ports_digest(spec: Spec) -> str:
    return digest_of({group.name: container_ports(group.template) for group in spec.groups})
