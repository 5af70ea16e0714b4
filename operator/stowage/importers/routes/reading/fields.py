"""The fields that Traefik's labels can set, with the spelling and the types of its Kubernetes kinds."""

import ipaddress
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from stowage.api.names import Json
from stowage.importers.routes.rules import compile_regexp

MAX_KEY_PARTS = 16

Convert = Callable[[str], Any]
_INDEXED = re.compile(r"(.+)\[([0-9]{1,4})\]")
_OFF = object()  # Marks a block that `=false` turns off, whatever its other labels say.
_FREE = object()  # A plugin's settings, whose fields only the plugin knows.


@dataclass(frozen=True)
class _Map:
    """A field whose keys the user chooses."""

    convert: Convert = str


def boolean(text: str) -> bool:
    if text.lower() not in ("true", "t", "1", "false", "f", "0"):
        raise ValueError("this must be true or false")
    return text.lower() in ("true", "t", "1")


def split(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _integer(least: int = 0, most: int = 2**63 - 1024) -> Convert:
    def convert(text: str) -> int:
        if not re.fullmatch(r"[-+]?[0-9]{1,19}", text) or not least <= int(text) <= most:
            raise ValueError(f"this must be a whole number from {least} to {most}")
        return int(text)

    return convert


def _matching(pattern: str, what: str) -> Convert:
    def convert(text: str) -> str:
        if not compile_regexp(pattern).fullmatch(text):
            raise ValueError(f"this must be {what}")
        return text

    return convert


def _one_of(*words: str) -> Convert:
    check = _matching("|".join(words), f"one of {', '.join(words)}")
    return lambda text: check(text.lower())


def _each(convert: Convert) -> Convert:
    return lambda text: list(map(convert, split(text)))


def _regexp(text: str) -> str:
    compile_regexp(text)
    return text


def _network(text: str) -> str:
    ipaddress.ip_network(text, strict=False)
    return text


def _duration(text: str) -> str:
    """Check a duration. The kinds take no fractions, so 1.5s becomes 1500ms."""
    if fraction := re.fullmatch(r"([0-9]{1,9}\.[0-9]{1,9})([smh])", text):
        return f"{round(float(fraction[1]) * {'s': 1, 'm': 60, 'h': 3600}[fraction[2]] * 1000)}ms"
    _matching("[0-9]+|([0-9]+(ns|us|µs|ms|s|m|h))+", "a duration, such as 10s")(text)
    return f"{text}s" if text.isdecimal() else text


def _all(convert: Any, names: str) -> Json:
    return dict.fromkeys(names.split(), convert)


_COUNT, _PORT, _STATUS = _integer(), _integer(1, 65535), _integer(100, 599)
_STATUSES = _each(_matching("[1-5][0-9]{2}(-[1-5][0-9]{2})?", "status codes, such as 404,500-599"))
_IP_STRATEGY = {"depth": _COUNT, "excludedIPs": _each(_network), "ipv6Subnet": _integer(0, 128)}
_SOURCE = {"ipStrategy": _IP_STRATEGY, "requestHeaderName": str, "requestHost": boolean}
_LOGIN = _all(str, "usersFile realm headerField") | {"removeHeader": boolean}
_ISSUER = _all(boolean, "commonName country domainComponent locality organization province serialNumber")
_TLS = {"certResolver": str, "options": str, "domains": [{"main": str, "sans": split}]}
_ROUTER = {"entryPoints": split, "service": str}
_RULED = _ROUTER | {"rule": str, "ruleSyntax": _one_of("v2", "v3", "default"), "middlewares": split}
_RULED |= {"priority": _integer(-(2**63))}

ROUTERS: dict[str, Json] = {
    "http": _RULED
    | {
        "tls": _TLS,
        "observability": _all(boolean, "accessLogs metrics tracing")
        | {"traceVerbosity": _one_of("minimal", "detailed")},
    },
    "tcp": _RULED | {"tls": _TLS | {"passthrough": boolean}},
    "udp": _ROUTER,
}

_COOKIE = _all(str, "name domain path") | _all(boolean, "secure httpOnly")
_COOKIE |= {"sameSite": _one_of("none", "lax", "strict"), "maxAge": _integer(-(2**31))}
SERVICES: dict[str, Json] = {
    "http": {
        "middlewares": split,
        "loadBalancer": {
            "server": {"port": _PORT, "scheme": _one_of("http", "https", "h2c"), "weight": _COUNT},
            "sticky": {"cookie": _COOKIE},
            "healthCheck": _FREE,
            "passiveHealthCheck": {"failureWindow": _duration, "maxFailedAttempts": _COUNT},
            "passHostHeader": boolean,
            "responseForwarding": {"flushInterval": _matching("-?[0-9.]+[0-9a-zµ.]*", "a duration, such as 100ms")},
            "serversTransport": str,
            "strategy": _one_of("wrr", "p2c", "hrw", "leasttime"),
        },
    },
    "tcp": {
        "loadBalancer": {
            "server": {"port": _PORT, "tls": boolean},
            "healthCheck": _FREE,
            "proxyProtocol": {"version": _integer(1, 2)},
            "serversTransport": str,
            "terminationDelay": _integer(-1),
        }
    },
    "udp": {"loadBalancer": {"server": {"port": _PORT}}},
}

# Labels of Traefik 1 and Fabio's options set several types at once. Those then run in this order.
MIDDLEWARES: dict[str, Json] = {
    "http": {
        "ipAllowList": {"sourceRange": _each(_network), "ipStrategy": _IP_STRATEGY, "rejectStatusCode": _STATUS},
        "redirectScheme": {
            "scheme": _one_of("http", "https"),
            "port": lambda text: str(_PORT(text)),
            "permanent": boolean,
        },
        "redirectRegex": {"regex": _regexp, "replacement": str, "permanent": boolean},
        "headers": _all(_Map(), "customRequestHeaders customResponseHeaders sslProxyHeaders")
        | _all(split, "accessControlAllowHeaders accessControlAllowMethods accessControlAllowOriginList")
        | _all(split, "accessControlExposeHeaders allowedHosts hostsProxyHeaders")
        | _all(boolean, "accessControlAllowCredentials addVaryHeader browserXssFilter contentTypeNosniff frameDeny")
        | _all(boolean, "forceSTSHeader stsIncludeSubdomains stsPreload isDevelopment")
        | _all(boolean, "sslRedirect sslTemporaryRedirect")
        | _all(str, "contentSecurityPolicy contentSecurityPolicyReportOnly customBrowserXSSValue publicKey")
        | _all(str, "customFrameOptionsValue featurePolicy permissionsPolicy referrerPolicy")
        | {"accessControlAllowOriginListRegex": _each(_regexp), "accessControlMaxAge": _integer(-1)}
        | {"stsSeconds": _COUNT},
        "passTLSClientCert": {
            "pem": boolean,
            "info": _all(boolean, "notAfter notBefore sans serialNumber")
            | {"issuer": _ISSUER, "subject": _ISSUER | {"organizationalUnit": boolean}},
        },
        "basicAuth": _LOGIN | {"users": _each(_matching(r"[^:\n]+:[^:\n]+", "a list of USER:HASH"))},
        "digestAuth": _LOGIN | {"users": _each(_matching(r"[^:\n]+:[^:\n]*:[^:\n]+", "a list of USER:REALM:HASH"))},
        "forwardAuth": _all(split, "addAuthCookiesToResponse authRequestHeaders authResponseHeaders")
        | _all(boolean, "forwardBody preserveLocationHeader preserveRequestMethod trustForwardHeader")
        | _all(_integer(-1), "maxBodySize maxResponseBodySize")
        | _all(str, "authSigninURL headerField")
        | {"address": _matching(r"(?i)https?://[^/\s]+\S*", "a URL"), "authResponseHeadersRegex": _regexp}
        | {"tls": _all(str, "ca cert key") | _all(boolean, "caOptional insecureSkipVerify")},
        "encodedCharacters": {
            f"allowEncoded{name}": boolean
            for name in ("BackSlash", "Hash", "NullCharacter", "Percent", "QuestionMark", "Semicolon", "Slash")
        },
        "plugin": _FREE,
        "stripPrefix": {"prefixes": split, "forceSlash": boolean},
        "stripPrefixRegex": {"regex": _each(_regexp)},
        "addPrefix": {"prefix": _matching("/.*", "a path that starts with /")},
        "replacePath": {"path": str},
        "replacePathRegex": {"regex": _regexp, "replacement": str},
        "rateLimit": {"average": _COUNT, "burst": _COUNT, "period": _duration, "sourceCriterion": _SOURCE},
        "inFlightReq": {"amount": _COUNT, "sourceCriterion": _SOURCE},
        "buffering": _all(_COUNT, "maxRequestBodyBytes maxResponseBodyBytes memRequestBodyBytes memResponseBodyBytes")
        | {"retryExpression": str},
        "circuitBreaker": _all(_duration, "checkPeriod fallbackDuration recoveryDuration")
        | {"expression": str, "responseCode": _STATUS},
        "compress": _all(split, "encodings excludedContentTypes includedContentTypes")
        | {"defaultEncoding": str, "minResponseBodyBytes": _COUNT},
        "contentType": {"autoDetect": boolean},
        "errors": _all(str, "query service")
        | {"status": _STATUSES, "statusRewrites": _Map(_STATUS), "errorRequestHeaders": split},
        "grpcWeb": {"allowOrigins": split},
        "retry": _all(_duration, "initialInterval timeout")
        | _all(boolean, "disableRetryOnNetworkError retryNonIdempotentMethod")
        | {"attempts": _COUNT, "maxRequestBodyBytes": _integer(-1), "status": _STATUSES},
        "chain": {"middlewares": split},
    },
    "tcp": {"ipAllowList": {"sourceRange": _each(_network)}, "inFlightConn": {"amount": _COUNT}},
    "udp": {},
}
_OLD_NAMES = {"ipwhitelist": "ipallowlist", "accesscontrolalloworigin": "accesscontrolalloworiginlist"}


def field_name(fields: Json, written: str) -> str | None:
    wanted = _OLD_NAMES.get(written.lower(), written.lower())
    return next((name for name in fields if name.lower() == wanted), None)


def assign(values: Json, fields: Json, path: Sequence[str], text: str) -> None:
    """Store one label's value under its path, or raise ValueError. `finish` makes JSON of the result."""
    if len(path) > MAX_KEY_PARTS:
        raise ValueError(f"the key has more than {MAX_KEY_PARTS} parts")
    indexed = _INDEXED.fullmatch(path[0])
    name, rest = field_name(fields, indexed[1] if indexed else path[0]), path[1:]
    kind = fields.get(name or "")
    if name is None or isinstance(kind, list) != bool(indexed) or (rest and callable(kind)):
        raise ValueError(f"{'.'.join(path)} is not a setting that can be carried over")
    if callable(kind):
        values[name] = kind(text)
    elif not rest and isinstance(kind, dict):
        values[name] = values.get(name, {}) if boolean(text or "true") else _OFF
    elif not rest:
        raise ValueError(f"{path[0]} takes keys, not a value")
    elif (block := values.setdefault(name, {})) is _OFF:
        return
    elif isinstance(kind, _Map):
        block[".".join(rest)] = kind.convert(text)
    elif isinstance(kind, list) and indexed:
        assign(block.setdefault(int(indexed[2]), {}), kind[0], rest, text)
    elif isinstance(kind, dict):
        assign(block, kind, rest, text)
    else:
        _assign_freely(block, rest, text)


def finish(values: Any) -> Any:
    """Drop the blocks that are turned off, and make lists of those with indexes."""
    if not isinstance(values, dict):
        return values
    if values and all(isinstance(key, int) for key in values):
        return [finish(values[index]) for index in sorted(values)]
    return {str(key): finish(value) for key, value in values.items() if value is not _OFF}


def _assign_freely(block: dict[Any, Any], path: Sequence[str], text: str) -> None:
    keys: list[str | int] = []
    for part in path:
        keys += [indexed[1], int(indexed[2])] if (indexed := _INDEXED.fullmatch(part)) else [part]
    for key in keys[:-1]:
        if not isinstance(block := block.setdefault(key, {}), dict):
            raise ValueError(f"{key} has both a value and keys")
    if isinstance(block.get(keys[-1]), dict):
        raise ValueError(f"{keys[-1]} has both a value and keys")
    block[keys[-1]] = text
