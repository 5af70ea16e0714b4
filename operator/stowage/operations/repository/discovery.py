"""Finds the jobs and stacks in files and folders."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from stowage.errors import StowageError
from stowage.importers.findings import Code, Finding, InputError, Place
from stowage.importers.load import Source
from stowage.importers.text import STANDARD_INPUT, decode, display_name, read_bytes
from stowage.importers.yaml_input import YamlMap
from stowage.operations.errors import InvalidInput
from stowage.operations.repository import formats, stacks
from stowage.operations.repository.inputs import Input
from stowage.operations.views import OnMessage

MAX_FILES = 200_000
_TOOL_FOLDERS = (".git", ".hg", ".svn", ".terraform", ".terragrunt-cache", ".venv", "node_modules", "__pycache__")


class Found(NamedTuple):
    inputs: list[Input]
    passed_over: int


def find_inputs(paths: Sequence[Path], warn: OnMessage) -> Found:
    documents: dict[Path, YamlMap] = {}
    files = _files(paths, warn)
    read = [each for path in files if (each := _read(path, documents))]
    inputs, strays = stacks.assemble(_with_variants(read), documents)
    return Found(inputs, len(files) - len(read) + strays)


def finding_of(error: StowageError) -> Finding:
    return error.finding if isinstance(error, InputError) else Finding(Code.INVALID, Place(""), str(error))


def _files(paths: Sequence[Path], warn: OnMessage) -> list[Path]:
    """List each file once, under its own name rather than a link's."""
    files: dict[str, Path] = {}
    for root in paths:
        if root != STANDARD_INPUT and not os.path.exists(root):
            raise InvalidInput(f"there is no file or folder {root}")
        for path in _walk(root, warn) if root != STANDARD_INPUT and root.is_dir() else [root]:
            if files.setdefault(real := os.path.realpath(path), path).is_symlink() and not path.is_symlink():
                files[real] = path
            if len(files) > MAX_FILES:
                raise InvalidInput(f"there are more files than the limit of {MAX_FILES:,}; name fewer folders")
    return list(files.values())


def _walk(root: Path, warn: OnMessage) -> Iterator[Path]:
    def on_error(error: OSError) -> None:
        warn(f"cannot list {error.filename}: {error.strerror}")

    inside = root.resolve()
    for folder, folders, names in os.walk(root, onerror=on_error):
        folders[:] = sorted(name for name in folders if name not in _TOOL_FOLDERS)
        for link in filter(Path.is_symlink, (Path(folder, name) for name in folders)):
            if not link.resolve().is_relative_to(inside) and not inside.is_relative_to(link.resolve()):
                warn(f"the link {link} is not followed; name it as a PATH to read that folder")
        # A pipe or a device could block, and a link may lead nowhere.
        yield from filter(os.path.isfile, (Path(folder, name) for name in sorted(names)))


def _read(path: Path, documents: dict[Path, YamlMap]) -> Input | None:
    """Read a file if it is a job or a stack. A stack's document is added to `documents`."""
    if not formats.may_be_input(path):
        return None
    data, problem = b"", None
    try:
        text = decode(data := read_bytes(path), display_name(path))
    except StowageError as error:
        problem = finding_of(error)
        if not data:
            guess = formats.format_by_name(path)
            return Input(path, guess, (), problem) if guess else None
        if b"\0" in data[:100]:
            return None
        text = data.decode(errors="replace").replace("\r\n", "\n")
    form: formats.Format
    if formats.is_job(path, text):
        form = "nomad"
    elif (document := formats.stack_document(path, text)) is not None:
        form, documents[path] = "swarm", document
    else:
        return None
    return Input(path, form, (Source(path, text),), problem or formats.template_finding(path, text, form))


def _with_variants(inputs: list[Input]) -> list[Input]:
    """Mark the other forms of a file, such as web.nomad.json or web.nomad.bak beside web.nomad."""
    first: dict[tuple[str, Path, str], Path] = {}
    marked = {}
    for each in sorted(inputs, key=lambda each: (bool(each.problem), len(each.path.name), each.path.name)):
        main = first.setdefault((each.format, each.path.parent, formats.stem_of(each.path)), each.path)
        marked[each.path] = each if main == each.path else replace(each, variant_of=main)
    return [marked[each.path] for each in inputs]
