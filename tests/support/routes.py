"""Builds routed services from labels, and reads the objects that they become."""

from dataclasses import replace
from typing import Any

from stowage.api.names import Json
from stowage.importers.findings import Code, Place
from stowage.importers.options import RouteOptions
from stowage.importers.report import Imported
from stowage.importers.routes.build import build_routes
from stowage.importers.routes.labels import wanted_ports
from stowage.importers.routes.sources import Backend, Label, RoutedService

FORMS = ("traefik", "ingress", "gateway")
HOST = "routers.web.rule=Host(`a.test`)"
LOGIN = "middlewares.login.basicauth.users=ann:$apr1$x$y"


def labels(*lines: str, file: str = "stack.yml") -> tuple[Label, ...]:
    """Number the labels by their position. `routers.…` is short for `traefik.http.routers.…`."""
    short = ("routers.", "services.", "middlewares.")
    pairs = (("traefik.http." * line.startswith(short) + line).partition("=") for line in lines)
    return tuple(Label(key, value, Place(file, number, key)) for number, (key, _, value) in enumerate(pairs, 1))


def service(*lines: str, name: str = "app", file: str = "stack.yml", **changes: Any) -> RoutedService:
    """Make a service that has Traefik turned on, and whose own port is 80."""
    given = labels(*lines, file=file)
    if not any(line.lower().startswith(("traefik.enable", "urlprefix-")) for line in lines):
        given += (Label("traefik.enable", "true", Place(file, 99)),)
    backends = {port: Backend(name, port.number or 80, port.name) for port in wanted_ports(given)}
    routed = RoutedService("swarm", f"shop_{name}", Place(file), given, "Service", name, None, backends)
    return replace(routed, **changes)


def convert(form: Any, *given: str | RoutedService, others: Any = (), **options: Any) -> Imported:
    services = [each for each in given if not isinstance(each, str)]
    lines = [each for each in given if isinstance(each, str)]
    options = ({"gateway": "edge/main"} if form == "gateway" else {}) | options
    return build_routes([service(*lines)] * bool(lines) + services, RouteOptions(form, **options), others)


def of_kind(imported: Imported, kind: str) -> list[Json]:
    return [each for each in imported.objects if each["kind"] == kind]


def spec(imported: Imported, kind: str) -> Json:
    [found] = of_kind(imported, kind)
    return found["spec"]


def entry(imported: Imported, kind: str = "IngressRoute") -> Json:
    [found] = spec(imported, kind)["routes"]
    return found


def middlewares(imported: Imported) -> list[Json | str]:
    """Return the specs of the one IngressRoute's middlewares in order, or the name of each that has no object."""
    specs = {each["metadata"]["name"]: each["spec"] for each in of_kind(imported, "Middleware")}
    return [specs.get(each["name"], each["name"]) for each in entry(imported).get("middlewares", ())]


def found(imported: Imported, code: Code) -> list[str]:
    return [str(finding) for finding in imported.findings if finding.code is code]


def losses(imported: Imported) -> list[str]:
    return [str(finding) for finding in imported.findings if finding.code is not Code.NOTE]
