"""Tells people how a pod stands. `classify` decides that, and this module only puts its answer into words."""

from functools import cache
from typing import NamedTuple

from stowage.api.units import format_duration
from stowage.cluster.snapshot import Snapshot
from stowage.model.pod import Pod
from stowage.model.workloads.spec import Group, Spec
from stowage.model.workloads.translate import translate
from stowage.model.workloads.workload import Workload
from stowage.scheduler.context import Context
from stowage.scheduler.state.allocation import Allocation, State, classify
from stowage.scheduler.state.causes import cause_of
from stowage.scheduler.state.renames import renamed_groups

_NO_WORKLOAD = Workload("Pod", "", "", "", 0, 0.0, False, {}, None, {}, False, "", (), {})


class PodStatus(NamedTuple):
    state: str  # pending, running, complete, failed or lost, as in Nomad.
    reason: str = ""
    node_down: bool = False


class PodStatuses:
    """Gives the status of pods at one moment. `nodes_known` is false for someone who may not read nodes."""

    def __init__(self, snapshot: Snapshot, now: float, nodes_known: bool = True) -> None:
        self._snapshot, self._nodes_known = snapshot, nodes_known
        self._context = Context(snapshot, _NO_WORKLOAD, now)
        self._specs: dict[str, list[Spec]] = {}

    def of(self, pod: Pod) -> PodStatus:
        allocation = classify(
            self._context, *self._rules_for(pod), _before_clean_up(pod), nodes_known=self._nodes_known
        )
        down_since = allocation.node.down_since if allocation.node else None
        down = "" if down_since is None else self._down_for(down_since)
        cause = cause_of(self._context, allocation)
        match allocation.state:
            case State.LOST:
                return PodStatus("lost", down or "its node is gone", node_down=True)
            case State.SUCCEEDED:
                return PodStatus("complete")
            case State.FAILED | State.DISRUPTED:
                return PodStatus("failed", _why_failed(allocation, cause))
            case State.GONE if pod.finished:
                return PodStatus("complete", "it was stopped")
            case State.WAITING | State.GONE:
                return PodStatus("pending", pod.waiting_message)
        reason = "; ".join(filter(None, (down, "" if pod.deleting else cause)))
        return PodStatus("running" if pod.phase == "Running" else "pending", reason, node_down=bool(down))

    def _down_for(self, since: float) -> str:
        return f"its node has been down for {format_duration(max(0, int(self._context.now - since)))}"

    def _rules_for(self, pod: Pod) -> tuple[Spec, Group]:
        """Return the version in force, which is not the applied spec after a revert or an invalid edit."""
        workload = self._snapshot.owner_of(pod)
        if workload and workload.uid not in self._specs:
            stored = [revision.spec for revision in reversed(self._snapshot.revisions(workload))]
            self._specs[workload.uid] = stored or list(filter(None, [workload.spec]))
        specs = (workload and self._specs[workload.uid]) or [_no_rules(bool(pod.record.run) or not pod.owner)]
        current, name = specs[0], pod.record.group
        groups = (renamed_groups(spec, current).get(name, spec.by_name[name]) for spec in specs if name in spec.by_name)
        return current, next(groups, current.groups[0])


def depends_on_workload(pod: Pod, snapshot: Snapshot) -> bool:
    """Whether the pod's status can differ by its workload's spec. If not, a caller need not fetch that."""
    node = snapshot.nodes.get(pod.node)
    return bool(pod.owner and (pod.finished or pod.exits or (node and node.down_since is not None)))


@cache
def _no_rules(may_complete: bool) -> Spec:
    """Return rules for a pod without a workload. Such a pod never fails for its restarts, and is never lost."""
    group = {"name": "pods", "restart": {"mode": "delay"}, "template": {"spec": {"containers": [{"name": "any"}]}}}
    return translate("Job", "pods", {"type": "sysbatch" if may_complete else "system", "groups": [group]}).spec


def _before_clean_up(pod: Pod) -> Pod:
    """Undo a deletion that came after the pod's end, which does not change how it ended."""
    ended = pod.record.failed_at or (pod.finished_at if pod.finished else None)
    if ended and pod.deletion_asked is not None and (pod.record.failed_at or pod.deletion_asked > ended):
        return pod._replace(deletion_asked=None, deletion_due=None)
    return pod


def _why_failed(allocation: Allocation, cause: str) -> str:
    pod = allocation.pod
    if allocation.record.failed_at:
        return ": ".join(filter(None, ("its restart attempts are spent", cause)))
    if pod.phase == "Succeeded":
        return "it was evicted" if allocation.state is State.DISRUPTED else "it exited, and was meant to keep running"
    return cause if pod.reason in ("", cause) else f"{pod.reason}: {cause}"
