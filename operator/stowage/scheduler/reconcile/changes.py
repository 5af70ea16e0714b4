"""The result of one reconciling step."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

from stowage.model.pod import Pod
from stowage.model.workloads.slots import SlotId
from stowage.scheduler.plan import Event, PlanWarning, PodPatch, Stop, WantedPod
from stowage.scheduler.state.allocation import Allocation


@dataclass(slots=True)
class Changes:
    """Each step builds and returns one of these. `+=` appends a later step's changes to the earlier ones."""

    wants: list[WantedPod] = field(default_factory=list)
    stop: list[Stop] = field(default_factory=list)
    patches: list[PodPatch] = field(default_factory=list)
    release: list[Pod] = field(default_factory=list)
    discard: list[Pod] = field(default_factory=list)
    warnings: list[PlanWarning] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    timers: list[float] = field(default_factory=list)  # When the step would decide otherwise. Past times are ignored.
    waits_on: set[tuple[str, str]] = field(default_factory=set)
    # What later steps for the same group need to know.
    deleted: set[str] = field(default_factory=set)  # The names of pods in `stop` that no disruption budget can save.
    handled: set[SlotId] = field(default_factory=set)  # Later steps leave these slots alone.
    exhausted: set[SlotId] = field(default_factory=set)  # Their reschedule attempts are used up.
    waiting_slots: set[SlotId] = field(
        default_factory=set
    )  # They wait for a lost pod, or for another writer to their claim.

    def add_stop(
        self, allocation: Allocation, cause: str, reason: str, evict: bool = False, successor: str = ""
    ) -> None:
        if not allocation.pod.deleting:
            self._add_stops([Stop(allocation.pod, cause, reason, evict, successor)])

    def _add_stops(self, stops: Iterable[Stop]) -> None:
        for stop in stops:
            if stop.pod.name not in self.deleted:
                self.stop.append(stop)
                if not stop.evict:
                    self.deleted.add(stop.pod.name)

    def __iadd__(self, later: "Changes") -> Self:
        self._add_stops(later.stop)
        self.wants += later.wants
        self.patches += later.patches
        self.release += later.release
        self.discard += later.discard
        self.warnings += later.warnings
        self.events += later.events
        self.timers += later.timers
        self.waits_on |= later.waits_on
        self.handled |= later.handled
        self.exhausted |= later.exhausted
        self.waiting_slots |= later.waiting_slots
        return self
