"""Finds the layout of a group's pods that meets nested spreads and is the fewest moves away.

The spreads fix each domain's pods, except for a remainder that any of several could take. It goes to the domains in
which one more pod causes no further move.
"""

from collections.abc import Sequence
from heapq import heapify, heappop, heappush
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from stowage.cluster.node_table import Amounts
from stowage.scheduler.placement.scoring.scores import Scores
from stowage.scheduler.placement.scoring.spreads import SpreadCounts


class _Node(NamedTuple):
    row: int
    staying: int  # The pods that it has and may keep.
    capacity: int  # The most that it could have.
    score: float

    def arrivals(self, pods: int) -> int:
        return max(0, pods - self.staying)

    def assign(self, pods: int, layout: Amounts) -> None:
        layout[self.row] = pods


def are_nested(spreads: Sequence[SpreadCounts]) -> bool:
    """Whether there are several, each within the one before, and no values have one share between them."""
    within = all(inner.path[:-1] == outer.path for outer, inner in pairwise(spreads))
    return len(spreads) > 1 and within and not any(counts.is_pooled for counts in spreads)


def nearest_layout(
    spreads: Sequence[SpreadCounts], pods: int, staying: Amounts, capacity: Amounts, scores: Scores
) -> Amounts:
    """Return how many pods each node should have. The last spread must be over single nodes. Scores break ties."""
    rows, layout = np.flatnonzero(capacity), np.zeros_like(staying)
    nodes = list(map(_Node, *(each.tolist() for each in (rows, staying[rows], capacity[rows], scores[rows]))))
    if nodes:
        _Domain(spreads, nodes).assign(min(pods, int(capacity.sum())), layout)
    return layout


class _Domain:
    """Nodes that the first of `spreads` divides into parts."""

    def __init__(self, spreads: Sequence[SpreadCounts], nodes: list[_Node]) -> None:
        self._spread, *inner = spreads
        self._parts: Sequence[_Domain | _Node] = nodes
        if inner:
            members: dict[int, list[_Node]] = {}
            for node in nodes:
                members.setdefault(self._spread.domains.codes.item(node.row), []).append(node)
            self._parts = [_Domain(inner, each) for each in members.values()]
        self.row, self.score = nodes[0].row, max(node.score for node in nodes)
        self.staying, self.capacity = sum(node.staying for node in nodes), sum(node.capacity for node in nodes)
        self._arrivals: dict[int, int] = {}

    def arrivals(self, pods: int) -> int:
        """Return how many pods must move to its nodes, if it is to have this many."""
        if pods not in self._arrivals:
            shares = zip(self._parts, self._shares(pods), strict=True)
            self._arrivals[pods] = sum(part.arrivals(share) for part, share in shares)
        return self._arrivals[pods]

    def assign(self, pods: int, layout: Amounts) -> None:
        for part, share in zip(self._parts, self._shares(pods), strict=True):
            part.assign(share, layout)

    def _shares(self, pods: int) -> list[int]:
        """Give one pod at a time to all the parts that rank first, until too few are left for that."""
        parts, shares = self._parts, [0] * len(self._parts)
        queue = [(self._spread.rank_with(part.row, 0), position) for position, part in enumerate(parts)]
        heapify(queue)

        def cost_of_one_more(position: int) -> tuple[int, bool, float]:
            part, share = parts[position], shares[position]
            return part.arrivals(share + 1) - part.arrivals(share), share >= part.staying, -part.score

        while pods:
            rank, tied = queue[0][0], []
            while queue and queue[0][0] == rank:
                tied.append(heappop(queue)[1])
            for position in tied if len(tied) <= pods else sorted(tied, key=cost_of_one_more)[:pods]:
                shares[position] += 1
                pods -= 1
                if shares[position] < parts[position].capacity:
                    heappush(queue, (self._spread.rank_with(parts[position].row, shares[position]), position))
        return shares
