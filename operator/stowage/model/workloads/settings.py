"""The fields of a spec that belong to no version. Changing them replaces no pod."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from pydantic import with_config

from stowage.api.timing import cron_times
from stowage.model import stored_keys


class Dependency(NamedTuple):
    kind: str
    name: str
    condition: str


class Schedule(NamedTuple):
    expression: str
    time_zone: str
    allow_overlap: bool

    def __str__(self) -> str:
        return f"{self.expression} ({self.time_zone})"

    def after(self, time: float) -> float | None:
        # In an hour that the clock repeats, the library starts from the first of the two.
        ticks = (tick.timestamp() for tick in cron_times(self.expression, self.time_zone, time))
        return next((tick for tick in ticks if tick > time), None)

    def latest(self, time: float) -> float:
        ticks = (tick.timestamp() for tick in cron_times(self.expression, self.time_zone, time + 1, reverse=True))
        return next((tick for tick in ticks if tick <= time), 0.0)


@with_config(stored_keys.stored_under(stored_keys.SETTINGS))
@dataclass(frozen=True)
class Settings:
    """These are stored with the revision, so that the last valid ones stay in force while the spec is invalid."""

    counts: Mapping[str, int] = field(default_factory=dict)
    stop: bool = False
    schedule: Schedule | None = None
    auto_rebalance: bool = False
