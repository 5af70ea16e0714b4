"""An allocation is one pod of a workload. This module works out its state: running, failed, lost and so on."""

from bisect import bisect_right
from dataclasses import dataclass
from enum import Enum
from math import inf

from stowage.cluster.node_table import Column, NodeTable
from stowage.model.node import Node
from stowage.model.pod import Pod
from stowage.model.record import Record
from stowage.model.workloads.spec import Group, Spec
from stowage.scheduler.context import Context

# Nodes that fall silent within this many seconds of each other did so "at once".
_AT_ONCE = 120.0
# Kubernetes keeps times in whole seconds, so a pod may have been ready for one less than it seems.
_TIME_GRAIN = 1.0
_OUT_OF_SERVICE = "node.kubernetes.io/out-of-service"
_OWN_FAULT = ("", "DeadlineExceeded")


class State(Enum):
    WAITING = "waiting"  # For a node.
    LIVE = "live"  # It has a node, and has neither ended nor been told to stop.
    STOPPING = "stopping"
    LOST = "lost"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    DISRUPTED = "disrupted"  # The kubelet refused or evicted it, which is not the application's failure.
    GONE = "gone"  # Stopped on purpose, and holding no room.


@dataclass(slots=True)
class Allocation:
    pod: Pod
    state: State
    record: Record  # The pod's record, with the exits that this evaluation has counted.
    node: Node | None
    group: str  # The group whose slot it is in. After a rename, that is not the one in its record.
    lost_at: float | None = None  # When it is lost, if its node stays down.
    outdated: str = ""  # Why it must be replaced, if it must.

    @property
    def alive(self) -> bool:
        return self.state in (State.LIVE, State.WAITING)

    @property
    def draining(self) -> bool:
        drain = self.node and self.node.drain
        return bool(drain and not (drain.ignore_system and self.record.node))

    @property
    def unreachable(self) -> bool:
        """Whether it may still run on a node that does not answer."""
        return self.pod.holds_room and not (self.node and self.node.ready)

    @property
    def ended_at(self) -> float:
        pod = self.pod
        return self.record.failed_at or pod.finished_at or pod.disrupted_at or pod.bound_at or pod.created

    def healthy_at(self, check: str, min_time: float) -> float:
        """Return when it counts as healthy if nothing happens to it. That is never, while it is not ready."""
        pod = self.pod
        if self.state is not State.LIVE or not (self.node and self.node.ready):
            return inf
        if check == "task_states":
            since = pod.running_since
        else:
            since = max(pod.readiness_since or 0.0, pod.running_since or 0.0) if pod.ready else None
        return inf if since is None else since + (min_time and min_time + _TIME_GRAIN)


def classify(context: Context, spec: Spec, group: Group, pod: Pod, *, nodes_known: bool = True) -> Allocation:
    node = context.snapshot.nodes.get(pod.node)
    record, lost_at = pod.record, None
    if pod.finished:
        state = _outcome(pod, spec)
    elif not pod.node:
        state = State.GONE if pod.deleting else State.WAITING
    elif nodes_known and (lost_at := _lost_at(context, spec, group, node)) is not None and lost_at <= context.now:
        state = State.LOST
    elif pod.deleting:
        state = State.FAILED if _was_halted_by_deletion(pod) else State.STOPPING
    else:
        record = _count_exits(context, group, pod)
        state = State.FAILED if record.failed_at else State.LIVE
    return Allocation(pod, state, record, node, record.group, lost_at)


def _outcome(pod: Pod, spec: Spec) -> State:
    """Return the state of an ended pod. One that was told to stop has neither succeeded nor failed."""
    ended = pod.record.failed_at or pod.finished_at or float("inf")
    if pod.deletion_asked is not None and not _was_halted_by_deletion(pod):
        # Within one second, the grace period tells: only a pod that still runs is given one.
        still_ran = pod.deletion_asked < ended or (pod.deletion_asked == ended and pod.deletion_due != ended)
        if still_ran or not pod.has_finalizer:
            return State.GONE
    if pod.record.failed_at or _broke_its_storage_limit(pod):
        return State.FAILED
    if (pod.disrupted_at is not None and pod.disrupted_at <= ended) or pod.reason not in _OWN_FAULT:
        return State.GONE if pod.deleting else State.DISRUPTED
    return State.SUCCEEDED if pod.phase == "Succeeded" and spec.to_completion else State.FAILED


def _was_halted_by_deletion(pod: Pod) -> bool:
    """Whether the pod failed and was deleted, because it could not be given a deadline. The finalizer keeps it."""
    return bool(pod.record.failed_at) and pod.has_finalizer


def _broke_its_storage_limit(pod: Pod) -> bool:
    """Whether the kubelet evicted it for its own use of storage. No other eviction lacks the disruption condition."""
    return pod.reason == "Evicted" and pod.disrupted_at is None and bool(pod.exits or pod.finished_at)


def _count_exits(context: Context, group: Group, pod: Pod) -> Record:
    """Count new exits in the pod's record, and mark it failed after too many. The kubelet itself has no limit."""
    record, restart = pod.record, group.restart
    if record.failed_at or restart.mode == "delay" or pod.exits <= record.exits_seen:
        return record
    if restart.interval and pod.last_exit and context.now > pod.last_exit + restart.interval:
        return record._replace(exits_seen=pod.exits, interval_started=0.0)  # Too long ago to count.
    if not record.interval_started or (restart.interval and context.now > record.interval_started + restart.interval):
        record = record._replace(interval_started=context.now, exits_before_interval=record.exits_seen)
    if pod.exits - record.exits_before_interval > restart.attempts:
        return record._replace(exits_seen=pod.exits, failed_at=context.now, cause=pod.failure)
    return record._replace(exits_seen=pod.exits, cause="")


def _lost_at(context: Context, spec: Spec, group: Group, node: Node | None) -> float | None:
    if node is None:
        return context.now
    if node.down_since is None or spec.per_node or node.name in silent_majority(context.snapshot.table):
        return None
    return _counted_from(context.snapshot.table, node.down_since) + group.disconnect.lost_after


def _counted_from(table: NodeTable, down_since: float) -> float:
    """Return when `lostAfter` starts. After an outage of most nodes, it starts again as each of the others returns."""
    up = table.cached("up since", lambda: sorted(node.up_since for node in table.nodes if node.ready), _health(table))
    stayed_up = bisect_right(up, down_since)
    return up[-1] if stayed_up < len(up) and len(table) > 2 * stayed_up else down_since


def silent_majority(table: NodeTable) -> frozenset[str]:
    """Return the nodes that fell silent together, if they outnumber those that answer.

    Then the control plane's network is the likelier fault, and their pods are most likely still running.
    """

    def find() -> frozenset[str]:
        silent = sorted(
            (node.down_since or 0.0, node.name)
            for node in table.nodes
            if node.readiness == "Unknown" and not any(taint.key == _OUT_OF_SERVICE for taint in node.taints)
        )
        answering = max(sum(node.readiness != "Unknown" for node in table.nodes), 1)
        for first, (since, _) in enumerate(silent[:-answering]):
            if silent[first + answering][0] <= since + _AT_ONCE:
                return frozenset(name for _, name in silent[first:])
        return frozenset()

    return table.cached("silent majority", find, _health(table))


def _health(table: NodeTable) -> Column:
    return table.column("health", lambda node: (node.readiness, node.down_since, node.up_since, node.taints))
