"""Scores feasible nodes as a sum of named terms. Spreads are not among the terms, as they rank before any score."""

from collections.abc import Callable
from operator import methodcaller
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stowage.cluster.node_table import Amounts, NodeTable
from stowage.cluster.pod_index import NON_DAEMON_PODS
from stowage.model.shape import Shape
from stowage.model.workloads.spec import Group
from stowage.scheduler.placement.draft import Draft
from stowage.scheduler.placement.filters.eligibility import comparison_mask, selector_mask, untolerated

Scores = NDArray[np.float64]
Terms = list[tuple[str, Any]]
# Scores are compared in whole points, so that nodes which are equal tie, and the tie goes by name.
POINTS = 1e9

# A lone affinity outweighs any difference in packing.
AFFINITY_RANGE = 4.0
_IN_USE_BONUS = 1.0
_IDLE_DEVICE_PENALTY = 0.5
# A node's pods, up to a thousand, count for less than one of the same group.
_PER_REPLICA = 0.01
_PER_POD = 0.00001


class Scorer:
    def __init__(self, draft: Draft, group: Group, shape: Shape, count: int, own: Amounts) -> None:
        table = draft.table
        self._group, self._count, self._own = group, max(count, 1), own
        self._pods, self._occupants = draft.used("pods"), draft.used(NON_DAEMON_PODS)

        def load(resource: str) -> tuple[Amounts, int, Amounts]:
            size = table.cached(("divisor", resource), lambda: np.maximum(table.allocatable(resource), 1))
            return draft.used(resource), shape.requests.get(resource, 0), size

        self._loads = [load("cpu"), load("memory")]
        devices = _device_kinds(table) if group.strategy == "binpack" else []
        # With how much smaller each node is than the largest: from 0 to -1, which is a node without any.
        sizes = [table.allocatable(kind) for kind in devices]
        self._devices = [(*load(kind), size / size.max() - 1) for kind, size in zip(devices, sizes, strict=True)]
        self._fixed = _fixed_terms(table, group, shape)

    def all_points(self) -> Scores:
        scores: Scores = points(self._terms(lambda column: column))
        return scores

    def terms(self, row: int) -> Terms:
        return self._terms(methodcaller("item", row))

    def _terms(self, read: Callable[[NDArray[Any]], Any]) -> Terms:
        """Return the terms of the score. `read` picks all nodes' values from a column, or one node's."""
        group = self._group
        terms: Terms
        if group.strategy == "even":
            terms = [("replicas", -_PER_REPLICA * read(self._own)), ("pods", -_PER_POD * read(self._pods))]
        else:
            # From 0 on an empty node to 1 on a full one, rising fastest at first.
            fullness = 20 / 18
            for used, asked, size in self._loads:
                fullness = fullness - 10 ** (1 - (read(used) + asked) / read(size)) / 18
            if group.strategy == "spread":
                terms = [("emptiness", 1 - fullness), ("pods", -_PER_POD * read(self._pods))]
            elif group.avoid_colocation:
                terms = [("binpack", fullness)]
            else:
                terms = [("binpack", fullness), ("inUse", _IN_USE_BONUS * (read(self._occupants) > 0))]
        if self._devices:
            terms.append(("devices", self._device_term(read)))
        if group.avoid_colocation:
            own = read(self._own)
            terms.append(("colocation", (own > 0) * (-(own + 1) / self._count)))
        for name, values in self._fixed:
            terms.append((name, read(values)))
        return terms

    def _device_term(self, read: Callable[[NDArray[Any]], Any]) -> Any:
        """Pack GPUs and the like, opening the nodes with most first, and keep other work from stranding idle ones."""
        total: Any = 0.0
        occupants = read(self._occupants)
        for used, asked, size, smallness in self._devices:
            share = (read(used) + asked) / read(size)
            if asked:
                total = total + (occupants > 0) * share + (occupants == 0) * read(smallness)
            else:
                total = total - _IDLE_DEVICE_PENALTY * (1 - share) * (read(smallness) > -1)
        return total / len(self._devices)


def points(terms: Terms) -> Any:
    total: Any = 0.0
    for _, value in terms:
        total = total + value
    return float(round(total * POINTS)) if isinstance(total, float) else np.rint(total * POINTS)


def _device_kinds(table: NodeTable) -> list[str]:
    return table.cached(
        "devices",
        lambda: sorted({kind for n in table.nodes for kind, amount in n.allocatable.items() if amount and "/" in kind}),
    )


def _fixed_terms(table: NodeTable, group: Group, shape: Shape) -> Terms:
    terms = []
    pulls = [(comparison_mask(table, rule), weight) for rule, weight in group.affinities]
    pulls += [(selector_mask(table, term), weight) for term, weight in shape.preferred_nodes]
    if total := sum(abs(weight) for _, weight in pulls):
        terms.append(("affinity", AFFINITY_RANGE * sum(mask * weight for mask, weight in pulls) / total))
    if avoided := [mask for taint, mask in untolerated(table, shape) if taint.effect == "PreferNoSchedule"]:
        terms.append(("taints", -AFFINITY_RANGE * np.sum(avoided, axis=0)))
    return terms
