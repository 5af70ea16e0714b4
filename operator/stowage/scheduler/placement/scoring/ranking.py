"""Finds the best nodes: by each spread in turn, then by score, then by name."""

from bisect import insort
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stowage.cluster.node_table import Column, NodeTable, Rows
from stowage.scheduler.placement.scoring.scores import Scores
from stowage.scheduler.placement.scoring.spreads import SpreadCounts

Entry = tuple[float, int, int]  # A node: its negated score, its row, and its position in its cell.
INFEASIBLE = -np.inf
_SHOWN = 3  # The chosen node and its runners-up.
_MOST_CELLS = 48  # With more, going over all nodes in numpy is as quick as going over the cells in Python.
_FEW_CELLS = 8  # With no more, even a single choice is quicker by cell.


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

    A placement changes the score of one node and the ranks of a few cells, so each cell keeps its best few nodes at
    hand. If the cells are many, that starts only with the first change.
    """

    def __init__(self, table: NodeTable, spreads: list[SpreadCounts], scores: Scores) -> None:
        self._table, self._spreads, self._all_scores = table, spreads, scores
        self.scores: memoryview[Any] = scores.data
        self.feasible = int(np.count_nonzero(scores > INFEASIBLE))
        self._division = table.attributes(tuple(level.key for counts in spreads for level in counts.path))
        self._is_by_domain = len(spreads) == 1  # Then the cells are its domains, and have the same numbers.
        self._ranks = [counts.ranks.data for counts in spreads]
        self._cells: list[_Cell] = []
        self.is_indexed = False  # Whether it has followed a change, and so can follow more without a search.

    def update(self, row: int, score: float) -> None:
        self.feasible += (score > INFEASIBLE) - (self.scores[row] > INFEASIBLE)
        if not self.is_indexed:
            self.is_indexed = self._index(_MOST_CELLS)
        self.scores[row] = score
        if self.is_indexed:
            self._cells[self._cell_of[row]].update(row, self._position_of[row], score)

    def best(self) -> list[Entry]:
        """Return the best few feasible nodes."""
        if not (self._cells or self._index(_FEW_CELLS)):
            keys = [*ranks_by_row(self._spreads), -self._all_scores]
            rows = lowest(keys, np.flatnonzero(self._all_scores > INFEASIBLE), _SHOWN)
            return [(-self.scores[row], row, 0) for row in rows]
        ranks: Sequence[Any] = self._ranks[0] if self._is_by_domain else self._ranks_of_cells()
        found: list[Entry] = []
        tied: list[Entry] = []
        rank = None
        for cell in sorted(self._numbers, key=ranks.__getitem__):
            if ranks[cell] == rank:
                tied = sorted(tied + self._cells[cell].best)
            elif len(found := found + tied) < _SHOWN:
                rank, tied = ranks[cell], self._cells[cell].best
            else:
                return found[:_SHOWN]
        return (found + tied)[:_SHOWN]

    def _ranks_of_cells(self) -> list[tuple[int, ...]]:
        by_spread = [map(ranks.__getitem__, domains) for ranks, domains in zip(self._ranks, self._domains, strict=True)]
        return list(zip(*by_spread, strict=True)) or [()]

    def _index(self, most_cells: int) -> bool:
        """Make the cells, unless there would be more than `most_cells`. Return whether they exist."""
        division = self._division
        if not self._cells and len(division.values) <= most_cells:
            members, positions = self._table.cached("cells", lambda: _members(division), division)
            self._cell_of, self._position_of = division.codes.data, positions.data
            self._cells = [_Cell(rows, self._all_scores) for rows in members]
            self._numbers, firsts = range(len(members)), [rows[0] for rows in members]
            self._domains = [counts.domains.codes[firsts].tolist() for counts in self._spreads]
        return bool(self._cells)


def _members(division: Column) -> tuple[list[Rows], Rows]:
    """Return each cell's rows, and each row's position among them."""
    members = [np.flatnonzero(division.codes == code) for code in range(len(division.values))]
    positions = np.empty_like(division.codes)
    for rows in members:
        positions[rows] = np.arange(len(rows))
    return members, positions


class _Cell:
    def __init__(self, rows: Rows, scores: Scores) -> None:
        self._rows, self._others = rows, scores[rows]  # The scores of all but the best.
        self.best: list[Entry] = []
        for _ in range(_SHOWN):
            self._refill()

    def update(self, row: int, position: int, score: float) -> None:
        best, entry = self.best, (-score, row, position)
        if best and best[0][1] == row and entry <= best[0]:  # As when a node is being packed.
            best[0] = entry
            return
        best[:] = [other for other in best if other[1] != row]
        if best and entry < best[-1]:
            self._others[position] = INFEASIBLE
            insort(best, entry)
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
