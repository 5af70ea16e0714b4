"""Reads the labels of Traefik 1. Each segment's frontend becomes a router, with one middleware for all it sets."""

import re
from collections.abc import Sequence
from dataclasses import replace

from stowage.importers.findings import Code, Place
from stowage.importers.routes import rules
from stowage.importers.routes.entry_points import usual_scheme
from stowage.importers.routes.reading import fields
from stowage.importers.routes.reading.config import Config, Router, Section
from stowage.importers.routes.sources import Label

_LABEL = re.compile(r"traefik\.(?:([^.]+)\.)??(port|protocol|weight|domain|(?:backend|frontend)(?:\..+)?)", re.I)
_GUARD = re.compile(r"\.(auth|whitelist|passtls)", re.IGNORECASE)
# A key that ends with a dot stands for all that start with it. The first that fits counts.
_ROUTER_KEYS = {"frontend.entrypoints": "entryPoints", "frontend.priority": "priority"}
_SERVICE_KEYS = {
    "port": "server.port",
    "protocol": "server.scheme",
    "frontend.passhostheader": "passHostHeader",
    "backend.loadbalancer.sticky": "sticky",
    "backend.loadbalancer.stickiness": "sticky",
    "backend.loadbalancer.stickiness.cookiename": "sticky.cookie.name",
    "backend.loadbalancer.stickiness.": "sticky.cookie.",
    "backend.healthcheck.": "healthCheck.",
    "backend.responseforwarding.": "responseForwarding.",
}
_MIDDLEWARE_KEYS = {
    "frontend.auth.basic": "basicAuth.users",
    "frontend.auth.basic.": "basicAuth.",
    "frontend.auth.digest.": "digestAuth.",
    "frontend.auth.forward.": "forwardAuth.",
    "frontend.whitelistsourcerange": "ipAllowList.sourceRange",
    "frontend.whitelist.": "ipAllowList.",
    "frontend.redirect.regex": "redirectRegex.regex",
    "frontend.redirect.replacement": "redirectRegex.replacement",
    "frontend.headers.": "headers.",
    "frontend.passtlscert": "passTLSClientCert.pem",
    "frontend.passtlsclientcert.infos.": "passTLSClientCert.info.",
    "frontend.passtlsclientcert.": "passTLSClientCert.",
    "frontend.ratelimit.rateset.": "rateLimit.",
    "backend.circuitbreaker": "circuitBreaker.expression",
    "backend.circuitbreaker.": "circuitBreaker.",
    "backend.maxconn.amount": "inFlightReq.amount",
    "backend.buffering.": "buffering.",
}
_BALANCING = (
    "backend", "weight", "backend.weight", "backend.loadbalancer", "backend.loadbalancer.method",
    "backend.loadbalancer.swarm",
)  # fmt: skip
# These add to a middleware that another label sets, so they are read last.
_DEPENDENT = {
    "frontend.auth.headerfield": ("headerField", "basicAuth", "digestAuth", "forwardAuth"),
    "frontend.redirect.permanent": ("permanent", "redirectScheme", "redirectRegex"),
    "frontend.ratelimit.extractorfunc": ("sourceCriterion", "rateLimit"),
    "backend.maxconn.extractorfunc": ("sourceCriterion", "inFlightReq"),
}


def is_label(key: str) -> bool:
    return _LABEL.fullmatch(key) is not None


def read(config: Config, labels: Sequence[Label]) -> None:
    segments: dict[str, dict[str, Label]] = {}
    for label in labels:
        if match := _LABEL.fullmatch(label.key):
            segments.setdefault((match[1] or "").lower(), {})[match[2].lower()] = label
    shared = segments.pop("", {}) if len(segments) > 1 else {}
    for name, own in segments.items():
        _read_segment(config, name, shared | own, own.get("frontend.rule", next(iter(own.values()))).place)


def set_aside(config: Config, labels: Sequence[Label]) -> None:
    """Report labels of Traefik 1 on a service that has newer ones too. No Traefik reads both."""
    for label in labels:
        config.note(label.place, "this label is for Traefik 1, and those for later versions are used instead")
        if _GUARD.search(label.key):
            for router in list(config.routers.values()) or [config.router("http", "", label.place)]:
                if not router.get("middlewares"):
                    what = "only the labels for Traefik 1 have a guard"
                    router.reject(label.place, what, "give the router a middleware, or remove this label", Code.GUARD)


