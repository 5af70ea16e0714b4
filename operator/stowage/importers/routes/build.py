"""Makes the route objects for the services that importers found."""

import re
from collections.abc import Sequence

from stowage.api import names
from stowage.api.names import Json
from stowage.importers.findings import Code
from stowage.importers.options import RouteOptions
from stowage.importers.report import Imported, Report
from stowage.importers.routes.sources import RoutedService


def build_routes(
    routed: Sequence[RoutedService], options: RouteOptions, others: Sequence[RoutedService] = ()
) -> Imported:
    """Convert labels to routes. `others` may lend their middlewares, and get no routes."""
    report = Report()
    objects: list[Json] = []
    for service in routed if options.form != "none" else ():
        rules = [label.value for label in service.labels if label.key.lower().endswith(".rule")]
        host = re.fullmatch(r"Host\(`([a-z0-9.-]+)`\)", rules[0]) if len(rules) == 1 else None
        is_guarded = any(re.search("middlewares|auth|list", label.key.lower()) for label in service.labels)
        if not host or is_guarded or len(service.backends) != 1:
            report.warn(service.place, "this route is not published", "write an Ingress", Code.ROUTE)
            continue
        (backend,) = service.backends.values()
        target = {"service": {"name": backend.service, "port": {"name": backend.port_name}}}
        paths = [{"path": "/", "pathType": "Prefix", "backend": target}]
        labels = {names.WORKLOAD_LABEL: service.workload, names.KIND_LABEL: service.workload_kind}
        metadata = {"name": backend.service, "labels": labels}
        metadata |= {"namespace": service.namespace} if service.namespace else {}
        spec = {"rules": [{"host": host[1], "http": {"paths": paths}}]}
        objects.append({"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": metadata, "spec": spec})
    return report.finish(objects)
