"""Prints text, tables and JSON. Text from a cluster or a file never controls the terminal, and is never markup."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, TypeVar

T = TypeVar("T")

# Control characters, and those that reorder or break a line.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
Format = Literal["text", "json"]


def safe(value: object, *, multiline: bool = False) -> str:
    """Escape every character that a terminal would act on, as in `\\x1b`."""
    kept = "\n\t" if multiline else ""
    return _UNSAFE.sub(lambda found: found[0] if found[0] in kept else ascii(found[0])[1:-1], str(value))


def say(text: object = "") -> None:
    print(safe(text, multiline=True), flush=True)


def warn(*warnings: str) -> None:
    for text in warnings:
        print(f"Warning: {safe(text, multiline=True)}", file=sys.stderr, flush=True)


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], *, indent: str = "") -> str:
    """Lay columns out as kubectl does: never wrapped or cut, so that `grep` and `awk` work. None is an empty cell."""
    lines = [["" if cell is None else safe(cell) for cell in row] for row in (headings, *rows) if row]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(indent + "   ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], *, indent: str = "") -> None:
    print(table(headings, rows, indent=indent))


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2, default=lambda view: view.model_dump()))


def show(view: T, output: Format, print_text: Callable[[T], None]) -> None:
    """Print a view, or a list of views, in the form that `-o` asks for."""
    (print_json if output == "json" else print_text)(view)
