"""How far one group has come in a rollout, judged afresh from its pods each time."""

from dataclasses import dataclass, field

from stowage.api.units import format_duration
from stowage.model.workloads.revision import Rollout
from stowage.model.workloads.slots import SlotId, decode_slots
from stowage.scheduler.explanation import counted
from stowage.scheduler.state.allocation import Allocation, State
from stowage.scheduler.state.causes import with_cause
from stowage.scheduler.state.group import Fleet
from stowage.scheduler.state.retries import ended_at
from stowage.scheduler.state.slot import Slot


@dataclass
class Progress:
    fleet: Fleet
    most_placed: int = 0
    placed: int = 0
    healthy: int = 0
    unsettled: int = 0  # Slots that still have an old pod, or whose new one is not healthy.
    empty: int = 0
    cut_off: dict[SlotId, str] = field(default_factory=dict)  # Those of them that only wait for a node, with its name.
    # The slots whose new pod has been healthy. Nodes are too many for the revision, so per-node pods record it.
    proven: set[SlotId] = field(default_factory=set)
    to_mark: list[Allocation] = field(default_factory=list)
    gained: bool = False  # One has proved itself since the last evaluation.
    failures: set[SlotId] = field(default_factory=set)
    latest_failure: str = ""

    @property
    def desired(self) -> int:
        return len(self.fleet.seats) if self.fleet.promoted else self.fleet.canaries

    @property
    def never_had_room(self) -> int:
        """Empty slots that were empty before, too. They are no fault of this version, and do not hold it up."""
        return min(self.empty, len(self.fleet.seats) - self.most_placed)

    @property
    def done(self) -> bool:
        """Until promotion, with the canaries."""
        if not self.fleet.promoted:
            return self.healthy >= self.desired and (self.healthy > 0 or not self.fleet.seats)
        return not self.unsettled and self.empty == self.never_had_room and (self.healthy > 0 or not self.fleet.seats)

    @property
    def only_waits_for_nodes(self) -> bool:
        """Whether all that is left to do is on nodes that do not answer."""
        settled = self.unsettled == len(self.cut_off) and self.empty == self.never_had_room
        return self.fleet.promoted and bool(self.cut_off) and settled

    @property
    def too_many_failures(self) -> bool:
        return len(self.failures) > self.fleet.group.update.max_failure_ratio * len(self.fleet.seats) + 1e-9

    def has_failed(self, seat: Slot) -> bool:
        """A failure that `maxFailureRatio` allows takes its slot out of the rollout's pace."""
        return bool(self.failures) and self.fleet.rollout.active and self.fleet.token(seat.slot) in self.failures


def deadline(rollout: Rollout, since: float, allowed: float) -> float:
    """Time spent paused does not count."""
    due = since + allowed
    for start, end in rollout.pauses:
        if start < due:
            due += max(0.0, (end or float("inf")) - max(start, since))
    return due


def is_empty(seat: Slot) -> bool:
    """No pod has had a node here, as far as can be told."""
    return all(member.state in (State.WAITING, State.GONE) for member in seat.members)


