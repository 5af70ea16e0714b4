"""Reads the result of a template that has `env = true`."""

import re
from collections.abc import Iterator

ASSIGNMENT = re.compile(r"(?:export\s+)?([A-Za-z_][\w./-]*)\s*=\s*(.*)")

_VALUE_PART = re.compile(r""""((?:[^"\\]|\\.)*)"|'([^']*)'|(#.*)|([^"'#]+)|(.)""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "b": "\b", "f": "\f"}


def assignments(text: str) -> Iterator[tuple[int, str, str | None]]:
    """Yield the number, name and value of each line that is not blank or a comment. A faulty line's value is None."""
    for number, line in enumerate(map(str.strip, text.split("\n")), start=1):
        if line and not line.startswith("#"):
            match = ASSIGNMENT.fullmatch(line)
            yield (number, match[1], _value(match[2])) if match else (number, "", None)


def variables(text: str) -> dict[str, str]:
    """Return the variables. An error gives only a line's number, as its value may be a secret."""
    values = {}
    for number, name, value in assignments(text):
        if value is None or "\0" in value:
            raise ValueError(f"line {number} of the result is not NAME=VALUE")
        values[name] = value
    return values


def _value(text: str) -> str | None:
    pieces = []
    for match in _VALUE_PART.finditer(text):
        double, single, comment, bare, stray = match.groups()
        if stray:
            return None
        if comment:
            break
        if double is not None:
            pieces.append(re.sub(r"\\(u(?!0000|[dD][89a-fA-F])[0-9a-fA-F]{4}|.)", _unescape, double))
        else:
            pieces.append(single if bare is None else bare.rstrip() if text.startswith("#", match.end()) else bare)
    return "".join(pieces)


def _unescape(match: re.Match[str]) -> str:
    return chr(int(match[1][1:], 16)) if len(match[1]) > 1 else _ESCAPES.get(match[1], match[1])
