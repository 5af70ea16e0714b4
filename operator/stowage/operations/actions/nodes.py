"""Prepares the actions that start and end a drain."""

from stowage.api.units import format_duration, parse_duration
from stowage.kube.client import Client
from stowage.kube.resources import NODE_LABELS, NODES
from stowage.operations.actions.action import Action
from stowage.operations.actions.clients import Pin
from stowage.operations.actions.requests import Drain, NodeRequest
from stowage.operations.errors import Refused
from stowage.operations.nodes import changes
from stowage.operations.nodes.status import NodeView, find_node


async def drain_or_undrain(client: Client, request: NodeRequest) -> Action:
    path = NODE_LABELS.path(name=request.node)
    node_label, view = await client.find(path), await find_node(client, request.node)
    pins = [
        Pin.of(f"the NodeLabel {view.name}", path, node_label, lambda document: document.get("spec")),
        Pin.of(f"the node {view.name}", NODES.path(name=view.name), view.document, lambda document: None),
    ]
    if isinstance(request, Drain):
        return _drain(view, request, pins)
    if not view.drain:
        raise Refused(f"{view.name} is not draining")
    return Action(
        title=f"End the drain of {view.title}",
        command=f"stowage node drain --disable {view.name}",
        effects=["It takes pods again. Those that have moved stay where they are."],
        done=f"Ended the drain of {view.title}.",
        run=lambda client, warn: changes.set_availability(client, view, "active"),
        pins=pins,
        warnings=[f"it is also cordoned, and takes no pods until `kubectl uncordon {view.name}`"] * view.cordoned,
    )


def _drain(view: NodeView, request: Drain, pins: list[Pin]) -> Action:
    seconds = changes.drain_seconds(view, None if request.deadline is None else parse_duration(request.deadline))
    deadline, spared = format_duration(seconds), request.ignore_system
    return Action(
        title=f"Drain {view.title}",
        command=f"stowage node drain {view.name} --deadline {deadline}{' --ignore-system' * spared}",
        effects=[
            "It takes no new pods, and Stowage's pods move to other nodes.",
            f"Pods that remain {deadline} after the drain began are stopped.",
            "Per-node pods keep running." if spared else "Per-node pods stop last.",
        ],
        done=f"Draining {view.title}.",
        run=lambda client, warn: changes.start_drain(client, view, seconds, spared),
        pins=pins,
    )
