"""Implements the % verbs of HCL's format() and of printf in templates."""

import json
import re
from typing import Any

from stowage.importers.nomad.hcl import values

_VERB = re.compile(r"%([-+# 0]{0,5})([0-9]{0,9})(?:\.([0-9]{1,9}))?(?:\[([0-9]{1,3})\])?(.?)", re.DOTALL)


def to_json(value: Any) -> str:
    """Encode JSON as Go does, with sorted keys and HTML characters escaped."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return re.sub("[<>&\u2028\u2029]", lambda match: f"\\u{ord(match[0]):04x}", text)


def format_text(pattern: str, *arguments: Any) -> str:
    position = used = length = 0

    def fill(match: re.Match[str]) -> str:
        nonlocal position, used, length
        flags, width, precision, explicit, verb = match.groups()
        if verb == "%":
            return "%"
        position = int(explicit) if explicit else position + 1
        if not 1 <= position <= len(arguments):
            raise ValueError(f"no argument for {match[0]}")
        used = max(used, position)
        values.check_length(int(width or 0) + int(precision or 0))
        text = _formatted(arguments[position - 1], verb, flags, width, f".{precision}" if precision else "")
        length += len(text)
        values.check_length(length)
        return text

    text = _VERB.sub(fill, pattern)
    if used < len(arguments):
        raise ValueError("more arguments than verbs")
    return text


def _formatted(value: Any, verb: str, flags: str, width: str, precision: str) -> str:
    if verb in ("d", "o", "x", "X"):
        return f"%{flags}{width}{precision}{verb}" % values.as_integer(value)
    if verb in ("e", "E", "f", "g", "G"):
        return f"%{flags}{width}{precision}{verb}" % values.as_number(value)
    if verb == "b":
        return format(values.as_integer(value), f"{'0' if '0' in flags else ''}{width}b")
    if verb == "q":
        text = json.dumps(values.as_text(value), ensure_ascii=False)
    elif verb == "v" and ("#" in flags or value is None or isinstance(value, list | dict)):
        text = to_json(value)
    elif verb in ("v", "s", "t"):
        text = values.as_text(values.as_bool(value) if verb == "t" else value)
    else:
        raise ValueError(f"unknown verb %{verb}")
    text = f"%{precision}s" % text
    size = int(width or 0)
    return text.ljust(size) if "-" in flags else text.rjust(size, "0" if "0" in flags else " ")
