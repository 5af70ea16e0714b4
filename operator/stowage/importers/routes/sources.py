"""What an importer hands over for routing: a service's labels, and the Service ports that stand behind them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from stowage.importers.findings import Place


@dataclass(frozen=True)
class Label:
    """A Docker label, or a Nomad tag split at its first `=`."""

    key: str
    value: str
    place: Place


@dataclass(frozen=True)
class WantedPort:
    """A port that routes send traffic to."""

    name: str  # A legal port name that stays the same when the number changes.
    number: int | None  # None stands for the service's own port.
    protocol: Literal["TCP", "UDP"]


@dataclass(frozen=True)
class Backend:
    """One port of a core Service."""

    service: str
    port: int
    port_name: str


@dataclass(frozen=True)
class RoutedService:
    """A Swarm service or a Nomad service registration, as a router saw it."""

    provider: Literal["swarm", "nomad"]
    name: str  # What a default rule calls it: `STACK_service`, or the name in the catalog.
    place: Place
    labels: tuple[Label, ...]
    workload_kind: str
    workload: str
    namespace: str | None = None
    backends: Mapping[WantedPort, Backend] = field(default_factory=dict)  # A port that was not found is missing.
    is_skipped: bool = False  # --skip leaves it out, so it only lends its middlewares.
    entry_point_middlewares: tuple[Label, ...] = ()  # Each key is an entry point of the Traefik in the same files.

    @cached_property
    def middleware_names(self) -> frozenset[str]:
        return frozenset(filter(None, (middleware_of(label.key) for label in self.labels)))


def middleware_of(key: str) -> str | None:
    """Return the name of the middleware that a label defines."""
    match key.strip().lower().split("."):
        case ["traefik", _, "middlewares", name, *_]:
            return name
    return None
