"""Converts a value to a type constraint, such as `list(string)`."""

from collections.abc import Callable
from typing import Any

from stowage.importers.nomad.hcl import values
from stowage.importers.nomad.hcl.tree import Expression

_SIMPLE: dict[str, Callable[[Any], Any]] = {
    "string": values.as_text,
    "number": values.as_number,
    "bool": values.as_bool,
    "any": lambda value: value,
}


def simple_name(constraint: Expression) -> str | None:
    is_name = constraint.kind == "reference" and not constraint.parts[1]
    return constraint.parts[0] if is_name and constraint.parts[0] in _SIMPLE else None


def convert(value: Any, constraint: Expression) -> Any:
    if value is None:
        return None
    if name := simple_name(constraint):
        return _SIMPLE[name](value)
    if constraint.kind == "call" and len(constraint.parts[1]) == 1:
        name, inner = constraint.parts[0], constraint.parts[1][0]
        if name in ("list", "set"):
            items = [convert(item, inner) for item in values.as_list(value)]
            return values.Set.of(items) if name == "set" else items
        if name == "map":
            return {key: convert(item, inner) for key, item in values.as_map(value).items()}
        if name == "tuple" and inner.kind == "tuple":
            if len(values.as_list(value)) != len(inner.parts):
                raise ValueError(f"must have {len(inner.parts)} elements")
            return list(map(convert, value, inner.parts))
        if name == "object" and inner.kind == "object":
            fields = {key.parts[0]: field for key, field in inner.parts if key.parts}
            if missing := [key for key in fields if key not in values.as_map(value)]:
                raise ValueError(f"lacks the attribute {missing[0]}")
            return {key: convert(value[key], field) for key, field in fields.items()}
    raise constraint.place.error("a type is string, number, bool, any, or list(), set(), map(), tuple() or object()")