def measure(fleet: Fleet) -> Progress:
    name, rollout = fleet.group.name, fleet.rollout
    placed_now = sum(not is_empty(seat) for seat in fleet.seats if seat.members)
    progress = Progress(fleet, min(max(rollout.most_placed.get(name, 0), placed_now), len(fleet.seats)))
    progress.failures = set(decode_slots(rollout.failures.get(name)))
    proven = decode_slots(rollout.proven.get(name))
    for seat in fleet.seats:
        if not seat.members:
            progress.empty += not progress.has_failed(seat)
            continue
        token = fleet.token(seat.slot)
        newcomer = seat.newcomer if fleet.promoted or seat.newcomer is seat.canary else None
        healthy = fleet.is_healthy(newcomer)
        progress.placed += newcomer is not None
        progress.healthy += healthy
        was_healthy = newcomer is not None and (token in proven or newcomer.record.proven == fleet.factory.version)
        if newcomer and (healthy or was_healthy):
            _note_proven(progress, newcomer, token, stored=token in proven)
        if rollout.active and token not in progress.failures:
            late = _too_many_restarts(fleet, newcomer) if newcomer and not (healthy or was_healthy) else ""
            late = late or (_lateness(fleet, newcomer, was_healthy) if newcomer and not healthy else "")
            if failure := late or _crash(fleet, seat) or (newcomer and _exit_during_delay(fleet, newcomer)):
                progress.failures.add(token)
                progress.latest_failure = failure
        if progress.has_failed(seat):
            continue
        if is_empty(seat):
            progress.empty += 1
        elif seat.has_old_pod or not healthy:
            progress.unsettled += 1
            # A new pod that never proved itself may be why its node fell silent, so it keeps its place in the window.
            if (was_healthy or not newcomer) and (node := fleet.silent_node_of(seat)):
                progress.cut_off[seat.slot] = node
    return progress


def _note_proven(progress: Progress, member: Allocation, token: SlotId, stored: bool) -> None:
    if member.record.proven == progress.fleet.factory.version:
        return
    progress.gained |= not stored
    if stored or isinstance(token, int):  # Earlier releases stored nodes too. Each stays until its pod is marked.
        progress.proven.add(token)
    if isinstance(token, str):
        progress.to_mark.append(member)


def _too_many_restarts(fleet: Fleet, member: Allocation) -> str:
    allowed, pod = fleet.group.update.max_restarts, member.pod
    # A pod that the version left in place has exits from before it.
    if allowed is None or pod.exits <= allowed or pod.created < int(fleet.rollout.started):
        return ""
    return with_cause(f"{pod.name} was not healthy after {counted(allowed, 'restart')}", fleet.context, member)


def _lateness(fleet: Fleet, member: Allocation, was_healthy: bool) -> str:
    """A pod that was healthy and no longer is gets the same time again to recover."""
    pod, update = member.pod, fleet.group.update
    on_the_way = member.healthy_at(update.health_check, 0) is not None
    if not (member.node and member.node.ready) or (was_healthy and on_the_way):
        return ""
    relapse = pod.last_exit if update.health_check == "task_states" else pod.readiness_since
    since = (relapse if was_healthy else None) or pod.bound_at or pod.created
    # Time that its node spent down is not held against it.
    due = deadline(fleet.rollout, max(since, fleet.rollout.started, member.node.up_since), update.healthy_deadline)
    late = due != float("inf") and fleet.context.reached(due)
    if not late:
        return ""
    return with_cause(
        f"{pod.name} was not healthy within {format_duration(update.healthy_deadline)}", fleet.context, member
    )


def _crash(fleet: Fleet, seat: Slot) -> str:
    for member in seat.in_state(State.FAILED):
        own = member.pod.version == fleet.factory.version and not member.outdated
        if own and ended_at(member) >= int(fleet.rollout.started):
            return with_cause(f"{member.pod.name} failed", fleet.context, member)
    return ""


def _exit_during_delay(fleet: Fleet, member: Allocation) -> str:
    """`delay` is a time for watching: a pod that had proved itself and exits in it has failed, restarted or not.

    Canaries are not judged so. Nothing goes ahead on their word, and they may recover until their deadline.
    """
    pod, update, since = member.pod, fleet.group.update, member.record.watched_since
    if not (update.delay and fleet.promoted):
        return ""
    if since < fleet.rollout.started:
        if fleet.is_healthy(member) and not fleet.is_healthy(member, update.delay):
            healthy_at = member.healthy_at(update.health_check, update.min_healthy_time) or 0.0
            member.record = member.record._replace(watched_since=healthy_at * (healthy_at >= fleet.rollout.started))
        return ""
    exited = pod.last_exit is not None and int(since) <= pod.last_exit <= since + update.delay
    message = f"{pod.name} exited during the delay of {format_duration(update.delay)}"
    return with_cause(message, fleet.context, member) if exited else ""
