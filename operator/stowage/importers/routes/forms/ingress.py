"""Writes routes as Ingresses, which carry hosts, paths and TLS."""

from collections.abc import Sequence

from stowage.api.names import Json
from stowage.importers.findings import Code, Finding
from stowage.importers.naming import legal_name
from stowage.importers.routes.forms import standard
from stowage.importers.routes.forms.standard import USE_TRAEFIK, StandardForm
from stowage.importers.routes.route import Route

ISSUER_ANNOTATION = "cert-manager.io/cluster-issuer"
# Traefik serves an Ingress over plain HTTP too, unless it has this. Other controllers pass over it.
TLS_ONLY_ANNOTATION = "traefik.ingress.kubernetes.io/router.tls"


class IngressForm(StandardForm):
    noun = "an Ingress"

    def obstacle(self, route: Route) -> Finding | None:
        if route.protocol != "http":
            fix = f"{USE_TRAEFIK}, and --publish opens a port to everyone"
            return Finding(Code.ROUTE, route.router.place, f"an Ingress cannot carry {route.protocol.upper()}", fix)
        return super().obstacle(route)

    def objects(self, routes: Sequence[Route]) -> list[Json]:
        # Routers for HTTP and HTTPS share an Ingress, since some controllers refuse two for one host and path.
        twins: dict[object, list[Route]] = {}
        for route in routes:
            if route.redirect and route.only_redirects:
                standard.report_redirect(self.report, route.redirect)
            else:
                self.report_losses(route, routes)
                key = (route.workload, route.backend, frozenset(self.matches(route)[0]))
                twins.setdefault(key, []).append(route)
        return list(map(self._ingress, twins.values()))

    def _ingress(self, twins: list[Route]) -> Json:
        route = max(twins, key=lambda each: (bool(each.router.get("tls", "certResolver")), "https" in each.schemes))
        assert route.backend
        paths: dict[str | None, list[Json]] = {}
        for match in self.matches(route)[0]:
            service = {"name": route.backend.service, "port": {"name": route.backend.port_name}}
            kind = "Exact" if match.path.name == "Path" else "Prefix"
            entry = {"path": match.path.value, "pathType": kind, "backend": {"service": service}}
            paths.setdefault(match.host, []).append(entry)
        spec: Json = {"ingressClassName": self.options.ingress_class} if self.options.ingress_class else {}
        spec["rules"] = [({"host": host} if host else {}) | {"http": {"paths": each}} for host, each in paths.items()]
        annotations = {}
        if "https" in route.schemes:
            hosts = self._certificate_hosts(route, list(filter(None, paths)))
            spec["tls"] = [{"hosts": hosts} if hosts else {}]
            if issuer := self._issuer(route, hosts):
                annotations[ISSUER_ANNOTATION] = issuer
                spec["tls"][0]["secretName"] = f"{route.name}-tls"
            if all(each.schemes == {"https"} or each.redirect for each in twins):
                annotations[TLS_ONLY_ANNOTATION] = "true"
        return route.manifest("networking.k8s.io/v1", "Ingress", route.name, annotations, spec=spec)

    def _certificate_hosts(self, route: Route, served: list[str]) -> list[str]:
        named = route.tls_domains
        for name in (name for name in named if not standard.is_host(name)):
            self.report.warn(route.router.place_of("domains"), f"{name!r} is not a host name", "", Code.ROUTE)
        # Let's Encrypt refuses a name that a wildcard in the same certificate covers.
        uncovered = [host for host in served if f"*.{host.partition('.')[2]}" not in named]
        return list(dict.fromkeys([*filter(standard.is_host, named), *uncovered]))

    def _issuer(self, route: Route, hosts: list[str]) -> str | None:
        resolver, place = route.router.get("tls", "certResolver"), route.router.place_of("certResolver")
        if not resolver:
            what = "no label names a certificate, so the ingress controller uses its default one"
            self.report.warn(route.router.place_of("tls"), what, "", Code.NOTE)
            return None
        if not hosts:
            self.report.warn(place, "there is no host to get a certificate for", "set tls.domains", Code.ROUTE)
            return None
        if not self.options.issuer:
            what = f"certificates come from cert-manager, which needs a ClusterIssuer named {legal_name(resolver)}"
            self.report.warn(place, what, "create it, or name another with --issuer", Code.CLUSTER)
        return self.options.issuer or legal_name(resolver)
