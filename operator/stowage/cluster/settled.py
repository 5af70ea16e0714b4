"""Keeps the slots that need nothing done from one evaluation to the next, so that it reads only the others.

The scheduler decides which slots are settled. Any change to a slot's pods or to their node opens the slot again.
"""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Hashable, Iterable
from enum import Enum, auto
from math import inf
from typing import Any

from stowage.model.pod import Key, Pod
from stowage.model.workloads.slots import SlotId


class Standing(Enum):
    """How the only pod of a settled slot stands."""

    HEALTHY = auto()  # It is of the current version, and every wait for its health is over.
    STARTING = auto()  # It is of the current version, and has not been ready yet.
    OLD = auto()  # It is ready, and waits for its turn to be replaced.


class SettledSlots:
    """The settled slots of one group."""

    def __init__(self) -> None:
        self.pods: dict[SlotId, Pod] = {}
        self.healthy: set[SlotId] = set()
        self.starting: dict[SlotId, float] = {}  # With the time at which the pod is late.
        self.old: list[Any] = []  # Indexes or node names, in the order in which they are replaced.
        self.on_node = Counter[str]()
        self.of_version = Counter[int]()

    def __len__(self) -> int:
        return len(self.pods)

    @property
    def ready(self) -> int:
        return len(self.healthy) + len(self.old)

    @property
    def updated(self) -> int:
        return len(self.healthy) + len(self.starting)

    @property
    def next_deadline(self) -> float:
        return min(self.starting.values(), default=inf)

    def add(self, slot: SlotId, pod: Pod, standing: Standing, deadline: float) -> None:
        self.pods[slot] = pod
        self.on_node[pod.node] += 1
        self.of_version[pod.version] += 1
        if standing is Standing.HEALTHY:
            self.healthy.add(slot)
        elif standing is Standing.STARTING:
            self.starting[slot] = deadline
        else:
            insort(self.old, slot)

    def pop(self, slot: SlotId) -> Pod:
        pod = self.pods.pop(slot)
        _count_down(self.on_node, pod.node)
        _count_down(self.of_version, pod.version)
        if slot in self.healthy:
            self.healthy.remove(slot)
        elif self.starting.pop(slot, None) is None:
            del self.old[bisect_left(self.old, slot)]
        return pod


class Settled:
    """The settled slots of one workload, and the keys of its other pods."""

    def __init__(self, basis: object, groups: Iterable[str], time: float) -> None:
        self.basis = basis  # All that the judgements depend on, other than each slot's pod and node and the time.
        self.time = time  # Of the latest judgements.
        self.groups = {name: SettledSlots() for name in groups}
        self.unsettled: set[Key] = set()  # It may include pods that have gone since.

    def reopen(self, group: str, slots: Iterable[SlotId]) -> None:
        settled = self.groups[group]
        self.unsettled.update(settled.pop(slot).key for slot in list(slots))

    def on_change(self, pod: Pod) -> None:
        """Have the next evaluation read this pod and its slot."""
        self.unsettled.add(pod.key)
        group, slot = pod.record.group, pod.record.slot
        if group in self.groups and slot in self.groups[group].pods:
            self.reopen(group, [slot])


def _count_down(counts: Counter[Any], key: Hashable) -> None:
    counts[key] -= 1
    if not counts[key]:
        del counts[key]
