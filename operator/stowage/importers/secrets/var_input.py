"""Reads the arguments of `var put`: a path, a specification in JSON or HCL, and KEY=VALUE items.

Any of these may hold a password, so no error repeats a value.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from stowage.errors import StowageError
from stowage.importers.findings import InputError, Place
from stowage.importers.nomad.block import Block
from stowage.importers.options import ImportOptions
from stowage.importers.report import Report
from stowage.importers.secrets.generated import MAX_BYTES
from stowage.importers.secrets.paths import clean_path
from stowage.importers.text import STANDARD_INPUT, display_name, read_bytes, read_text

Syntax = Literal["json", "hcl"]

_KEY = re.compile(r"(?!\.$|\.\.)[-._a-zA-Z0-9]{1,253}")
_SERVER_KEYS = ("create_index", "create_time", "modify_time")
_JSON_KEYS = {key.replace("_", ""): key for key in ("path", "namespace", "items", "modify_index", *_SERVER_KEYS)}


@dataclass
class VariableInput:
    path: str = ""
    namespace: str | None = None
    index: int | None = None  # The specification's ModifyIndex.
    items: dict[str, bytes] = field(default_factory=dict)


def read_arguments(arguments: Sequence[str], syntax: Syntax | None) -> VariableInput:
    """Read `[PATH] [@FILE | -] [KEY=VALUE]...`."""
    rest = list(arguments)
    if sum(word in ("-", "@-") or word.partition("=")[2] in ("-", "@-") for word in rest) > 1:
        raise StowageError("standard input can be read only once")
    path = "" if _file_of(rest[0]) else rest.pop(0)
    if "=" in path:
        raise StowageError("the path comes first, as in `stowage var put nomad/jobs/web KEY=VALUE`")
    if rest and (file := _file_of(rest[0])):
        variable, rest = _read_specification(file, syntax), rest[1:]
    elif syntax:
        raise StowageError("-in is for a specification, which is given as @FILE or -")
    else:
        variable = VariableInput()
    if path and clean_path(path) != variable.path:
        variable.path, variable.index = path, None
    if not variable.path:
        raise StowageError("there is no path; give one as the first argument, or in the specification")
    variable.path = clean_path(variable.path)
    for number, word in enumerate(rest, start=1):
        key, equals, value = word.partition("=")
        if not equals:
            raise StowageError(f"item {number} is not KEY=VALUE, KEY=@FILE or KEY=-")
        variable.items[key] = _item(value)
        if not variable.items[key]:
            del variable.items[key]  # As in Nomad, an empty value takes the item out.
    _check_items(variable.items)
    return variable


def _file_of(word: str) -> Path | None:
    return STANDARD_INPUT if word == "-" else Path(word[1:]) if word.startswith("@") else None


def _item(value: str) -> bytes:
    if not (file := _file_of(value)):
        return (value[1:] if value.startswith("\\@") else value).encode(errors="surrogateescape")
    if file != STANDARD_INPUT and not file.exists():
        raise StowageError("an item's value starts with @, but names no file; write \\@ for a plain @")
    return read_bytes(file, MAX_BYTES)


def _check_items(items: dict[str, bytes]) -> None:
    if not items:
        raise StowageError("a variable needs at least one item with a value, given as KEY=VALUE")
    for key in items:
        if not _KEY.fullmatch(key):
            raise StowageError(f"{key[:60]!r} cannot be a key in Kubernetes; use letters, digits, '-', '_' and '.'")
    if sum(map(len, items.values())) > MAX_BYTES:
        raise StowageError(f"the items are larger than the limit of {MAX_BYTES >> 20} MiB")


def _read_specification(file: Path, syntax: Syntax | None) -> VariableInput:
    text, report = read_text(file), Report(allow_partial=True)
    is_json = syntax == "json" if syntax else file.suffix == ".json" or text.lstrip().startswith("{")
    block = _json_block(file, text, report) if is_json else _hcl_block(file, text, report)
    namespace, items = block.text("namespace", "default"), block.mapping("items")
    if not is_json and any("${" in value for value in items.values()):
        raise block.at("items").error("a value must be in quotes")
    variable = VariableInput(
        path=block.text("path").strip().strip("/"),
        namespace=None if namespace == "default" else namespace,
        index=block.integer("modify_index", most=2**64) or None,
        items={key: block.at("items").call(str.encode, value) for key, value in items.items()},
    )
    for key in _SERVER_KEYS:
        block.consume(key)
    block.report_unread()
    if unknown := report.finish([]).findings:
        raise unknown[0].place.error("unknown key", "a specification has path, namespace, modify_index and items")
    return variable


def _json_block(file: Path, text: str, report: Report) -> Block:
    place = Place(display_name(file))
    try:
        document = json.loads(text)
    except json.JSONDecodeError as error:
        raise Place(place.file, error.lineno).error(f"not valid JSON: {error.msg}") from None
    except (RecursionError, ValueError):
        raise place.error("the JSON is nested too deeply, or has too long a number") from None
    if not isinstance(document, dict):
        raise place.error('must be an object, such as {"Items": {"key": "value"}}')
    attributes = {str(_JSON_KEYS.get(key.lower(), key)): item for key, item in document.items()}
    return Block("", None, place, report, attributes)


def _hcl_block(file: Path, text: str, report: Report) -> Block:
    from stowage.importers.nomad import hcl_file  # Loading the parser is slow.

    if "${" in text or "%{" in text:
        # Nomad reads these files as HCL 1, in which they are plain text.
        raise Place(display_name(file)).error("${ and %{ cannot be read in HCL here", "use JSON, or KEY=@FILE")
    try:
        return hcl_file.read(file, text, ImportOptions(), report)
    except StowageError as error:
        place = error.finding.place if isinstance(error, InputError) else Place(display_name(file))
        raise place.error('not valid HCL; a specification looks like items { key = "value" }') from None
