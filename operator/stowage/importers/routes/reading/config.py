"""The routers, services and middlewares that one service's labels define."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from stowage.api.names import Json
from stowage.importers.findings import Code, Finding, Place
from stowage.importers.routes.reading import fields
from stowage.importers.routes.rules import Rule

NO_SERVICE = "noop@internal"  # Traefik's service for routers that only redirect.


@dataclass
class Section:
    """The labels that share a start such as `traefik.http.routers.NAME`."""

    protocol: str
    name: str
    place: Place
    schema: Json = field(repr=False)
    values: Json = field(default_factory=dict)
    places: dict[str, Place] = field(default_factory=dict)
    problem: Finding | None = None  # The first reason why it cannot be used.

    def put(self, path: Sequence[str], text: str, place: Place) -> None:
        """Set a field from a label's text, or raise ValueError."""
        for part in path:
            self.places.setdefault((fields.field_name(self.schema, part) or part).lower(), place)
        fields.assign(self.values, self.schema, path, text)

    def get(self, *path: str) -> Any:
        value: Any = self.values
        for key in path:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def place_of(self, key: str) -> Place:
        return self.places.get(key.lower(), self.place)

    def reject(self, place: Place, what: str, fix: str = "correct the label", code: Code = Code.ROUTE) -> None:
        self.problem = self.problem or Finding(code, place, what, fix)


@dataclass
class Router(Section):
    rule: Rule | None = None
    default_priority: int | None = None  # The length of the rule as it was written, or Fabio's order.
    domain: str | None = None  # What Traefik 1 was told to use for the default rule.


@dataclass
class Service(Section):
    skips_verification: bool = False  # Fabio's tlsskipverify.


@dataclass
class Config:
    """Each dictionary is keyed by protocol and name. A service with an empty name is the one that Traefik adds."""

    routers: dict[tuple[str, str], Router] = field(default_factory=dict)
    services: dict[tuple[str, str], Service] = field(default_factory=dict)
    middlewares: dict[tuple[str, str], Section] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)

    def router(self, protocol: str, name: str, place: Place) -> Router:
        return self.routers.setdefault((protocol, name), Router(protocol, name, place, fields.ROUTERS[protocol]))

    def service(self, protocol: str, name: str, place: Place) -> Service:
        return self.services.setdefault((protocol, name), Service(protocol, name, place, fields.SERVICES[protocol]))

    def middleware(self, protocol: str, name: str, place: Place) -> Section:
        section = Section(protocol, name, place, fields.MIDDLEWARES[protocol])
        return self.middlewares.setdefault((protocol, name), section)

    def warn(self, place: Place, what: str, fix: str = "", code: Code = Code.ROUTE) -> None:
        self.findings.append(Finding(code, place, what, fix))

    def note(self, place: Place, what: str, fix: str = "") -> None:
        self.warn(place, what, fix, Code.NOTE)

    def put(self, section: Section, key: str, text: str, place: Place) -> None:
        """Set a field. If that fails, the label is left out where that is safe, and else the section is unusable."""
        path = key.split(".")
        try:
            section.put(path, text, place)
        except ValueError as error:
            if _can_do_without(section, [part.lower() for part in path]):
                self.warn(place, f"this label is left out: {error}")
            else:
                section.reject(place, str(error))


_OPTIONAL = (
    "headers", "redirectscheme", "redirectregex", "stripprefix", "stripprefixregex", "ratelimit", "inflightreq",
    "inflightconn", "buffering", "circuitbreaker", "compress", "contenttype", "errors", "grpcweb", "retry",
)  # fmt: skip


def _can_do_without(section: Section, path: list[str]) -> bool:
    if isinstance(section, Router):
        return path[0] == "observability"
    if isinstance(section, Service):
        return path[0] == "loadbalancer" and path[1:] not in (["server", "port"], ["server", "url"])
    is_guard = ".".join(path).startswith(("headers.allowedhost", "headers.customrequest"))
    return path[0] in _OPTIONAL and not is_guard
