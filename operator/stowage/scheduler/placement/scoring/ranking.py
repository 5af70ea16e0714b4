"""Finding the best nodes: by each spread in turn, then by score, then by name."""

from bisect import insort
from collections.abc import Sequence
from operator import getitem
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stowage.cluster.node_table import NodeTable, column_of
from stowage.scheduler.placement.scoring.scores import Scores
from stowage.scheduler.placement.scoring.spreads import Balance

Rows = NDArray[np.intp]
INFEASIBLE = -np.inf
_SHOWN = 3  # The chosen node and its runners-up.
_MOST_CELLS = 48  # With more, going over all nodes in numpy is as quick as going over the cells in Python.


def lowest(keys: Sequence[NDArray[Any]], rows: Rows, count: int) -> list[int]:
    """The first few of these rows, by each key in turn and then in their order, without sorting them all."""
    if not keys or len(rows) < 2:
        first: list[int] = rows[:count].tolist()
        return first
    values = keys[0].take(rows)
    tied = values == values.min()
    found = lowest(keys[1:], rows.compress(tied), count)
    return found if len(found) == count else found + lowest(keys, rows.compress(~tied), count - len(found))


def ranks_by_row(balances: Sequence[Balance]) -> list[NDArray[Any]]:
    return [balance.ranks.take(balance.domains.codes) for balance in balances]


class Ranking:
    """Nodes that every spread sees alike form a cell.

    A placement changes the score of one node and the ranks of a few cells, so from the first change on, each cell
    keeps its best few nodes at hand.
    """

    def __init__(self, table: NodeTable, balances: list[Balance], scores: Scores) -> None:
        self._table, self._balances, self._scores = table, balances, scores
        self.feasible = int(np.count_nonzero(scores > INFEASIBLE))
        self._cells: list[_Cell] | None = None
        self._ranks = [balance.ranks.data for balance in balances]

    @property
    def is_indexed(self) -> bool:
        return bool(self._cells)

    def score(self, row: int) -> float:
        return self._scores.item(row)

    def update(self, row: int, score: float) -> None:
        if self._cells is None:
            paths = tuple(balance.path for balance in self._balances)
            self._homes, members = self._table.remember(("cells", paths), self._divide)
            self._cells = [_Cell(rows, self._scores, self._balances) for rows in members]
        self.feasible += (score > INFEASIBLE) - (self._scores.item(row) > INFEASIBLE)
        self._scores[row] = score
        if self._cells:
            cell, position = self._homes[row]
            self._cells[cell].update(row, position, score)

    def best(self) -> list[int]:
        """The rows of the best few feasible nodes."""
        if not self.feasible:
            return []
        if not self._cells:
            keys = [*ranks_by_row(self._balances), -self._scores]
            return lowest(keys, np.flatnonzero(self._scores > INFEASIBLE), _SHOWN)
        cells = sorted([([*map(getitem, self._ranks, c.domains)], c.leaders) for c in self._cells if c.leaders])
        contenders = sorted([(ranks, leader) for ranks, leaders in cells[:_SHOWN] for leader in leaders])
        return [leader[1] for _, leader in contenders[:_SHOWN]]

    def _divide(self) -> tuple[dict[int, tuple[int, int]], list[Rows]]:
        """Each row's cell and position there, and each cell's rows; or no cells, if they would be too many."""
        codes = [balance.domains.codes.tolist() for balance in self._balances]
        cells = column_of(zip(*codes, strict=True) if codes else [()] * len(self._table))
        if len(cells.values) > _MOST_CELLS:
            return {}, []
        members = [np.flatnonzero(cells.codes == code) for code in range(len(cells.values))]
        return {row: (cell, at) for cell, rows in enumerate(members) for at, row in enumerate(rows.tolist())}, members


class _Cell:
    def __init__(self, rows: Rows, scores: Scores, balances: list[Balance]) -> None:
        self._rows, self._others = rows, scores[rows]  # The scores of all but the leaders.
        self.domains = [balance.domains.codes.item(rows[0]) for balance in balances]
        self.leaders: list[tuple[float, int, int]] = []  # The negated score, the row and its position, best first.
        for _ in range(_SHOWN):
            self._promote()

    def update(self, row: int, position: int, score: float) -> None:
        leaders = self.leaders = [leader for leader in self.leaders if leader[1] != row]
        if leaders and (-score, row) < leaders[-1]:
            self._others[position] = INFEASIBLE
            insort(leaders, (-score, row, position))
        else:
            self._others[position] = score
            self._promote()
        if len(leaders) > _SHOWN:
            negated, _, demoted = leaders.pop()
            self._others[demoted] = -negated

    def _promote(self) -> None:
        best = int(self._others.argmax())
        if (score := self._others.item(best)) > INFEASIBLE:
            insort(self.leaders, (-score, self._rows.item(best), best))
            self._others[best] = INFEASIBLE
