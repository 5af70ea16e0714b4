"""Reads and sets the conditions of pods and nodes."""

from datetime import datetime

from stowage.api.names import Json
from stowage.model.times import format_time


def seconds_of(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def condition(status: Json, kind: str) -> Json:
    return next((each for each in status.get("conditions") or () if each["type"] == kind), {})


def is_true(status: Json, kind: str) -> bool:
    return condition(status, kind).get("status") == "True"


def with_conditions(status: Json, wanted: dict[str, Json], now: float) -> list[Json]:
    """Set these conditions and keep the others. One whose status does not change keeps its transition time."""
    conditions = {each["type"]: each for each in status.get("conditions", ())}
    for kind, fields in wanted.items():
        old = conditions.get(kind, {})
        if any(old.get(key) != fields.get(key) for key in ("status", "reason", "message")):
            since = old.get("lastTransitionTime") if old.get("status") == fields["status"] else None
            conditions[kind] = {"type": kind, **fields, "lastTransitionTime": since or format_time(now)}
    return list(conditions.values())
