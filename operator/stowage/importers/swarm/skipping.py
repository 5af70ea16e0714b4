"""Leaves out the services that `--skip` names."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from stowage.errors import StowageError
from stowage.importers.findings import Code, Place
from stowage.importers.options import ImportOptions
from stowage.importers.report import Report
from stowage.importers.routes.sources import Label, RoutedService, middleware_of
from stowage.importers.skipping import lend_middlewares
from stowage.importers.swarm.compose.entry import Entry, entry_of
from stowage.importers.swarm.compose.variables import Variables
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


def without_skipped(stack: Stack, services: Mapping[str, Entry], documents: Sequence[YamlMap]) -> dict[str, Entry]:
    for key, entry in services.items():
        stack.report.skippable += _names(key, stack.options)
        if _is_skipped(key, stack.options):
            stack.skipped |= {name.lower(): key for name in _names(key, stack.options)}
            stack.report.warn(entry.place, "is left out, because of --skip", code=Code.NOTE)
            with suppress(StowageError):  # Malformed labels lend nothing, and are no error.
                _keep_middlewares(stack, key, entry.place, documents)
    return {key: entry for key, entry in services.items() if not _is_skipped(key, stack.options)}


def _keep_middlewares(stack: Stack, key: str, place: Place, documents: Sequence[YamlMap]) -> None:
    written = {label.key: label for each in documents for label in _labels(each, key) if middleware_of(label.key)}
    if not written:
        return
    unset: list[str] = []

    def stand_in(name: str, _: Place) -> str:
        unset.append(name)
        return ""

    variables = Variables(replace(stack.options, stand_in=stand_in), Report())
    labels, unknown = [], []
    for label in written.values():
        unset.clear()
        name, value = (variables.interpolate(text, label.place) for text in (label.key, label.value))
        labels.append(Label(name, value, label.place))
        unknown += labels[-1:] if unset else []
    service = RoutedService("swarm", key, place, tuple(labels), "Service", key, stack.options.namespace)
    lend_middlewares(stack.report, service, unknown)


def _labels(document: YamlMap, key: str) -> Iterator[Label]:
    """Yield a service's labels as they are written."""
    for path in (("services", key, "labels"), ("services", key, "deploy", "labels")):
        value: object = document
        line = None
        for step in path:
            line, value = (value.lines.get(step), value.get(step)) if isinstance(value, YamlMap) else (None, None)
        place = Place(document.file, line, ".".join(path))
        yield from (Label(name, item.text(), place) for name, item in entry_of(value, place).pairs().items())


def _is_skipped(key: str, options: ImportOptions) -> bool:
    return any(name in options.skip for name in _names(key, options))


def _names(key: str, options: ImportOptions) -> list[str]:
    return [key, f"{options.stack}_{key}"] if options.stack else [key]
