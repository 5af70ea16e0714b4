"""Measures how far one group has come in a rollout. It is worked out from the pods at every evaluation."""

from dataclasses import dataclass, field
from math import inf

from stowage.api.units import format_duration
from stowage.model.workloads.revision import Rollout
from stowage.model.workloads.slots import SlotId, decode_slots
from stowage.scheduler.explanation import counted
from stowage.scheduler.plan import RolloutCounts
from stowage.scheduler.state.allocation import Allocation, State
from stowage.scheduler.state.causes import with_cause
from stowage.scheduler.state.group import GroupState
from stowage.scheduler.state.slot import Slot


@dataclass
class Progress:
    group: GroupState
    most_placed: int = 0  # The most slots that have had a pod with a node during this rollout.
    placed: int = 0
    healthy: int = 0
    empty: int = 0
    unfinished: int = 0  # Slots that still have an old pod, or whose new one is not healthy.
    unreachable: set[SlotId] = field(default_factory=set)  # Unfinished slots that only wait for a node to answer.
    healthy_slots: set[SlotId] = field(default_factory=set)  # Their new pod has been healthy. Kept in the revision.
    gained: bool = False  # A pod has turned healthy since the last evaluation.
    failures: set[SlotId] = field(default_factory=set)
    latest_failure: str = ""
    # Why the group may not go on, however healthy its pods are. The progress deadline runs meanwhile.
    held_by: str = ""
    weight: int | None = None  # The canaries' percentage on the route, if the step has a weight.
    awaits_weight: bool = False  # The step's weight is not known to be in force, so its hold cannot begin.
    lost_weight: bool = False  # It is known not to be, so the hold begins again.
    halts_updates: bool = False  # An analysis does not pass, so no further pod that is ready is replaced.
    timers: list[float] = field(default_factory=list)  # When a pod turns healthy or late.
    # What to write in the records of pods, by their names.
    newly_healthy: set[str] = field(default_factory=set)  # Per-node pods, which are too many for the revision.
    healthy_since: dict[str, float] = field(default_factory=dict)  # Pods whose `update.delay` has begun.

    @property
    def desired(self) -> int:
        return self.group.slot_count if self.group.promoted else self.group.canaries

    @property
    def never_had_room(self) -> int:
        """How many slots were empty before the rollout too. They are not this version's fault, so it goes on."""
        return min(self.empty, self.group.slot_count - self.most_placed)

    @property
    def done(self) -> bool:
        """Whether every wanted pod is healthy. Before promotion only the canaries count."""
        any_healthy = self.healthy > 0 or not self.group.slot_count
        if not self.group.promoted:
            any_healthy |= self.group.zone is not None and not self.group.zone.slots
            return self.healthy >= self.desired and any_healthy
        return not self.unfinished and self.empty == self.never_had_room and any_healthy

    @property
    def only_waits_for_nodes(self) -> bool:
        """Whether all that is left to do is on nodes that do not answer."""
        rest_is_done = self.unfinished == len(self.unreachable) and self.empty == self.never_had_room
        return self.group.promoted and bool(self.unreachable) and rest_is_done

    @property
    def too_many_failures(self) -> bool:
        return len(self.failures) > self.group.spec.update.max_failure_ratio * self.group.slot_count + 1e-9

    def has_failed(self, slot: Slot) -> bool:
        """Whether the slot has failed in this rollout. Within `maxFailureRatio`, the rollout goes on without it."""
        return bool(self.failures) and self.group.rollout.active and self.group.stored_id(slot.id) in self.failures

    def counts(self) -> RolloutCounts:
        group, update = self.group, self.group.spec.update
        step, zones = group.rollout.steps.get(group.name), group.rollout.zones.get(update.by)
        return RolloutCounts(
            name=group.name,
            desired=self.desired,
            canaries=group.canaries_of_step,
            placed=self.placed,
            healthy=self.healthy,
            unhealthy=len(self.failures),
            step=step.number if step else None,
            steps=len(update.steps) if step else None,
            weight=self.weight,
            zones=list(zones) if zones else None,
        )


def deadline(rollout: Rollout, since: float, allowed: float) -> float:
    """Return when `allowed` seconds have passed, leaving out the time that the rollout was paused."""
    due = since + allowed
    for start, end in rollout.pauses:
        if start < due:
            due += max(0.0, (end or inf) - max(start, since))
    return due


def measure_progress(group: GroupState) -> Progress:
    rollout = group.rollout
    placed_now = len(group.settled) + sum(not slot.is_empty for slot in group.slots if slot.allocations)
    progress = Progress(group, min(max(rollout.most_placed.get(group.name, 0), placed_now), group.slot_count))
    progress.failures = set(decode_slots(rollout.failures.get(group.name)))
    stored = decode_slots(rollout.healthy_slots.get(group.name))
    _count_settled(progress, stored)
    for slot in group.slots:
        if slot.allocations:
            _measure_slot(progress, slot, stored)
        else:
            progress.empty += not progress.has_failed(slot)
    return progress


