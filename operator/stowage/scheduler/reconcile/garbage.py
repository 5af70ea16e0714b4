"""Records what has happened to pods, halts those that have failed, and collects those that have ended."""

from stowage.scheduler.plan import Event, PodPatch
from stowage.scheduler.reconcile.changes import Changes
from stowage.scheduler.rollout.progress import Progress
from stowage.scheduler.state.allocation import Allocation, State
from stowage.scheduler.state.causes import with_cause
from stowage.scheduler.state.group import GroupState


def update_records(group: GroupState, progress: Progress) -> Changes:
    """Store in each pod's record what this evaluation has learnt, and halt the pods that have failed."""
    changes = Changes()
    for allocation in group.allocations:
        pod, record, failed = allocation.pod, allocation.record, allocation.state is State.FAILED
        if pod.name in progress.healthy_since:
            record = record._replace(healthy_since=progress.healthy_since[pod.name])
        if pod.name in progress.newly_healthy and group.rollout.active:
            record = record._replace(healthy_in_version=group.factory.version)
        still_runs = failed and pod.holds_room and not (pod.deleting or pod.shape.has_deadline)
        if record != pod.record or still_runs:
            changes.patches.append(PodPatch(pod, record=record, halt=failed))
        if failed and record != pod.record:
            message = f"{pod.name} failed on {pod.node}, and its restart attempts are spent"
            changes.events.append(Event("PodFailed", with_cause(message, group.context, allocation), warning=True))
    return changes


def collect_ended_pods(group: GroupState) -> Changes:
    """Release the finalizers of ended pods, and delete all but the last few, which are kept for their logs."""
    changes, context = Changes(), group.context
    # A slot's retry history is in the record of its last failed pod, until a replacement has a node.
    needed = {
        failed.pod.key
        for slot in group.slots
        if slot.allocations
        for failed in slot.in_state(State.FAILED, State.DISRUPTED)[-1:]
        if not any(
            other.pod.node and other.record.attempt > failed.record.attempt and other.pod.canary == failed.pod.canary
            for other in slot.allocations
        )
    }
    over = [each for each in group.allocations if not each.alive and each.pod.key not in needed]
    # A lost pod that is not being deleted may still report a success.
    changes.release = [a.pod for a in over if a.pod.has_finalizer and (a.state is not State.LOST or a.pod.deleting)]
    # An ended pod in a slot that was scaled away would pass its history on when the slot comes back.
    scaled_away = (
        set() if group.results or context.stopped else {a.pod.key for s in group.unwanted for a in s.allocations}
    )
    ended = [a for a in over if a.state in (State.SUCCEEDED, State.FAILED, State.DISRUPTED) and not a.pod.deleting]
    changes.discard = [each.pod for each in ended if each.pod.key in scaled_away]
    for succeeded in (True, False):
        alike = [a for a in ended if (a.state is State.SUCCEEDED) == succeeded and a.pod.key not in scaled_away]
        alike.sort(key=lambda each: each.ended_at, reverse=True)
        changes.discard += [each.pod for each in alike[context.snapshot.scheduler_config.kept_pods :]]
    return changes


def stop_removed_groups(allocations: list[Allocation]) -> Changes:
    changes = Changes()
    for allocation in allocations:
        if allocation.pod.has_finalizer and not allocation.alive:
            changes.release.append(allocation.pod)
        if allocation.alive or allocation.state is State.LOST:
            changes.add_stop(allocation, "update", "its group was removed")
        elif not allocation.pod.deleting:
            changes.discard.append(allocation.pod)
    return changes
