"""A seat is one slot with the pods in it, each in its role."""

from collections.abc import Callable
from dataclasses import dataclass, field

from stowage.model.workloads.slots import SlotId
from stowage.scheduler.state.allocation import Allocation, State


@dataclass(slots=True)
class Slot:
    slot: SlotId
    members: list[Allocation] = field(default_factory=list)  # In the order of their attempts.
    holder: Allocation | None = None  # The pod that is to stay.
    outgoing: Allocation | None = None  # The one that the holder succeeds, which runs until the holder is healthy.
    canary: Allocation | None = None
    surplus: list[Allocation] = field(default_factory=list)  # Alive, but with no role.

    @property
    def next_attempt(self) -> int:
        return self.members[-1].record.attempt + 1 if self.members else 0

    @property
    def running(self) -> Allocation | None:
        """The pod that counts for this slot in spreads: of those with a node, the one that will outlast the others."""
        for member in (self.canary, self.holder, self.outgoing):
            if member and member.state is State.LIVE:
                return member
        return None

    @property
    def newcomer(self) -> Allocation | None:
        """The pod of the current version, if one has a node."""
        return next((m for m in (self.canary, self.holder) if m and m.state is State.LIVE and not m.outdated), None)

    @property
    def has_old_pod(self) -> bool:
        return any(m and m.outdated and m.state is State.LIVE for m in (self.holder, self.outgoing))

    def vacate(self, member: Allocation) -> None:
        """Take a pod that is being stopped out of its role."""
        if member is self.canary:
            self.canary = None
        elif member is self.outgoing:
            self.outgoing = None
        elif member is self.holder:
            self.holder, self.outgoing = self.outgoing, None

    def in_state(self, *states: State) -> list[Allocation]:
        return [member for member in self.members if member.state in states]


def seat_members(slot: SlotId, members: list[Allocation], is_canary: Callable[[Allocation], bool]) -> Slot:
    """Every leader gives the same pods the same roles, so a duplicate from a late write is stopped by any of them."""
    if len(members) == 1 and not members[0].pod.canary:
        return Slot(slot, members, members[0] if members[0].alive else None)
    seat = Slot(slot, sorted(members, key=lambda m: (m.record.attempt, m.pod.created, m.pod.name)))
    alive = sorted(
        (m for m in members if m.alive), key=lambda m: (not m.pod.node, not m.pod.ready, m.pod.created, m.pod.name)
    )
    fleet = [member for member in alive if not is_canary(member)]
    seat.canary = next((m for m in alive if is_canary(m) and not m.outdated), None)
    if fleet:
        seat.holder, seat.outgoing = _pair(fleet)
    seat.surplus = [m for m in alive if not any(m is role for role in (seat.holder, seat.outgoing, seat.canary))]
    return seat


def _pair(fleet: list[Allocation]) -> tuple[Allocation, Allocation | None]:
    good = [member for member in fleet if not member.outdated and not member.draining]
    for new in good or fleet:
        for old in fleet:
            if old is new or old.state is not State.LIVE:
                continue
            named = old.pod.name == new.record.replaces
            moving = named and (old.draining or old.record.template == new.record.template)
            if moving or (good and (old.outdated or old.draining)):
                return new, old
    return (good or fleet)[0], None
