"""Puts Compose files together as their authors deploy them: with overrides, a `.env` file and a name."""

import os
import re
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from stowage.errors import StowageError
from stowage.importers.findings import Code, Finding, Place
from stowage.importers.naming import digest, legal_name
from stowage.importers.text import read_text
from stowage.importers.yaml_input import YamlMap
from stowage.operations.repository.formats import services_of, stem_of
from stowage.operations.repository.inputs import Input

Documents = Mapping[Path, YamlMap]

_PLAIN_WORDS = ("docker", "compose", "stack", "stacks", "swarm", "deploy", "deployment", "base")
_ALIKE = 5  # Letters at the start of two files' names.
_OVERRIDE = re.compile(r"[._-]override$")
# A stack must not land in a namespace that the cluster already uses.
_RESERVED = re.compile(r"default$|kube-|stowage$|stowage-system$")


def assemble(inputs: list[Input], documents: Documents) -> tuple[list[Input], int]:
    """Return the inputs with their stacks put together, and how many files turned out to be no stack."""
    included = _included(documents)
    files = {
        each.path: each for each in inputs if each.format == "swarm" and os.path.realpath(each.path) not in included
    }
    fragments = [each for each in files.values() if not each.problem and _is_fragment(each.path, documents[each.path])]
    bases = [each for each in files.values() if not (each.problem or each.variant_of) and each not in fragments]
    strays = 0
    for fragment in sorted(fragments, key=lambda each: not _OVERRIDE.search(stem_of(each.path))):
        base = _base_of(fragment.path, bases, documents)
        if not base:
            if not _is_stack_by_itself(fragment.path, documents[fragment.path]):
                del files[fragment.path]
                strays += 1
        elif _OVERRIDE.sub("", stem_of(fragment.path)) == stem_of(base.path) and not fragment.variant_of:
            files[base.path] = replace(base, sources=base.sources + files.pop(fragment.path).sources)
        else:
            files[fragment.path] = replace(fragment, sources=base.sources + fragment.sources, variant_of=base.path)
    names = _names({_main(each, files) for each in files.values()}, documents)
    finished = {path: _finished(each, names[_main(each, files)]) for path, each in files.items()}
    return [finished.get(each.path, each) for each in inputs if each.format != "swarm" or each.path in files], strays


def _main(each: Input, files: Mapping[Path, Input]) -> Path:
    return _main(files[each.variant_of], files) if each.variant_of and each.variant_of in files else each.path


def _included(documents: Documents) -> set[str]:
    """Find the files that are parts of a stack. Files that only include each other are not, and so get their error."""
    real = os.path.realpath
    parts = {real(path): set(map(real, _parts(path, document))) for path, document in documents.items()}
    found: set[str] = set()
    pending = parts.keys() - {part for each in parts.values() for part in each}
    while pending := {part for path in pending for part in parts.get(path, ())} - found:
        found |= pending
    return found


def _parts(path: Path, document: YamlMap) -> Iterator[Path]:
    """Yield the files that a stack includes, and those that it extends and that are named as libraries are."""
    includes = document.get("include")
    for item in includes if isinstance(includes, list) else ():
        named = item.get("path") if isinstance(item, dict) else item
        parts = (path.parent / str(name) for name in (named if isinstance(named, list) else [named]))
        yield from (part for part in parts if "\0" not in str(part))
    for service in services_of(document).values():
        name = service["extends"].get("file") if isinstance(service.get("extends"), dict) else None
        if isinstance(name, str) and re.fullmatch(r"[^\0]*(common|base|shared)[^/\0]*", name) and name != path.name:
            yield path.parent / name


def _is_fragment(path: Path, document: YamlMap) -> bool:
    if not document or "include" in document:
        return False
    services = services_of(document).values()
    lacks_image = any(service.keys().isdisjoint(("image", "extends", "build")) for service in services)
    return not services or lacks_image or bool(_OVERRIDE.search(stem_of(path)))


def _is_stack_by_itself(path: Path, document: YamlMap) -> bool:
    return "services" in document or "compose" in path.name


