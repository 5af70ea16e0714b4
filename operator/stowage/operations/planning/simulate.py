"""Forecasts what losing or adding nodes would do."""

from collections.abc import Sequence
from itertools import count, islice

from stowage.api import names
from stowage.api.base import suggestion
from stowage.api.names import Json
from stowage.api.placement.comparisons import parse_expression
from stowage.cluster.snapshot import Snapshot
from stowage.operations.errors import InvalidInput
from stowage.operations.planning.cluster_state import ClusterState
from stowage.operations.planning.forecasts import MoveView
from stowage.operations.planning.reasons import BlockedView
from stowage.operations.views import View
from stowage.operations.wording import abridged, plural
from stowage.scheduler.placement.filters.eligibility import comparison_mask
from stowage.whatif.forecast import after_losing


class Simulation(View):
    removed_nodes: list[str]
    added_nodes: list[str]
    move: list[MoveView] = []
    evict: list[MoveView] = []
    start: list[MoveView] = []
    stop: list[MoveView] = []
    blocked: list[BlockedView]
    unaccounted: list[dict[str, str | None]]  # Pods that need a node, and that Stowage does not schedule.
    warnings: list[str]


def simulate_nodes(state: ClusterState, snapshot: Snapshot, without: Sequence[str], add: int, like: str) -> Simulation:
    """Remove the nodes that match any expression in `without`, and add `add` copies of the node `like`."""
    lost = {name for expression in without for name in _matching(snapshot, expression)}
    if down := sorted(name for name, node in snapshot.nodes.items() if not node.ready and name not in lost):
        state.warnings.append(f"these nodes are not ready, and count as lost too: {abridged(down)}")
    added = _add_nodes(state, snapshot, add, like) if add else []
    groups = [group for workload in snapshot.workloads.values() for group in workload.status.get("groups") or ()]
    if already := sum(group.get("blocked", 0) for group in groups):
        state.warnings.append(f"blocked even before this change: {plural(already, 'pod')}")
    removed = sorted([*lost, *down])
    forecast = after_losing(snapshot, removed, state.now)
    result = Simulation(
        removed_nodes=removed,
        added_nodes=added,
        blocked=[BlockedView.of(blocked) for blocked in forecast.blocked],
        unaccounted=[{"namespace": p.namespace, "pod": p.name, "node": p.node or None} for p in forecast.unaccounted],
        warnings=list(dict.fromkeys(state.warnings + forecast.warnings)),
    )
    for shift in forecast.shifts:
        moves = result.move if shift.old and shift.new else result.stop if shift.old else result.start
        (result.evict if forecast.cause_of(shift) == "preempted" else moves).append(MoveView.of(shift))
    return result


def _matching(snapshot: Snapshot, expression: str) -> list[str]:
    """Return the nodes that match. None is an error, or a misspelt expression would pass for a harmless loss."""
    try:
        mask = comparison_mask(snapshot.table, parse_expression(expression))
    except ValueError as error:
        raise InvalidInput(f"--without: {error}") from None
    if not mask.any():
        raise InvalidInput(f"--without: no node matches {expression}")
    return [node.name for node, matches in zip(snapshot.table.nodes, mask, strict=True) if matches]


def _add_nodes(state: ClusterState, snapshot: Snapshot, number: int, like: str) -> list[str]:
    """Add healthy copies of a node, each with its NodeLabel, its volume limits and its DaemonSet pods."""
    if like not in snapshot.nodes:
        raise InvalidInput(f"--like: no node is named {like!r}{suggestion(like, snapshot.nodes)}")
    originals = {each["kind"]: each for each in state.documents if each["metadata"]["name"] == like}
    daemons = [pod for pod in snapshot.pods.on_node(like) if pod.daemon and not pod.owner and not pod.deleting]
    added = list(islice((name for n in count(1) if (name := f"{like}-new-{n}") not in snapshot.nodes), number))
    for name in added:
        snapshot.put(_healthy_copy(originals["Node"], name))
        if limits := originals.get("CSINode"):
            snapshot.put(limits | {"metadata": {"name": name}})
        if (label := originals.get("NodeLabel")) and snapshot.node_labels[like].selector is None:
            copied = label.get("spec") or {}
            spec = {key: value for key, value in copied.items() if key not in ("availability", "drain")}
            snapshot.put(label | {"metadata": {"name": name}, "spec": spec})
        for pod in daemons:
            snapshot.pods.put(pod._replace(name=f"{pod.name}-{name}", node=name))
    return added


def _healthy_copy(node: Json, name: str) -> Json:
    metadata, temporary = node["metadata"], ("node.kubernetes.io/", names.UNAVAILABLE_TAINT)
    labels = {**(metadata.get("labels") or {}), "kubernetes.io/hostname": name}
    taints = [taint for taint in (node.get("spec") or {}).get("taints") or () if not taint["key"].startswith(temporary)]
    return node | {
        "metadata": {"name": name, "labels": labels, "annotations": metadata.get("annotations")},
        "spec": {"taints": taints},
        "status": (node.get("status") or {}) | {"addresses": [], "conditions": [{"type": "Ready", "status": "True"}]},
    }
