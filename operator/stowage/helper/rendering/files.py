"""Writes rendered files, and records what was written, so that a task's own edits are not taken for a change."""

import hashlib
import os
from pathlib import Path

from stowage.helper.rendering.paths import prepared, replace_file
from stowage.helper.rendering.spec import Template
from stowage.templating import env_files
from stowage.templating.consul_functions import as_bytes
from stowage.templating.go_values import Failed


def is_written(template: Template, content: str, state: Path) -> bool:
    record = _record(template, state)
    return record.exists() and record.read_text() == _digest(content)


def write(template: Template, content: str, state: Path) -> None:
    if template.env_file:
        replace_file(prepared(template.env_file), as_bytes(_variables_file(content, template)), 0o644)
    path = prepared(template.destination)
    if template.in_place and path.exists():
        # Writing before truncating means that a reader never finds the file empty.
        with open(os.open(path, os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "wb") as file:
            file.write(as_bytes(content))
            file.truncate()
    else:
        replace_file(path, as_bytes(content), template.mode, template.uid, template.gid)
    replace_file(prepared(str(_record(template, state))), _digest(content).encode(), 0o600)


def _variables_file(content: str, template: Template) -> str:
    """Write the variables for the launcher, or else as NAME='value', which both the kubelet and a shell read."""
    values = env_files.variables(content)
    if template.launcher:
        return "".join(f"{name}={value}\0" for name, value in values.items())
    if template.for_shell and not all(map(str.isidentifier, values)):
        raise Failed("the result has a name that a shell cannot set")
    for name in (name for name, value in values.items() if "'" in value and not template.for_shell):
        raise Failed(f"the value of {name} holds a single quote, which Kubernetes cannot read from a file")
    return "".join("{}='{}'\n".format(name, value.replace("'", "'\\''")) for name, value in values.items())


def _record(template: Template, state: Path) -> Path:
    return state / _digest(template.destination)


def _digest(content: str) -> str:
    return hashlib.sha256(as_bytes(content)).hexdigest()
