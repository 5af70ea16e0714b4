"""Says what guards a route, and which other routes would take its requests if it were missing."""

import re
from collections.abc import Container, Iterator, Sequence

from stowage.importers.routes.overlap import Alternative, may_overlap
from stowage.importers.routes.route import Middleware, Route
from stowage.importers.routes.rules import Matcher, compile_regexp

# A middleware without a type is unknown, so it may be a guard.
_GUARDS = (
    "",
    "basicAuth",
    "digestAuth",
    "forwardAuth",
    "ipAllowList",
    "encodedCharacters",
    "plugin",
)
_IDENTITY_HEADER = re.compile("auth|user|role|group|email|tenant|scope|admin|token|key|real-ip|-for$", re.IGNORECASE)


def is_guard(middleware: Middleware) -> bool:
    if middleware.type == "headers":
        return bool(middleware.settings.get("allowedHosts")) or overrides_identity(middleware)
    if middleware.type == "passTLSClientCert":
        return any(middleware.settings.values())  # Without it, a client could send the header itself.
    return middleware.type in _GUARDS


def overrides_identity(middleware: Middleware) -> bool:
    """Whether it removes a request's header, or sets one that a client must not be able to choose."""
    headers = middleware.settings.get("customRequestHeaders", {})
    return any(not value or _IDENTITY_HEADER.search(name) for name, value in headers.items())


def is_guarded(route: Route) -> bool:
    """Whether a route turns away requests that match its rule. One whose labels cannot be read may have done so."""
    answers_nothing = route.has_no_service and not any(each.type.startswith("redirect") for each in route.middlewares)
    return bool(any(map(is_guard, route.middlewares)) or route.tls_options or answers_nothing or route.router.problem)


def diverts_path(route: Route) -> bool:
    """Whether a route for a part of a site sends its requests elsewhere, which is the usual way to block a path."""
    if not route.alternatives or any(_path_of(way) in (None, "/") for way in route.alternatives):
        return False
    replaces = any(each.type.startswith("replacePath") for each in route.middlewares)
    # A pattern that matches only http:// leads to the same path over HTTPS.
    return replaces or redirects_all(route, "https") or not (route.service or route.redirect)


def redirects_all(route: Route, scheme: str) -> bool:
    """Whether a redirectRegex keeps all requests from the pods, judged by one URL for each alternative."""
    patterns = [compile_regexp(each.settings["regex"]) for each in route.middlewares if each.type == "redirectRegex"]
    urls = [_sample_url(way, scheme) for way in (route.alternatives or () if patterns else ())]
    return bool(urls) and all(any(pattern.search(url) for pattern in patterns) for url in urls)


def guarded_pairs(routes: Sequence[Route], missing: Container[Route]) -> Iterator[tuple[Route, Route]]:
    """Pair each guarded route with those that must not get its requests. `missing` are those that may not serve."""
    for guarded in routes:
        if is_guarded(guarded):
            yield from ((guarded, route) for route in routes)
        elif guarded in missing and diverts_path(guarded):
            yield from ((guarded, route) for route in routes if route.workload == guarded.workload)


def would_take_requests(route: Route, guarded: Route, widened: bool = False) -> bool:
    """Whether `route` would serve requests that `guarded` got first.

    With `widened`, a prefix such as `/docs/` matches `/docs` too, as it does in an Ingress or an HTTPRoute.
    """
    if route is guarded or route.protocol != guarded.protocol or route.protocol == "udp":
        return False
    is_same_workload = route.workload == guarded.workload
    if guarded.alternatives is None or route.alternatives is None:
        return is_same_workload and (guarded.rule is None or route.priority <= guarded.priority)
    if route.hosts and guarded.hosts and route.hosts.isdisjoint(guarded.hosts):
        return False
    if not is_same_workload and guarded.hosts and not any(map(_has_host, route.alternatives)):
        return False  # Its pods could be asked for the same path under any other host name.
    if route.priority <= guarded.priority:
        return may_overlap(route.alternatives, guarded.alternatives)
    return widened and may_overlap(_without_slash(route.alternatives), guarded.alternatives)


def _path_of(way: Alternative) -> str | None:
    return next((each.value for each in way if each.name.startswith("Path") and not each.is_negated), None)


def _sample_url(way: Alternative, scheme: str) -> str:
    values = {each.name: each.value for each in way if not each.is_negated}
    path = values.get("Path") or f"{values.get('PathPrefix', '').rstrip('/')}/page"
    return f"{scheme}://{values.get('Host', 'example.com')}{path}"


def _has_host(alternative: Alternative) -> bool:
    return any(each.name.startswith("Host") and each.value != "*" for each in alternative)


def _without_slash(ways: Sequence[Alternative]) -> list[Alternative]:
    return [
        (Matcher("Path", (prefix.value.rstrip("/"),)), *(each for each in way if each is not prefix))
        for way in ways
        for prefix in way
        if prefix.name == "PathPrefix" and prefix.value.endswith("/") and prefix.value.strip("/")
    ]
