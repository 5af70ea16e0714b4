"""A slot is one index of a group, or one node of per-node work. This module gives each pod in it a role."""

from collections.abc import Callable
from dataclasses import dataclass, field

from stowage.model.workloads.slots import SlotId
from stowage.scheduler.state.allocation import Allocation, State


@dataclass(slots=True)
class Slot:
    id: SlotId
    allocations: list[Allocation] = field(default_factory=list)  # In the order of their attempts.
    current: Allocation | None = None  # The pod that is to stay.
    previous: Allocation | None = None  # The pod that `current` replaces. It runs until `current` is healthy.
    canary: Allocation | None = None
    extra: list[Allocation] = field(default_factory=list)  # Pods that are alive and have no role.

    @property
    def next_attempt(self) -> int:
        return self.allocations[-1].record.attempt + 1 if self.allocations else 0

    @property
    def running(self) -> Allocation | None:
        """The pod that stands for this slot in spreads: of those with a node, the one that will stay longest."""
        for allocation in (self.canary, self.current, self.previous):
            if allocation and allocation.state is State.LIVE:
                return allocation
        return None

    @property
    def updated(self) -> Allocation | None:
        """The pod of the current version, if one has a node."""
        return next((a for a in (self.canary, self.current) if a and a.state is State.LIVE and not a.outdated), None)

    @property
    def has_old_pod(self) -> bool:
        return any(a and a.outdated and a.state is State.LIVE for a in (self.current, self.previous))

    @property
    def is_empty(self) -> bool:
        """Whether none of its pods has had a node."""
        return all(allocation.state in (State.WAITING, State.GONE) for allocation in self.allocations)

    def vacate(self, allocation: Allocation) -> None:
        """Take a pod that is being stopped out of its role, so that later steps fill the slot."""
        if allocation is self.canary:
            self.canary = None
        elif allocation is self.previous:
            self.previous = None
        elif allocation is self.current:
            self.current, self.previous = self.previous, None

    def in_state(self, *states: State) -> list[Allocation]:
        return [allocation for allocation in self.allocations if allocation.state in states]


def assign_roles(slot_id: SlotId, allocations: list[Allocation], is_canary: Callable[[Allocation], bool]) -> Slot:
    """Give each pod its role. Every leader assigns the same roles, so any of them stops a late write's duplicate."""
    if len(allocations) == 1 and not allocations[0].pod.canary:
        return Slot(slot_id, allocations, allocations[0] if allocations[0].alive else None)
    slot = Slot(slot_id, sorted(allocations, key=lambda a: (a.record.attempt, a.pod.created, a.pod.name)))
    alive = sorted(
        (a for a in allocations if a.alive), key=lambda a: (not a.pod.node, not a.pod.ready, a.pod.created, a.pod.name)
    )
    slot.canary = next((a for a in alive if is_canary(a) and not a.outdated), None)
    if stable := [allocation for allocation in alive if not is_canary(allocation)]:
        slot.current, slot.previous = _current_and_previous(stable)
    slot.extra = [a for a in alive if not any(a is role for role in (slot.current, slot.previous, slot.canary))]
    return slot


def _current_and_previous(stable: list[Allocation]) -> tuple[Allocation, Allocation | None]:
    can_stay = [allocation for allocation in stable if not allocation.outdated and not allocation.draining]
    for new in can_stay or stable:
        for old in stable:
            if old is new or old.state is not State.LIVE:
                continue
            named = old.pod.name == new.record.replaces
            moving = named and (old.draining or old.record.template == new.record.template)
            if moving or (can_stay and (old.outdated or old.draining)):
                return new, old
    return (can_stay or stable)[0], None
