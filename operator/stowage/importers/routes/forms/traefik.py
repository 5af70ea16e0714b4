"""Writes routes as the kinds of Traefik 3. A route whose middleware is missing gets no requests there."""

import base64
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from urllib.parse import urlsplit

from stowage.api.names import Json
from stowage.importers.findings import Code, Finding, Place
from stowage.importers.naming import legal_name
from stowage.importers.options import RouteOptions
from stowage.importers.report import Report
from stowage.importers.routes import rules
from stowage.importers.routes.entry_points import CHART_NAMES, usual_scheme
from stowage.importers.routes.forms.standard import report_balancing
from stowage.importers.routes.guards import guarded_pairs, would_take_requests
from stowage.importers.routes.labels import is_other_provider
from stowage.importers.routes.route import Middleware, Route

API_VERSION = "traefik.io/v1alpha1"

_SUFFIXES = {"http": "", "tcp": "TCP", "udp": "UDP"}
_FILES = {"usersFile", "ca", "cert", "key"}


class TraefikForm:
    def __init__(self, options: RouteOptions, report: Report) -> None:
        self._options, self._report = options, report
        self._excluded: dict[Route, list[rules.Rule]] = {}
        self._supporting: dict[tuple[str | None, str, str], Json] = {}

    def obstacle(self, route: Route) -> Finding | None:
        return None

    def keep_guards(self, routes: Sequence[Route], held: Mapping[Route, Finding]) -> dict[Route, Finding]:
        """Keep other routes off the requests of a guarded one that is held back, or that Traefik may drop."""
        also_held = {}
        missing = {each for each in routes if each in held or _may_be_dropped(each)}
        for guarded, route in guarded_pairs(routes, missing):
            if guarded not in missing or route in held:
                continue
            if not (_share_entry_point(route, guarded) and would_take_requests(route, guarded)):
                continue
            if guarded.rule is None:
                what = f"it may serve the requests of {guarded} without their guard"
                also_held[route] = Finding(Code.GUARD, route.router.place, what, "correct that one first")
            else:
                self._excluded.setdefault(route, []).append(guarded.rule)
                what = f"{route} leaves out the requests of {guarded}, so that they never pass without their guard"
                self._report.warn(route.router.place, what, "", Code.NOTE)
        return also_held

    def objects(self, routes: Sequence[Route]) -> list[Json]:
        written = list(map(self._ingress_route, routes))
        return [*self._supporting.values(), *written]

    def _ingress_route(self, route: Route) -> Json:
        entry: Json = {"kind": "Rule"} if route.protocol == "http" else {}
        if route.rule:
            excluded = (rules.negate(_without_hosts(rule, route.rule)) for rule in self._excluded.get(route, ()))
            entry["match"] = str(rules.all_of([route.rule, *excluded]))
            # Traefik tries longer rules first, so a rule whose length has changed needs a number to keep its turn.
            if route.router.get("priority") or route.priority != len(entry["match"].encode(errors="replace")):
                entry["priority"] = route.priority
        if route.middlewares:
            entry["middlewares"] = [{"name": self._middleware(route, each)} for each in route.middlewares]
        if observability := route.router.get("observability"):
            entry["observability"] = observability
        entry["services"] = [self._service(route)]
        spec: Json = {"entryPoints": names} if (names := self._entry_points(route)) else {}
        spec["routes"] = [entry]
        if route.tls is not None:
            spec["tls"] = self._tls(route, route.tls)
        if any(each.name == "ClientIP" for each in rules.matchers(route.rule)):
            self._report_client_addresses(route.router.place_of("rule"))
        # Every version of Traefik 3 knows this annotation, and only the latest know `ingressClassName`.
        annotations = {"kubernetes.io/ingress.class": name} if (name := self._options.ingress_class) else None
        kind = f"IngressRoute{_SUFFIXES[route.protocol]}"
        return route.manifest(API_VERSION, kind, route.name, annotations, spec=spec)

    def _entry_points(self, route: Route) -> list[str]:
        for name in route.router.get("entryPoints") or ():
            if name in route.other_entry_points or not (route.protocol == "http" or usual_scheme(name)):
                what = f"{route} is served at the entry point {name} only if the cluster's Traefik has one of that name"
                fix = f"add it there, or pass --public-entrypoint {name} if it is open to everyone"
                fix = fix if route.protocol == "http" else "add it there"
                self._report.warn(route.router.place_of("entryPoints"), what, fix, Code.CLUSTER)
        return _entry_points(route)

    def _tls(self, route: Route, tls: Json) -> Json:
        written = {key: value for key, value in tls.items() if key != "options" and value != ""}
        if resolver := written.get("certResolver"):
            what = f"the cluster's Traefik needs a certificate resolver named {resolver}"
            fix = "add it to certificatesResolvers in Traefik's Helm chart"
            self._report.warn(route.router.place_of("certResolver"), what, fix, Code.CLUSTER)
        if route.tls_options:
            place = route.router.place_of("options")
            written["options"] = {"name": self._defined_elsewhere(route, "TLSOption", route.tls_options, place)}
        return written

    def _service(self, route: Route) -> Json:
        service, backend = route.service, route.backend
        if not (service and backend):
            name, place = route.router.values["service"], route.router.place_of("service")
            if not route.has_no_service:
                self._defined_elsewhere(route, "service", name, place)
            # A port is required for TCP and UDP, although Traefik does not use it for another provider's service.
            return {"name": name} | ({"kind": "TraefikService"} if route.protocol == "http" else {"port": 1})
        settings = dict(service.get("loadBalancer") or {})
        server = settings.pop("server", {})
        report_balancing(self._report, service)
        settings.pop("healthCheck", None)
        settings |= {key: server[key] for key in ("scheme", "tls") if key in server}
        if route.protocol == "http" and (backend.port == 443 or backend.port_name.startswith("https")):
            settings.setdefault("scheme", "http")  # On Kubernetes, Traefik would guess https.
        if "sticky" in settings:
            settings["sticky"] = {"cookie": settings["sticky"].get("cookie", {})}
        if transport := settings.pop("serversTransport", None):
            kind, place = f"ServersTransport{_SUFFIXES[route.protocol]}", service.place_of("serversTransport")
            settings["serversTransport"] = self._defined_elsewhere(route, kind, transport, place)
        elif service.skips_verification:
            name = settings["serversTransport"] = route.name_for("insecure", "transport")
            self._add(route.manifest(API_VERSION, "ServersTransport", name, spec={"insecureSkipVerify": True}))
        return {"name": backend.service, "port": backend.port_name, **settings}

    def _middleware(self, route: Route, middleware: Middleware) -> str:
        """Give the route's workload a copy of its own, since Traefik does not look into other namespaces."""
        kind = f"Middleware{_SUFFIXES[route.protocol]}"
        if not middleware.type:
            return self._defined_elsewhere(route, kind, middleware.name, middleware.place)
        name, settings = route.name_for(middleware.name, middleware.type, middleware.origin), middleware.settings
        if middleware.type in ("basicAuth", "digestAuth"):
            settings = self._login(route, middleware, name)
        elif middleware.type == "forwardAuth":
            settings = self._forward_auth(route, middleware, name)
        elif middleware.type == "ipAllowList":
            self._report_client_addresses(middleware.place)
        elif middleware.type == "plugin":
            what = f"{route} gets no requests until the cluster's Traefik has the plugin {', '.join(settings)}"
            self._report.warn(middleware.place, what, "add it to experimental.plugins in its chart", Code.CLUSTER)
        self._add(route.manifest(API_VERSION, kind, name, spec={middleware.type: settings}))
        return name

    def _login(self, route: Route, middleware: Middleware, name: str) -> Json:
        settings = dict(middleware.settings)
        users, path = settings.pop("users", None), settings.pop("usersFile", None)
        if not users:
            return settings | {"secret": self._ask_for_secret(route, middleware, f"{name}-file", {"users": path})}
        if path:
            what = f"the users in {path} are left out, since Traefik reads them from one Secret"
            self._report.warn(middleware.place, what, "put all users in the label or all in the file", Code.ROUTE)
        lines = "".join(f"{user}\n" for user in users).encode(errors="replace")
        self._add(route.manifest("v1", "Secret", name, data={"users": base64.b64encode(lines).decode()}))
        return settings | {"secret": name}

    def _forward_auth(self, route: Route, middleware: Middleware, name: str) -> Json:
        settings, tls = dict(middleware.settings), dict(middleware.settings.get("tls", {}))
        host = _host_of(settings["address"])
        if ("." not in host and ":" not in host) or host.startswith(("tasks.", "127.")) or host.endswith(".consul"):
            what = f"Traefik looks for {host} from its own pod, and turns all requests away if it is not there"
            self._report.warn(middleware.place, what, "write the address as SERVICE.NAMESPACE.svc", Code.NAME)
        if tls.pop("ca", None):
            tls["caSecret"] = self._ask_for_secret(route, middleware, f"{name}-ca", {"ca.crt": "FILE"})
        if any([tls.pop("cert", None), tls.pop("key", None)]):
            files = {"tls.crt": "FILE", "tls.key": "FILE"}
            tls["certSecret"] = self._ask_for_secret(route, middleware, f"{name}-crt", files)
        return settings | ({"tls": tls} if "tls" in settings else {})

    def _ask_for_secret(self, route: Route, middleware: Middleware, name: str, files: Json) -> str:
        words = ["kubectl", "create", "secret", "generic", name]
        words += ["-n", route.owner.namespace] if route.owner.namespace else []
        words += (f"--from-file={key}={path}" for key, path in files.items())
        what = f"{route} gets no requests until the files that {middleware} reads are in the Secret {name}"
        self._report.warn(middleware.place, what, shlex.join(words), Code.SECRET)
        return name

    def _defined_elsewhere(self, route: Route, kind: str, reference: str, place: Place) -> str:
        """Report a name that the labels do not define, and return what to call it on Kubernetes."""
        if is_other_provider(reference) and not reference.endswith("@fabio"):
            what = f"{route} gets no requests unless the cluster's Traefik has {reference}"
            self._report.warn(place, what, "define it there as before", Code.CLUSTER)
            return reference
        name = legal_name(reference.partition("@")[0])
        what = f"{route} gets no requests until its namespace has a {kind} named {name}"
        if kind.startswith("Middleware") and not reference.endswith("@fabio"):
            self._report.warn(place, what, "create it, or define it in this file's labels", Code.SERVICE)
        else:
            self._report.warn(place, what, "create it", Code.CLUSTER)
        return name

    def _report_client_addresses(self, place: Place) -> None:
        what = "addresses can be checked only if Traefik sees those of the clients, and not those of the nodes"
        self._report.warn(place, what, "set externalTrafficPolicy: Local on Traefik's Service", Code.CLUSTER)

    def _add(self, manifest: Json) -> None:
        metadata = manifest["metadata"]
        self._supporting[metadata.get("namespace"), manifest["kind"], metadata["name"]] = manifest


