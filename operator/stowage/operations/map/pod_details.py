"""Explains one pod of the map: why it is on its node, or on none."""

from stowage.api.names import Json
from stowage.api.units import format_quantity
from stowage.model.pod import Pod
from stowage.operations.map.cluster_map import ClusterMap
from stowage.operations.map.pods import PodEntry
from stowage.operations.planning.reasons import BlockedView, read_decision
from stowage.scheduler.evaluate import evaluate
from stowage.scheduler.guests import evaluate_guests


def explain(cluster_map: ClusterMap, entry: PodEntry, now: float) -> Json:
    """Give a placed pod's decision as it was recorded. For a waiting pod, run the filters now."""
    pod, node = entry.pod, cluster_map.nodes.get(entry.pod.node)
    status = cluster_map.statuses(now).of(pod)
    facts = entry.to_json(status)
    filters = _filters(cluster_map, pod, now) if facts["state"] == "waiting" and pod.ours else []
    decision = read_decision(entry.explanation) if pod.node and pod.ours else None
    return {
        **facts,
        "status": status.state,
        "reason": status.reason if pod.node else "",
        "node": pod.node or None,
        "simulated": bool(node and node.simulated),
        "version": pod.version or None,
        "scheduler": entry.scheduler,
        "requests": {key: format_quantity(key, pod.shape.requests.get(key, 0)) for key in ("cpu", "memory")},
        "decision": decision and decision.model_dump(),
        "message": entry.waiting_message,
        "filters": filters,
        "unread": cluster_map.unread if filters else [],
    }


def _filters(cluster_map: ClusterMap, pod: Pod, now: float) -> list[Json]:
    if not cluster_map.nodes_known:
        return []
    if workload := cluster_map.owner_of(pod):
        blocked = [each for each in evaluate(cluster_map, workload, now).blocked if each.group == pod.record.group]
    elif pod.guest is not None:
        plan = evaluate_guests(cluster_map, pod.controller, now)
        blocked = [each for each in plan.blocked if each.shape == pod.shape]
    else:
        return []
    # A group can be blocked in several ways. The operator's message tells which is this pod's.
    own = max(blocked, key=lambda each: each.message == pod.waiting_message, default=None)
    return [each.model_dump(exclude={"code"}) for each in BlockedView.of(own).filters] if own else []
