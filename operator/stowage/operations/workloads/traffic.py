"""Lets a command do to a workload's Services and routes what the operator does, since an older operator does not."""

import asyncio
import time

from stowage.api import names
from stowage.api.names import Json
from stowage.kube.client import ApiError, Client
from stowage.kube.resources import PODS
from stowage.kube.transitions import advance
from stowage.model.pod import read_pod
from stowage.model.traffic.transitions import Pending, annotation_of
from stowage.model.workloads.workload import read_workload
from stowage.operations.lookup import reference_of, selector_of, workload_path
from stowage.operations.views import OnMessage
from stowage.operations.workloads.changes import revisions_of
from stowage.scheduler.traffic.servers import Serving, serving

_POLL_INTERVAL = 0.5


async def settle(
    client: Client,
    workload: Json,
    warn: OnMessage,
    never_ran: bool = False,
    wait_until: float = 0.0,
    on_wait: OnMessage | None = None,
) -> bool:
    """Make the changes that are due, and return whether none is left. With `never_ran`, all are due.

    If they wait only for old pods to stop, so does this, until the time `wait_until`, and tells `on_wait` once.
    """
    if not annotation_of(workload, names.TRANSITION_ANNOTATION):
        return True
    try:
        while True:
            stored = await client.get(workload_path(workload))
            if (pending := Pending.decode(annotation_of(stored, names.TRANSITION_ANNOTATION))) is None:
                return True
            current, state = read_workload(stored), Serving(succeeded=True)
            if not never_ran:
                pods = map(read_pod, await client.items(PODS.path(current.namespace), selector_of(stored)))
                state = serving(current, pending, await revisions_of(client, stored), pods, time.time())
            ended = await advance(client, current, pending, state)
            if ended or state.stopping_until is None or time.time() >= wait_until:
                return ended
            if on_wait:
                on_wait(f"{reference_of(workload)}: waiting for the pods with the old ports to stop")
                on_wait = None
            await asyncio.sleep(_POLL_INTERVAL)
    except ApiError as error:
        if error.code not in (403, 404):  # Without the rights, it is left to the operator.
            warn(f"the Services and routes of {reference_of(workload)} cannot follow its rollout: {error}")
        return False