def _count_settled(progress: Progress, stored: frozenset[SlotId]) -> None:
    group, settled = progress.group, progress.group.settled
    progress.placed, progress.healthy = settled.updated, len(settled.healthy)
    progress.unfinished = len(settled) - len(settled.healthy)
    if group.rollout.active:
        progress.timers.append(settled.next_deadline)
    if group.rollout.active and not group.workload_spec.per_node:
        progress.healthy_slots, progress.gained = set(settled.healthy), not settled.healthy <= stored


def _measure_slot(progress: Progress, slot: Slot, stored: frozenset[SlotId]) -> None:
    group, token, new = progress.group, progress.group.stored_id(slot.id), slot.updated
    if not (group.promoted or new is slot.canary):
        new = None
    healthy_at = group.healthy_at(new)
    if not (healthy := healthy_at <= group.context.now):
        progress.timers.append(healthy_at)
    progress.placed += new is not None
    progress.healthy += healthy

    in_record = new is not None and new.record.healthy_in_version == group.factory.version
    was_healthy = in_record or (new is not None and token in stored)
    if new and (healthy or was_healthy) and not in_record:
        progress.gained |= not was_healthy
        # Earlier releases stored nodes in the revision too. Keep each until its pod's record says that it was healthy.
        if was_healthy or isinstance(token, int):
            progress.healthy_slots.add(token)
        if isinstance(token, str):
            progress.newly_healthy.add(new.pod.name)

    if group.rollout.active and token not in progress.failures:
        due = healthy_deadline(group, new, was_healthy) if new and not healthy else inf
        progress.timers.append(due)
        if failure := _failure(group, slot, new, due, never_healthy=not (healthy or was_healthy)):
            progress.failures.add(token)
            progress.latest_failure = with_cause(f"{failure[0].pod.name} {failure[1]}", group.context, failure[0])
        elif new and _is_in_delay(group, new, healthy_at):
            progress.healthy_since[new.pod.name] = healthy_at if healthy_at >= group.rollout.started else 0.0
            progress.timers.append(healthy_at + group.spec.update.delay)

    if progress.has_failed(slot):
        return
    if slot.is_empty:
        progress.empty += 1
    elif slot.has_old_pod or not healthy:
        progress.unfinished += 1
        # A new pod that was never healthy may be why its node fell silent, so it keeps its place in the window.
        if (was_healthy or not new) and group.silent_node_of(slot):
            progress.unreachable.add(slot.id)


def healthy_deadline(group: GroupState, new: Allocation, was_healthy: bool) -> float:
    """Return when an unhealthy pod is late. One that was healthy before gets the same time again to recover."""
    pod, update = new.pod, group.spec.update
    recovering = was_healthy and new.healthy_at(update.health_check, 0) < inf
    if recovering or not (new.node and new.node.ready):
        return inf
    relapse = pod.last_exit if update.health_check == "task_states" else pod.readiness_since
    since = (relapse if was_healthy else None) or pod.bound_at or pod.created
    # The time that its node was down does not count.
    return deadline(group.rollout, max(since, group.rollout.started, new.node.up_since), update.healthy_deadline)


def _failure(
    group: GroupState, slot: Slot, new: Allocation | None, due: float, never_healthy: bool
) -> tuple[Allocation, str] | None:
    """Return the slot's pod that has failed in this rollout, if any, and what it did."""
    update, started = group.spec.update, int(group.rollout.started)
    # A pod that this version left in place may have exits from before it.
    limit = update.max_restarts if new and never_healthy and new.pod.created >= started else None
    if new and limit is not None and new.pod.exits > limit:
        return new, f"was not healthy after {counted(limit, 'restart')}"
    if new and due <= group.context.now:
        return new, f"was not healthy within {format_duration(update.healthy_deadline)}"
    for failed in slot.in_state(State.FAILED):
        if failed.pod.version == group.factory.version and not failed.outdated and failed.ended_at >= started:
            return failed, "failed"
    if new and _exited_during_delay(group, new):
        return new, f"exited during the delay of {format_duration(update.delay)}"
    return None


def _is_in_delay(group: GroupState, new: Allocation, healthy_at: float) -> bool:
    """Whether the pod's `update.delay` has begun, and its record does not say so yet."""
    in_delay = healthy_at <= group.context.now < healthy_at + group.spec.update.delay
    return in_delay and group.promoted and new.record.healthy_since < group.rollout.started


def _exited_during_delay(group: GroupState, new: Allocation) -> bool:
    """Whether a healthy pod exited within `update.delay`. That fails it, even if it was restarted.

    It does not apply to canaries: no other pod is replaced after them, so they may recover until their deadline.
    """
    delay, since, last_exit = group.spec.update.delay, new.record.healthy_since, new.pod.last_exit
    is_watched = bool(delay) and group.promoted and since >= group.rollout.started
    return is_watched and last_exit is not None and int(since) <= last_exit <= since + delay
