"""Reads and evaluates Kubernetes' label selectors and node selector terms."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from stowage.api.names import Json

Labels = Mapping[str, str]
NODE_NAME = "@name"  # Stands for the field metadata.name; no label can have this key.
_INTEGER = re.compile(r"[-+]?[0-9]{1,19}")


class Requirement(NamedTuple):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def accepts(self, value: str | None) -> bool:
        if self.operator in ("In", "NotIn"):
            return (value in self.values) == (self.operator == "In")
        if self.operator in ("Exists", "DoesNotExist"):
            return (value is not None) == (self.operator == "Exists")
        if value is None or len(self.values) != 1 or not all(map(_INTEGER.fullmatch, (value, *self.values))):
            return False
        return int(value) > int(self.values[0]) if self.operator == "Gt" else int(value) < int(self.values[0])

    def to_json(self) -> Json:
        key = "metadata.name" if self.key == NODE_NAME else self.key
        return {"key": key, "operator": self.operator, **({"values": list(self.values)} if self.values else {})}


# All of its requirements must hold.
Selector = tuple[Requirement, ...]
NOTHING: Selector = (Requirement("", "Exists"),)


def matches(selector: Selector, labels: Labels) -> bool:
    return all(requirement.accepts(labels.get(requirement.key)) for requirement in selector)


def equalities(labels: Labels | None) -> Selector:
    return tuple(Requirement(key, "In", (value,)) for key, value in sorted((labels or {}).items()))


def key_selector(labels: Labels, keys: tuple[str, ...], operator: str = "In") -> Selector:
    """Turn `matchLabelKeys` into a selector for a pod with these labels. Pass NotIn for `mismatchLabelKeys`."""
    return tuple(Requirement(key, operator, (labels[key],)) for key in keys if key in labels)


def read_selector(document: Json | None) -> Selector:
    """Read a label selector. An absent one matches nothing, and an empty one everything."""
    if document is None:
        return NOTHING
    return equalities(document.get("matchLabels")) + _requirements(document.get("matchExpressions"))


def read_node_term(document: Json) -> Selector:
    fields = tuple(field._replace(key=NODE_NAME) for field in _requirements(document.get("matchFields")))
    return _requirements(document.get("matchExpressions")) + fields or NOTHING


def _requirements(documents: list[Json] | None) -> Selector:
    return tuple(
        Requirement(item["key"], item["operator"], tuple(item.get("values") or ())) for item in documents or ()
    )
