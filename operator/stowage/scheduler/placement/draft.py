"""The cluster as one plan would leave it. A draft records the differences, and never changes the snapshot."""

from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from stowage.cluster.memory import Hold
from stowage.cluster.node_table import Amounts
from stowage.cluster.pod_index import NON_DAEMON_PODS, PodIndex
from stowage.cluster.snapshot import Snapshot
from stowage.model.pod import Key, Pod
from stowage.model.requests import Resources
from stowage.model.shape import PodTerm, Shape
from stowage.model.workloads.slots import SlotId
from stowage.model.workloads.workload import Workload
from stowage.scheduler.placement.filters.eligibility import Filter


class Draft:
    def __init__(self, snapshot: Snapshot, workload: Workload, priority: int) -> None:
        self.snapshot = snapshot
        self.table = snapshot.table
        self.workload = workload
        self.priority = priority
        self.removed: dict[Key, Pod] = {}
        # Per group, the node of the pod that will stay in each slot. Spreads count these and no others.
        self.slots: dict[str, dict[SlotId, str]] = {}
        self.settled: dict[str, Mapping[str, int]] = {}  # Per group, how many further slots each node has.
        self.counts: dict[str, int] = {}  # Per group, how many pods it should have.
        self.zone_filters: dict[tuple[str, int], list[Filter]] = {}  # By group and version, from `update.by`.
        self.outgoing: set[Key] = set()  # Pods that still run, but are being replaced or stopped.
        self.listeners: list[Callable[[Pod, int, int], None]] = []  # Called after each `account`.
        self.holds: dict[int, list[Hold]] = {}  # By row: room held for work of the same or a higher priority.
        for uid, holds in snapshot.memory.holds.items():
            for hold in holds:
                if uid != workload.uid and hold.priority >= priority and hold.node in self.table.row_of:
                    self.holds.setdefault(self.table.row_of[hold.node], []).append(hold)
        self._added: dict[Key, Pod] = {}
        self._index = PodIndex(lambda *_: None)  # Of the added pods, filled only when asked.
        self._unindexed: dict[Key, Pod] = {}
        self._used: dict[str, memoryview] = {}  # Single values are quicker to change in these than in arrays.
        self._latest: tuple[Shape | None, Resources] = None, {}
        # The room that another scheduler has freed for a pod counts as that pod's.
        self.nominees = {pod.key for pod in snapshot.pods.nominees()}
        for pod in snapshot.pods.nominees():
            if pod.nominated in self.table.row_of:
                self.account(pod._replace(node=pod.nominated), 1)

    def used(self, resource: str) -> Amounts:
        """Return each node's use, including the room held for others. The array follows later changes to the draft."""
        if resource not in self._used:
            used = self._used[resource] = self.table.used(resource).copy().data
            for pods, sign in ((self._added.values(), 1), (self.removed.values(), -1)):
                for pod in pods:
                    if (row := self.table.row_of.get(pod.node)) is not None:
                        used[row] += sign * self._amounts(pod).get(resource, 0)
            for row in self.holds:
                used[row] += self._held(row, resource)
        return np.asarray(self._used[resource])

    def rows_of_slots(self, group: str) -> NDArray[np.intp]:
        """Return the row of the node of each of a group's slots that has one."""
        row_of, settled = self.table.row_of, self.settled.get(group, {})
        rows = [row_of[node] for node in self.slots.get(group, {}).values() if node in row_of]
        nodes, counts = (np.fromiter(each, np.intp) for each in (map(row_of.__getitem__, settled), settled.values()))
        return np.concatenate([np.array(rows, np.intp), nodes.repeat(counts)])

    def pods(self, query: Callable[[PodIndex], Iterable[Pod]]) -> Iterator[tuple[Pod, int]]:
        """Run a query on the pods as the draft has them. Yield those that hold room, each with its node's row."""
        row_of = self.table.row_of
        for pod in query(self.snapshot.pods):
            if pod.node in row_of and not pod.finished and pod.key not in self.removed:
                yield pod, row_of[pod.node]
        yield from ((pod, row_of[pod.node]) for pod in query(self._added_index()))

    def terms(self) -> set[PodTerm]:
        return {*self.snapshot.pods.terms(), *self._added_index().terms()}

    def promised(self, row: int) -> set[Key]:
        """Return the pods whose room goes to others when they leave."""
        return {key for hold in self.holds.get(row, ()) for key in hold.after}

    def account(self, pod: Pod, sign: int) -> None:
        """Put a pod on its node (1), or take it off (-1)."""
        row, key = self.table.row_of.get(pod.node), pod.key
        held = {resource: self._held(row, resource) for resource in self._used} if row in self.holds else None
        if sign > 0 and self.removed.pop(key, None) is None:
            self._added[key] = self._unindexed[key] = pod
        elif sign < 0 and self._added.pop(key, None) is None:
            self.removed[key] = pod
        elif sign < 0 and self._unindexed.pop(key, None) is None:
            self._index.remove(key)
        if row is None:
            return
        amounts = self._amounts(pod)
        for resource, used in self._used.items():
            if resource in amounts:
                used[row] += sign * amounts[resource]
            if held:
                used[row] += self._held(row, resource) - held[resource]
        for listener in self.listeners:
            listener(pod, row, sign)

    def _amounts(self, pod: Pod) -> Resources:
        if pod.daemon:
            return pod.shape.requests
        if pod.shape is not self._latest[0]:
            self._latest = pod.shape, {**pod.shape.requests, NON_DAEMON_PODS: 1}
        return self._latest[1]

    def _held(self, row: int, resource: str) -> int:
        """Return the part of a node's holds that is not still in use by the pods that they wait for."""
        leaving = (self.snapshot.pods.get(key) for key in self.promised(row) if key not in self.removed)
        in_use = sum(pod.shape.requests.get(resource, 0) for pod in leaving if pod and pod.holds_room)
        return max(0, sum(hold.requests.get(resource, 0) for hold in self.holds[row]) - in_use)

    def _added_index(self) -> PodIndex:
        for pod in self._unindexed.values():
            self._index.put(pod)
        self._unindexed.clear()
        return self._index
