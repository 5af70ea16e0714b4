"""The last step of an evaluation: finds the slots that will need nothing done until their pod or their node changes."""

from math import inf

from stowage.cluster.settled import Settled, Standing
from stowage.model.pod import Key
from stowage.model.workloads.slots import SlotId, decode_slots
from stowage.scheduler.context import Context
from stowage.scheduler.reconcile.changes import Changes
from stowage.scheduler.rollout.advance import RolloutResult
from stowage.scheduler.rollout.progress import Progress, healthy_deadline
from stowage.scheduler.state.allocation import Allocation, State
from stowage.scheduler.state.causes import cause_of
from stowage.scheduler.state.group import GroupState
from stowage.scheduler.state.outdated import misplaced
from stowage.scheduler.state.settled import basis_of


def keep_settled(context: Context, rollout: RolloutResult, changes: Changes) -> None:
    """Leave the settled slots in the snapshot for the workload's next evaluation."""
    state = rollout.state
    allocations = state.allocations
    if not (allocations or state.settled) or (basis := basis_of(context, rollout.history)) is None:
        return
    settled = state.settled or Settled(basis, (group.name for group in state.groups), context.now)
    if settled.basis != basis:  # The rollout has just ended, paused or had a failure.
        return
    settled.time, settled.unsettled = context.now, {each.pod.key for each in allocations}
    changed = {patch.pod.key for patch in changes.patches} | {stop.pod.key for stop in changes.stop}
    for progress in rollout.progress:
        _settle_group(settled, progress, changed | misplaced(progress.group))
    context.snapshot.settled[context.workload.uid] = settled


def _settle_group(settled: Settled, progress: Progress, left_out: set[Key]) -> None:
    group = progress.group
    once_healthy = decode_slots(group.rollout.healthy_slots.get(group.name))
    for slot in group.slots:
        only = slot.current if len(slot.allocations) == 1 else None
        if not only or only.pod.key in left_out or progress.has_failed(slot) or not _is_plain(group, only):
            continue
        if standing := _standing(group, slot.id, only, once_healthy):
            is_timed = standing is Standing.STARTING and group.rollout.active
            deadline = healthy_deadline(group, only, was_healthy=False) if is_timed else inf
            settled.groups[group.name].add(slot.id, only.pod, standing, deadline)
            settled.unsettled.remove(only.pod.key)


def _is_plain(group: GroupState, allocation: Allocation) -> bool:
    """Whether the pod runs on a sound node, with nothing to report or to relabel, and no storage to look after."""
    pod, node = allocation.pod, allocation.node
    is_placed = allocation.state is State.LIVE and node is not None and node.ready and not node.drain
    is_labelled = not pod.canary and (allocation.outdated or pod.version == group.factory.version)
    has_storage = pod.shape.claims or pod.shape.disk
    has_trouble = pod.waiting_message or cause_of(group.context, allocation)
    is_own = pod.controller and pod.record.group == group.name
    return bool(is_placed and is_labelled and is_own and not (has_storage or has_trouble))


def _standing(
    group: GroupState, slot: SlotId, allocation: Allocation, once_healthy: frozenset[SlotId]
) -> Standing | None:
    now, healthy_at = group.context.now, group.healthy_at(allocation)
    in_record = allocation.record.healthy_in_version == group.factory.version
    if not allocation.pod.ready:
        is_new = not (allocation.outdated or in_record or slot in once_healthy)
        return Standing.STARTING if is_new and healthy_at == inf else None
    if allocation.healthy_at("checks", group.spec.migrate.min_healthy_time) > now:
        return None
    if allocation.outdated:
        return Standing.OLD
    # Only per-node pods note in their record that they were healthy. The others are noted in the revision.
    is_noted = not group.rollout.active or in_record == group.workload_spec.per_node
    return Standing.HEALTHY if is_noted and healthy_at + group.spec.update.delay <= now else None
