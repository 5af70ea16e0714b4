"""Writes routes as those of the Gateway API. Listeners and certificates belong to the Gateway, which is not ours."""

import shlex
from collections.abc import Iterator, Sequence
from typing import TypeVar

from stowage.api.names import Json
from stowage.importers.findings import Code, Finding
from stowage.importers.naming import legal_name
from stowage.importers.routes import rules
from stowage.importers.routes.forms import standard
from stowage.importers.routes.forms.filters import HEADER_NAME, Filters
from stowage.importers.routes.forms.ingress import ISSUER_ANNOTATION
from stowage.importers.routes.forms.standard import EVERY_PATH, USE_TRAEFIK, Match, StandardForm
from stowage.importers.routes.route import Middleware, Route
from stowage.importers.routes.rules import Matcher

API_VERSION = "gateway.networking.k8s.io/v1"
MAX_ITEMS = 16  # Of the host names and of the rules in one HTTPRoute.

T = TypeVar("T")
_METHODS = ("GET", "HEAD", "POST", "PUT", "DELETE", "CONNECT", "OPTIONS", "TRACE", "PATCH")
_PATH_TYPES = {"Path": "Exact", "PathPrefix": "PathPrefix", "PathRegexp": "RegularExpression"}
# The listeners' names are not known, so this is how a redirect tells plain requests from those that it has sent on.
_IS_PLAIN_HTTP = Matcher("Header", ("X-Forwarded-Proto", "http"))


class GatewayForm(StandardForm):
    noun = "an HTTPRoute"

    def can_match(self, matcher: Matcher) -> bool:
        if not 0 < len(matcher.value) <= 1000:
            return False
        if matcher.name.startswith(("Header", "Query")):
            return HEADER_NAME.fullmatch(matcher.arguments[0]) is not None
        return matcher.name == "PathRegexp" or (matcher.name == "Method" and matcher.value in _METHODS)

    def lost_middlewares(self, route: Route) -> list[Middleware]:
        paths = {match.path for match in self.matches(route)[0]} or {EVERY_PATH}
        lost = [each for path in paths for each in Filters.of(route.middlewares, path).lost]
        return [each for each in route.middlewares if each in lost]

    def obstacle(self, route: Route) -> Finding | None:
        if route.protocol == "http":
            return super().obstacle(route)
        router = route.router
        for each in route.middlewares:
            return Finding(Code.GUARD, each.place, f"the Gateway API cannot carry {each}", USE_TRAEFIK)
        if route.tls is not None and not route.tls.get("passthrough"):
            what = "it is up to a Gateway's listener whether TLS ends there"
            return Finding(Code.GUARD if route.tls_options else Code.ROUTE, router.place_of("tls"), what, USE_TRAEFIK)
        if obstacle := standard.entry_point_obstacle(route):
            return obstacle
        if not route.backend:
            what = f"the Gateway API cannot send connections to {router.get('service')}"
            return Finding(Code.ROUTE, router.place_of("service"), what, USE_TRAEFIK)
        if _server_names(route):
            return None
        if route.rule not in (None, Matcher("HostSNI", ("*",))):
            code = Code.GUARD if any(each.name == "ClientIP" for each in rules.matchers(route.rule)) else Code.ROUTE
            return Finding(code, router.place_of("rule"), f"the Gateway API cannot match {route.rule}", USE_TRAEFIK)
        if not route.public_entry_points:
            return Finding(Code.ROUTE, router.place, "it names no entry point to use as its listener", "name one")
        return None

    def objects(self, routes: Sequence[Route]) -> list[Json]:
        objects: list[Json] = []
        for route in routes:
            if route.protocol == "http":
                self.report_losses(route, routes)
                self._report_listener(route)
                objects += self._http_routes(route)
            else:
                self.report_service(route)
                objects.append(self._stream_route(route))
        return objects

    def _parent(self) -> Json:
        namespace, _, name = (self.options.gateway or "").partition("/")
        return {"name": name, "namespace": namespace}

    def _http_routes(self, route: Route) -> Iterator[Json]:
        """Host names hold for all rules of an HTTPRoute, so hosts with different paths get one each."""
        by_host: dict[str | None, list[Match]] = {}
        for match in self.matches(route)[0]:
            by_host.setdefault(match.host, []).append(Match(None, match.path, match.others))
        by_matches: dict[tuple[bool, tuple[Match, ...]], list[str]] = {}
        for host, found in by_host.items():
            by_matches.setdefault((host is None, tuple(found)), []).extend([host] if host else [])
        specs = [
            {"parentRefs": [self._parent()], **({"hostnames": hostnames} if hostnames else {}), "rules": chunk}
            for (_, matches), hosts in by_matches.items()
            for hostnames in _chunks(hosts) or [[]]
            for chunk in _chunks([rule for match in matches for rule in _rules(route, match)])
        ]
        for index, spec in enumerate(specs):
            yield route.manifest(API_VERSION, "HTTPRoute", route.name + f"-{index}" * bool(index), spec=spec)

    def _stream_route(self, route: Route) -> Json:
        spec: Json = {"parentRefs": [self._parent()], "rules": [{"backendRefs": _backends(route)}]}
        if hosts := _server_names(route):
            kind, spec["hostnames"], needed = "TLSRoute", hosts, "a TLS listener in the mode Passthrough"
        else:
            listeners = list(dict.fromkeys(map(legal_name, route.public_entry_points)))[:MAX_ITEMS]
            spec["parentRefs"] = [self._parent() | {"sectionName": name} for name in listeners]
            kind = f"{route.protocol.upper()}Route"
            needed = f"a {route.protocol.upper()} listener named {' or '.join(listeners)}"
        what = f"the Gateway {self.options.gateway} needs {needed}"
        self.report.warn(route.router.place, what, "add it there", Code.CLUSTER)
        return route.manifest(API_VERSION, kind, route.name, spec=spec)

    def _report_listener(self, route: Route) -> None:
        if "https" not in route.schemes:
            return
        hosts = ", ".join(dict.fromkeys([*route.tls_domains, *rules.hosts_of(route.rule)])) or "its hosts"
        what = f"the Gateway {self.options.gateway} needs an HTTPS listener with a certificate for {hosts}"
        what += ", and serves the route at its HTTP listeners too" * (route.schemes == {"https"})
        fix = "add it there"
        if issuer := self.options.issuer or route.router.get("tls", "certResolver"):
            parent, annotation = self._parent(), f"{ISSUER_ANNOTATION}={self.options.issuer or legal_name(issuer)}"
            command = ["kubectl", "annotate", "gateway", parent["name"], "-n", parent["namespace"], annotation]
            fix = f"add it with the certificateRef {route.name}-tls, and run {shlex.join(command)}"
        self.report.warn(route.router.place_of("tls"), what, fix, Code.CLUSTER)


