"""The spec of a NodeLabel, with which an administrator labels, pauses or drains nodes."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from stowage.api import names
from stowage.api.base import MAX_RULES, Duration, FieldError, Model, Text, cel_config

Name = Annotated[str, Field(min_length=1, max_length=253)]
_OWN_FIELDS = {
    names.DATACENTER_LABEL: "datacenter",
    names.CLASS_LABEL: "class",
    names.POOL_LABEL: "pool",
    names.ROLE_LABEL: "role",
}


class Requirement(Model):
    """A rule about one label."""

    key: Annotated[str, Field(max_length=317)]
    """The label's key."""
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    """How it relates to the values."""
    values: Annotated[list[Name], Field(max_length=1000)] = []
    """Required by In and NotIn."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.values) != (self.operator in ("In", "NotIn")):
            raise FieldError("values", "required by In and NotIn, and only by them")
        return self


class NodeSelector(Model):
    """Cover every node whose own labels match, in place of the node that this object is named after."""

    match_labels: dict[str, str] = {}
    """Labels that a node must have. With no rules at all, every node matches."""
    match_expressions: Annotated[list[Requirement], Field(max_length=MAX_RULES)] = []
    """Rules that a node's labels must meet."""


class Drain(Model):
    """How to drain, while availability is drain."""

    deadline: Duration = "1h"
    """When this has passed, the remaining pods are stopped, whatever their disruption budgets say."""
    ignore_system_jobs: bool = False
    """Leave the pods of system Jobs and global Services running."""


class NodeLabelSpec(Model):
    """Where several cover a node, the one named after it wins each key, then the first by name."""

    node_selector: NodeSelector | None = None
    labels: Annotated[dict[str, Text], Field(max_length=256)] = {}
    """Read by node.labels.KEY and ${meta.KEY}. Values may be any text; legal labels are copied to the Node."""
    datacenter: Name | None = None
    """${node.datacenter}. Without it: the node's topology.kubernetes.io/zone, or dc1."""
    node_class: Annotated[Name | None, Field(alias="class")] = None
    """${node.class}."""
    pool: Name | None = None
    """${node.pool}. Without it: default."""
    role: Literal["manager", "worker"] | None = None
    """node.role. Without it, control-plane nodes are managers."""
    availability: Literal["active", "pause", "drain"] | None = None
    """pause: the node takes no new pods. drain: Stowage's pods also move off it. Default active."""
    drain: Drain | None = None

    model_config = cel_config(
        (
            "!has(self.labels) || self.labels.all(k, !k.matches('^([^/]*[.])?(kubernetes|k8s)[.]io/'))",
            "labels: keys under kubernetes.io and k8s.io belong to Kubernetes",
        )
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        for key in self.labels:
            domain = "." + key.partition("/")[0] if "/" in key else ""
            if domain.endswith((".kubernetes.io", ".k8s.io")):
                raise FieldError(f"labels[{key}]", "keys under kubernetes.io and k8s.io belong to Kubernetes")
            if key in _OWN_FIELDS:
                raise FieldError(f"labels[{key}]", f"set spec.{_OWN_FIELDS[key]} instead")
            if not key or len(key) > 317 or any(character.isspace() or character in "=!${}" for character in key):
                raise FieldError(f"labels[{key[:60]}]", "a key has 1 to 317 characters, and no space or any of =!${}")
        return self
