"""Compares two objects field by field. Values that may be secret are redacted in the result."""

import json
from collections.abc import Iterator
from typing import Any

from stowage.api.base import InvalidSpec
from stowage.api.names import Json
from stowage.api.units import parse_quantity
from stowage.model.redaction import HIDDEN, is_confidential, without_credentials
from stowage.model.workloads.translate import translate
from stowage.operations.manifests.merging import content_of, is_workload
from stowage.operations.manifests.redaction import DIGESTS
from stowage.operations.views import View

_LONGEST_VALUE = 200
_NAMED_LISTS = ("groups", "containers", "initContainers", "env", "volumes", "ports")
_QUANTITY_KINDS = ("ResourceQuota", "LimitRange", "PersistentVolumeClaim", "PersistentVolume")


class Difference(View):
    path: str
    old: Any  # None when the field is added.
    new: Any  # None when it is removed.

    def __str__(self) -> str:
        if self.old is None or self.new is None:
            sign, value = ("+", self.new) if self.old is None else ("-", self.old)
            return f"{sign} {self.path}: {_show(value)}"
        return f"~ {self.path}: {HIDDEN if self.old == self.new else f'{_show(self.old)} -> {_show(self.new)}'}"


def differences(before: Json, after: Json) -> list[Difference]:
    found: list[tuple[str, Any, Any]] = []
    for path, old, new in _walk((), _comparable(before), _comparable(after)):
        if path[-1] in DIGESTS:
            if old and new:
                found.append((f"{_dotted(path[:-3])} ({DIGESTS[path[-1]]})", HIDDEN, HIDDEN))
        elif after["kind"] in _QUANTITY_KINDS and path[0] == "spec" and _is_same_amount(old, new):
            continue
        elif is_confidential(after["kind"], path):
            found.append((_dotted(path), None if old is None else HIDDEN, None if new is None else HIDDEN))
        else:
            found.append((_dotted(path), without_credentials(old, path), without_credentials(new, path)))
    return [Difference(path=path, old=old, new=new) for path, old, new in found]


def _comparable(document: Json) -> Json:
    """Put a workload into its canonical form, in which writing out a default is no change."""
    content = content_of(document)
    if not is_workload(document):
        return content
    try:
        spec, counts, stop, *_ = translate(document["kind"], document["metadata"]["name"], document.get("spec"))
    except InvalidSpec:
        return content
    defaults: Json = {"rebalance": "manual", "dependsOn": [], "periodic": None}
    settings = {key: document["spec"].get(key) or value for key, value in defaults.items()}
    view: Json = {**spec.source, "stop": stop, **settings}
    if spec.per_node:
        return content | {"spec": view}
    if "groups" in view:
        return content | {"spec": view | {"groups": [g | {"count": counts[g["name"]]} for g in view["groups"]]}}
    return content | {"spec": view | {"replicas": sum(counts.values())}}


def _walk(path: tuple[str, ...], old: Any, new: Any) -> Iterator[tuple[tuple[str, ...], Any, Any]]:
    """Yield the differences down to single values, so that a secret one is never shown as part of a larger one."""
    if old == new:
        return
    before, after = _parts(path, old, new)
    if not before and not after:
        if not (old is None and new in ({}, [])) and not (new is None and old in ({}, [])):
            yield path, old, new
        return
    for key in {**before, **after}:
        yield from _walk((*path, key), before.get(key), after.get(key))
    shared = [[key for key in one if key in other] for one, other in ((before, after), (after, before))]
    if isinstance(new, list) and shared[0] != shared[1]:
        yield (*path, "(order)"), [key[1:-1] for key in shared[0]], [key[1:-1] for key in shared[1]]


def _parts(path: tuple[str, ...], old: Any, new: Any) -> list[Json]:
    """Split each side into its children by key. Single values, and lists of them, have none."""
    items = [item for side in (old, new) if isinstance(side, list) for item in side]
    if not any(isinstance(item, dict) for item in items):
        return [side if isinstance(side, dict) else {} for side in (old, new)]
    sides = [side if isinstance(side, list) else [] for side in (old, new)]
    if path[-1] in _NAMED_LISTS and all(isinstance(item, dict) and "name" in item for item in items):
        named = [{f"[{item['name']}]": item for item in side} for side in sides]
        if sum(map(len, named)) == len(items):
            return [{key: _without_name(item) for key, item in side.items()} for side in named]
    return [{f"[{position}]": item for position, item in enumerate(side)} for side in sides]


def _without_name(item: Json) -> Json:
    return {key: value for key, value in item.items() if key != "name"} or item


def _dotted(path: tuple[str, ...]) -> str:
    parts = (part if part.startswith("[") else f"[{part}]" if "." in part else f".{part}" for part in path)
    return "".join(parts).removeprefix(".")


def _is_same_amount(old: Any, new: Any) -> bool:
    try:
        return None not in (old, new) and parse_quantity("cpu", old) == parse_quantity("cpu", new)
    except (ValueError, TypeError):
        return False


def _show(value: Any) -> str:
    text = HIDDEN if value == HIDDEN else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}... ({len(text)} characters)"
