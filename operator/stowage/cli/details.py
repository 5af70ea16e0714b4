"""What the `status` commands share: ages, blocks of fields, events, and finding a thing by the start of its name."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

from stowage.api.base import suggestion
from stowage.api.names import Json
from stowage.cli.text import print_table, safe, say
from stowage.errors import StowageError
from stowage.kube.client import ApiError, Client
from stowage.kube.resources import EVENTS
from stowage.model.redaction import commands_of, without_values
from stowage.model.times import parse_time

Thing = TypeVar("Thing")
_EVENTS_SHOWN = 10
_CHOICES_SHOWN = 5


def age(moment: str | None) -> str:
    """In the largest unit of which there are at least two."""
    if (then := parse_time(moment)) is None:
        return ""
    seconds = max(0, int(time.time() - then))
    units = (("d", 86400), ("h", 3600), ("m", 60))
    return next((f"{seconds // size}{unit}" for unit, size in units if seconds >= 2 * size), f"{seconds}s")


def when(moment: str | None) -> str:
    return f"{moment} ({age(moment)} ago)" if moment else ""


def print_fields(fields: Mapping[str, object]) -> None:
    """Empty ones are left out."""
    print_table((), [(f"{name}:", value) for name, value in fields.items() if value not in (None, "")])


def print_section(title: str, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Nothing, if there are no rows."""
    if rows := list(rows):
        say(f"\n{safe(title)}")
        print_table(headings, rows, indent="  ")


def print_list(headings: Sequence[str], rows: Sequence[Sequence[object]], nothing: str) -> None:
    if rows:
        print_table(headings, rows)
    else:
        say(nothing)


def print_namespaced(
    headings: Sequence[str], rows: Sequence[tuple[str, Sequence[object]]], noun: str, namespace: str
) -> None:
    """Each row comes with its namespace, which is shown when `namespace` is empty, for all."""
    if namespace:
        print_list(headings, [row for _, row in rows], f"No {noun} in the namespace {namespace}.")
    else:
        print_list(("NAMESPACE", *headings), [(home, *row) for home, row in rows], f"No {noun} in any namespace.")


def condition_of(document: Json, kind: str) -> Json:
    conditions = (document.get("status") or {}).get("conditions") or ()
    return next((condition for condition in conditions if condition["type"] == kind), {})


def by_prefix(
    things: Sequence[Thing], prefix: str, ids: Callable[[Thing], Sequence[str]], noun: str, where: str
) -> Thing:
    """The one thing with an id that is, or else starts with, `prefix`. Its first id is the one to show."""
    found = [thing for thing in things if prefix in ids(thing)]
    found = found or [thing for thing in things if prefix and any(each.startswith(prefix) for each in ids(thing))]
    if not found:
        raise StowageError(f"no {noun} {prefix!r} {where}{suggestion(prefix, (ids(thing)[0] for thing in things))}")
    if len(found) > 1:
        choices = [ids(thing)[0] for thing in found[:_CHOICES_SHOWN]] + ["..."] * (len(found) > _CHOICES_SHOWN)
        raise StowageError(f"{prefix!r} matches {len(found)} {noun}s: {', '.join(choices)}")
    return found[0]


async def events_of(client: Client, document: Json) -> list[Json]:
    """The latest, oldest first. None for someone who may not read them."""
    metadata = document["metadata"]
    try:
        events = await client.items(
            EVENTS.path(metadata["namespace"]), {"fieldSelector": f"involvedObject.uid={metadata['uid']}"}
        )
    except ApiError as error:
        if error.code != 403:
            raise
        return []
    events.sort(key=lambda event: (_time_of(event), event["metadata"]["name"]))
    commands = commands_of(document)
    return [
        {
            "time": _time_of(event),
            **{key: event.get(key, "") for key in ("type", "reason")},
            "message": without_values(event.get("message", ""), commands),
        }
        for event in events[-_EVENTS_SHOWN:]
    ]


def print_events(events: Iterable[Json]) -> None:
    rows = ((age(event["time"]), event["type"], event["reason"], event["message"]) for event in events)
    print_section("Events", ("AGE", "TYPE", "REASON", "MESSAGE"), rows)


def _time_of(event: Json) -> str:
    return str(event.get("lastTimestamp") or event.get("eventTime") or event["metadata"]["creationTimestamp"])
