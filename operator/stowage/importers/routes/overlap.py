"""Spreads a rule into its alternatives, and tells whether two rules can match the same request."""

from collections.abc import Sequence
from itertools import combinations, product

from stowage.importers.routes.rules import Matcher, Rule, compile_regexp

MAX_ALTERNATIVES = 128
MAX_PAIRS = 1024

# Matchers that must all hold.
Alternative = tuple[Matcher, ...]


def alternatives(rule: Rule) -> list[Alternative] | None:
    """List the ways in which a rule can match. None means that there are too many."""
    if isinstance(rule, Matcher):
        return [(rule,)]
    found: list[Alternative] = [()] if rule.operator == "&&" else []
    for part in rule.parts:
        if (more := alternatives(part)) is None:
            return None
        found = [first + second for first, second in product(found, more)] if rule.operator == "&&" else found + more
        if len(found) > MAX_ALTERNATIVES:
            return None
    return found


def may_overlap(first: Sequence[Alternative], second: Sequence[Alternative]) -> bool:
    """Whether one request could match both. When in doubt, it could."""
    if sum(map(len, first)) * sum(map(len, second)) > MAX_PAIRS:
        return True
    return any(
        not any(_exclude_each_other(*pair) for pair in product(one, other)) for one, other in product(first, second)
    )


def simplify(alternative: Alternative) -> Alternative | None:
    """Drop the matchers that others imply. None means that no request can match."""
    distinct = tuple(dict.fromkeys(alternative))
    if len(distinct) ** 2 > MAX_PAIRS:
        return distinct
    if any(_exclude_each_other(*pair) for pair in combinations(distinct, 2)):
        return None
    positive = [each for each in distinct if not each.is_negated]
    return tuple(
        each
        for each in distinct
        if each.is_negated or not any(other != each and _implies(other, each) for other in positive)
    )


def exact_hosts(ways: Sequence[Alternative]) -> frozenset[str] | None:
    """Return the only hosts that a rule can match, or None if some alternative names none."""
    hosts = [
        next((each.value for each in way if _subject(each) == "Host" and _is_exact(each) and not each.is_negated), "")
        for way in ways
    ]
    return frozenset(hosts) if all(hosts) else None


def _exclude_each_other(first: Matcher, second: Matcher) -> bool:
    if first.is_negated or second.is_negated:
        positive, negative = (second, first) if first.is_negated else (first, second)
        return not positive.is_negated and _implies(positive, negative)
    if not _subject(first) or _subject(first) != _subject(second):
        return False
    if _is_exact(first) or _is_exact(second) or first.name == second.name == "PathPrefix":
        return not (_implies(first, second) or _implies(second, first))
    return False


def _implies(narrow: Matcher, wide: Matcher) -> bool:
    """Whether `wide` is known to match all that `narrow` does. Negation is not looked at."""
    if (narrow.name, narrow.arguments) == (wide.name, wide.arguments):
        return True
    if not _subject(narrow) or _subject(narrow) != _subject(wide):
        return False
    if wide.name == "PathPrefix":
        return narrow.name != "PathRegexp" and narrow.value.startswith(wide.value)
    if not _is_exact(narrow):
        return False
    if wide.name.endswith("Regexp"):
        return compile_regexp(wide.value).search(narrow.value) is not None
    return wide.value.startswith("*") and narrow.value.endswith(wide.value[1:])


def _subject(matcher: Matcher) -> str:
    """Name the part of a request that a matcher looks at, if a request has only one of it."""
    return matcher.name[:4] if matcher.name.startswith(("Host", "Path", "Method")) else ""


def _is_exact(matcher: Matcher) -> bool:
    return matcher.name in ("Host", "HostSNI", "Path", "Method") and not matcher.value.startswith("*")
