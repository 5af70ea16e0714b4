"""Follows a drain until the node's last pod is gone."""

import asyncio
import time
from collections.abc import Callable

from stowage.api import names
from stowage.api.names import Json
from stowage.api.units import format_duration
from stowage.kube.client import ApiError, Client
from stowage.kube.resources import NODE_LABELS, WORKLOADS
from stowage.model.pod import Pod, read_pod
from stowage.operations.api_errors import retry_during_outage
from stowage.operations.errors import Refused, TimedOut
from stowage.operations.lookup import condition_of, is_observed
from stowage.operations.nodes.status import NodeView, find_node, pods_on, pods_to_drain
from stowage.operations.wording import plural

_OPERATOR_TIMEOUT = 60.0
_POLL_SECONDS = 0.5


async def follow_drain(client: Client, name: str, timeout: float | None, report: Callable[[str], None]) -> int:
    """Report each pod's progress until the drain is done. Returns how many pods Stowage left as not its own."""
    started, shown = time.monotonic(), dict[str, str]()
    while True:
        view, pods, node_label = await retry_during_outage(lambda: _read(client, name))
        if view.node.drain is None or node_label is None:
            raise Refused(f"the drain of {name} was called off")
        remaining, waited = pods_to_drain(view, pods), time.monotonic() - started
        states = await _states(client, remaining)
        for pod, state in (dict.fromkeys(shown, "is gone") | states).items():
            if shown.get(pod) != state:
                report(f"{pod} {state}")
        shown = states
        if not remaining and is_observed(node_label) and condition_of(node_label, "Drained").get("status") == "True":
            return sum(pod.holds_room and not pod.owner and not pod.daemon for pod in pods)
        if reason := _reason_to_give_up(view, remaining, is_observed(node_label), waited, timeout):
            raise TimedOut(f"{reason}. The drain goes on; see `stowage node status {name}`")
        await asyncio.sleep(_POLL_SECONDS if waited < 30 else 4 * _POLL_SECONDS)


async def _states(client: Client, remaining: list[Pod]) -> dict[str, str]:
    """Describe each pod, naming those with nowhere to go while there is time to make room before the deadline."""
    states, reasons = {}, dict[str, str]()
    for pod in remaining:
        if not (pod.deleting or pod.record.node or pod.record.run or pod.owner in reasons):
            reasons[pod.owner] = await _why_blocked(client, pod)
        state = "is stopping" if pod.deleting else f"has yet to go{reasons.get(pod.owner, '')}"
        states[f"{pod.namespace}/{pod.name}"] = state
    return states


async def _why_blocked(client: Client, pod: Pod) -> str:
    if (resource := WORKLOADS.get(pod.labels.get(names.KIND_LABEL, ""))) is None:
        return ""
    try:
        placed = condition_of(await client.get(resource.path(pod.namespace, pod.workload_name)), "Placed")
    except ApiError:
        return ""  # Draining takes no right to read workloads.
    return f"; its workload is blocked: {placed['message']}" if placed.get("reason") == "Blocked" else ""


def _reason_to_give_up(
    view: NodeView, remaining: list[Pod], observed: bool, waited: float, timeout: float | None
) -> str:
    left = plural(len(remaining), "pod")
    if remaining and not view.node.ready and all(pod.deleting for pod in remaining):
        return f"{view.title} is down, so nothing can confirm the end of {left}"
    if not observed and waited > min(_OPERATOR_TIMEOUT, timeout or _OPERATOR_TIMEOUT):
        return "the operator has not seen the drain, and may not be running"
    if timeout and waited > timeout:
        return f"{view.title} still has {left} after {format_duration(timeout)}"
    return ""


async def _read(client: Client, name: str) -> tuple[NodeView, list[Pod], Json | None]:
    node_label = await client.find(NODE_LABELS.path(name=name))
    return await find_node(client, name), [read_pod(pod) for pod in await pods_on(client, name)], node_label
