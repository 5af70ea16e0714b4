"""Applies the strategic merge patches of a settings file to imported objects."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from stowage.api import names
from stowage.api.base import suggestion
from stowage.api.names import Json
from stowage.importers.findings import Place
from stowage.importers.manifests import check_common_fields, check_object
from stowage.importers.non_root import without_root

_DIRECTIVE = "$patch"
# The lists that are merged, and the fields that may identify an item. Every other list is replaced.
_MERGE_KEYS = {
    **dict.fromkeys(("groups", "containers", "initContainers", "env", "volumes", "imagePullSecrets"), ("name",)),
    "volumeMounts": ("mountPath",),
    "volumeDevices": ("devicePath",),
    "ports": ("containerPort", "port"),
    "hostAliases": ("ip",),
    "topologySpreadConstraints": ("topologyKey",),
    "volumeClaimTemplates": ("metadata.name",),
}
# An item of these lists has a name and one source, so another source replaces the one it had.
_ONE_SOURCE = ("env", "volumes")
# A new item of these lists needs this field. Without it, the patch meant an item that exists.
_NEEDED_BY_NEW = {
    "groups": "template",
    "containers": "image",
    "initContainers": "image",
    "volumeClaimTemplates": "spec.resources",
}
_TEXT_LISTS = ("command", "args", "hostnames")
_TEXT_FIELDS = (".env.name", ".env.value", ".image", ".hostname", ".mountPath", ".subPath")
_MAPPINGS = ("metadata", "labels", "annotations", "securityContext")


@dataclass(frozen=True)
class Patch:
    kind: str
    name: str  # May hold the wildcards * and ?.
    api_version: str | None
    body: Json
    place: Place
    is_optional: bool = False  # It may match nothing, as when one settings file serves a whole repository.

    def is_of_kind(self, manifest: Json) -> bool:
        """Whether the object has the target's kind. `Service` and `Job` alone mean Stowage's."""
        version = self.api_version or (names.API_VERSION if self.kind in ("Service", "Job") else manifest["apiVersion"])
        return bool((manifest["apiVersion"], manifest["kind"]) == (version, self.kind))

    def matches(self, manifest: Json) -> bool:
        return self.is_of_kind(manifest) and fnmatchcase(manifest["metadata"]["name"], self.name)


def check_targets(objects: Sequence[Json], patches: Sequence[Patch]) -> None:
    """Refuse a patch that matches none of the objects, or that says `*` in a list which none of them has."""
    for patch in (each for each in patches if not each.is_optional):
        if not (targets := list(filter(patch.matches, objects))):
            known = [each["metadata"]["name"] for each in objects if patch.is_of_kind(each)]
            hint = suggestion(patch.name, known) or "; if the patch is for other files, give it optional: true"
            raise patch.place.error(f"the files have no {patch.kind} {patch.name}{hint}")
        for path in _wildcard_lists(patch.body):
            if not any(_has_items(target, path) for target in targets):
                raise patch.place.error(f"no {patch.kind} {patch.name} has any {'.'.join(path)}")


def _wildcard_lists(patch: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    if isinstance(patch, dict):
        for key, value in patch.items():
            yield from _wildcard_lists(value, (*path, key))
    elif isinstance(patch, list):
        for item in patch:
            if any(_field(item, key) == "*" for key in _MERGE_KEYS.get(path[-1], ())):
                yield path
            yield from _wildcard_lists(item, path)


def _has_items(value: Any, path: tuple[str, ...]) -> bool:
    if not path:
        return bool(value)
    items = value if isinstance(value, list) else [value]
    return any(_has_items(_field(item, path[0]), path[1:]) for item in items)


def apply_patches(objects: Sequence[Json], patches: Sequence[Patch]) -> list[Json]:
    """Return the objects with the patches that match them applied in order."""
    return [_patched(manifest, [patch for patch in patches if patch.matches(manifest)]) for manifest in objects]


def _patched(manifest: Json, patches: list[Patch]) -> Json:
    identity = _identity(manifest)
    for patch in patches:
        place = Place(patch.place.file, patch.place.line, f"the patch of {manifest['kind']} {identity[2]}")
        manifest = place.call(_merge, manifest, patch.body, "")
        if _identity(manifest) != identity:
            raise place.error("a patch cannot change apiVersion, kind, metadata.name or metadata.namespace")
        check_common_fields(manifest, place)
        if manifest["apiVersion"] == names.API_VERSION:
            check_object({"spec": None} | manifest, place)
            place.call(_check_types, patch.body, "")
    for patch in patches:
        if _field(patch.body, "spec.update.steps") and _every_group_has_canary(manifest):
            raise patch.place.error(
                f"spec.update.steps would have no effect, because every group of {identity[2]} sets update.canary; "
                'remove that with groups: [{name: "*", update: {canary: null}}]'
            )
    return without_root(manifest) if patches and identity[:2] == [names.API_VERSION, "Job"] else manifest


def _every_group_has_canary(manifest: Json) -> bool:
    groups = _field(manifest, "spec.groups")
    return bool(groups) and all(_field(group, "update.canary") is not None for group in groups)


def _check_types(patch: Any, path: str) -> None:
    """Refuse what YAML easily gets wrong in a pod template, which has no schema that would catch it."""
    if not isinstance(patch, dict):
        return
    for key, value in patch.items():
        at = f"{path}.{key}".lstrip(".")
        if value is None or _deletes(value):
            continue
        if (key in _MERGE_KEYS or key in _TEXT_LISTS) and not isinstance(value, list):
            raise ValueError(f"{at}: must be a list")
        if key in _MAPPINGS and not isinstance(value, dict):
            raise ValueError(f"{at}: must be a mapping")
        if key in ("labels", "annotations"):
            texts = [each for each in value.values() if each is not None]
        else:
            texts = value if key in _TEXT_LISTS else [value] if at.endswith(_TEXT_FIELDS) else []
        if not all(isinstance(each, str) for each in texts):
            raise ValueError(f"{at}: must be text; put numbers and booleans in quotes")
        for item in [] if texts else value if isinstance(value, list) else [value]:
            _check_types(item, at)


def _identity(manifest: Json) -> list[Any]:
    return [_field(manifest, path) for path in ("apiVersion", "kind", "metadata.name", "metadata.namespace")]


def _merge(original: Any, patch: Any, field: str) -> Any:
    if isinstance(patch, list) and field in _MERGE_KEYS:
        return _merge_list(original if isinstance(original, list) else [], patch, field)
    if isinstance(patch, list):
        if any(isinstance(item, dict) and _DIRECTIVE in item for item in patch):
            raise ValueError(f"{field}: this list is replaced as a whole, so its items take no {_DIRECTIVE}")
        return copy.deepcopy(patch)
    if not isinstance(patch, dict):
        return patch
    if patch.get(_DIRECTIVE, "merge") not in ("merge", "replace"):
        raise ValueError(f"{field or 'patch'}: {_DIRECTIVE} must be merge, replace or delete")
    merged = dict(original) if isinstance(original, dict) and patch.get(_DIRECTIVE) != "replace" else {}
    for key, value in patch.items():
        if key == _DIRECTIVE:
            continue
        if key.startswith("$"):
            raise ValueError(f"{key} is not supported; the only directive is {_DIRECTIVE}")
        if value is None or _deletes(value):
            merged.pop(key, None)
        else:
            merged[key] = _merge(merged.get(key), value, key)
            if key in _MERGE_KEYS and merged[key] == []:
                del merged[key]
    return merged


def _merge_list(original: list[Any], patch: list[Any], field: str) -> list[Any]:
    replace = {_DIRECTIVE: "replace"}
    merged = [] if replace in patch else list(original)
    for item in (each for each in patch if each != replace):
        key = next((key for key in _MERGE_KEYS[field] if _field(item, key) is not None), None)
        if key is None:
            raise ValueError(f"{field}: every item needs {' or '.join(_MERGE_KEYS[field])}")
        if key == "containerPort" and "name" in item:
            key = "name"  # A container lists a number under several names, and Services rely on each.
        wanted = _field(item, key)
        matching = [at for at, each in enumerate(merged) if wanted in ("*", _field(each, key))]
        if key == "containerPort" and wanted != "*" and not _deletes(item):
            protocol = item.get("protocol", "TCP")
            matching = [at for at in matching if merged[at].get("protocol", "TCP") == protocol][:1]
        if not matching and wanted != "*":
            needed = _NEEDED_BY_NEW.get(field)
            if _deletes(item) or (needed and _field(item, needed) is None):
                known = ", ".join(str(_field(each, key)) for each in merged) or "none"
                raise ValueError(f"{field}: no item has the {key} {wanted}; there are: {known}")
            merged.append(_merge(None, item, ""))
        elif _deletes(item):
            merged = [each for at, each in enumerate(merged) if at not in matching]
        else:
            for at in matching:
                merged[at] = _merge_item(merged[at], item, field, key)
    return merged


def _merge_item(original: Json, patch: Json, field: str, key: str) -> Json:
    base = original
    if field in _ONE_SOURCE and patch.keys() - {key}:
        base = {name: value for name, value in original.items() if name in patch}
    merged: Json = _merge(base, patch, "")
    own = _field(original, key)  # The patch may have said `*`.
    for part in reversed(key.split(".")):
        own = {part: own}
    return dict(_merge(merged, own, ""))


def _deletes(value: Any) -> bool:
    return isinstance(value, dict) and value.get(_DIRECTIVE) == "delete"


def _field(value: Any, path: str) -> Any:
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value
