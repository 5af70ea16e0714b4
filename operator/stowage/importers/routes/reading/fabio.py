"""Reads Fabio's tags, such as `urlprefix-example.com/api strip=/api`. Each becomes a router."""

import ipaddress
import re

from stowage.importers.findings import Code, Place
from stowage.importers.routes import rules
from stowage.importers.routes.reading.config import NO_SERVICE, Config, Router, Section, Service
from stowage.importers.routes.sources import Label

PREFIX = "urlprefix-"
# Marks the sections made here. No label of Traefik can name them, since its names have no dots.
SUFFIX = ".fabio"

_SOURCE = re.compile(r"(?P<host>[^/:]*)(?::(?P<port>[0-9]{1,5}))?(?P<path>/.*)?")
_SCHEMES = {"http": "http", "https": "https", "grpc": "h2c", "grpcs": "https"}
_ENTRY_POINTS = {"80": "web", "443": "websecure"}


def read_fabio(config: Config, label: Label) -> None:
    tag = f"{label.key}={label.value}" if label.value else label.key
    source, *words = tag[len(PREFIX) :].split() or [""]
    options = {key: value for key, _, value in (word.partition("=") for word in words)}
    protocol = "tcp" if options.get("proto") in ("tcp", "tcp+sni") else "http"
    name, place = source.replace(",", "").lower() + SUFFIX, label.place
    while (protocol, name) in config.routers:
        name += SUFFIX
    router = config.router(protocol, name, place)
    service = config.service(protocol, name, place)
    middleware = config.middleware(protocol, name, place)
    router.values["service"] = name
    try:
        rules.check_length(tag)
        _read_source(router, source)
        for key, value in options.items():
            if key == "redirect" and protocol == "http":
                _read_redirect(router, middleware, value, options)
            elif not (key in ("strip", "prepend") and "redirect" in options):
                _read_option(config, router, service, middleware, key, value)
    except ValueError as error:
        router.reject(place, str(error), "correct the tag")
    if middleware.values or middleware.problem:
        router.values.setdefault("middlewares", []).append(name)
    else:
        del config.middlewares[protocol, name]
    if router.values["service"] == NO_SERVICE:
        del config.services[protocol, name]


def _read_source(router: Router, source: str) -> None:
    match = _SOURCE.fullmatch(source)
    if not source or not match:
        raise ValueError(f"the tag must start with {PREFIX}HOST/PATH or {PREFIX}:PORT")
    host, port, path = match["host"].lower(), match["port"], match["path"] or "/"
    if port:
        router.values["entryPoints"] = [_ENTRY_POINTS.get(port, f"{router.protocol}-{port}")]
    matcher = "HostSNI" if router.protocol == "tcp" else "Host"
    parts: list[rules.Rule] = []
    if "*" in host:
        parts.append(rules.Matcher(f"{matcher}Regexp", (f"^{'.*'.join(map(rules.escape, host.split('*')))}$",)))
    elif host:
        parts.append(rules.make_matcher(matcher, [host], router.protocol))
    if router.protocol == "tcp":
        if not (host or port):
            raise ValueError("proto=tcp needs a host or a port")
        router.values |= {"tls": {"passthrough": True}} if host else {}
        router.values.setdefault("entryPoints", ["websecure"])
        router.rule = parts[0] if host else rules.Matcher(matcher, ("*",))
        return
    router.rule = rules.all_of(parts + [rules.Matcher("PathPrefix", (path,))] * (path != "/" or not parts))
    # Fabio tries a host with a port, the host, patterns and then no host, and for each the longest path first.
    rank = 0 if not host else 1 if "*" in host else 3 if port else 2
    router.default_priority = rank * 1000 + min(len(path), 999)


def _read_option(config: Config, router: Router, service: Service, middleware: Section, key: str, value: str) -> None:
    place = router.place
    match router.protocol, key:
        case "tcp", "proto":
            pass
        case "http", "proto" if value in _SCHEMES:
            config.put(service, "loadBalancer.server.scheme", _SCHEMES[value], place)
        case "http", "tlsskipverify":
            service.skips_verification = value == "true"
        case "http", "strip":
            config.put(middleware, "stripPrefix.prefixes", value, place)
        case "http", "prepend":
            config.put(middleware, "addPrefix.prefix", "/" + value.removeprefix("/"), place)
        case "http", "host" if value == "dst":
            config.put(service, "loadBalancer.passHostHeader", "false", place)
        case "http", "host":
            config.put(middleware, "headers.customRequestHeaders.Host", value, place)
        case "http", "auth" if value:
            router.values["middlewares"] = [f"{value}@fabio"]
        case "tcp", "pxyproto":
            if value == "true":
                config.put(service, "loadBalancer.proxyProtocol.version", "1", place)
        case _, "allow" | "deny":
            _read_access(middleware, key, value, place)
        case _, "weight":
            config.warn(place, "the weight is left out", "use a canary to send a share of requests to new pods")
        case _, "register":
            config.warn(place, f"the name {value} is not registered", "point it at the router in DNS", Code.NAME)
        case _:
            raise ValueError(f"{key}={value} is not an option of Fabio's {router.protocol.upper()} routes")


def _read_access(middleware: Section, key: str, value: str, place: Place) -> None:
    """Make an allow-list. Traefik has no deny-list, so `deny` becomes the list of all other addresses."""
    if "ipAllowList" in middleware.values:
        raise ValueError("allow and deny cannot be used together")
    if not all(item.lower().startswith("ip:") for item in value.split(",")):
        raise ValueError(f"{key} takes a list such as ip:10.0.0.0/8,ip:192.0.2.1")
    networks = [ipaddress.ip_network(item[3:], strict=False) for item in value.split(",")]
    if key == "deny":
        denied, networks = networks, []
        for everything in (ipaddress.ip_network("0.0.0.0/0"), ipaddress.ip_network("::/0")):
            gaps = sorted((int(each[0]), int(each[-1])) for each in denied if each.version == everything.version)
            start = 0
            for first, last in [*gaps, (everything.num_addresses, 0)]:
                if start < first:
                    networks += ipaddress.summarize_address_range(everything[start], everything[first - 1])
                start = max(start, last + 1)
    middleware.put(["ipAllowList", "sourceRange"], ",".join(map(str, networks)), place)


def _read_redirect(router: Router, middleware: Section, value: str, options: dict[str, str]) -> None:
    match = re.fullmatch(r"(3[0-9]{2}),(https?://.+)", value)
    if not match:
        raise ValueError("redirect takes a code and a URL, such as 301,https://example.com$path")
    target, is_permanent = match[2].replace("/$path", "$path"), match[1] in ("301", "308")
    router.values["service"] = NO_SERVICE
    same_url = [f"https://{host}$path" for host in ("$host", *rules.hosts_of(router.rule))]
    if target in same_url and options.keys().isdisjoint(("strip", "prepend")):
        middleware.values["redirectScheme"] = {"scheme": "https", "permanent": is_permanent}
        router.values.setdefault("entryPoints", ["web"])
        return
    strip = f"(?:{rules.escape(options['strip'])})?" if options.get("strip") else ""
    groups = {"$host": "${1}", "$path": options.get("prepend", "").replace("$", "$$") + "${2}", "$": "$$"}
    replacement = re.sub(r"\$(host|path)?", lambda variable: groups[variable[0]], target)
    regexp = f"^https?://([^/]+){strip}(.*)$"
    middleware.values["redirectRegex"] = {"regex": regexp, "replacement": replacement, "permanent": is_permanent}
