"""Finds which routes the cluster serves and the user may make, so that a route nobody asked for stops no deploy."""

import asyncio
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from stowage.api.names import Json
from stowage.kube.resources import CORE_SERVICES, INGRESS_ROUTES, TRAFFIC_KINDS, Resource
from stowage.operations.deploying.options import options_of

if TYPE_CHECKING:
    from stowage.kube.client import Client

_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"


class RouteAccess(NamedTuple):
    """The forms that are open to `--routes auto`."""

    traefik: bool | None = False  # None if the cluster's kinds are not known.
    ingress: bool = True


async def route_access(client: "Client", namespaces: set[str], stored: Iterable[Json]) -> RouteAccess:
    """A form that the `stored` workloads already have stays open, as their routes must not be left out of date."""
    served = await client.find(f"/apis/{INGRESS_ROUTES.api_version}") or {}
    has_traefik = any(each["name"] == INGRESS_ROUTES.plural for each in served.get("resources", ()))
    kinds = (CORE_SERVICES, INGRESS_ROUTES, TRAFFIC_KINDS["Ingress"])
    deploys, traefik, ingress = await asyncio.gather(*(_may_create(client, each, namespaces) for each in kinds))
    if not deploys:  # Someone who only reads plans for someone who has the rights.
        return RouteAccess(has_traefik)
    forms = {options.detected_form for options in filter(None, map(options_of, stored))}
    return RouteAccess(has_traefik and (traefik or "traefik" in forms), ingress or "ingress" in forms)


async def _may_create(client: "Client", resource: Resource, namespaces: set[str]) -> bool:
    from stowage.operations.api_errors import ignoring

    for namespace in namespaces:
        group = resource.api_version.rpartition("/")[0]
        asked = {"namespace": namespace, "verb": "create", "group": group, "resource": resource.plural}
        with ignoring(403):
            if not (await client.create(_REVIEWS, {"spec": {"resourceAttributes": asked}}))["status"]["allowed"]:
                return False
    return True
