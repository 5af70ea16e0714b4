"""Scaling down: which pods' leaving keeps the spreads exact."""

from bisect import insort
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stowage.api.placement.attributes import LABEL, Attribute
from stowage.cluster.node_table import NodeTable
from stowage.model.workloads.spec import Group, Spread
from stowage.scheduler.placement.scoring.spreads import Balance


class Seated(NamedTuple):
    index: int  # type: ignore[assignment]
    node: str
    expendable: int  # Among pods that the spreads see alike, the highest leaves first.


def choose_leavers(table: NodeTable, group: Group, seated: Sequence[Seated], count: int) -> list[int]:
    """The indexes to give up so that `count` remain. Every node must be in the table."""
    stayers = _Stayers(table, group, seated, count)
    leavers = [stayers.take(stayers.next_row()) for _ in range(len(seated) - count)]
    while len(stayers.balances) > 1 and _exchange(table, stayers, leavers):
        pass
    return [pod.index for pod in leavers]


class _Stayers:
    def __init__(self, table: NodeTable, group: Group, seated: Sequence[Seated], count: int) -> None:
        self._row_of = table.row_of
        rows = [table.row_of[pod.node] for pod in seated]
        self.balances = [Balance(table, spread, count, rows) for spread in (*group.spreads, *_topology_spreads(group))]
        # A group that packs empties its nodes one by one; any other thins out its fullest.
        self._crowding = -1 if group.strategy == "binpack" and not group.avoid_colocation else 1
        self._place = {pod.index: position for position, pod in enumerate(sorted(seated))}
        self._queues: dict[int, list[Seated]] = {}  # Per row, the next to leave comes last.
        for pod in sorted(seated, key=_leaving_order):
            self._queues.setdefault(table.row_of[pod.node], []).append(pod)
        self._occupied, self._urges = np.array(list(self._queues), np.intp), np.zeros(len(table), np.int64)
        self._urges[self._occupied] = list(map(self._urge, self._queues))

    def next_row(self) -> int:
        candidates = self._occupied
        for balance in self.balances:
            ranks = balance.ranks.take(balance.domains.codes.take(candidates))
            candidates = candidates.compress(ranks == ranks.max())
        return candidates.item(self._urges.take(candidates).argmax())

    def ranks(self, row: int) -> list[int]:
        return [balance.rank_of(row) for balance in self.balances]

    def take(self, row: int) -> Seated:
        pod = self._queues[row].pop()
        if not self._queues[row]:
            self._occupied = self._occupied[self._occupied != row]
        self._account(row, -1)
        return pod

    def put_back(self, pod: Seated) -> None:
        row = self._row_of[pod.node]
        if not self._queues[row]:
            self._occupied = np.append(self._occupied, row)
        insort(self._queues[row], pod, key=_leaving_order)
        self._account(row, 1)

    def _account(self, row: int, sign: int) -> None:
        if self._queues[row]:
            self._urges[row] = self._urge(row)
        for balance in self.balances:
            balance.account(row, sign)

    def _urge(self, row: int) -> int:
        """Of the node's next leaver: how expendable it is, then the node's crowding, then its index, as one number."""
        queue, span = self._queues[row], 2 * len(self._place) + 1
        return (queue[-1].expendable * span + self._crowding * len(queue)) * span + self._place[queue[-1].index]


def _exchange(table: NodeTable, stayers: _Stayers, leavers: list[Seated]) -> bool:
    """An early choice may turn out to cost a lighter spread its share. Then that pod stays, and another leaves."""
    latest = {}  # Among the leavers that every spread sees alike.
    for position, pod in enumerate(leavers):
        latest[tuple(balance.domains.codes.item(table.row_of[pod.node]) for balance in stayers.balances)] = position
    improved = False
    for position in latest.values():
        row = table.row_of[leavers[position].node]
        stayers.put_back(leavers[position])
        other = stayers.next_row()
        better = stayers.ranks(other) > stayers.ranks(row)
        leavers[position] = stayers.take(other if better else row)
        improved |= better
    return improved


def _leaving_order(pod: Seated) -> tuple[int, int]:
    return pod.expendable, pod.index


def _topology_spreads(group: Group) -> list[Spread]:
    rules = group.template["spec"].get("topologySpreadConstraints") or ()
    return [Spread((Attribute(f"{LABEL}{rule['topologyKey']}"),), missing_last=True) for rule in rules]
