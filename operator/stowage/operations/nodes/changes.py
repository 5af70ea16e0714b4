"""Changes a node through the NodeLabel named after it. Each operation returns the node as it is afterwards."""

from collections.abc import Mapping, Sequence

from stowage.api import names
from stowage.api.base import suggestion, validate
from stowage.api.names import Json
from stowage.api.node_label import NodeLabelSpec
from stowage.api.units import format_duration
from stowage.kube.client import ApiError, Client
from stowage.kube.resources import NODE_LABELS
from stowage.model.pod import read_pod
from stowage.operations.errors import InvalidInput, NotFound, Refused
from stowage.operations.manifests.merging import merged
from stowage.operations.nodes.status import NodeView, find_node, pods_on, pods_to_drain


async def update_node(
    client: Client,
    view: NodeView,
    add: Mapping[str, str],
    remove: Sequence[str],
    availability: str | None,
    role: str | None,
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
    if deadline is None:
        # The deadline counts from the start, so the default could end a longer drain on the spot.
        deadline = view.node.drain.allowed if view.node.drain else 3600
    drain = {"deadline": format_duration(deadline), "ignoreSystemJobs": ignore_system}
    await _patch(client, view, {"availability": "drain", "drain": drain})
    return format_duration(deadline)


def _label_changes(view: NodeView, add: Mapping[str, str], remove: Sequence[str]) -> Json:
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
    shared = next(
        (each.availability for each in view.covering if each.selector is not None and each.availability), None
    )
    needless = availability == "active" and shared in (None, "active")
    return {"availability": None if needless else availability} | ({} if availability == "drain" else {"drain": None})


async def _patch(client: Client, view: NodeView, changes: Json) -> NodeView:
    """Apply a merge patch to the spec of the node's own NodeLabel, creating that if needed."""
    name, path = view.name, NODE_LABELS.path(name=view.name)
    fresh = merged({}, changes)
    validate(NodeLabelSpec, fresh, root="")
    stored = await client.find(path)
    if stored is None and fresh:
        manifest = {"apiVersion": names.API_VERSION, "kind": "NodeLabel", "metadata": {"name": name}, "spec": fresh}
        try:
            await client.create(NODE_LABELS.path(), manifest)
        except ApiError as error:
            if error.code != 409:
                raise
            stored = await client.get(path)
    if stored is not None:
        if "nodeSelector" in stored.get("spec", {}):
            raise Refused(f"the NodeLabel {name} has a nodeSelector, so it is not this node's own; rename it")
        await client.patch(path, {"spec": changes})
    return await find_node(client, name)
