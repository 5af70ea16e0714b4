"""Chooses which pods to remove in a scale-down, so that the spreads stay exact."""

from bisect import insort
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stowage.api.placement.attributes import LABEL, Attribute
from stowage.cluster.node_table import NodeTable
from stowage.model.workloads.spec import Group, Spread
from stowage.scheduler.placement.scoring.spreads import SpreadCounts


class Replica(NamedTuple):
    index: int  # type: ignore[assignment]
    node: str
    removal_rank: int  # Among pods that the spreads see alike, the highest leaves first.


def choose_to_remove(table: NodeTable, group: Group, replicas: Sequence[Replica], count: int) -> list[int]:
    """Return the indexes to remove so that `count` remain. Every node must be in the table."""
    remaining = _Remaining(table, group, replicas, count)
    removed = [remaining.take(remaining.next_row()) for _ in range(len(replicas) - count)]
    while len(remaining.spreads) > 1 and _exchange(table, remaining, removed):
        pass
    return [pod.index for pod in removed]


class _Remaining:
    def __init__(self, table: NodeTable, group: Group, replicas: Sequence[Replica], count: int) -> None:
        self._row_of = table.row_of
        rows = [table.row_of[pod.node] for pod in replicas]
        self.spreads = [
            SpreadCounts(table, spread, count, rows) for spread in (*group.spreads, *_topology_spreads(group))
        ]
        # A group that packs empties its nodes one by one; any other thins out its fullest.
        self._fullest_first = -1 if group.strategy == "binpack" and not group.avoid_colocation else 1
        self._place = {pod.index: position for position, pod in enumerate(sorted(replicas))}
        self._queues: dict[int, list[Replica]] = {}  # Per row, the next to leave comes last.
        for pod in sorted(replicas, key=_removal_order):
            self._queues.setdefault(table.row_of[pod.node], []).append(pod)
        self._occupied, self._priorities = np.array(list(self._queues), np.intp), np.zeros(len(table), np.int64)
        self._priorities[self._occupied] = list(map(self._priority, self._queues))

    def next_row(self) -> int:
        candidates = self._occupied
        for counts in self.spreads:
            ranks = counts.ranks.take(counts.domains.codes.take(candidates))
            candidates = candidates.compress(ranks == ranks.max())
        return candidates.item(self._priorities.take(candidates).argmax())

    def ranks(self, row: int) -> list[int]:
        return [counts.rank_of(row) for counts in self.spreads]

    def take(self, row: int) -> Replica:
        pod = self._queues[row].pop()
        if not self._queues[row]:
            self._occupied = self._occupied[self._occupied != row]
        self._account(row, -1)
        return pod

    def put_back(self, pod: Replica) -> None:
        row = self._row_of[pod.node]
        if not self._queues[row]:
            self._occupied = np.append(self._occupied, row)
        insort(self._queues[row], pod, key=_removal_order)
        self._account(row, 1)

    def _account(self, row: int, sign: int) -> None:
        if self._queues[row]:
            self._priorities[row] = self._priority(row)
        for counts in self.spreads:
            counts.account(row, sign)

    def _priority(self, row: int) -> int:
        """Rank the node's next pod to remove, as one number: by `removal_rank`, the node's pods, then its index."""
        queue, span = self._queues[row], 2 * len(self._place) + 1
        return (queue[-1].removal_rank * span + self._fullest_first * len(queue)) * span + self._place[queue[-1].index]


def _exchange(table: NodeTable, remaining: _Remaining, removed: list[Replica]) -> bool:
    """Swap removed pods for others where that serves a lower-weight spread. Return whether any was swapped."""
    latest = {}  # Among the removed pods that every spread sees alike.
    for position, pod in enumerate(removed):
        latest[tuple(counts.domains.codes.item(table.row_of[pod.node]) for counts in remaining.spreads)] = position
    improved = False
    for position in latest.values():
        row = table.row_of[removed[position].node]
        remaining.put_back(removed[position])
        other = remaining.next_row()
        better = remaining.ranks(other) > remaining.ranks(row)
        removed[position] = remaining.take(other if better else row)
        improved |= better
    return improved


def _removal_order(pod: Replica) -> tuple[int, int]:
    return pod.removal_rank, pod.index


def _topology_spreads(group: Group) -> list[Spread]:
    rules = group.template["spec"].get("topologySpreadConstraints") or ()
    return [Spread((Attribute(f"{LABEL}{rule['topologyKey']}"),), missing_last=True) for rule in rules]
