"""Finds the best nodes: by each spread in turn, then by score, then by name."""

from bisect import insort
from collections.abc import Sequence
from operator import getitem
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stowage.cluster.node_table import NodeTable, column_of
from stowage.scheduler.placement.scoring.scores import Scores
from stowage.scheduler.placement.scoring.spreads import SpreadCounts

Rows = NDArray[np.intp]
INFEASIBLE = -np.inf
_SHOWN = 3  # The chosen node and its runners-up.
_MOST_CELLS = 48  # With more, going over all nodes in numpy is as quick as going over the cells in Python.


def lowest(keys: Sequence[NDArray[Any]], rows: Rows, count: int) -> list[int]:
    """Return the first `count` rows by each key in turn and then in their order, without sorting them all."""
    if not keys or len(rows) < 2:
        first: list[int] = rows[:count].tolist()
        return first
    values = keys[0].take(rows)
    tied = values == values.min()
    found = lowest(keys[1:], rows.compress(tied), count)
    return found if len(found) == count else found + lowest(keys, rows.compress(~tied), count - len(found))


def ranks_by_row(spreads: Sequence[SpreadCounts]) -> list[NDArray[Any]]:
    return [counts.ranks.take(counts.domains.codes) for counts in spreads]


class Ranking:
    """The order of the nodes for one kind of pod. Nodes that every spread sees alike form a cell.

    A placement changes the score of one node and the ranks of a few cells, so from the first change on, each cell
    keeps its best few nodes at hand.
    """

    def __init__(self, table: NodeTable, spreads: list[SpreadCounts], scores: Scores) -> None:
        self._table, self._spreads, self._scores = table, spreads, scores
        self.feasible = int(np.count_nonzero(scores > INFEASIBLE))
        self._cells: list[_Cell] | None = None
        self._ranks = [counts.ranks.data for counts in spreads]

    @property
    def is_indexed(self) -> bool:
        return bool(self._cells)

    def score(self, row: int) -> float:
        return self._scores.item(row)

    def update(self, row: int, score: float) -> None:
        if self._cells is None:
            paths = tuple(counts.path for counts in self._spreads)
            self._cell_of, allocations = self._table.cached(("cells", paths), self._divide)
            self._cells = [_Cell(rows, self._scores, self._spreads) for rows in allocations]
        self.feasible += (score > INFEASIBLE) - (self._scores.item(row) > INFEASIBLE)
        self._scores[row] = score
        if self._cells:
            cell, position = self._cell_of[row]
            self._cells[cell].update(row, position, score)

    def best(self) -> list[int]:
        """Return the rows of the best few feasible nodes."""
        if not self.feasible:
            return []
        if not self._cells:
            keys = [*ranks_by_row(self._spreads), -self._scores]
            return lowest(keys, np.flatnonzero(self._scores > INFEASIBLE), _SHOWN)
        cells = sorted([([*map(getitem, self._ranks, c.domains)], c.best) for c in self._cells if c.best])
        entries = sorted([(ranks, entry) for ranks, best in cells[:_SHOWN] for entry in best])
        return [entry[1] for _, entry in entries[:_SHOWN]]

    def _divide(self) -> tuple[dict[int, tuple[int, int]], list[Rows]]:
        """Return each row's cell and position in it, and each cell's rows. With too many cells, return none."""
        codes = [counts.domains.codes.tolist() for counts in self._spreads]
        cells = column_of(zip(*codes, strict=True) if codes else [()] * len(self._table))
        if len(cells.values) > _MOST_CELLS:
            return {}, []
        allocations = [np.flatnonzero(cells.codes == code) for code in range(len(cells.values))]
        return {
            row: (cell, at) for cell, rows in enumerate(allocations) for at, row in enumerate(rows.tolist())
        }, allocations


class _Cell:
    def __init__(self, rows: Rows, scores: Scores, spreads: list[SpreadCounts]) -> None:
        self._rows, self._others = rows, scores[rows]  # The scores of all but the best.
        self.domains = [counts.domains.codes.item(rows[0]) for counts in spreads]
        self.best: list[tuple[float, int, int]] = []  # The negated score, the row and its position, best first.
        for _ in range(_SHOWN):
            self._refill()

    def update(self, row: int, position: int, score: float) -> None:
        best = self.best = [entry for entry in self.best if entry[1] != row]
        if best and (-score, row) < best[-1]:
            self._others[position] = INFEASIBLE
            insort(best, (-score, row, position))
        else:
            self._others[position] = score
            self._refill()
        if len(best) > _SHOWN:
            negated, _, dropped = best.pop()
            self._others[dropped] = -negated

    def _refill(self) -> None:
        best = int(self._others.argmax())
        if (score := self._others.item(best)) > INFEASIBLE:
            insort(self.best, (-score, self._rows.item(best), best))
            self._others[best] = INFEASIBLE
