"""A group's policies with every default filled in. Durations are in seconds."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

from stowage.api import policies as api
from stowage.api.base import Model
from stowage.api.placement.attributes import parse_attribute
from stowage.api.units import parse_duration, pod_count
from stowage.model.workloads.analysis import Analysis, read_analysis


class Step(NamedTuple):
    canary: int | str  # A number, or a percentage.
    hold: float = 0.0
    approve: bool = False
    weight: int | None = None


@dataclass(frozen=True)
class Update:
    max_parallel: int = 1
    canary: int = 0
    auto_promote: bool = False
    auto_revert: bool = False
    health_check: str = "checks"
    min_healthy_time: float = 10.0
    healthy_deadline: float = 300.0
    progress_deadline: float = 600.0
    order: str = "stop-first"
    delay: float = 0.0
    max_failure_ratio: float = 0.0
    max_restarts: int | None = None
    steps: tuple[Step, ...] = ()
    analysis: tuple[Analysis, ...] = ()
    by: str = ""  # A node attribute's key.

    @property
    def has_canaries(self) -> bool:
        return bool(self.canary or self.steps)

    def canaries_at(self, step: int, pods: int) -> int:
        """Return how many canaries a group of this size wants. No step has fewer than the one before it."""
        return max((pod_count(each.canary, pods) for each in self.steps[:step]), default=self.canary)

    def weight_at(self, step: int) -> int | None:
        """Return the canaries' percentage of requests at a step, or None if no step so far has given one."""
        return next((each.weight for each in reversed(self.steps[:step]) if each.weight is not None), None)


@dataclass(frozen=True)
class Restart:
    attempts: int = 2
    interval: float = 1800.0
    mode: str = "fail"


@dataclass(frozen=True)
class Reschedule:
    unlimited: bool = True
    attempts: int = 0
    interval: float = 0.0
    delay: float = 30.0
    delay_function: str = "exponential"
    max_delay: float = 3600.0


@dataclass(frozen=True)
class Migrate:
    max_parallel: int = 1
    min_healthy_time: float = 10.0
    healthy_deadline: float = 300.0
    order: str | None = None  # None: it depends on the pod's volumes.


@dataclass(frozen=True)
class Disconnect:
    lost_after: float = 30.0
    replace: bool | None = None


BATCH_RESTART = Restart(attempts=0, interval=86400.0)
BATCH_RESCHEDULE = Reschedule(unlimited=False, delay=5.0, delay_function="constant")

Policy = TypeVar("Policy", Update, Restart, Reschedule, Migrate, Disconnect)


def update_policy(*blocks: api.Update | None) -> Update:
    """Return the policy that the blocks give. A later block's canary replaces earlier steps, and vice versa."""
    update = Update()
    for block in filter(None, blocks):
        update = overlay(update, block.model_copy(update={"steps": None, "by": None, "analysis": None}))
        if block.steps:
            update = replace(update, canary=0, steps=tuple(map(_step, block.steps)))
        elif block.canary is not None:
            update = replace(update, steps=())
        if block.analysis is not None:
            update = replace(update, analysis=tuple(map(read_analysis, block.analysis)))
        if block.by is not None:
            update = replace(update, by=parse_attribute(block.by).key)
    return update


def _step(step: api.Step) -> Step:
    return Step(step.canary, parse_duration(step.hold or "0s"), bool(step.approve), step.weight)


def overlay(policy: Policy, *blocks: Model | None) -> Policy:
    """Return the policy with the fields that the spec's blocks set. Later blocks win."""
    for block in filter(None, blocks):
        changes: dict[str, Any] = {
            name: parse_duration(value)
            if isinstance(value, str) and isinstance(getattr(policy, name), float)
            else value
            for name, value in block
            if value is not None
        }
        policy = replace(policy, **changes)
    return policy
