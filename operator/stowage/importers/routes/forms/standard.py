"""What Ingresses and the Gateway API have in common: simple matches, no guards, and no entry points."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from stowage.importers.findings import Code, Finding
from stowage.importers.options import RouteOptions
from stowage.importers.report import Report
from stowage.importers.routes.flags import is_dns_name
from stowage.importers.routes.guards import (
    diverts_path,
    guarded_pairs,
    is_guard,
    is_guarded,
    redirects_all,
    would_take_requests,
)
from stowage.importers.routes.overlap import MAX_ALTERNATIVES, Alternative, simplify
from stowage.importers.routes.reading.config import Service
from stowage.importers.routes.route import Middleware, Route
from stowage.importers.routes.rules import Matcher

USE_TRAEFIK = "--routes traefik carries it"
MAX_MATCHERS = 15  # An HTTPRoute matches at most 16 headers, and a redirect takes one.
EVERY_PATH = Matcher("PathPrefix", ("/",))
# Without these, requests would reach paths that they could not reach before.
CONFINING = ("addPrefix", "replacePath", "replacePathRegex")

_PATH = re.compile(r"(?!.*(//|/\.\.?(/|$)|%2[fF]))([-A-Za-z0-9/._~!$&'()*+,;=:@]|%[0-9a-fA-F]{2}){1,1024}")
_ANY_HOST = re.compile(r"\^?\.[+*]\$?")
_ANY_SUBDOMAIN = re.compile(r"\^(?:\.[+*]|\[\^\.\]\+)((?:\\\.[a-z0-9-]+)+)\$")


@dataclass(frozen=True)
class Match:
    host: str | None
    path: Matcher
    others: tuple[Matcher, ...] = ()


class StandardForm:
    noun: str  # What findings call the object.

    def __init__(self, options: RouteOptions, report: Report) -> None:
        self.options, self.report = options, report
        self.matches = cache(self._matches)

    def can_match(self, matcher: Matcher) -> bool:
        """Whether the form has a matcher besides hosts and plain paths."""
        return False

    def lost_middlewares(self, route: Route) -> list[Middleware]:
        return route.middlewares

    def obstacle(self, route: Route) -> Finding | None:
        """Say why an HTTP route cannot be published."""
        lost, router = self.lost_middlewares(route), route.router
        for guard in (each for each in lost if is_guard(each)):
            what = f"{self.noun} cannot carry {guard}" + ("" if guard.type else ", which may be a guard")
            return Finding(Code.GUARD, guard.place, what, USE_TRAEFIK)
        if route.tls_options:
            what = f"{self.noun} cannot carry the TLS options {route.tls_options}, which may ask for a certificate"
            return Finding(Code.GUARD, router.place_of("options"), what, USE_TRAEFIK)
        if obstacle := entry_point_obstacle(route):
            return obstacle
        confining = (*CONFINING, "redirectRegex") if diverts_path(route) else CONFINING
        for each in (each for each in lost if each.type in confining):
            what = f"{self.noun} cannot carry {each}, without which requests would reach other paths"
            return Finding(Code.GUARD, each.place, what, USE_TRAEFIK)
        matches, left_out = self.matches(route)
        if not matches:
            return left_out[0]
        if not route.backend and not (route.has_no_service and route.redirect):
            what = f"{self.noun} cannot send requests to {router.get('service')}"
            return Finding(Code.ROUTE, router.place_of("service"), what, USE_TRAEFIK)
        return None

    def keep_guards(self, routes: Sequence[Route], held: Mapping[Route, Finding]) -> dict[Route, Finding]:
        """Hold back each route that would serve the requests of a guarded one that is held back."""
        also_held: dict[Route, Finding] = {}
        # A guard that is carried counts too, since these forms do not try routes in the order of their priorities.
        for guarded, route in guarded_pairs(routes, held):
            if route in held or route in also_held or (guarded not in held and is_guarded(route)):
                continue
            # Without its redirect, such a route would lead to the pods that it used to send clients away from.
            only_redirected = route.workload == guarded.workload and _only_redirects_by_pattern(route)
            always_served = guarded.may_be_internal and route.public_entry_points
            if only_redirected or (not always_served and would_take_requests(route, guarded, widened=True)):
                what = f"it would serve the requests of {guarded} without their guard"
                fix = "correct that one first" if guarded.problem else USE_TRAEFIK
                also_held[route] = Finding(Code.GUARD, route.router.place, what, fix)
        return also_held

    def report_losses(self, route: Route, routes: Sequence[Route]) -> None:
        """Report what a published HTTP route goes without."""
        router, warn = route.router, self.report.warn
        matches, left_out = self.matches(route)
        for each in left_out:
            warn(each.place, f"a part of {route} is not published: {each.what}", each.fix, each.code)
        for middleware in self.lost_middlewares(route):
            if middleware.type == "redirectScheme" and middleware.settings.get("scheme") == "https":
                report_redirect(self.report, middleware)
            else:
                warn(middleware.place, f"{self.noun} cannot carry all of {middleware}", USE_TRAEFIK, Code.ROUTE)
        for path in (each.path.value for each in matches if each.path.name == "PathPrefix"):
            if not path.endswith("/"):
                what = f"{self.noun} matches whole segments, so {path} covers {path}/a and may not cover {path}a"
                warn(router.place_of("rule"), what, "", Code.NOTE)
        if router.get("priority"):
            rivals = (each for each in routes if each.backend != route.backend and each.schemes & route.schemes)
            matters = any(would_take_requests(each, route) or would_take_requests(route, each) for each in rivals)
            what = f"{self.noun} has no priority, so the longest matching path wins"
            warn(router.place_of("priority"), what, USE_TRAEFIK * matters, Code.ROUTE if matters else Code.NOTE)
        if route.other_entry_points:
            what = f"{route} is served only as it was at its public entry points"
            warn(router.place_of("entryPoints"), what, "", Code.NOTE)
        if router.get("observability"):
            warn(router.place_of("observability"), f"{self.noun} has no such setting", USE_TRAEFIK, Code.ROUTE)
        self.report_service(route)

    def report_service(self, route: Route) -> None:
        if not (service := route.service):
            return
        report_balancing(self.report, service)
        settings = dict(service.get("loadBalancer") or {})
        settings |= settings.pop("server", {}) | ({"tlsskipverify": True} if service.skips_verification else {})
        for key, value in settings.items():
            is_default = (key, value) in (("scheme", "http"), ("passHostHeader", True), ("strategy", "wrr"))
            if not is_default and key not in ("port", "weight", "healthCheck"):
                what = f"{self.noun} cannot carry {'sticky sessions' if key == 'sticky' else f'the setting {key}'}"
                self.report.warn(service.place_of(key), what, USE_TRAEFIK, Code.ROUTE)

    def _matches(self, route: Route) -> tuple[list[Match], list[Finding]]:
        """Return the alternatives of the rule that the form can match, and the reasons for the rest."""
        place = route.router.place_of("rule")
        if route.alternatives is None:
            return [], [Finding(Code.ROUTE, place, f"the rule has over {MAX_ALTERNATIVES} alternatives", USE_TRAEFIK)]
        matches, left_out = [], []
        for way in filter(None, map(simplify, route.alternatives)):
            if isinstance(match := self._match(way), Match):
                matches.append(match)
            else:
                # A header's value may be a secret, so only the matcher's name is told.
                is_secret = match.name.startswith(("ClientIP", "Header", "Query"))
                named = f"{'!' * match.is_negated}{match.name}" if is_secret else str(match)
                code = Code.GUARD if is_secret or match.is_negated or match.name == "Method" else Code.ROUTE
                left_out.append(Finding(code, place, f"{self.noun} cannot match {named}", USE_TRAEFIK))
        if not matches and not left_out:
            left_out.append(Finding(Code.ROUTE, place, "no request can match its rule", "correct the rule"))
        return list(dict.fromkeys(matches)), left_out

    def _match(self, way: Alternative) -> Match | Matcher:
        """Return the match, or the matcher that stands in its way."""
        parts: dict[tuple[str, ...], Matcher] = {}
        for each in way:
            if each.name == "HostRegexp" and _ANY_HOST.fullmatch(each.value) and not each.is_negated:
                continue
            is_plain_path = each.name in ("Path", "PathPrefix") and is_plain(each.value)
            key = (each.name[:4], *(name.lower() for name in each.arguments[:-1]))
            fits = not each.is_negated and key not in parts and len(parts) < MAX_MATCHERS
            if not (fits and (host_of(each) or is_plain_path or self.can_match(each))):
                return each
            parts[key] = each
        host, path = parts.pop(("Host",), None), parts.pop(("Path",), EVERY_PATH)
        return Match(host_of(host) if host else None, path, tuple(parts.values()))


def _only_redirects_by_pattern(route: Route) -> bool:
    return any(redirects_all(route, scheme) for scheme in ("http", "https"))


def is_plain(path: str) -> bool:
    return _PATH.fullmatch(path) is not None


def host_of(matcher: Matcher) -> str | None:
    """Return the host name or the wildcard that a matcher stands for, if Kubernetes accepts it."""
    host = matcher.value if matcher.name in ("Host", "HostSNI") else ""
    if matcher.name in ("HostRegexp", "HostSNIRegexp") and (match := _ANY_SUBDOMAIN.fullmatch(matcher.value)):
        host = "*" + match[1].replace("\\", "")
    return host if is_host(host) else None


def is_host(host: str) -> bool:
    is_address = host.replace(".", "").isdecimal()
    return is_dns_name(host.removeprefix("*.")) and len(host) <= 253 and not is_address


def entry_point_obstacle(route: Route) -> Finding | None:
    if not route.may_be_internal:
        return None
    name = route.other_entry_points[0]
    fix = f"pass --public-entrypoint {name} if it is open to everyone, or use --routes traefik"
    return Finding(Code.GUARD, route.router.place_of("entryPoints"), f"its entry point {name} may be internal", fix)


def report_redirect(report: Report, middleware: Middleware) -> None:
    what = "an Ingress cannot redirect HTTP to HTTPS, so its controller has to"
    report.warn(middleware.place, what, "turn that on in the controller, or use --routes traefik", Code.CLUSTER)


def report_balancing(report: Report, service: Service) -> None:
    """Report the settings of a service that no form carries."""
    if service.get("loadBalancer", "healthCheck"):
        what = "on Kubernetes a router checks no pods, and sends requests to those that are ready"
        report.warn(service.place_of("healthCheck"), what, "give the service a check of its own", Code.ROUTE)
    if service.get("loadBalancer", "server", "weight") is not None:
        report.warn(service.place_of("weight"), "all pods of a Service have the same weight", "", Code.NOTE)
