"""Rewrites a pod template, so that it takes from Secrets whatever depends on a secret variable.

Each method gets the same part of two conversions: `masked`, made with masks, and `real`, made with the values. Where
they differ, it writes the same reference to a Secret into both. A difference that is left cannot be kept secret.
"""

import posixpath
import re
from itertools import chain, count

from stowage.api import names
from stowage.api.names import Json
from stowage.errors import StowageError
from stowage.importers.pods import FILE_ANNOTATION_PREFIX, FILES_VOLUME, escape, join_with_references, without_empty
from stowage.importers.secrets.generated import DATA_KEY, generated_secret
from stowage.importers.secrets.masks import Masks, Value
from stowage.model.redaction import CONTAINER_LISTS

MAX_SECRETS = 200

_PROBES = ("startupProbe", "readinessProbe", "livenessProbe")
_SHELLS = ("sh", "bash", "ash", "dash")
_EXPANDED = re.compile(r"(\$\$|\$\([^)]*\))")
# Alternates between text and what the kubelet fills in: a variable by its name, or a value that goes into a Secret.
_Parts = list[str | Value]


class References:
    """Rewrites the templates of one workload, and collects the Secrets that they then need."""

    def __init__(self, workload: Json, masks: Masks) -> None:
        self._workload = workload
        self._masks = masks
        self.secrets: dict[Value, Json] = {}

    def rewrite(self, masked: Json, real: Json) -> None:
        self._rewrite_files(masked, real)
        for pair in zip(_containers(masked), _containers(real), strict=False):
            if pair[0] != pair[1] and _variable_names(pair[0]) == _variable_names(pair[1]):
                _Container(self, self._masks, *pair).rewrite()

    def secret_for(self, value: Value) -> str:
        """Return the name of the Secret that holds a value."""
        if value not in self.secrets:
            metadata = self._workload["metadata"]
            if len(self.secrets) >= MAX_SECRETS:
                raise StowageError(f"{metadata['name']} would need more than the limit of {MAX_SECRETS} Secrets")
            secret = generated_secret(value.name, value.text.encode(errors="surrogateescape"), self._workload)
            stack = metadata.get("labels", {}).get(names.STACK_LABEL)
            secret["metadata"]["labels"] |= without_empty({names.STACK_LABEL: stack})
            secret["metadata"] |= without_empty({"namespace": metadata.get("namespace")})
            self.secrets[value] = secret
        return str(self.secrets[value]["metadata"]["name"])

    def _rewrite_files(self, masked: Json, real: Json) -> None:
        """Move each inline file that differs to a Secret. Its key ends in a digest of its content."""
        pairs = list(zip(_inline_files(masked), _inline_files(real), strict=False))
        for number, (masked_item, item) in enumerate(pairs, start=1):
            if masked_item["path"] == item["path"] or masked_item.get("mode") != item.get("mode"):
                continue
            content = real["metadata"]["annotations"][FILE_ANNOTATION_PREFIX + item["path"]]
            secret = self.secret_for(Value(masked_item["path"].rpartition("-")[0], content))
            items = [without_empty({"key": DATA_KEY, "path": DATA_KEY, "mode": item.get("mode")})]
            for template, old in ((masked, masked_item), (real, item)):
                volume = {"name": f"secret-file-{number}", "secret": {"secretName": secret, "items": items}}
                _replace_inline_file(template, old, volume)


