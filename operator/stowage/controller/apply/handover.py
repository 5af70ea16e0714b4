"""Making sure that a successor takes traffic before the pod that it succeeds is stopped."""

import asyncio
import time

from stowage.api.names import Json
from stowage.cluster.snapshot import Snapshot
from stowage.kube.client import Client
from stowage.kube.resources import CORE_SERVICES, ENDPOINT_SLICES
from stowage.model.selectors import equalities, matches
from stowage.scheduler.plan import Stop

_PATIENCE = 3.0
# What the nodes' proxies get to follow a change of endpoints. Nothing reports when they have.
_PROXY_DELAY = 1.0


async def handed_over(client: Client, snapshot: Snapshot, stops: list[Stop]) -> list[Stop]:
    """The stops that can go ahead: each Service that sends to the old pod and selects the new one sends to that too."""
    if not stops:
        return []
    namespace = stops[0].pod.namespace
    services = await client.items(CORE_SERVICES.path(namespace))
    selectors = {
        s["metadata"]["name"]: equalities(s["spec"]["selector"]) for s in services if s["spec"].get("selector")
    }
    concerned = {}
    for stop in stops:
        successor = snapshot.pods.get((namespace, stop.successor))
        if successor and successor.holds_room and not successor.deleting:
            concerned[stop.pod.name] = [
                name for name, selector in selectors.items() if matches(selector, successor.labels)
            ]
    stops = [stop for stop in stops if stop.pod.name in concerned]
    if not any(concerned.values()):
        return stops
    give_up = time.monotonic() + _PATIENCE
    while True:
        serving = _serving(await client.items(ENDPOINT_SLICES.path(namespace)))
        ready = [
            stop
            for stop in stops
            if all(
                (s, stop.successor) in serving or (s, stop.pod.name) not in serving
                for s in concerned.get(stop.pod.name, ())
            )
        ]
        if len(ready) == len(stops) or time.monotonic() > give_up:
            await asyncio.sleep(_PROXY_DELAY)
            return ready
        await asyncio.sleep(0.2)


def _serving(slices: list[Json]) -> set[tuple[str, str]]:
    """Pairs of a Service and a pod that it sends requests to."""
    return {
        (
            piece["metadata"].get("labels", {}).get("kubernetes.io/service-name", ""),
            endpoint.get("targetRef", {}).get("name", ""),
        )
        for piece in slices
        for endpoint in piece.get("endpoints") or ()
        if endpoint.get("conditions", {}).get("ready", True)
    }
