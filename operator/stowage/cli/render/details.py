"""The parts that status pages and lists share: ages, fields, sections and events."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from stowage.cli.render.text import print_table, safe, say
from stowage.model.times import parse_time
from stowage.operations.events import EventView


def age(moment: str | None) -> str:
    """Format the time since `moment` in the largest unit of which there are at least two."""
    if (then := parse_time(moment)) is None:
        return ""
    seconds = max(0, int(time.time() - then))
    units = (("d", 86400), ("h", 3600), ("m", 60))
    return next((f"{seconds // size}{unit}" for unit, size in units if seconds >= 2 * size), f"{seconds}s")


def when(moment: str | None) -> str:
    return f"{moment} ({age(moment)} ago)" if moment else ""


def print_fields(fields: Mapping[str, object]) -> None:
    """Print the fields that are not empty, one per line."""
    print_table((), [(f"{name}:", value) for name, value in fields.items() if value not in (None, "")])


def print_section(title: str, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a titled table, unless it has no rows."""
    if rows := list(rows):
        say(f"\n{safe(title)}")
        print_table(headings, rows, indent="  ")


def print_list(
    headings: Sequence[str], row: Callable[[Any], Sequence[object]], noun: str, views: Sequence[Any], namespace: str
) -> None:
    """Print a row per view. An empty `namespace` means all of them, and adds a column."""
    if not views:
        say(f"No {noun} in {f'the namespace {namespace}' if namespace else 'any namespace'}.")
    elif namespace:
        print_table(headings, map(row, views))
    else:
        print_table(("NAMESPACE", *headings), ((view.namespace, *row(view)) for view in views))


def print_events(events: Iterable[EventView]) -> None:
    rows = ((age(event.time), event.type, event.reason, event.message) for event in events)
    print_section("Events", ("AGE", "TYPE", "REASON", "MESSAGE"), rows)


def yes_or_no(value: bool) -> str:
    return "yes" if value else "no"