class _Container:
    def __init__(self, references: References, masks: Masks, masked: Json, real: Json) -> None:
        self._references = references
        self._masks = masks
        self._masked = masked
        self._real = real
        self._taken = set(_variable_names(real))
        self._from_secrets: dict[Value, Json] = {}
        self._scripts: dict[str, Json] = {}

    def rewrite(self) -> None:
        masked, real = self._masked, self._real
        variables = list(map(self._variable, masked.get("env", ()), real.get("env", ())))
        for key in ("command", "args"):
            if key in masked and key in real:
                masked[key] = real[key] = self._words(masked[key], real[key])
        for key in _PROBES:
            self._script(masked.get(key, {}), real.get(key, {}), is_escaped=True)
        for key, hook in masked.get("lifecycle", {}).items():
            self._script(hook, real.get("lifecycle", {}).get(key, {}), is_escaped=False)
        # The kubelet only expands what is defined further up.
        if variables := [*self._from_secrets.values(), *variables, *self._scripts.values()]:
            masked["env"] = real["env"] = variables

    def _variable(self, masked: Json, real: Json) -> Json:
        if masked == real or "value" not in real:
            return real
        match self._parts(masked.get("value", ""), real["value"], real["name"]):
            case ["", Value() as value, ""]:
                return self._from_secret(real["name"], value)
            case parts:
                return {"name": real["name"], "value": self._join(parts)}

    def _words(self, masked: list[str], real: list[str]) -> list[str]:
        if len(masked) != len(real):  # Docker splits a command at the spaces in a value too.
            public = set(masked)
            masked = [word if word in public else "" for word in real]
        pairs = zip(masked, real, strict=True)
        return [word if word == other else self._join(self._parts(other, word, "argument")) for other, word in pairs]

    def _script(self, masked: Json, real: Json, is_escaped: bool) -> None:
        """Have a probe's or hook's shell read its script from a variable. The kubelet fills in no Secrets there."""
        first, second = (each.get("exec", {}).get("command", []) for each in (masked, real))
        if first == second or min(len(first), len(second)) < 3:
            return
        if posixpath.basename(first[0]) in _SHELLS and re.fullmatch(r"-[a-z]*c", first[1]):
            scripts = [words[2] if is_escaped else escape(words[2]) for words in (first, second)]
            script = self._join(self._parts(scripts[0], scripts[1], "script"))
            if script not in self._scripts:
                self._scripts[script] = {"name": self._free_name("STOWAGE_SCRIPT"), "value": script}
            first[2] = second[2] = f'eval "${self._scripts[script]["name"]}"'

    def _parts(self, masked: str, real: str, name: str) -> _Parts:
        """Split a text that the kubelet expands. If it is not just joined from the values, all of it is secret."""
        masked_parts, real_parts = _split_references(masked), _split_references(real)
        is_joined = list(map(self._masks.reveal, masked_parts)) == real_parts
        parts: _Parts = []
        for position, part in enumerate(real_parts):
            if position % 2 or not part:
                parts.append(part)
            else:
                parts += self._masks.split(masked_parts[position]) if is_joined else ["", Value(name, part), ""]
        return parts

    def _join(self, parts: _Parts) -> str:
        return join_with_references([part if isinstance(part, str) else self._variable_for(part) for part in parts])

    def _variable_for(self, value: Value) -> str:
        if value not in self._from_secrets:
            name = self._free_name("STOWAGE_SECRET_" + re.sub(r"[^A-Z0-9]", "_", value.name.upper()))
            self._from_secrets[value] = self._from_secret(name, value)
        return str(self._from_secrets[value]["name"])

    def _from_secret(self, name: str, value: Value) -> Json:
        source = {"name": self._references.secret_for(value), "key": DATA_KEY}
        return {"name": name, "valueFrom": {"secretKeyRef": source}}

    def _free_name(self, stem: str) -> str:
        name = next(each for each in chain([stem], (f"{stem}_{n}" for n in count(2))) if each not in self._taken)
        self._taken.add(name)
        return name


def _split_references(text: str) -> list[str]:
    """Undo `join_with_references`."""
    parts = [[""]]
    for position, piece in enumerate(_EXPANDED.split(text)):
        if position % 2 and piece != "$$":
            parts += [[piece[2:-1]], []]
        else:
            parts[-1].append("$" if position % 2 else piece)
    return list(map("".join, parts))


def _containers(template: Json) -> list[Json]:
    return [container for key in CONTAINER_LISTS for container in template["spec"].get(key, ())]


def _variable_names(container: Json) -> list[str]:
    return [variable["name"] for variable in container.get("env", ())]


def _inline_files(template: Json) -> list[Json]:
    volumes = (each for each in template["spec"].get("volumes", ()) if each["name"] == FILES_VOLUME)
    return next((volume["downwardAPI"]["items"] for volume in volumes if "downwardAPI" in volume), [])


def _replace_inline_file(template: Json, item: Json, volume: Json) -> None:
    del template["metadata"]["annotations"][FILE_ANNOTATION_PREFIX + item["path"]]
    (items := _inline_files(template)).remove(item)
    kept = [each for each in template["spec"]["volumes"] if items or each["name"] != FILES_VOLUME]
    template["spec"]["volumes"] = [*kept, volume]
    for container in _containers(template):
        for mount in container.get("volumeMounts", ()):
            if (mount["name"], mount.get("subPath")) == (FILES_VOLUME, item["path"]):
                mount |= {"name": volume["name"], "subPath": DATA_KEY}
    template["metadata"] = without_empty(template["metadata"])
    if not template["metadata"]:
        del template["metadata"]
