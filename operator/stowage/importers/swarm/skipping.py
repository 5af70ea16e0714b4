"""Leaves out the services that `--skip` names."""

import copy
from collections.abc import Mapping, Sequence
from pathlib import Path

from stowage.importers.findings import Code
from stowage.importers.options import ImportOptions
from stowage.importers.swarm.compose.entry import Entry
from stowage.importers.swarm.draft import Stack
from stowage.importers.yaml_input import YamlMap


def emptied(files: Sequence[tuple[Path, YamlMap]], options: ImportOptions) -> list[tuple[Path, YamlMap]]:
    """Empty the skipped services, so that their variables need no values. One that is extended keeps its keys."""
    sections = [document.get("services") for _, document in files]
    services = [each for section in sections if isinstance(section, dict) for each in section.values()]
    extends = [each.get("extends") for each in services if isinstance(each, dict)]
    extended = [each.get("service") if isinstance(each, dict) else each for each in extends]
    copies = [(path, copy.copy(document)) for path, document in files]
    for (_, document), section in zip(copies, sections, strict=True):
        if isinstance(section, YamlMap):
            document["services"] = copy.copy(section)
            skipped = (key for key in section if _is_skipped(key, options) and key not in extended)
            document["services"].update(dict.fromkeys(skipped))
    return copies


def without_skipped(stack: Stack, services: Mapping[str, Entry]) -> dict[str, Entry]:
    for key, entry in services.items():
        stack.report.skippable += _names(key, stack.options)
        if _is_skipped(key, stack.options):
            stack.skipped |= {name.lower(): key for name in _names(key, stack.options)}
            stack.report.warn(entry.place, "is left out, because of --skip", code=Code.NOTE)
    return {key: entry for key, entry in services.items() if not _is_skipped(key, stack.options)}


def _is_skipped(key: str, options: ImportOptions) -> bool:
    return any(name in options.skip for name in _names(key, options))


def _names(key: str, options: ImportOptions) -> list[str]:
    return [key, f"{options.stack}_{key}"] if options.stack else [key]
