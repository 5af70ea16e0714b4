"""Carries out the transitions of a workload's core Services and routes. The operator and the commands share this.

Every write names the version of the object that it was decided on, so the two may run at once.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from functools import partial

from stowage.api.names import Json
from stowage.kube.client import ApiError, Client
from stowage.kube.resources import ENDPOINT_SLICES, TRAFFIC_KINDS
from stowage.model.traffic.transitions import Pending
from stowage.model.workloads.workload import Workload
from stowage.scheduler.traffic.servers import Serving
from stowage.scheduler.traffic.steps import Endpoint, Write, in_transition, next_step

Send = Callable[[Callable[[], Awaitable[None]]], Awaitable[None]]

SERVICE_NAME_LABEL = "kubernetes.io/service-name"
_MOST_STEPS = 10  # Four are enough, unless something else undoes the writes.
_LONGEST_WAIT = 5.0
# Seconds for the nodes' proxies and for a router to follow a change. Traefik reloads at most every two.
_PROXY_DELAY = 1.0
_ROUTER_DELAY = 2.5


async def advance(
    client: Client, workload: Workload, pending: Pending, state: Serving, send: Send = lambda write: write()
) -> bool:
    """Make the writes that are due, and return whether all transitions have ended."""
    for _ in range(_MOST_STEPS):
        documents = await _objects_of(client, workload, pending.kinds)
        if (step := next_step(workload, pending, state, documents)) is None:
            return not in_transition(workload, pending, documents)
        await _until_served(client, workload.namespace, step.needs)
        if step.after_pause:
            await pause_for(each.document["kind"] for each in step.writes)
        try:
            for write in step.writes:
                await send(partial(_write, client, write))
        except ApiError as error:
            if step.may_be_early and error.code == 422:
                return False  # The command tries again once it has pruned, and the last step does so in any case.
            if not error.outdated:
                raise
    raise ApiError(409, "something else keeps changing its Services or routes")


async def pause_for(kinds: Iterable[str]) -> None:
    """Wait until whatever serves objects of these kinds has seen the last change. Nothing reports when it has."""
    await asyncio.sleep(_PROXY_DELAY if all(each == "Service" for each in kinds) else _ROUTER_DELAY)


async def _objects_of(client: Client, workload: Workload, kinds: list[str]) -> list[Json]:
    query = {"labelSelector": ",".join(f"{key}={value}" for key, value in workload.selector.items())}
    documents = []
    for kind, resource in TRAFFIC_KINDS.items():
        try:
            if kind == "Service" or kind in kinds:
                documents += await client.items(resource.path(workload.namespace), query)
        except ApiError as error:
            if error.code != 404:  # Its CRD was removed.
                raise
    return documents


async def _until_served(client: Client, namespace: str, needs: frozenset[Endpoint]) -> None:
    give_up = time.monotonic() + _LONGEST_WAIT
    query = {"labelSelector": f"{SERVICE_NAME_LABEL} in ({','.join(sorted({name for name, _ in needs}))})"}
    while needs and time.monotonic() < give_up:
        needs -= {
            (each["metadata"]["labels"][SERVICE_NAME_LABEL], port.get("name") or "")
            for each in await client.items(ENDPOINT_SLICES.path(namespace), query)
            if any(endpoint.get("conditions", {}).get("ready", True) for endpoint in each.get("endpoints") or ())
            for port in each.get("ports") or ()
        }
        await asyncio.sleep(0.1 if needs else 0)


async def _write(client: Client, write: Write) -> None:
    metadata = write.document["metadata"]
    path = TRAFFIC_KINDS[write.document["kind"]].path(metadata["namespace"], metadata["name"])
    if not write.patches:
        await client.call("DELETE", path, {"preconditions": {key: metadata[key] for key in ("uid", "resourceVersion")}})
    for patch in write.patches:
        own = patch.get("metadata", {}) | {"resourceVersion": metadata["resourceVersion"]}
        metadata = (await client.patch(path, patch | {"metadata": own}))["metadata"]
