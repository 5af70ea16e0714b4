"""Reads and replaces the backends of a route, whichever kind it is."""

import copy
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from stowage.api.names import Json


class Backend(NamedTuple):
    service: str
    port: int | str  # The number or the name of a port of that Service.


class Target(NamedTuple):
    """One place in a route that names a backend."""

    rule: Json  # The rule that holds it. For an Ingress this is the path, with its host.
    reference: Json


def is_route(document: Json) -> bool:
    return bool(document["kind"] == "Ingress" or "Route" in document["kind"])


def targets_of(route: Json) -> list[Target]:
    return [each for each in _targets(route["kind"], route.get("spec") or {}) if "port" in each.reference]


def _targets(kind: str, spec: Json) -> Iterator[Target]:
    if kind == "Ingress":
        for rule in spec.get("rules") or ():
            for path in (rule.get("http") or {}).get("paths") or ():
                yield Target(path | {"host": rule.get("host")}, path["backend"].get("service") or {})
        yield Target({}, (spec.get("defaultBackend") or {}).get("service") or {})
    else:
        rules, references = ("routes", "services") if kind.startswith("IngressRoute") else ("rules", "backendRefs")
        yield from (Target(rule, each) for rule in spec.get(rules) or () for each in rule.get(references) or ())


def backends_of(route: Json) -> list[Backend]:
    backends = []
    for _, reference in targets_of(route):
        port = reference["port"]
        port = port.get("name") or port["number"] if isinstance(port, dict) else port
        backends.append(Backend(reference["name"], port))
    return backends


def with_backends(route: Json, backends: Sequence[Backend]) -> Json:
    """Return a copy of the route with these backends, in the order of `backends_of`."""
    route = copy.deepcopy(route)
    for (_, reference), (service, port) in zip(targets_of(route), backends, strict=True):
        reference["name"], reference["port"] = service, port
        if route["kind"] == "Ingress":
            reference["port"] = {"name" if isinstance(port, str) else "number": port}
    return route
