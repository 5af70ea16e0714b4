"""Parses and evaluates version ranges, for the `version` and `semver` operators."""

import operator
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

_VERSION = re.compile(
    r"v?([0-9]{1,18}(?:\.[0-9]{1,18})*)(?:(?:-|(?=[A-Za-z]))([-0-9A-Za-z~.]+))?(?:\+[-0-9A-Za-z~.]+)?"
)
_BOUND = re.compile(rf"(?P<sign>>=|<=|!=|~>|=|>|<)?\s*(?P<version>{_VERSION.pattern})")
# Each ordering, with the function that picks its tightest bound.
_ORDERINGS: dict[str, tuple[Callable[[Any, Any], bool], Callable[..., Any]]] = {
    ">": (operator.gt, max),
    ">=": (operator.ge, max),
    "~>": (operator.ge, max),
    "<": (operator.lt, min),
    "<=": (operator.le, min),
}
_WIDTH = 8


class _Version(NamedTuple):
    """Versions compare as these tuples do: a pre-release comes before its release, its numbers before its words."""

    release: tuple[int, ...]
    final: bool
    prerelease: tuple[tuple[int, int, str], ...]


@lru_cache(maxsize=16384)
def _parse(text: str) -> tuple[_Version, int] | None:
    """Return the version, and how many numbers it was written with."""
    if not (match := _VERSION.fullmatch(text.strip())):
        return None
    numbers, words = tuple(map(int, match[1].split("."))), match[2].split(".") if match[2] else ()
    prerelease = tuple((0, int(word), "") if word.isdigit() else (1, 0, word) for word in words)
    return _Version(numbers + (0,) * (_WIDTH - len(numbers)), not prerelease, prerelease), len(numbers)


def check_range(text: str, *, semver: bool) -> None:
    """Raise ValueError unless the text is a range. This is far quicker than building the range."""
    for _ in _bounds(text, semver):
        pass


def _bounds(text: str, semver: bool) -> Iterator[tuple[str, str]]:
    for part in dict.fromkeys(text.split(",")):
        if not (match := _BOUND.fullmatch(part.strip())):
            raise ValueError(f"{text!r} is not a version range such as '>= 1.2, < 2.0'")
        if semver and match["sign"] == "~>":
            raise ValueError("semver has no ~>; give two bounds, or use the version operator")
        yield match["sign"] or "=", match["version"]


@lru_cache(maxsize=1024)
def version_range(text: str, *, semver: bool) -> Callable[[str], bool]:
    """Return a test for bounds such as `>= 1.2, < 2`, whose cost does not grow with their number.

    Text that is no version is in no range.
    """
    bounds: dict[str, set[_Version]] = {sign: set() for sign in ("=", "!=", *_ORDERINGS)}
    prefixes = set()
    for sign, written in _bounds(text, semver):
        parsed = _parse(written)
        assert parsed
        bound, length = parsed
        bounds[sign].add(bound)
        if sign == "~>":
            prefixes.add(bound.release[: length - 1])
    limits = [(holds, tightest(bounds[sign])) for sign, (holds, tightest) in _ORDERINGS.items() if bounds[sign]]
    # Outside semver, a pre-release is in a range only if each bound is a pre-release of the same version.
    prereleases_of = {None if bound.final else bound.release for sign in _ORDERINGS for bound in bounds[sign]}

    def contains(candidate: str) -> bool:
        if not (parsed := _parse(candidate)):
            return False
        version = parsed[0]
        return (
            version not in bounds["!="]
            and bounds["="] <= {version}
            and (semver or version.final or prereleases_of <= {version.release})
            and all(holds(version, limit) for holds, limit in limits)
            and all(version.release[: len(prefix)] == prefix for prefix in prefixes)
        )

    return contains
