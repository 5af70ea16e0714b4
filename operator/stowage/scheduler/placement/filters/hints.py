"""Hints at why no node meets a rule. Most often a label or a value is misspelt."""

from stowage.api.base import suggestion
from stowage.api.placement.attributes import LABEL, Attribute
from stowage.api.placement.comparisons import EQUALS_ANY_CASE, Comparison
from stowage.cluster.node_table import NodeTable
from stowage.model.selectors import NODE_NAME, Requirement

_VALUES_SHOWN = 5


def about_comparison(table: NodeTable, rule: Comparison) -> str:
    """Return a hint for a comparison that holds on no node."""
    if not isinstance(rule.left, Attribute):
        return "" if isinstance(rule.right, Attribute) else _about_literal(rule.left)
    if rule.operator in ("=", EQUALS_ANY_CASE) and isinstance(rule.right, str):
        return about_value(table, rule.left, rule.right)
    if not (values := _present(table.attribute(rule.left.key).values)):
        return about_attribute(table, rule.left)
    more = f" and {len(values) - _VALUES_SHOWN} more" if len(values) > _VALUES_SHOWN else ""
    return f"the nodes have {', '.join(values[:_VALUES_SHOWN])}{more}"


def about_attribute(table: NodeTable, attribute: Attribute) -> str:
    """Return a hint if no node has the attribute."""
    if _present(table.attribute(attribute.key).values):
        return ""
    return _no_such_label(table, attribute.label) if attribute.label else f"no node has {attribute}"


def about_value(table: NodeTable, attribute: Attribute, value: str) -> str:
    return about_attribute(table, attribute) or _no_such_value(value, _present(table.attribute(attribute.key).values))


def about_requirement(table: NodeTable, requirement: Requirement) -> str:
    """Return a hint if no node meets the requirement."""
    column = table.label(requirement.key)
    if not requirement.key or any(map(requirement.accepts, column.values)):
        return ""
    if not (values := _present(column.values)) and requirement.key != NODE_NAME:
        return _no_such_label(table, requirement.key)
    return _no_such_value(requirement.values[0], values) if requirement.operator == "In" and requirement.values else ""


def _present(values: list[str | None]) -> list[str]:
    return sorted(value for value in values if value is not None)


def _no_such_label(table: NodeTable, label: str) -> str:
    return f"no node has the label {label}{suggest_label(table, label)}"


def suggest_label(table: NodeTable, label: str) -> str:
    keys = {key for of_node in table.column("keys", lambda node: frozenset(node.attributes)).values for key in of_node}
    others = {key.removeprefix(LABEL) for key in keys if key.startswith(LABEL)} - {label}
    return suggestion(label, others)


def _no_such_value(value: str, known: list[str]) -> str:
    if value in known:
        return ""
    in_other_case = next((other for other in known if other.casefold() == value.casefold()), None)
    hint = f"; did you mean {in_other_case}?" if in_other_case else suggestion(value, known[:200])
    return f"no node has the value {value}{hint}"


def _about_literal(text: str) -> str:
    return f"{text} is plain text here; a label is written {LABEL}{text}"
