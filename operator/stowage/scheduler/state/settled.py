"""Takes over the slots that the last evaluation found settled, and opens those that this one must look at.

An evaluation counts settled slots without reading them, and gives the same plan as one that reads every pod.
"""

from collections import defaultdict

from stowage.cluster.settled import Settled, SettledSlots
from stowage.model.pod import Pod
from stowage.model.workloads.revision import Revision
from stowage.model.workloads.slots import SlotId, decode_slots
from stowage.model.workloads.spec import Group
from stowage.scheduler.context import Context
from stowage.scheduler.versions import History


def basis_of(context: Context, history: History) -> object | None:
    """Return what judgements of slots depend on, or None if the workload's slots cannot be judged one by one."""
    current, workload = history.current, context.workload
    spec, rollout = current.spec, current.rollout
    if context.stopped or spec.to_completion or _compares_slots(context, current):
        return None
    versions = [(revision.number, revision.spec) for revision in history.revisions]
    shapes = [context.shape(context.factory(spec, group, current.number)) for group in spec.groups]
    state = rollout.state, rollout.abandoned, rollout.started, rollout.pauses, rollout.failures
    return workload.namespace, workload.selector, state, versions, shapes


def take_settled(context: Context, history: History) -> Settled | None:
    """Take the workload's settled slots out of the snapshot, so that an interrupted evaluation leaves none there."""
    settled = context.snapshot.settled.pop(context.workload.uid, None)
    if settled is None or context.now < settled.time or settled.basis != basis_of(context, history):
        return None
    for orphan in context.snapshot.orphans_of(context.workload):
        settled.on_change(orphan)
    pods = unsettled_pods(context, settled)
    if _is_regrouped(settled, pods) or _is_scaled_down(settled, pods, history.current):
        return None
    is_draining = any(node.drain for pod in pods if (node := context.snapshot.nodes.get(pod.node)))
    for group in history.current.spec.groups:
        slots = settled.groups[group.name]
        # A pod that is starting holds up moves off a draining node, by rules of its own.
        settled.reopen(group.name, slots.starting if is_draining else _due(context, history.current, group, slots))
        settled.reopen(group.name, slots.old[: _next_to_replace(group, slots)])
    return settled


def unsettled_pods(context: Context, settled: Settled | None) -> list[Pod]:
    """Return the workload's pods that are not in a settled slot."""
    if settled is None:
        return context.snapshot.pods_of(context.workload)
    return context.snapshot.pods_among(context.workload, settled.unsettled)


def _compares_slots(context: Context, current: Revision) -> bool:
    """Whether a step of the evaluation goes over all slots, or judges one slot by another."""
    workload, rollout = context.workload, current.rollout
    rebalances = current.settings.auto_rebalance or bool(workload.rebalance_asked)
    has_stages = not rollout.promoted or (rollout.active and bool(rollout.zones or rollout.analysis))
    # Which version chooses the nodes, and which of them were healthy before, then depends on the other slots.
    chooses_nodes = current.spec.per_node and (rollout.abandoned or bool(rollout.healthy_slots))
    ties_slots = any(
        group.caps or group.route or group.claim_templates or workload.keeps_disks_of(group)
        for group in current.spec.groups
    )
    return rebalances or has_stages or chooses_nodes or ties_slots


def _is_regrouped(settled: Settled, pods: list[Pod]) -> bool:
    """Whether a pod is of a group that the spec lacks. After a rename, it may be in any group's slot."""
    return any(pod.record.group not in settled.groups for pod in pods)


def _is_scaled_down(settled: Settled, pods: list[Pod], current: Revision) -> bool:
    """Whether a group may have more running slots than it should. Choosing those to remove takes them all."""
    running: dict[str, set[SlotId]] = defaultdict(set)
    for pod in pods:
        if pod.holds_room and not pod.deleting:
            running[pod.record.group].add(pod.record.slot)
    counts = current.settings.counts
    return not current.spec.per_node and any(
        len(slots) + len(running[name]) > counts.get(name, 0) for name, slots in settled.groups.items()
    )


def _due(context: Context, current: Revision, group: Group, slots: SettledSlots) -> set[SlotId]:
    """Return the starting slots that are late, or that a write of the revision shows to have been healthy once."""
    if not (slots.starting and current.rollout.active):
        return set()
    due = slots.starting.keys() & decode_slots(current.rollout.healthy_slots.get(group.name))
    if slots.next_deadline <= context.now:
        due.update(slot for slot, deadline in slots.starting.items() if deadline <= context.now)
    return due


def _next_to_replace(group: Group, slots: SettledSlots) -> int:
    """Return how many old slots to open: all that `maxParallel` could let go, and one to show that any is left."""
    window = group.update.max_parallel
    return max(window - len(slots.starting), 1) if window else len(slots.old)
