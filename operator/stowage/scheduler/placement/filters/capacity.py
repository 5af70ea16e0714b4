"""The filters that depend on the pods already there: room, host ports and caps.

Each has `filters`. Each `account` adds or removes a pod, and returns whether that may change which nodes pass.
"""

from collections.abc import Iterator
from functools import cache, partial

import numpy as np

from stowage.api.units import format_quantity
from stowage.cluster.node_table import Amounts, Mask
from stowage.cluster.pod_index import PodIndex
from stowage.cluster.port_index import PortIndex
from stowage.model.pod import Pod
from stowage.model.shape import Port, Shape
from stowage.model.workloads.spec import Cap
from stowage.scheduler.explanation import NODES
from stowage.scheduler.placement.draft import Draft
from stowage.scheduler.placement.filters.eligibility import Filter


class ResourceFit:
    def __init__(self, draft: Draft, shape: Shape) -> None:
        self._draft, self._requests = draft, shape.requests
        # Per resource: the most that may be in use on each node for one more pod to fit, and what is in use.
        self._limits = {
            resource: (draft.table.allocatable(resource) - amount, draft.used(resource))
            for resource, amount in sorted(shape.requests.items())
        }
        self._by_row = [(limit.data, used.data) for limit, used in self._limits.values()]

    def fits(self, row: int) -> bool:
        for limit, used in self._by_row:  # noqa: SIM110 (`all` takes three times as long)
            if used[row] > limit[row]:
                return False
        return True

    def room(self, most: int) -> Amounts:
        """Return how many more pods fit on each node, up to `most`."""
        room: Amounts = np.full(len(self._draft.table), most)
        for resource, (limit, used) in self._limits.items():
            amount = self._requests[resource]
            room = np.minimum(room, (limit - used) // amount + 1 if amount else most * (used <= limit))
        return room.clip(min=0)

    def filters(self) -> Iterator[Filter]:
        for resource, (limit, used) in self._limits.items():
            text = f"too many pods on {NODES}" if resource == "pods" else f"insufficient {resource} on {NODES}"
            yield Filter("resources", text, used <= limit, partial(self._nearest_miss, resource))

    def _nearest_miss(self, resource: str, removed: Mask) -> str:
        limit, used = self._limits[resource]
        if not self._draft.table.allocatable(resource).any():
            return f"no node offers {resource}"
        rows = np.flatnonzero(removed)
        row = rows[(used - limit)[rows].argmin()]
        name, lack = self._draft.table.nodes[row].name, format_quantity(resource, int(used[row] - limit[row]))
        return f"{name} is at its limit of pods" if resource == "pods" else f"{name} lacks {lack} of {resource}"


class PortUse:
    """Which nodes already have one of a pod's host ports in use."""

    def __init__(self, draft: Draft, ports: tuple[Port, ...]) -> None:
        self._ports, self._nodes = ports, len(draft.table)
        self._first_clash = cache(PortIndex(ports).first_clash)
        # By the position of the first port that they clash with: how many pods there are on each node.
        self._users: dict[int, Amounts] = {}
        for pod, row in draft.pods(self._clashing):
            self.account(pod, row, 1)
        for row, holds in draft.holds.items():
            for hold in holds:
                self._count(hold.ports, row, 1)

    def clashes(self, pod: Pod) -> bool:
        return self._first_clash(pod.shape.ports) is not None

    def account(self, pod: Pod, row: int, sign: int) -> bool:
        return self._count(pod.shape.ports, row, sign)

    def filters(self) -> Iterator[Filter]:
        for position, users in sorted(self._users.items()):
            port = self._ports[position]
            yield Filter("port", f"host port {port.number}/{port.protocol} in use on {NODES}", users == 0)

    def _clashing(self, pods: PodIndex) -> Iterator[Pod]:
        for ports in pods.port_lists():
            if self._first_clash(ports) is not None:
                yield from pods.with_ports(ports)

    def _count(self, ports: tuple[Port, ...], row: int, sign: int) -> bool:
        if (position := self._first_clash(ports)) is None:
            return False
        if position not in self._users:
            self._users[position] = np.zeros(self._nodes, np.int64)
        self._users[position][row] += sign
        return True


class CapUse:
    """Counts pods against one cap. A pod counts until it is gone, unless it is given up on a node that is down."""

    def __init__(self, draft: Draft, cap: Cap, group: str) -> None:
        self._draft, self._cap, self._group = draft, cap, group
        self._column = draft.table.attribute(cap.attribute.key)
        own = draft.workload
        pods = draft.pods(
            lambda pods: (*pods.owned_by(own.namespace, own.uid), *pods.orphans_of(own.namespace, own.kind, own.name))
        )
        rows = [row for pod, row in pods if self._counts(pod, row)]
        self._pods = np.bincount(self._column.codes[rows], minlength=len(self._column.values))

    def account(self, pod: Pod, row: int, sign: int) -> bool:
        if not (self._is_own(pod) and self._counts(pod, row)):
            return False
        code = self._column.codes.item(row)
        before = self._pods.item(code)
        self._pods[code] = before + sign
        return (before < self._cap.limit) != (before + sign < self._cap.limit)

    def filters(self) -> Iterator[Filter]:
        yield Filter("cap", f"{self._cap.text} reached on {NODES}", (self._pods < self._cap.limit)[self._column.codes])

    def _is_own(self, pod: Pod) -> bool:
        workload = self._draft.workload
        if not pod.ours or pod.namespace != workload.namespace:
            return False
        return pod.controller == workload.uid if pod.controller else workload.selector.items() <= pod.labels.items()

    def _counts(self, pod: Pod, row: int) -> bool:
        if not (self._cap.whole_job or pod.record.group == self._group):
            return False
        return self._draft.table.nodes[row].ready or not (pod.deleting or pod.key in self._draft.outgoing)
