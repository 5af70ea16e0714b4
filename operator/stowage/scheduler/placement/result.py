"""The result of choosing nodes."""

from dataclasses import dataclass, field

from stowage.cluster.memory import Hold
from stowage.scheduler.plan import Blocked, PendingPod, Placement, PlanWarning, Stop


@dataclass
class Placements:
    """What `allocate` returns. The fields become the Plan's fields of the same names."""

    place: list[Placement] = field(default_factory=list)
    preempt: list[Stop] = field(default_factory=list)
    stop: list[Stop] = field(default_factory=list)  # Old pods whose replacement fits, and waiting pods to delete.
    waiting: list[PendingPod] = field(default_factory=list)
    blocked: list[Blocked] = field(default_factory=list)
    holds: tuple[Hold, ...] = ()
    short_of_quota: bool = False
    warnings: list[PlanWarning] = field(default_factory=list)
    timers: list[float] = field(default_factory=list)
