"""Represents HCL's values in plain Python, converts between them, and limits the work of an evaluation."""

import json
import math
import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

MAX_DEPTH = 50
MAX_STEPS = 500_000
MAX_TEXT = 1 << 20
_CHARACTERS_PER_STEP = 64
_SURROGATE = re.compile("[\ud800-\udfff]")
_NUMBER = re.compile(r"[-+]?([0-9]{1,100}(\.[0-9]{0,100})?|\.[0-9]{1,100})([eE][-+]?[0-9]{1,3})?")

Number = int | float


class LimitExceeded(Exception):
    """An evaluation passed a limit. This is not a ValueError, so that try() and can() do not swallow it."""


class Set(list[Any]):
    """An HCL set, kept as a sorted list of distinct items. In `for`, each item is its own key."""

    @classmethod
    def of(cls, items: Iterable[Any]) -> "Set":
        unique = {identity(item): item for item in items}
        if all(isinstance(item, str) for item in unique.values()) or all(map(is_number, unique.values())):
            return cls(sorted(unique.values()))
        return cls(unique[key] for key in sorted(unique))


class Budget:
    """Counts the steps of an evaluation, so that a hostile file cannot run for ever."""

    def __init__(self) -> None:
        self._left = MAX_STEPS

    def spend(self, steps: int = 1) -> None:
        self._left -= steps
        if self._left < 0:
            raise LimitExceeded(f"the expressions need more than the limit of {MAX_STEPS:,} steps")

    def charge(self, value: Any, depth: int = 0) -> None:
        """Charge for a value's written-out size. Lists that share their elements are cheap to build, but not to use."""
        if depth > MAX_DEPTH:
            raise LimitExceeded(f"a value is nested deeper than the limit of {MAX_DEPTH} levels")
        if isinstance(value, str):
            check_length(len(value))
            if not value.isascii() and _SURROGATE.search(value):
                raise ValueError("a text is not valid UTF-8")
            self.spend(len(value) // _CHARACTERS_PER_STEP)
        elif isinstance(value, list | dict):
            self.spend(len(value))
            for item in (*value, *value.values()) if isinstance(value, dict) else value:
                self.charge(item, depth + 1)


def check_length(characters: int) -> None:
    if characters > MAX_TEXT:
        raise LimitExceeded(f"a text would be longer than the limit of {MAX_TEXT >> 20} MiB")


def joined(pieces: Iterable[str], separator: str = "") -> str:
    kept, length = [], 0
    for piece in pieces:
        kept.append(piece)
        length += len(piece) + len(separator)
        check_length(length)
    return separator.join(kept)


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def kind_of(value: Any) -> str:
    kinds = ((bool, "a bool"), (str, "a string"), (list, "a list"), (dict, "a map"), (type(None), "null"))
    return next((name for kind, name in kinds if isinstance(value, kind)), "a number")


def identity(value: Any) -> str:
    """Return a key that is equal only for values that HCL calls equal. Python's == takes true for 1."""
    return json.dumps(value, sort_keys=True)


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return str(value)
    if isinstance(value, bool):
        return "true" if value else "false"
    if is_number(value):
        return format(Decimal(repr(as_number(value))), "f")
    raise ValueError(f"must be a string, not {kind_of(value)}")


def as_number(value: Any) -> Number:
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        value = int(value) if value.lstrip("+-").isdigit() else float(value)
    if not is_number(value):
        raise ValueError(f"must be a number, not {kind_of(value)}")
    if not abs(value) < 1e150:
        raise ValueError("the number is too large")
    # HCL computes with 512 bits, so that 0.1 + 0.2 is 0.3.
    number: Number = float(f"{value:.15g}") if isinstance(value, float) else value
    return int(number) if number == math.floor(number) else number


def as_integer(value: Any) -> int:
    number = as_number(value)
    if not isinstance(number, int):
        raise ValueError(f"must be a whole number, not {number}")
    return number


def as_bool(value: Any) -> bool:
    if not isinstance(value, bool) and value not in ("true", "false", "1", "0"):
        raise ValueError(f"must be true or false, not {kind_of(value)}")
    return value in (True, "true", "1")


def as_list(value: Any) -> list[Any]:
    if not isinstance(value, list):
        raise ValueError(f"must be a list, not {kind_of(value)}")
    return value


def as_map(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"must be a map, not {kind_of(value)}")
    return value


def entries(collection: Any) -> list[tuple[Any, Any]]:
    """List keys and elements in the order in which `for` and `dynamic` visit them."""
    if isinstance(collection, dict):
        return sorted(collection.items())
    if isinstance(collection, Set):
        return [(item, item) for item in collection]
    if isinstance(collection, list):
        return list(enumerate(collection))
    raise ValueError(f"cannot iterate over {kind_of(collection)}")
