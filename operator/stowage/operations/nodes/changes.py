"""Labels, pauses and drains a node, all through the NodeLabel that is named after it."""

import asyncio
import time
from collections.abc import Sequence

from stowage.api import names
from stowage.api.base import suggestion, validate
from stowage.api.names import Json
from stowage.api.node_label import NodeLabelSpec
from stowage.api.units import format_duration
from stowage.kube.client import ApiError, Client
from stowage.kube.resources import NODE_LABELS, WORKLOADS
from stowage.model.pod import Pod, read_pod
from stowage.operations.api_errors import ignoring, retry_during_outage
from stowage.operations.errors import InvalidInput, NotFound, Refused, TimedOut
from stowage.operations.lookup import condition_of, is_observed
from stowage.operations.manifests.merging import merged
from stowage.operations.nodes.status import NodeView, count_unmanaged, find_node, pods_on, pods_to_drain
from stowage.operations.views import OnMessage
from stowage.operations.wording import plural

_OPERATOR_TIMEOUT = 60.0
_POLL_SECONDS = 0.5


async def update_node(
    client: Client, view: NodeView, add: Json, remove: Sequence[str], availability: str | None, role: str | None
) -> NodeView:
    changes = _label_changes(view, add, remove) | ({"role": role} if role else {})
    return await _patch(client, view, changes | (_availability_changes(view, availability) if availability else {}))


async def set_availability(client: Client, view: NodeView, availability: str) -> NodeView:
    return await _patch(client, view, _availability_changes(view, availability))


async def set_eligibility(client: Client, view: NodeView, eligible: bool) -> NodeView:
    """Let a node take new pods, or pause it. This never interrupts a drain."""
    if view.drain and not eligible:
        return view
    if view.drain and pods_to_drain(view, [read_pod(pod) for pod in await pods_on(client, view.name)]):
        raise Refused(f"{view.name} is still draining; to call that off: stowage node drain --disable {view.name}")
    return await set_availability(client, view, "active" if eligible else "pause")


async def start_drain(client: Client, view: NodeView, deadline: float | None, ignore_system: bool) -> str:
    """Start or change a drain, and return its deadline as a duration."""
    deadline = drain_seconds(view, deadline)
    drain = {"deadline": format_duration(deadline), "ignoreSystemJobs": ignore_system}
    await _patch(client, view, {"availability": "drain", "drain": drain})
    return format_duration(deadline)


def drain_seconds(view: NodeView, deadline: float | None) -> float:
    if deadline is not None:
        return deadline
    # The deadline counts from the start, so the default could end a longer drain on the spot.
    return view.node.drain.allowed if view.node.drain else 3600


def _label_changes(view: NodeView, add: Json, remove: Sequence[str]) -> Json:
    own = next((each.labels for each in view.covering if each.selector is None), {})
    for key in remove:
        if key in add:
            raise InvalidInput(f"the label {key} is both added and removed")
        if key in own:
            continue
        if source := next((each.name for each in view.covering if key in each.labels), None):
            raise Refused(f"the label {key} comes from the NodeLabel {source}, which selects nodes; edit that one")
        if key in view.labels:
            command = f"kubectl label node {view.name} {key}-"
            raise Refused(f"the label {key} is on the Node itself; remove it with `{command}`")
        raise NotFound(f"{view.name} has no label {key}{suggestion(key, view.labels)}")
    return {"labels": {**dict.fromkeys(remove), **add}} if add or remove else {}


def _availability_changes(view: NodeView, availability: str) -> Json:
    """Write `active` only to overrule another NodeLabel. Otherwise it would also overrule a later one."""
    selecting = (each.availability for each in view.covering if each.selector is not None and each.availability)
    needless = availability == "active" and next(selecting, "active") == "active"
    return {"availability": None if needless else availability} | ({} if availability == "drain" else {"drain": None})


async def _patch(client: Client, view: NodeView, changes: Json) -> NodeView:
    """Apply a merge patch to the spec of the node's own NodeLabel, creating that if needed."""
    name, path = view.name, NODE_LABELS.path(name=view.name)
    fresh = merged({}, changes)
    validate(NodeLabelSpec, fresh, root="")
    stored = await client.find(path)
    if stored is None and fresh:
        manifest = {"apiVersion": names.API_VERSION, "kind": "NodeLabel", "metadata": {"name": name}, "spec": fresh}
        with ignoring(409):  # Someone else has just created it.
            await client.create(NODE_LABELS.path(), manifest)
            return await find_node(client, name)
        stored = await client.get(path)
    if stored is not None:
        if "nodeSelector" in stored.get("spec", {}):
            raise Refused(f"the NodeLabel {name} has a nodeSelector, so it is not this node's own; rename it")
        await client.patch(path, {"spec": changes})
    return await find_node(client, name)


async def follow_drain(client: Client, name: str, timeout: float | None, report: OnMessage) -> int:
    """Report each pod's progress until the drain is done. Returns how many unmanaged pods stay on the node."""
    started, shown = time.monotonic(), dict[str, str]()
    while True:
        view, pods, node_label = await retry_during_outage(_read, client, name)
        if view.node.drain is None or node_label is None:
            raise Refused(f"the drain of {name} was called off")
        remaining, waited = pods_to_drain(view, pods), time.monotonic() - started
        states = await _states(client, remaining)
        for pod, state in (dict.fromkeys(shown, "is gone") | states).items():
            if shown.get(pod) != state:
                report(f"{pod} {state}")
        shown = states
        if not remaining and is_observed(node_label) and condition_of(node_label, "Drained").get("status") == "True":
            return count_unmanaged(pods)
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
