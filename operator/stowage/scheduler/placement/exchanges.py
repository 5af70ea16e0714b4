"""Swaps placements within a plan so that lower-weight spreads are also met.

A pod changes to a node that the higher-weight spreads rank alike. If no such node has the value that is short, it
takes a value from which another pod moves on, and so forth.
"""

from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from stowage.cluster.node_table import Mask
from stowage.scheduler.explanation import Explanation
from stowage.scheduler.placement.placer import Placer
from stowage.scheduler.plan import Placement


class _Move(NamedTuple):
    source: int
    target: int  # Or any row that the spreads see alike.


class Exchanger:
    """Improves `placements` in place. All must be of the placer's kind of pod, and free to go to any node."""

    def __init__(self, placer: Placer, placements: list[Placement], most_searches: int) -> None:
        self._placer, self._table, self._placements = placer, placer.draft.table, placements
        self._first_choices = [placement.node for placement in placements]
        self._positions: dict[int, list[int]] = {}  # By row.
        for position, node in enumerate(self._first_choices):
            self._positions.setdefault(self._table.row_of[node], []).append(position)
        self._most_searches = most_searches
        self.searches = 0  # Over all nodes.

    def improve(self, until: Callable[[], bool]) -> None:
        for level in range(1, len(self._placer.spreads)):
            while not until() and (chain := self._find_chain(level)) and self._try(chain, level):
                pass

    def _find_chain(self, level: int) -> list[_Move]:
        counts, has_room = self._placer.spreads[level], self._placer.feasible()
        values = counts.domains.codes
        sources: dict[int, list[int]] = {}
        for row in self._positions:
            sources.setdefault(values.item(row), []).append(row)
        on_offer, searched = np.zeros(len(counts.ranks), bool), np.zeros(len(counts.ranks), bool)
        on_offer[values[has_room]] = True
        for start in sorted(sources, key=lambda value: (-counts.ranks.item(value), value)):
            ranks = counts.ranks_without(sources[start][0])
            short = ranks < ranks[start]
            # All that can be reached from a value which an earlier search came to, that search came to as well.
            if not (short & (searched if searched[start] else on_offer)).any():
                continue
            for value, chain in self._reachable(level, start, sources, has_room):
                if short[value]:
                    return chain
                searched[value] = True
        return []

    def _reachable(
        self, level: int, start: int, sources: dict[int, list[int]], has_room: Mask
    ) -> Iterator[tuple[int, list[_Move]]]:
        """Yield each value that could gain the pod which `start` loses, with the moves that it takes, fewest first."""
        *heavier, counts = self._placer.spreads[: level + 1]
        chains: dict[int, list[_Move]] = {start: []}
        queue, tried = deque([start]), set()
        yield start, []
        while queue:
            value = queue.popleft()
            for row in sources.get(value, ()):
                domains = tuple(each.domains.codes.item(row) for each in heavier)
                if domains in tried or self.searches >= self._most_searches:
                    continue
                tried.add(domains)
                self.searches += 1
                alike = has_room
                for each in heavier:
                    ranks = each.ranks_without(row)[each.domains.codes]
                    alike = alike & (ranks == ranks[row])
                rows = np.flatnonzero(alike)
                found, firsts = np.unique(counts.domains.codes[rows], return_index=True)
                offers = sorted(zip(counts.ranks[found].tolist(), found.tolist(), rows[firsts].tolist(), strict=True))
                for _, other, target in offers:
                    if other not in chains:
                        chains[other] = [*chains[value], _Move(row, target)]
                        queue.append(other)
                        yield other, chains[other]

    def _try(self, chain: list[_Move], level: int) -> bool:
        """Make the moves, and return whether they helped. If a cap or a third spread spoils one, undo them all."""
        placer, spreads = self._placer, self._placer.spreads[: level + 1]
        made: list[tuple[int, Placement]] = []
        worsening = np.zeros(len(spreads), np.int64)
        for source, target in chain:
            position = self._positions[source][-1]
            before = self._lift(position)
            within = np.logical_and.reduce([each.domains.codes == each.domains.codes[target] for each in spreads])
            explanation = placer.choose(within)
            after = explanation and self._moved(position, explanation, spreads[level].name)
            worsening += [each.rank_of(target) - each.rank_of(source) for each in spreads]
            self._put(position, after or before)
            if not after:
                break
            made.append((position, before))
        self.searches += len(chain)
        if len(made) == len(chain) and worsening.tolist() < [0] * len(spreads):
            return True
        for position, before in reversed(made):
            self._lift(position)
            self._put(position, before)
        return False

    def _moved(self, position: int, explanation: Explanation, spread: str) -> Placement | None:
        placement, node = self._placements[position], explanation.ranking[0].node
        if not self._table.nodes[self._table.row_of[node]].satisfies(placement.want.record.copied_rules):
            return None
        note = f"rather than {self._first_choices[position]}, for the spread over {spread}"
        return placement._replace(pod=placement.pod._replace(node=node), explanation=explanation._replace(note=note))

    def _lift(self, position: int) -> Placement:
        placement = self._placements[position]
        row = self._table.row_of[placement.node]
        self._positions[row].remove(position)
        if not self._positions[row]:
            del self._positions[row]
        self._placer.account(placement.pod, -1)
        self._placer.move_slot(placement.want.slot, None)
        return placement

    def _put(self, position: int, placement: Placement) -> None:
        self._placements[position] = placement
        self._positions.setdefault(self._table.row_of[placement.node], []).append(position)
        self._placer.account(placement.pod, 1)
        self._placer.move_slot(placement.want.slot, placement.node)
