"""The placement rules of a spec: constraints, affinities, spreads and preferences."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from stowage.api import base
from stowage.api.base import MAX_COUNT, MAX_RULES, MAX_SPREADS, Count, FieldError, Model, Text, cel, schema
from stowage.api.placement.attributes import parse_attribute
from stowage.api.placement.comparisons import Comparison, parse_comparison, parse_expression

ComparingOperator = Literal[
    "=", "==", "is", "!=", "not", "<", "<=", ">", ">=", "regexp", "version", "semver",
    "set_contains", "set_contains_all", "set_contains_any", "is_set", "is_not_set",
]  # fmt: skip

AttributeName = Annotated[Text, base.parsed_by(parse_attribute)]
Expression = Annotated[
    Text,
    Field(json_schema_extra=cel(("self.matches('^[^=!]+[=!]=[^=]')", "must be KEY==VALUE or KEY!=VALUE"))),
    base.parsed_by(parse_expression),
]


def _comparison(attribute: str | None, operator: str, value: str | None) -> Comparison:
    if not attribute:
        raise FieldError("attribute", f"required by the operator {operator}")
    if operator in ("is_set", "is_not_set"):
        if value:
            raise FieldError("value", f"the operator {operator} takes no value")
    elif value is None:
        raise FieldError("value", f"required by the operator {operator}")
    return parse_comparison(attribute, operator, value or "")


class Constraint(Model):
    """A rule that a node must meet."""

    attribute: Text | None = None
    """A node attribute such as ${meta.rack} or ${node.class}; the ${} is optional. Other text is a literal."""
    operator: Literal[ComparingOperator, "distinct_hosts", "distinct_property"] = "="
    """How to compare. distinct_hosts allows one pod per node, and distinct_property allows `value` pods (default 1)
    per value of the attribute."""
    value: Text | None = None
    """What to compare with: text, or another attribute inside ${}. Case matters."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.operator == "distinct_hosts":
            if self.attribute:
                raise FieldError("attribute", "distinct_hosts takes no attribute; use distinct_property")
            if self.value not in (None, "", "true", "false"):
                raise FieldError("value", "distinct_hosts takes 'true' or 'false'")
        elif self.operator == "distinct_property":
            try:
                parse_attribute(self.attribute or "")
            except ValueError as error:
                raise FieldError("attribute", str(error)) from None
            limit = self.value or "1"
            if not (limit.isascii() and limit.isdigit() and 1 <= int(limit) <= MAX_COUNT):
                raise FieldError("value", f"distinct_property takes a whole number from 1 to {MAX_COUNT}")
        else:
            self.comparison()
        return self

    def comparison(self) -> Comparison:
        return _comparison(self.attribute, self.operator, self.value)


class Affinity(Model):
    """A rule that attracts pods to the nodes that meet it, or repels them. It never leaves a pod waiting."""

    attribute: Text
    """A node attribute, as in a constraint."""
    operator: ComparingOperator = "="
    """How to compare."""
    value: Text | None = None
    """What to compare with."""
    weight: Annotated[int, Field(ge=-100, le=100, json_schema_extra={"not": {"enum": [0]}})] = 50
    """From -100 (avoid) to 100 (prefer), and not 0."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.weight == 0:
            raise FieldError("weight", "must not be 0, which would have no effect")
        self.comparison()
        return self

    def comparison(self) -> Comparison:
        return _comparison(self.attribute, self.operator, self.value)


class Target(Model):
    """The share of one value."""

    value: Annotated[str, Field(max_length=253)]
    """A value of the attribute. * stands for all the values that are not named."""
    percent: Annotated[int, Field(ge=0, le=100)]
    """Its share of the group's pods."""


class Spread(Model):
    """Shares a group's pods among the values of an attribute: exactly, where there is room."""

    attribute: AttributeName
    """A node attribute such as ${node.datacenter}. Nodes that lack it are used last."""
    weight: Annotated[int, Field(ge=1, le=100)] = 50
    """A heavier spread is served before a lighter one."""
    targets: Annotated[
        list[Target], Field(max_length=100, json_schema_extra=schema(list_type="map", list_map_keys=["value"]))
    ] = []
    """Shares for named values; the other values share the rest evenly. Without targets, all shares are equal."""

    model_config = base.cel_config(
        ("!has(self.targets) || self.targets.map(t, t.percent).sum() <= 100", "the percents add up to more than 100")
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (total := sum(target.percent for target in self.targets)) > 100:
            raise FieldError("targets", f"the percents add up to {total}, more than 100")
        if len({target.value for target in self.targets}) < len(self.targets):
            raise FieldError("targets", "a value is named twice")
        return self


class NodeRules(Model):
    constraints: Annotated[list[Constraint], Field(max_length=MAX_RULES)] = []
    """Rules that a node must meet, all of them. A group's add to the job's."""
    affinities: Annotated[list[Affinity], Field(max_length=MAX_RULES)] = []
    """Rules that make a node more or less attractive. A group's add to the job's."""
    spreads: Annotated[list[Spread], Field(max_length=MAX_SPREADS)] = []
    """How to share each group's pods among datacenters, racks and the like. A group's add to the job's."""


class Preference(Model):
    """One level of spreading."""

    spread: AttributeName
    """A node attribute such as node.labels.datacenter. Nodes that lack it are one more group."""


class Placement(Model):
    """Where a Service's pods go."""

    constraints: Annotated[list[Expression], Field(max_length=MAX_RULES)] = []
    """Rules that a node must meet, such as node.role==worker or node.labels.storage!=hdd. Values ignore case."""
    preferences: Annotated[list[Preference], Field(max_length=MAX_SPREADS)] = []
    """Spread evenly over the first attribute, then over the second within each of its values, and so on."""
    max_replicas_per_node: Count = 0
    """The most pods on one node. 0 means no limit."""
