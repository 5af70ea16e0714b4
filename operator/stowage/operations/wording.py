"""Phrases that errors, warnings and front ends share."""

from collections.abc import Sequence

from stowage.model.shape import Taint


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def node_title(name: str, simulated: bool) -> str:
    return f"{name} (simulated)" if simulated else name


def format_taint(taint: Taint) -> str:
    return f"{taint.key}{'=' * bool(taint.value)}{taint.value}:{taint.effect}"


def abridged(names: Sequence[str], most: int = 10) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
