"""Compares the rules of routes of any form: which requests they take, and what guards them."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from stowage.api.names import Json
from stowage.model.traffic.routes import Backend, backends_of, is_route, targets_of
from stowage.model.traffic.transitions import annotation_of, transition_of

_TRAEFIK = "traefik.ingress.kubernetes.io/router."
_HOST = re.compile(r"\bHost(?:SNI)?\(`([^`*]+)`\)")  # The importer writes one host in each matcher.
_PATH = re.compile(r"\bPath(?:Prefix)?\(`([^`]+)`\)")


class Rule(NamedTuple):
    """A rule of a route, once for each of its backends."""

    route: tuple[str, str]  # Kind and name.
    requests: str  # What it matches. Comparable only within one kind.
    hosts: frozenset[str]  # Empty for any.
    paths: frozenset[str]
    middlewares: frozenset[str]
    entry_points: str
    backend: Backend
    backend_before: Backend  # As it was before a transition that has not ended.

    @property
    def without_backend(self) -> tuple[object, ...]:
        return self.route, self.requests, self.middlewares, self.entry_points

    def shares_host(self, other: "Rule") -> bool:
        return not (self.hosts and other.hosts and self.hosts.isdisjoint(other.hosts))

    def guards_more_than(self, other: "Rule") -> bool:
        """Whether it has a middleware that the other lacks, or other entry points. Either may be a guard."""
        moved = self.route[0] == other.route[0] and self.entry_points != other.entry_points
        return moved or not self.middlewares <= other.middlewares


def rules_of(documents: Iterable[Json]) -> list[Rule]:
    return [rule for route in filter(is_route, documents) for rule in _rules(route)]


def _rules(route: Json) -> Iterable[Rule]:
    spec, metadata, backends = route.get("spec") or {}, route["metadata"], backends_of(route)
    earlier = transition.backends_before if (transition := transition_of(route)) else []
    listed = (annotation_of(route, f"{_TRAEFIK}middlewares") or "").split(",")
    common = [each.strip().removesuffix("@kubernetescrd").removeprefix(f"{metadata['namespace']}-") for each in listed]
    parents = [[each.get(key) for key in ("namespace", "name", "sectionName")] for each in spec.get("parentRefs") or ()]
    entry_points = json.dumps([annotation_of(route, f"{_TRAEFIK}entrypoints"), spec.get("entryPoints"), parents])
    for at, (rule, _) in enumerate(targets_of(route)):
        hosts = [*spec.get("hostnames", ()), rule.get("host"), *_HOST.findall(rule.get("match", ""))]
        references = [*rule.get("middlewares", ()), *(each.get("extensionRef") for each in rule.get("filters", ()))]
        paths = [(each.get("path") or {}).get("value", "/") for each in rule.get("matches") or [{}]]
        paths += [rule.get("path", "/"), *_PATH.findall(rule.get("match", ""))]
        yield Rule(
            route=(route["kind"], metadata["name"]),
            requests=json.dumps([route["kind"], hosts, rule.get("match"), paths]),
            hosts=frozenset(filter(None, hosts)),
            paths=frozenset(paths) - {"/"},
            middlewares=frozenset(filter(None, [*common, *(each["name"] for each in references if each)])),
            entry_points=entry_points,
            backend=backends[at],
            backend_before=earlier[at] if len(earlier) == len(backends) else backends[at],
        )


def counterparts(rules: Sequence[Rule], others: Sequence[Rule]) -> list[Rule | None]:
    """Pair each rule of one route with a rule of another version: by its requests, its position, or its URLs."""
    own = [each for each in others if rules and each.route == rules[0].route]
    found: list[Rule | None] = []
    for at, rule in enumerate(rules):
        in_place = own[at : at + 1] if len(own) == len(rules) else []
        same = [each for each in (*in_place, *own, *others) if each.requests == rule.requests]
        alike = [each for each in others if each.route[0] != rule.route[0] and _urls(each) == _urls(rule)]
        found.append(next(iter(same + in_place + alike), None))
    return found


def former_taker(rule: Rule, old: Iterable[Rule]) -> Rule | None:
    """Guess which old rule has had a new rule's requests: the widest for its host, unless any of those guards more."""
    same_host = [each for each in old if each.shares_host(rule) and _is_http(each) == _is_http(rule)]
    if not rule.hosts or any(each.guards_more_than(rule) for each in same_host):
        return None
    return min(same_host, key=lambda each: (len(each.paths), len(each.requests)), default=None)


def bypasses_guard(leaving: Iterable[Rule], added: Iterable[Rule]) -> bool:
    """Whether a route that is leaving would let requests past a guard that a new or changed rule has."""
    return any(
        new.shares_host(old)
        and new.guards_more_than(old)
        and (new.requests == old.requests or old.middlewares <= new.middlewares)
        for new in added
        for old in leaving
    )


def _urls(rule: Rule) -> tuple[object, ...]:
    return _is_http(rule), rule.hosts, rule.paths


def _is_http(rule: Rule) -> bool:
    return not rule.route[0].endswith(("TCP", "UDP"))
