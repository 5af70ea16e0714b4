"""Converts middlewares to the standard filters of an HTTPRoute."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from stowage.api.names import Json
from stowage.importers.routes.forms.standard import is_host, is_plain
from stowage.importers.routes.route import Middleware
from stowage.importers.routes.rules import Matcher

MAX_HEADERS = 16
HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+\-.^_`|~]{1,256}")

_HEADER_VALUE = re.compile(r"[ -~]{0,4096}")
# Settings of `headers` that are one response header, with the value that `true` stands for. Later ones win.
_RESPONSE_HEADERS = {
    "frameDeny": ("X-Frame-Options", "DENY"),
    "customFrameOptionsValue": ("X-Frame-Options", ""),
    "contentTypeNosniff": ("X-Content-Type-Options", "nosniff"),
    "browserXssFilter": ("X-XSS-Protection", "1; mode=block"),
    "customBrowserXSSValue": ("X-XSS-Protection", ""),
    "contentSecurityPolicy": ("Content-Security-Policy", ""),
    "contentSecurityPolicyReportOnly": ("Content-Security-Policy-Report-Only", ""),
    "referrerPolicy": ("Referrer-Policy", ""),
    "permissionsPolicy": ("Permissions-Policy", ""),
    "publicKey": ("Public-Key-Pins", ""),
}
_CARRIED = {"customRequestHeaders", "customResponseHeaders", *_RESPONSE_HEADERS}
_CARRIED |= {"stsSeconds", "stsIncludeSubdomains", "stsPreload", "forceSTSHeader"}


@dataclass
class Filters:
    """What a route's middlewares do to the requests that one path matches."""

    matched: Matcher
    path: str  # What the matched path or prefix has become so far.
    is_whole_path: bool
    hostname: str | None = None
    request: dict[str, str] = field(default_factory=dict)  # An empty value removes the header.
    response: dict[str, str] = field(default_factory=dict)
    lost: list[Middleware] = field(default_factory=list)

    @classmethod
    def of(cls, middlewares: Sequence[Middleware], matched: Matcher) -> "Filters":
        filters = cls(matched, _as_prefix(matched), matched.name == "Path")
        filters.lost = [each for each in middlewares if not filters._add(each)]
        return filters

    def written(self) -> list[Json]:
        written: list[Json] = []
        for kind, headers in (("request", self.request), ("response", self.response)):
            changes = {
                "set": [{"name": name, "value": value} for name, value in headers.items() if value],
                "remove": [name for name, value in headers.items() if not value],
            }
            if headers:
                modifier = {key: value for key, value in changes.items() if value}
                written.append({"type": f"{kind.title()}HeaderModifier", f"{kind}HeaderModifier": modifier})
        rewrite: Json = {"hostname": self.hostname} if self.hostname else {}
        if (self.path, self.is_whole_path) != (_as_prefix(self.matched), self.matched.name == "Path"):
            kind = "FullPath" if self.is_whole_path else "PrefixMatch"
            rewrite["path"] = {"type": f"Replace{kind}", f"replace{kind}": self.path or "/"}
        return written + ([{"type": "URLRewrite", "urlRewrite": rewrite}] if rewrite else [])

    def _add(self, middleware: Middleware) -> bool:
        """Take in a middleware, and return whether all of it is carried."""
        settings = middleware.settings
        knows_path = self.is_whole_path or self.matched.name == "PathPrefix"
        match middleware.type:
            case "redirectScheme":
                return bool(settings.get("scheme") == "https")  # The redirect is a rule of its own.
            case "headers":
                return self._add_headers(settings)
            case "replacePath" if is_plain(settings.get("path", "")):
                self.path, self.is_whole_path = settings["path"], True
            case "addPrefix" if knows_path and is_plain(path := settings["prefix"].rstrip("/") + self.path or "/"):
                self.path = path
            case "stripPrefix" if knows_path:
                return self._strip(settings.get("prefixes", ()))
            case _:
                return False
        return True

    def _strip(self, prefixes: Sequence[str]) -> bool:
        for prefix in (each.rstrip("/") for each in prefixes):
            if f"{self.path}/".startswith(f"{prefix}/"):
                self.path = self.path.removeprefix(prefix)
                return not prefix or _merge(self.request, {"X-Forwarded-Prefix": prefix})
            if self.path.startswith(prefix) or (prefix.startswith(f"{self.path}/") and not self.is_whole_path):
                return False  # It cuts a segment in two, or applies to only some of the requests.
        return True

    def _add_headers(self, settings: Json) -> bool:
        request, response = dict(settings.get("customRequestHeaders", {})), {}
        for name in [name for name in request if name.lower() == "host"]:
            if is_host(request[name]) and "*" not in request[name]:
                self.hostname = request.pop(name)
        for key, (name, meaning) in _RESPONSE_HEADERS.items():
            if settings.get(key):
                response[name] = meaning or settings[key]
        if settings.get("stsSeconds"):
            flags = "; includeSubDomains" * settings.get("stsIncludeSubdomains", False)
            flags += "; preload" * settings.get("stsPreload", False)
            response["Strict-Transport-Security"] = f"max-age={settings['stsSeconds']}{flags}"
        response |= settings.get("customResponseHeaders", {})
        fits = [_merge(self.request, request), _merge(self.response, response)]
        return all(fits) and all(key in _CARRIED for key, value in settings.items() if value)


def _as_prefix(matched: Matcher) -> str:
    return matched.value if matched.name == "Path" else matched.value.rstrip("/")


def _merge(headers: dict[str, str], more: dict[str, str]) -> bool:
    """Add the headers that an HTTPRoute accepts, and return whether that is all of them."""
    fits = True
    for name, value in more.items():
        name = next((known for known in headers if known.lower() == name.lower()), name)
        has_room = name in headers or len(headers) < MAX_HEADERS
        if has_room and HEADER_NAME.fullmatch(name) and _HEADER_VALUE.fullmatch(value) and name.lower() != "host":
            headers[name] = value
        else:
            fits = False
    return fits
