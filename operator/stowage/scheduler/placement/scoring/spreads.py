"""Exact spreads: each pod goes to the value that is furthest below its share."""

import numpy as np
from numpy.typing import ArrayLike

from stowage.api.placement.comparisons import literal_for
from stowage.cluster.node_table import Amounts, Column, Mask, NodeTable
from stowage.model.workloads.spec import Spread

_OTHERS = "*"
# Ranks are whole numbers, lowest first. These steps keep their parts from mixing.
_HUNDREDTH = 1 << 17
_POD = 100 * _HUNDREDTH
_NO_SHARE = 1 << 44
_NO_VALUE = 1 << 46


def domains_of(table: NodeTable, spread: Spread) -> Column:
    """Return each node's domain: its value of the attribute, together with those of the levels above it."""
    return table.attributes(tuple(level.key for level in spread.path))


class SpreadCounts:
    """The pods in each domain of one spread, for a group that is to have `count` pods.

    A domain's rank is how far it is above its share. The values that no target names have one share between them,
    and among them the one with the fewest pods ranks first.
    """

    def __init__(self, table: NodeTable, spread: Spread, count: int, rows: ArrayLike) -> None:
        self.path, self.name = spread.path, str(spread.path[-1])
        self.domains = domains_of(table, spread)
        pods = np.bincount(self.domains.codes[np.asarray(rows, np.intp)], minlength=len(self.domains.values))
        key = "shares", spread, count
        self._base, self._others = table.cached(key, lambda: _shares(self.domains, spread, count), self.domains)
        pooled = pods[self._others].sum() * _POD + pods
        self.ranks: Amounts = self._base + np.where(self._others, pooled, pods * _POD)
        # Single values are several times quicker to reach through memoryviews.
        self._codes, self._pods, self._ranks = self.domains.codes.data, pods.data, self.ranks.data
        self._is_other = self._others.data

    @property
    def is_pooled(self) -> bool:
        """Whether several values have one share between them."""
        return bool(self._others.any())

    def account(self, row: int, sign: int) -> None:
        code = self._codes[row]
        self._pods[code] += sign
        if self._is_other[code]:
            self.ranks += self._others * (sign * _POD)
            self._ranks[code] += sign
        else:
            self._ranks[code] += sign * _POD

    def rank_of(self, row: int) -> int:
        return self._ranks[self._codes[row]]

    def rank_with(self, row: int, pods: int) -> int:
        """Return the rank that a node's domain would have with this many pods, if its share is its own."""
        return self._base.item(self._codes[row]) + pods * _POD

    def ranks_without(self, row: int) -> Amounts:
        """Return the ranks as they would be with one pod fewer on this node."""
        self.account(row, -1)
        ranks = self.ranks.copy()
        self.account(row, 1)
        return ranks

    def value_and_count(self, row: int) -> tuple[str | None, int]:
        code = self._codes[row]
        return self.domains.values[code][-1], self._pods[code]


def _shares(domains: Column, spread: Spread, count: int) -> tuple[Amounts, Mask]:
    """Return each domain's rank while there are no pods, and whether no target names its value."""
    values = [domain[-1] for domain in domains.values]
    ranks = np.array([_NO_VALUE * (spread.missing_last and value is None) for value in values], np.int64)
    if not spread.targets:
        return ranks, np.zeros(len(values), bool)
    named = {literal_for(spread.path[-1], value): percent for value, percent in spread.targets if value != _OTHERS}
    rest = dict(spread.targets).get(_OTHERS, 100 - sum(named.values()))
    percents = np.array([named.get(value, rest) for value in values], np.int64)
    ranks += _NO_SHARE * (percents == 0) - percents * count * _HUNDREDTH
    return ranks, np.array([value is not None and value not in named for value in values], bool)