def _read_segment(config: Config, name: str, labels: dict[str, Label], place: Place) -> None:
    router = config.router("http", name, place)
    service = config.service("http", name, place)
    middleware = config.middleware("http", f"{name}.frontend", place)  # No label of a later version can name this.
    rate_sets: list[str] = []
    for key, label in sorted(labels.items(), key=lambda item: item[0] in _DEPENDENT):
        if key.startswith("frontend.ratelimit.rateset."):
            rate_set, _, rest = key.removeprefix("frontend.ratelimit.rateset.").partition(".")
            rate_sets.append(rate_set)
            key = f"frontend.ratelimit.rateset.{rest}" if rate_set == rate_sets[0] else ""
        if path := _renamed(_SERVICE_KEYS, key):
            config.put(service, f"loadBalancer.{path}", label.value, label.place)
        else:
            _read_frontend(config, router, middleware, key, label)
    router.values["service"] = name
    if middleware.values or middleware.problem:
        router.values["middlewares"] = [middleware.name]
    else:
        del config.middlewares["http", middleware.name]
    # In Traefik 1 it is the entry point that has TLS. Now a router either has it or not.
    entry_points = router.get("entryPoints") or []
    secure = [each for each in entry_points if usual_scheme(each) == "https"]
    if secure == entry_points != []:
        router.values["tls"] = {}
    elif secure:
        values = router.values | {"entryPoints": secure, "tls": {}}
        config.routers["http", f"{name}.tls"] = replace(router, name=f"{name}.tls", values=values)
        router.values["entryPoints"] = [each for each in entry_points if each not in secure]


def _read_frontend(config: Config, router: Router, middleware: Section, key: str, label: Label) -> None:
    value, place = label.value, label.place
    if key == "frontend.rule":
        try:
            _read_rule(config, router, middleware, label)
        except ValueError as error:
            router.reject(place, str(error))
    elif key == "domain":
        router.domain = value
    elif key in _BALANCING:
        config.note(place, "this label is not needed, since requests are spread evenly over the service's pods")
    elif key in _DEPENDENT:
        _read_dependent(config, middleware, key, label)
    elif key == "frontend.redirect.entrypoint" and (scheme := usual_scheme(value)):
        config.put(middleware, "redirectScheme.scheme", scheme, place)
    elif key == "frontend.whitelist.usexforwardedfor":
        if value.lower() != "false":
            config.warn(place, "the allow-list looks only at the address that connects", "use ipStrategy.depth")
    elif re.fullmatch(r"frontend\.headers\.(custom(request|response)|sslproxy)headers", key):
        for header, _, text in (pair.partition(":") for pair in value.split("||")):
            config.put(middleware, f"{key.removeprefix('frontend.')}.{header.strip()}", text.strip(), place)
    elif path := _renamed(_ROUTER_KEYS, key):
        config.put(router, path, value, place)
    elif path := _renamed(_MIDDLEWARE_KEYS, key):
        config.put(middleware, path, value, place)
    elif _GUARD.search(key):
        router.reject(place, "this label may be a guard, and cannot be carried over", code=Code.GUARD)
    else:
        config.warn(place, "this label of Traefik 1 is left out", "write it as a label of Traefik 3")


def _read_dependent(config: Config, middleware: Section, key: str, label: Label) -> None:
    (field, *types), value = _DEPENDENT[key], label.value
    if field == "sourceCriterion":
        sources = {"client.ip": ("ipStrategy", "true"), "request.host": ("requestHost", "true")}
        source, value = sources.get(value, ("requestHeaderName", value.removeprefix("request.header.")))
        field = f"{field}.{source}"
    present = [name for name in types if name in middleware.values]
    for name in present:
        config.put(middleware, f"{name}.{field}", value, label.place)
    if not present:
        config.note(label.place, "this label has no effect without the one that it adds to")


def _renamed(table: dict[str, str], key: str) -> str | None:
    for old, new in table.items():
        if key == old or (old.endswith(".") and key.startswith(old)):
            return new + key.removeprefix(old)
    return None


def _read_rule(config: Config, router: Router, middleware: Section, label: Label) -> None:
    """Read `Matcher:a,b;Matcher:c`. Some matchers change the path too, or only do that."""
    rules.check_length(label.value)
    parts: list[rules.Rule] = []
    for clause in filter(str.strip, label.value.split(";")):
        written, _, text = (piece.strip() for piece in clause.partition(":"))
        name, arguments = written.lower(), fields.split(text)
        if not arguments:
            raise ValueError(f"{clause.strip()!r} is not of the form Matcher:value")
        if name in ("addprefix", "replacepath"):
            middleware.put([name, "prefix" if name == "addprefix" else "path"], text, label.place)
        elif name == "replacepathregex":
            regexp, _, replacement = text.partition(" ")
            config.put(middleware, "replacePathRegex.regex", regexp, label.place)
            config.put(middleware, "replacePathRegex.replacement", replacement.strip(), label.place)
        elif strip := re.fullmatch("(path|pathprefix)strip(regex)?", name):
            parts.append(rules.make_matcher(strip[1], arguments, syntax="v2"))
            longest_first = sorted(arguments, key=len, reverse=True)
            if strip[2]:
                patterns = [f"^{rules.template_to_regexp(path, '[^/]+')}" for path in longest_first]
                middleware.values["stripPrefixRegex"] = {"regex": patterns}
            else:
                middleware.values["stripPrefix"] = {"prefixes": longest_first}
        else:
            parts.append(rules.make_matcher(written, arguments, syntax="v2"))
    if not label.value.strip("; "):
        raise ValueError("the rule is empty")
    router.rule = rules.all_of(parts or [rules.Matcher("PathPrefix", ("/",))])
    router.default_priority = len(label.value)
    router.places["rule"] = label.place
