"""Renders Docker's --format, with its template functions and its tables."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from stowage.errors import StowageError
from stowage.templating.go_template import Functions, NotRenderable, Renderer, show


def _printf(layout: str, *values: Any) -> str:
    shown = tuple(value if type(value) in (int, float) else show(value) for value in values)
    return re.sub(r"(%-?[0-9]*)v", r"\1s", layout) % shown


_FUNCTIONS: Functions = {
    "json": lambda value: json.dumps(value, separators=(",", ":"), ensure_ascii=False),
    "join": lambda values, separator: str.join(separator, map(show, values)),
    "split": str.split,
    "lower": str.lower,
    "upper": str.upper,
    "title": str.title,
    "truncate": lambda text, length: text[:length],
    "printf": _printf,
}


def render(template: str, data: Any) -> str:
    """Render a Go template. `json` alone is short for `{{json .}}`, as in Docker."""
    renderer = Renderer(_FUNCTIONS)
    try:
        return "".join(renderer.render("{{json .}}" if template == "json" else template, data))
    except NotRenderable as error:
        known = ", ".join(sorted(renderer.functions))
        raise StowageError(f"--format: {error} is not known; the functions are {known}") from None
    except ValueError as error:
        raise StowageError(f"--format: {error}") from None


def render_rows(template: str, rows: Sequence[Mapping[str, Any]], headings: Mapping[str, str]) -> list[str]:
    """Render a line per row. `\\t` is a tab. After `table`, the cells are lined up under their headings."""
    is_table = re.match(r"table\b", template) is not None
    template = template.removeprefix("table").strip(" ") if is_table else template
    if is_table and not template:
        template = "\t".join(f"{{{{.{name}}}}}" for name in headings)
    parts = re.split(r"(\{\{.*?\}\})", template)
    parts[::2] = [text.replace("\\t", "\t").replace("\\n", "\n") for text in parts[::2]]
    lines = [render("".join(parts), row) for row in ([headings, *rows] if is_table else rows)]
    if not is_table:
        return lines
    table = [line.split("\t") for line in lines]
    widths = [max(len(row[n]) for row in table if n < len(row)) for n in range(max(map(len, table)))]
    return ["   ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=False)).rstrip() for row in table]
