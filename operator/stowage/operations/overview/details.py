"""Describes one node or one pod."""

from stowage.api.names import Json
from stowage.kube.resources import PODS
from stowage.operations.actions.offers import node_offers
from stowage.operations.allocations.actions import container_of, default_task
from stowage.operations.allocations.status import AllocationView, allocation_view, tasks_of
from stowage.operations.errors import NotFound, Refused
from stowage.operations.map.pod_details import explain
from stowage.operations.nodes.status import NodeView, count_unmanaged, node_view, pods_to_drain, resource_use
from stowage.operations.overview.cluster import Overview

_NODE_FIELDS = {"labels", "role", "node_class", "pool", "address", "availability", "cordoned", "drain"}


def describe_node(overview: Overview, name: str) -> Json:
    if name not in overview.node_names():
        raise NotFound(f"there is no node {name}")
    drawn = overview.node_view(name, overview.statuses(overview.now()))
    if (node := overview.nodes.get(name)) is None:  # It is gone, or the user may not read nodes.
        blank = dict.fromkeys(NodeView.model_fields[each].serialization_alias or each for each in _NODE_FIELDS)
        return blank | {"node": drawn, "labels": {}, "resources": [], "actions": []}
    view, pods = node_view({}, node, []), list(overview.pods.on_node(name))
    if view.drain:
        view.drain["remaining"] = len(pods_to_drain(view, pods))
        view.drain["unmanaged"] = count_unmanaged(pods)
        view.drain["seesAllPods"] = PODS.plural not in overview.unread
    return view.model_dump(include=_NODE_FIELDS) | {
        "node": drawn,
        "resources": [each.model_dump() for each in resource_use(node, pods)],
        "actions": [each.model_dump() for each in node_offers(node)],
    }


def find_allocation(overview: Overview, namespace: str, name: str) -> AllocationView:
    """Find any pod that is shown, whichever scheduler placed it."""
    entry = overview.entries.get((namespace, name))
    if entry is None or not overview.shows(namespace):
        raise NotFound(f"there is no pod {namespace}/{name}")
    pod, status = entry.pod, overview.statuses(overview.now()).of(entry.pod)
    return allocation_view(overview.pod_document(pod.key), pod, status, overview.nodes.get(pod.node))


def describe_allocation(overview: Overview, found: AllocationView, start_failure: str) -> Json:
    """Describe a pod. `start_failure` is why it cannot start, where only an event says so."""
    details, tasks = explain(overview, overview.entries[found.pod.key], overview.now()), tasks_of(found.document)
    task = default_task(found.document) or found.document["spec"]["containers"][0]["name"]
    return details | {
        "reason": "; ".join(filter(None, (found.reason if found.node else "", start_failure))),
        "tasks": [each.model_dump() for each in tasks],
        "restarts": found.restarts,
        "created": found.created,
        "logs": {"task": task, "refusal": _why_no_logs(overview, found, task)},
    }


def _why_no_logs(overview: Overview, found: AllocationView, task: str) -> str | None:
    if overview.taken_at is not None:
        return "a snapshot has no logs"
    try:
        container_of(found, task, running=False)
    except Refused as refusal:
        return str(refusal)
    return None
