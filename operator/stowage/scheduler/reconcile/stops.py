"""Stops the pods that must go in any case: those scaled away, duplicates, and those past a drain's deadline."""

from stowage.api.units import format_duration
from stowage.model.node import Node
from stowage.scheduler.plan import Event
from stowage.scheduler.reconcile.changes import Changes
from stowage.scheduler.state.allocation import Allocation, State
from stowage.scheduler.state.group import GroupState
from stowage.scheduler.state.slot import Slot


def stop_unwanted_pods(group: GroupState) -> Changes:
    changes = Changes()
    if group.context.stopped:
        why = "stop", "the workload is stopped"
    else:
        why = "scale-down", "no longer wanted on its node" if group.workload_spec.per_node else "no longer needed"
    for slot in group.unwanted:
        for allocation in slot.in_state(State.LIVE, State.WAITING, State.LOST):
            changes.add_stop(allocation, *why)
    for slot in group.slots + group.ineligible:
        # Nearly every slot has at most one pod, on a node that is not draining.
        if len(slot.allocations) > 1 or slot.extra or (slot.allocations and slot.allocations[0].draining):
            changes += _stop_within_slot(group, slot)
    for slot in group.ineligible:
        for allocation in slot.in_state(State.WAITING):
            changes.add_stop(allocation, *why)
            slot.vacate(allocation)
        if (old := slot.current) and not slot.previous and old.outdated and _cannot_be_replaced(group, old):
            changes.add_stop(old, "update", f"{old.outdated}, and no new pod can run on its node")
    return changes


def delete_lost_pod(group: GroupState, lost: Allocation) -> Changes:
    """Delete a lost pod, so that the kubelet stops it if its node comes back."""
    changes, pod = Changes(), lost.pod
    if not pod.deleting:
        waited = format_duration(group.spec.disconnect.lost_after)
        reason = f"node {pod.node} " + (f"has been down for {waited}" if lost.node else "no longer exists")
        changes.add_stop(lost, "lost", reason)
        changes.events.append(Event("Lost", f"{pod.name} is lost: {reason}", warning=True))
    return changes


def _stop_within_slot(group: GroupState, slot: Slot) -> Changes:
    changes = Changes()
    for extra in slot.extra:
        why = ("superseded", "its version is superseded") if extra.outdated else ("duplicate", "a duplicate")
        changes.add_stop(extra, *why)
    if slot.current and slot.current.state is State.LIVE:
        for lost in slot.in_state(State.LOST):
            changes += delete_lost_pod(group, lost)
    for allocation in filter(None, (slot.previous, slot.canary, slot.current)):
        if allocation.draining and (node := allocation.node) and (due := node.drain_deadline(group.context.now)):
            changes.timers.append(due)
            if reason := _why_it_must_leave(group, node, due):
                changes.add_stop(allocation, "drain", reason)
                slot.vacate(allocation)
    return changes


def _why_it_must_leave(group: GroupState, node: Node, deadline: float) -> str:
    """Say why a pod on a draining node stops now. Any pod does at the deadline, a system pod once it is the last."""
    if deadline <= group.context.now:
        return f"the deadline for draining {node.name} has passed"
    if group.workload_spec.type != "system":
        return ""
    others = (pod for pod in group.context.snapshot.pods.on_node(node.name) if pod.owner)
    # Only batch work has a `run`. Per-node batch work ends by itself, so it is waited for too.
    return "" if any(pod.record.run or not pod.daemon for pod in others) else f"{node.name} is drained"


def _cannot_be_replaced(group: GroupState, old: Allocation) -> bool:
    """Whether a per-node pod's node is ineligible for good. One that is down, paused or newly tainted may return."""
    if group.workload_spec.to_completion:
        return True
    node = old.node
    if not (group.rolling and node and node.available and node.ready):
        return False
    hard = (taint for taint in node.taints if taint.effect != "PreferNoSchedule")
    return all(any(toleration.tolerates(taint) for toleration in old.pod.shape.tolerations) for taint in hard)
