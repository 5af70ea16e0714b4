"""Waits until a new pod takes traffic, before the pod that it replaces is stopped."""

import asyncio
import time

from stowage.api.names import Json
from stowage.cluster.snapshot import Snapshot
from stowage.kube.client import Client
from stowage.kube.resources import CORE_SERVICES, ENDPOINT_SLICES
from stowage.kube.transitions import SERVICE_NAME_LABEL
from stowage.model.selectors import equalities, matches
from stowage.scheduler.plan import Stop

_LONGEST_WAIT = 3.0
# Seconds for the nodes' proxies to follow a change of endpoints. Nothing reports when they have.
_PROXY_DELAY = 1.0


async def handed_over(client: Client, snapshot: Snapshot, stops: list[Stop]) -> list[Stop]:
    """Return the stops that are safe: each Service that serves from the old pod and selects the new one has both."""
    namespace = stops[0].pod.namespace
    specs = {each["metadata"]["name"]: each["spec"] for each in await client.items(CORE_SERVICES.path(namespace))}
    selectors = {name: equalities(spec["selector"]) for name, spec in specs.items() if spec.get("selector")}
    concerned = {}  # By the old pod: the Services that select its successor.
    for stop in stops:
        successor = snapshot.pods.get((namespace, stop.successor))
        if successor and successor.holds_room and not successor.deleting:
            concerned[stop.pod.name] = [name for name in selectors if matches(selectors[name], successor.labels)]
    stops = [stop for stop in stops if stop.pod.name in concerned]
    if not any(concerned.values()):
        return stops
    give_up = time.monotonic() + _LONGEST_WAIT
    while True:
        serving = _serving(await client.items(ENDPOINT_SLICES.path(namespace)))
        ready = [stop for stop in stops if _is_safe(stop, concerned[stop.pod.name], serving)]
        if len(ready) == len(stops) or time.monotonic() > give_up:
            await asyncio.sleep(_PROXY_DELAY)
            return ready
        await asyncio.sleep(0.2)


def _serving(slices: list[Json]) -> set[tuple[str, str]]:
    """Return each Service's name, paired with each pod that is a ready endpoint of it."""
    return {
        (each["metadata"].get("labels", {}).get(SERVICE_NAME_LABEL, ""), endpoint.get("targetRef", {}).get("name", ""))
        for each in slices
        for endpoint in each.get("endpoints") or ()
        if endpoint.get("conditions", {}).get("ready", True)
    }


def _is_safe(stop: Stop, services: list[str], serving: set[tuple[str, str]]) -> bool:
    return all((service, stop.successor) in serving or (service, stop.pod.name) not in serving for service in services)
