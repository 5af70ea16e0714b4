"""Checks that a pod fits, as the kubelet does. It shares no code with the scheduler, whose mistakes it should catch."""

import math
from collections import Counter
from dataclasses import dataclass, field
from decimal import Decimal
from functools import lru_cache

from kubernetes.utils import parse_quantity

from stowage.api.names import Json

_ALWAYS_CHECKED = ("pods", "cpu", "memory", "ephemeral-storage")


@dataclass(frozen=True)
class Rejection:
    reason: str
    message: str


@lru_cache(maxsize=4096)
def _amount(resource: str, quantity: str) -> int:
    exact: Decimal = parse_quantity(quantity)
    return math.ceil(exact * 1000 if resource == "cpu" else exact)


def _amounts(quantities: Json) -> Counter[str]:
    return Counter({resource: _amount(resource, quantity) for resource, quantity in quantities.items()})


def _requested(holder: Json) -> Counter[str]:
    return _amounts(holder.get("resources", {}).get("requests", {}))


def requests(spec: Json) -> Counter[str]:
    sidecars: Counter[str] = Counter()
    starting: Counter[str] = Counter()
    for container in spec.get("initContainers", ()):
        starting |= sidecars + _requested(container)
        if container.get("restartPolicy") == "Always":
            sidecars += _requested(container)
    total = sum(map(_requested, spec["containers"]), sidecars) | starting
    return Counter({**total, **_requested(spec), "pods": 1}) + _amounts(spec.get("overhead", {}))


@dataclass
class NodeUsage:
    """Tracks the resources that one node's admitted pods request."""

    held: dict[str, Counter[str]] = field(default_factory=dict)
    used: Counter[str] = field(default_factory=Counter)

    def admit(self, pod: Json, allocatable: Json) -> Rejection | None:
        uid = pod["metadata"]["uid"]
        if uid in self.held:
            return None
        wanted, limits = requests(pod["spec"]), _amounts(allocatable)
        if "startTime" not in pod["status"]:
            for name in (*_ALWAYS_CHECKED, *(each for each in wanted if each in limits)):
                if wanted[name] and self.used[name] + wanted[name] > limits[name]:
                    amounts = f"requested: {wanted[name]}, used: {self.used[name]}, capacity: {limits[name]}"
                    message = f"Pod was rejected: Node didn't have enough resource: {name}, {amounts}"
                    return Rejection(f"OutOf{name}", message)
        self.held[uid] = wanted
        self.used += wanted
        return None

    def release(self, uid: str) -> None:
        self.used -= self.held.pop(uid, Counter())