def _base_of(fragment: Path, bases: list[Input], documents: Documents) -> Input | None:
    """Find the stack that a fragment adds to, in its folder or the one above: the one that it is most like."""

    def keys(path: Path) -> set[tuple[str, str]]:
        sections = documents[path].items()
        return {(section, key) for section, entries in sections if isinstance(entries, dict) for key in entries}

    own = keys(fragment)
    services = services_of(documents[fragment])
    needed = {("services", name) for name, service in services.items() if "image" not in service}

    def likeness(base: Input) -> tuple[bool, bool, int, int]:
        is_named_after = stem_of(fragment).startswith(stem_of(base.path))
        common = sum(takewhile(bool, map(str.__eq__, fragment.name, base.path.name)))
        return base.path.parent == fragment.parent, is_named_after, common, len(own & keys(base.path))

    def fits(base: Input) -> bool:
        is_beside, is_named_after, common, shared = likeness(base)
        if not (is_named_after or common >= _ALIKE or not _words(base.path)):
            return False  # Two stacks in one folder may both have a service named web.
        return bool(needed & keys(base.path) if needed else shared or (is_beside and is_named_after))

    near = (base for base in bases if base.path.parent in (fragment.parent, fragment.parent.parent))
    return max(filter(fits, near), key=likeness, default=None)


def _names(paths: set[Path], documents: Documents) -> dict[Path, str]:
    """Name each stack as its file says, or after its file and folder. Names that clash take in more folders."""
    written = {path: documents.get(path, YamlMap()).get("name") for path in paths}
    names = {path: name for path, name in written.items() if isinstance(name, str) and re.fullmatch(r"[\w.-]+", name)}
    names = {path: legal_name(name) for path, name in names.items()}
    choices = {path: _choices(path) for path in paths - names.keys()}
    while choices:
        counts = Counter([*names.values(), *(each[0] for each in choices.values())])
        for path, (name, *others) in list(choices.items()):
            choices[path] = others
            if not others or (counts[name] == 1 and not _RESERVED.match(name)):
                names[path] = name
                del choices[path]
    return names


def _words(path: Path) -> list[str]:
    """Return the words of a file's name that tell it from other stacks."""
    return [word for word in re.split(r"[._-]+", stem_of(path)) if word and word.lower() not in _PLAIN_WORDS]


def _choices(path: Path) -> list[str]:
    stem, words, whole = stem_of(path), _words(path), Path(os.path.abspath(path))
    folders = [name for name in whole.parent.parts[1:] if name.lower().lstrip(".") not in _PLAIN_WORDS]
    # In docker-compose.prod.yml, `prod` alone is no name.
    least = 1 if not words or re.match(r"(docker-)?(compose|stack)\.", stem) else 0
    names = ["-".join([*folders[len(folders) - count :], *words]) for count in range(least, min(len(folders), 3) + 1)]
    return [*map(legal_name, names), legal_name(f"stack-{digest(str(path))}")]


def _finished(each: Input, name: str) -> Input:
    env_file = each.sources[0].path.with_name(".env") if not each.problem and each.path.name != "-" else None
    if env_file and not _sets_variables_of(env_file, each):
        env_file = None
    others = [str(source.path) for source in each.sources if source.path != each.path] + [str(env_file)] * bool(
        env_file
    )
    notes: tuple[Finding, ...] = ()
    if others:
        flags = [word for source in each.sources for word in ("-c", str(source.path))]
        command = shlex.join(
            ["stowage", "stack", "deploy", *flags, *["--env-file", str(env_file)] * bool(env_file), name]
        )
        what = f"it is read together with {' and '.join(others)}"
        notes = (Finding(Code.NOTE, Place(str(each.path)), what, f"`{command}` does the same"),)
    return replace(each, stack=name, env_file=env_file, notes=notes)


def _sets_variables_of(env_file: Path, stack: Input) -> bool:
    if not os.path.isfile(env_file):
        return False
    try:
        names = re.findall(r"^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*=", read_text(env_file), re.MULTILINE)
    except StowageError:
        return True  # The conversion says what is wrong with it.
    words = {word for source in stack.sources for word in re.findall(r"\w+", source.text)}
    return "COMPOSE_PROFILES" in names or not words.isdisjoint(names)