def _rules(route: Route, match: Match) -> Iterator[Json]:
    if redirect := route.redirect:
        settings: Json = {"scheme": "https", "statusCode": 301 if redirect.settings.get("permanent") else 302}
        settings |= {"port": int(redirect.settings["port"])} if "port" in redirect.settings else {}
        others = [each for each in match.others if each.arguments[0].lower() != "x-forwarded-proto"]
        plain = _match(Match(None, match.path, (*others, _IS_PLAIN_HTTP)))
        yield {"matches": [plain], "filters": [{"type": "RequestRedirect", "requestRedirect": settings}]}
    if not route.only_redirects:
        filters = Filters.of(route.middlewares, match.path).written()
        yield {"matches": [_match(match)], **({"filters": filters} if filters else {}), "backendRefs": _backends(route)}


def _match(match: Match) -> Json:
    written: Json = {"path": {"type": _PATH_TYPES[match.path.name], "value": _value(match.path)}}
    for each in match.others:
        if each.name == "Method":
            written["method"] = each.value
        else:
            kind = "RegularExpression" if each.name.endswith("Regexp") else "Exact"
            entry = {"type": kind, "name": each.arguments[0], "value": _value(each)}
            written.setdefault("headers" if each.name.startswith("Header") else "queryParams", []).append(entry)
    return written


def _value(matcher: Matcher) -> str:
    """Traefik searches for a regular expression, while other gateways want it to match all of the text."""
    text = matcher.value
    if not matcher.name.endswith("Regexp"):
        return text
    if "|" in text or not text.startswith("^"):
        return f".*(?:{text}).*"
    return text if text.endswith("$") and not text.endswith("\\$") else f"{text}.*"


def _backends(route: Route) -> list[Json]:
    assert route.backend
    return [{"name": route.backend.service, "port": route.backend.port}]


def _server_names(route: Route) -> list[str]:
    """Return the hosts of a TCP router that passes TLS through, if its rule holds nothing else."""
    ways = route.alternatives or ()
    hosts = [standard.host_of(way[0]) if len(way) == 1 and not way[0].is_negated else None for way in ways]
    return list(dict.fromkeys(filter(None, hosts))) if route.tls and all(hosts) else []


def _chunks(items: list[T]) -> list[list[T]]:
    return [items[start : start + MAX_ITEMS] for start in range(0, len(items), MAX_ITEMS)]
