"""Reads environment variables, and fills in Swarm's placeholders such as `{{.Node.Hostname}}`."""

import re

from stowage.api import names
from stowage.api.names import Json
from stowage.errors import StowageError
from stowage.importers.findings import Code
from stowage.importers.pods import field_variable, join_with_references, put, warn_of_variable_name
from stowage.importers.swarm.compose.entry import Entry
from stowage.importers.swarm.compose.variables import parse_env_file
from stowage.importers.swarm.draft import Draft, section

MAX_VARIABLES = 2000

_PLACEHOLDER = re.compile(r"(\{\{[^{}]*\}\})")
_LABEL_LOOKUP = re.compile(r'index\s+\.Service\.Labels\s+"([^"]*)"')
_NAMESPACE = 'index .Service.Labels "com.docker.stack.namespace"'
_POD_FIELDS = {
    ".Node.Hostname": ("STOWAGE_NODE_HOSTNAME", "spec.nodeName"),
    ".Task.ID": ("STOWAGE_TASK_ID", "metadata.uid"),
    ".Task.Name": ("STOWAGE_TASK_NAME", "metadata.name"),
    ".Task.Slot": ("STOWAGE_TASK_SLOT", f"metadata.labels['{names.INDEX_LABEL}']"),
    _NAMESPACE: ("STOWAGE_NAMESPACE", "metadata.namespace"),
}
_NODE_ATTRIBUTES = {
    ".Node.ID": "node.id",
    ".Node.Platform.OS": "node.platform.os",
    ".Node.Platform.Architecture": "node.platform.arch",
}


def read_environment(draft: Draft, entry: Entry) -> None:
    unset = []
    for name, value in entry.pairs().items():
        if value.value is not None:
            _set_variable(draft, name, value)
        elif name in draft.stack.variables:
            text = draft.stack.options.masks.use(name, draft.stack.variables[name], value.place)
            _set_variable(draft, name, value.holding(text))
        else:
            draft.stack.options.masks.use(name, "", value.place)
            unset.append(name)
    if unset and draft.stack.has_file:
        # Such a variable may be optional, and an empty value is not the same as none.
        what = f"what has no value is not set in the container, as in Swarm: {', '.join(unset)}"
        draft.report.warn(entry.place, what, "pass --var NAME=VALUE, or --env-file", Code.NOTE)


def read_env_files(draft: Draft, entry: Entry) -> None:
    for item in entry.one_or_more():
        for name, value in read_pairs_file(draft, item).items():
            if re.fullmatch(r"([\"']).*\1", draft.stack.options.masks.reveal(value)):
                what = f"the quotes are part of the value of {name}, as in Swarm"
                draft.report.warn(item.place, what, code=Code.NOTE)
            _set_variable(draft, name, item.holding(value))


def read_pairs_file(draft: Draft, item: Entry) -> dict[str, str]:
    fields = item.fields(draft.report, ("path", "required", "format")) if item.is_mapping else {"path": item}
    path = item.required(fields, "path").path()
    if "format" in fields and fields["format"].text() != "raw":
        raise fields["format"].place.error("must be raw")
    if "required" in fields and not fields["required"].boolean() and not path.exists():
        return {}
    masks = draft.stack.options.masks
    try:
        pairs = parse_env_file(masks.read_text(path), path, draft.stack.variables)
    except StowageError as error:
        draft.report.refuse(item.place, str(error), code=Code.FILE)
        return {}
    return {name: masks.use(name, text, item.place) for name, text in pairs.items()}


def _set_variable(draft: Draft, name: str, value: Entry) -> None:
    if not re.fullmatch(r"[ -<>-~]+", name):
        what = f"{name!r} cannot name a variable"
        draft.report.refuse(value.place, what, "use printable ASCII without =", Code.INVALID)
        return
    warn_of_variable_name(name, value.place, draft.report)
    if len(draft.container.get("env") or ()) >= MAX_VARIABLES:
        raise value.place.error(f"there are more variables than the limit of {MAX_VARIABLES}")
    parts = [""]
    for position, piece in enumerate(_PLACEHOLDER.split(value.text())):
        resolved = _resolve(draft, piece, value) if position % 2 else piece
        if isinstance(resolved, str):
            parts[-1] += resolved
        else:
            if resolved not in (variables := draft.container.setdefault("env", [])):
                variables.insert(0, resolved)  # The kubelet only expands what is defined further up.
            parts += [resolved["name"], ""]
    put(draft.container, "env", {"name": name, "value": join_with_references(parts)}, "name")


def _resolve(draft: Draft, placeholder: str, value: Entry) -> str | Json:
    """Return a placeholder's text, or the downward API variable that will hold it."""
    action = " ".join(placeholder[2:-2].split())
    if action == ".Task.Slot":
        draft.report.warn(value.place, "{{.Task.Slot}} is the pod's index, which counts from 0 and not from 1")
    if action in _POD_FIELDS:
        return field_variable(*_POD_FIELDS[action])
    if attribute := _NODE_ATTRIBUTES.get(action):
        annotation = names.NODE_ATTRIBUTE_PREFIX + attribute
        section(draft.template, "metadata", "annotations")[annotation] = attribute
        return field_variable("STOWAGE" + action.upper().replace(".", "_"), f"metadata.annotations['{annotation}']")
    if action in (".Service.Name", ".Service.ID"):
        return draft.name
    if lookup := _LABEL_LOOKUP.fullmatch(action):
        metadata = draft.manifest["metadata"]
        return str({**metadata.get("labels", {}), **metadata.get("annotations", {})}.get(lookup[1], ""))
    if re.search(r"\.(Node|Service|Task)\b", action):
        draft.report.refuse(value.place, f"{placeholder} is not filled in", "use a plain field such as {{.Task.Name}}")
    return placeholder