def _entry_points(route: Route) -> list[str]:
    """Keep every name, and add the chart's for each public one, so that the site answers under either naming."""
    names = list(route.router.get("entryPoints") or ())
    for name in route.public_entry_points:
        if scheme := usual_scheme(name) or (route.protocol == "http" and ("http" if route.tls is None else "https")):
            names.append(CHART_NAMES[scheme])
    return list(dict.fromkeys(names))


def _share_entry_point(route: Route, guarded: Route) -> bool:
    if route.only_redirects and guarded.schemes == {"https"}:
        return False
    own, other = _entry_points(route), _entry_points(guarded)
    return not own or not other or not set(own).isdisjoint(other)


def _may_be_dropped(route: Route) -> bool:
    """Whether the route depends on something that the cluster may lack."""
    if route.tls_options or route.may_be_internal or not (route.backend or route.has_no_service):
        return True
    if route.service and route.service.get("loadBalancer", "serversTransport"):
        return True
    return any(
        each.type in ("", "plugin") or not _FILES.isdisjoint([*each.settings, *each.settings.get("tls", ())])
        for each in route.middlewares
    )


def _without_hosts(rule: rules.Rule, own: rules.Rule) -> rules.Rule:
    """Hide another route's hosts in regular expressions, or Traefik would apply this route's TLS settings to them."""
    own_hosts = rules.hosts_of(own)

    def hide(matcher: rules.Matcher) -> rules.Rule:
        if matcher.name not in ("Host", "HostSNI") or matcher.value in (*own_hosts, "*"):
            return matcher
        pattern = ".+".join(map(rules.escape, matcher.value.split("*")))
        return replace(matcher, name=f"{matcher.name}Regexp", arguments=(f"^{pattern}\\.?$",))

    return rules.map_matchers(rule, hide)


def _host_of(address: str) -> str:
    try:
        return urlsplit(address).hostname or ""
    except ValueError:
        return ""
