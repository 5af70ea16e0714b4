"""A rule about one node, parsed from either vocabulary, and what each operator means."""

import ipaddress
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import re2

from stowage.api.base import FieldError
from stowage.api.placement import attributes
from stowage.api.placement.attributes import Attribute
from stowage.api.placement.versions import check_range, version_range

# Operators that no Job can name. The first two are Swarm's, which ignore case.
EQUALS_ANY_CASE = "==i"
DIFFERS_ANY_CASE = "!=i"
IN_NETWORK = "in-network"
OUTSIDE_NETWORK = "outside-network"
MATCHES_WILDCARD = "wildcard"

_ALIASES = {"==": "=", "is": "=", "not": "!=", "set_contains_all": "set_contains"}
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_EXPRESSION = re.compile(r"([^=!]*)(==|!=)(.*)", re.DOTALL)


@dataclass(frozen=True)
class Comparison:
    left: Attribute | str
    operator: str
    right: Attribute | str
    text: str = field(compare=False)

    def holds(self, left: str | None, right: str | None) -> bool:
        """Given the values of both sides on a node. None is an attribute that the node lacks."""
        if self.operator in ("is_set", "is_not_set"):
            return (left is not None) == (self.operator == "is_set")
        if self.operator == "!=":
            return left != right
        if left is None or right is None:
            return self.operator in (DIFFERS_ANY_CASE, OUTSIDE_NETWORK)
        try:
            return _compare(self.operator, left, right)
        except ValueError:
            if isinstance(self.right, str) and self.operator not in (IN_NETWORK, OUTSIDE_NETWORK):
                raise
            return False  # The pattern, range or address came from a node, where nothing validated it.

    def __str__(self) -> str:
        return self.text


def parse_expression(text: str) -> Comparison:
    """Swarm's `node.labels.storage==ssd`."""
    match = _EXPRESSION.fullmatch(text)
    if not match or not match[1].strip() or not match[3].strip():
        raise ValueError(f"{text!r} is not KEY==VALUE or KEY!=VALUE, such as node.labels.storage==ssd")
    value, equal = match[3].strip(), match[2] == "=="
    if value.startswith("=") or "==" in value or "!=" in value:
        raise ValueError(f"{text!r} has more than one operator; give each constraint its own entry")
    if value[0] in "\"'" and value[-1] == value[0]:
        raise ValueError(f"{text!r} has quotes around its value; leave them out")
    key = attributes.parse_attribute(match[1])
    shown = f"{key}{match[2]}{value}"
    if key.key == attributes.IP:
        _network(value)
        return Comparison(key, IN_NETWORK if equal else OUTSIDE_NETWORK, value, shown)
    return Comparison(key, EQUALS_ANY_CASE if equal else DIFFERS_ANY_CASE, literal_for(key, value), shown)


def parse_comparison(attribute: str, sign: str, value: str) -> Comparison:
    """Nomad's three fields."""
    sign = _ALIASES.get(sign, sign)
    try:
        left = attributes.parse_left_side(attribute)
    except ValueError as error:
        raise FieldError("attribute", str(error)) from None
    try:
        right = attributes.parse_right_side(value)
        if isinstance(right, str) and sign == "regexp" and (problem := regexp_problem(right)):
            raise ValueError(problem)
        if isinstance(right, str) and sign in ("version", "semver"):
            check_range(right, semver=sign == "semver")
    except ValueError as error:
        raise FieldError("value", str(error)) from None
    shown = f"{left} {sign} {right}".strip()
    if sign in ("=", "!=") and isinstance(left, Attribute) and isinstance(right, str):
        right = literal_for(left, right)
    elif sign in ("=", "!=") and isinstance(left, str) and isinstance(right, Attribute):
        left = literal_for(right, left)
    return Comparison(left, sign, right, shown)


def in_datacenters(patterns: list[str]) -> Comparison:
    shown = f"datacenters [{', '.join(patterns)}]"
    return Comparison(Attribute(attributes.DATACENTER), MATCHES_WILDCARD, "\n".join(sorted(patterns)), shown)


def literal_for(attribute: Attribute, value: str) -> str:
    """The value as the scheduler spells it on nodes."""
    return attributes.normal_architecture(value) if attribute.key == attributes.ARCHITECTURE else value


def _compare(sign: str, left: str, right: str) -> bool:
    if sign == "=":
        return left == right
    if sign in (EQUALS_ANY_CASE, DIFFERS_ANY_CASE):
        return (left.casefold() == right.casefold()) == (sign == EQUALS_ANY_CASE)
    if sign in _ORDERINGS:
        return bool(_ORDERINGS[sign](*_as_numbers(left, right)))
    if sign == "regexp":
        return _regexp(right)(left) is not None
    if sign in ("version", "semver"):
        return version_range(right, semver=sign == "semver")(left)
    if sign == "set_contains":
        return _members(right) <= _members(left)
    if sign == "set_contains_any":
        return not _members(right).isdisjoint(_members(left))
    if sign in (IN_NETWORK, OUTSIDE_NETWORK):
        return (ipaddress.ip_address(left) in _network(right)) == (sign == IN_NETWORK)
    return any(_matches_wildcard(parts, left) for parts in _wildcards(right))


def _as_numbers(left: str, right: str) -> tuple[Any, Any]:
    """Two numbers compare as numbers, and anything else as text."""
    if not (_NUMBER.fullmatch(left) and _NUMBER.fullmatch(right)):
        return left, right
    try:
        return int(left), int(right)
    except ValueError:
        return float(left), float(right)


@lru_cache(maxsize=1024)
def _members(text: str) -> frozenset[str]:
    return frozenset(member.strip() for member in text.split(","))


@lru_cache(maxsize=256)
def _wildcards(patterns: str) -> list[list[str]]:
    return [pattern.split("*") for pattern in patterns.split("\n")]


def _matches_wildcard(parts: list[str], text: str) -> bool:
    """`parts` is the text between a pattern's stars. Unlike fnmatch, this takes ? and [ as plain text."""
    if len(parts) == 1:
        return text == parts[0]
    if not text.startswith(parts[0]):
        return False
    position = len(parts[0])
    for part in parts[1:-1]:
        if (found := text.find(part, position)) < 0:
            return False
        position = found + len(part)
    return text[position:].endswith(parts[-1])


@lru_cache(maxsize=16_384)
def regexp_problem(pattern: str) -> str:
    """Say why a pattern is invalid, if it is. Compiling can take 20 ms, and far more answers than programs are kept."""
    try:
        _regexp(pattern)
    except ValueError as error:
        return str(error)
    return ""


@lru_cache(maxsize=256)
def _regexp(pattern: str) -> Callable[[str], object]:
    """RE2 has Go's syntax and takes linear time, so that no pattern can hang the operator."""
    options = re2.Options()
    options.log_errors = False
    options.max_mem = 1 << 18  # Compiling takes time in proportion.
    try:
        search: Callable[[str], object] = re2.compile(pattern, options).search
    except re2.error as error:
        cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error
        raise ValueError(f"{pattern!r} is not a regular expression in Go's syntax: {cause}") from None
    return search


@lru_cache(maxsize=256)
def _network(text: str) -> ipaddress.IPv4Network | ipaddress.IPv6Network:
    try:
        return ipaddress.ip_network(text, strict=False)
    except ValueError:
        raise ValueError(f"{text!r} is neither an IP address nor a CIDR range") from None
