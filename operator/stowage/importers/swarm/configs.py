"""Reads configs, which are kept in the workload's spec, and secrets, which never are."""

import posixpath
import re

from stowage.api.names import Json
from stowage.errors import StowageError
from stowage.importers.findings import Code
from stowage.importers.naming import digest, legal_name
from stowage.importers.secrets.generated import DATA_KEY, MAX_BYTES, generated_secret
from stowage.importers.swarm.compose.entry import Entry
from stowage.importers.swarm.draft import Draft
from stowage.importers.swarm.volumes import external_name, mount
from stowage.importers.text import read_bytes

_REFERENCE_KEYS = ("source", "target", "uid", "gid", "mode")
_SOURCES = ("file", "content", "environment")
_DEFINITION_KEYS = (*_SOURCES, "external", "name", "labels", "template_driver", "driver", "driver_opts")


def read_configs(draft: Draft, entry: Entry) -> None:
    for item in entry.items():
        source, target, mode = _reference(draft, item, "/")
        definition, fields = _definition(draft, "configs", source)
        if external := external_name(draft, source.text(), fields):
            name = _require_external(draft, definition, "ConfigMap", external)
            _mount_key(draft, target, "configMap", {"name": name}, mode)
        elif (content := _content(draft, definition, fields)) is not None:
            if (text := _as_text(content)) is None:
                what = "only UTF-8 text can be kept in the spec"
                instead = f"mark the config external, and run `{_create_command(draft, 'config', source.text())}`"
                draft.report.refuse(definition.place, what, instead, Code.CONFIG)
            elif inline := draft.files.mount(definition.place, target.text(), text, mode):
                mount(draft, target, {"name": inline["name"]}, inline)


def read_secrets(draft: Draft, entry: Entry) -> None:
    for item in entry.items():
        source, target, mode = _reference(draft, item, "/run/secrets")
        definition, fields = _definition(draft, "secrets", source)
        if external := external_name(draft, source.text(), fields):
            name = _require_external(draft, definition, "Secret", external)
        elif (content := _content(draft, definition, fields)) is not None:
            if "environment" in fields:
                draft.stack.options.masks.secret_sources.add(fields["environment"].text())
            name = _generate_secret(draft, fields.get("name", source).text() or source.text(), content)
        else:
            continue
        _mount_key(draft, target, "secret", {"secretName": name}, mode)


def _generate_secret(draft: Draft, written: str, content: bytes) -> str:
    secret = generated_secret(written, content)
    name: str = secret["metadata"]["name"]
    draft.stack.secrets[name] = secret
    return name


def _reference(draft: Draft, item: Entry, folder: str) -> tuple[Entry, Entry, int]:
    fields = item.fields(draft.report, _REFERENCE_KEYS) if item.is_mapping else {"source": item}
    source = item.required(fields, "source")
    target = item.holding(posixpath.join(folder, fields.get("target", source).text()))
    mode = _mode(fields["mode"]) if "mode" in fields else 0o444
    if any(fields[key].text() not in ("0", "root") for key in ("uid", "gid") if key in fields):
        readable = mode | (mode >> 6 & 0o5)
        what = f"the file belongs to root, with the mode {readable:04o} so that the container's user can read it"
        # Some programs refuse a key that others may read.
        draft.report.warn(item.place, what, code=Code.NOTE if readable == mode else Code.LOST)
        mode = readable
    return source, target, mode


def _mode(entry: Entry) -> int:
    if isinstance(entry.value, str) and (octal := re.fullmatch(r"(?:0o?)?([0-7]{1,4})", entry.value)):
        return int(octal[1], 8) & 0o777
    return entry.integer(0o7777) & 0o777


def _definition(draft: Draft, section: str, source: Entry) -> tuple[Entry, dict[str, Entry]]:
    definition = draft.stack.definition(section, source)
    fields = definition.fields(draft.report, _DEFINITION_KEYS)
    if "template_driver" in fields:
        what = "the file is used as it is, with its placeholders not filled in"
        draft.report.refuse(fields["template_driver"].place, what, "fill them in from the environment at start-up")
    if "labels" in fields:
        draft.report.warn(fields["labels"].place, f"the labels of {section} are left out", code=Code.NOTE)
    return definition, fields


def _content(draft: Draft, definition: Entry, fields: dict[str, Entry]) -> bytes | None:
    if "driver" in fields or "driver_opts" in fields:
        what = "Docker's secret drivers do not run here"
        instead = "have External Secrets create the Secret, and mark it external"
        draft.report.refuse(definition.place, what, instead, Code.SECRET)
        return None
    if sum(key in fields for key in _SOURCES) != 1:
        raise definition.place.error("needs exactly one of file, content, environment and external")
    if "content" in fields:
        return fields["content"].text().encode()
    if "environment" in fields:
        if (name := fields["environment"].text()) in draft.stack.variables:
            value = draft.stack.options.masks.use(name, draft.stack.variables[name], fields["environment"].place)
            return value.encode(errors="surrogateescape")
        draft.stack.options.masks.use(name, "", fields["environment"].place)
        draft.report.refuse(
            definition.place,
            f"the variable {name} is not set",
            f"pass --env-file, or --var {name}=VALUE",
            Code.VARIABLE,
        )
        return None
    try:
        return read_bytes(fields["file"].path().absolute(), MAX_BYTES)
    except StowageError as error:
        draft.report.refuse(fields["file"].place, str(error), code=Code.FILE)
        return None


def _as_text(content: bytes) -> str | None:
    """Decode UTF-8 text exactly, with its line ends and any byte order mark. Return None for other content."""
    try:
        return None if b"\0" in content else content.decode()
    except UnicodeDecodeError:
        return None


def _require_external(draft: Draft, definition: Entry, kind: str, external: str) -> str:
    name = legal_name(external)
    noun, code = ("secret", Code.SECRET) if kind == "Secret" else ("config", Code.CONFIG)
    draft.report.warn_if_shared(definition.place, f"external {noun} {external}", f"{kind} {name}")
    instead = f"`{_create_command(draft, noun, name)}` makes it"
    draft.report.warn(definition.place, f"the {kind} {name} must exist in the namespace", instead, code)
    return name


def _create_command(draft: Draft, noun: str, name: str) -> str:
    namespace = draft.stack.options.namespace
    return f"stowage {noun} create {f'-n {namespace} ' if namespace else ''}{legal_name(name)} FILE"


def _mount_key(draft: Draft, target: Entry, kind: str, source: Json, mode: int) -> None:
    # Naming the key makes the kubelet wait for it. Without that, a missing key would be mounted as an empty folder.
    source = source | {"items": [{"key": DATA_KEY, "path": DATA_KEY, "mode": mode}]}
    volume = {"name": f"{kind.lower()}-{digest(target.text(), 10)}", kind: source}
    mount(draft, target, volume, {"subPath": DATA_KEY, "readOnly": True})
