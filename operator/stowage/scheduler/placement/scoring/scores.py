"""Scores feasible nodes as a sum of named terms. Spreads are not among the terms, as they rank before any score."""

from collections.abc import Callable
from math import log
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
        inputs = draft, group, shape, count, own, _fixed_terms(draft.table, group, shape)
        self._of_all = _Formula(*inputs, view=np.asarray, power_of_ten=lambda power: np.exp(power * log(10)))
        self.terms = _Formula(*inputs, view=memoryview, power_of_ten=(10.0).__pow__).terms

    def all_points(self) -> Scores:
        unrounded = sum(values for _, values in self._of_all.terms(slice(None))) * POINTS
        scores: Scores = np.rint(unrounded)
        # `exp` is three times as quick as a power, but its last digit may differ, and so round the other way.
        for row in np.flatnonzero(np.abs(unrounded - scores) > 0.49999).tolist():
            scores[row] = points(self.terms(row))
        return scores


class _Formula:
    """The terms of the score. It reads columns through `view`: as arrays for all nodes, or as memoryviews for one."""

    def __init__(
        self,
        draft: Draft,
        group: Group,
        shape: Shape,
        count: int,
        own: Amounts,
        fixed: Terms,
        view: Callable[[Any], Any],
        power_of_ten: Callable[[Any], Any],
    ) -> None:
        table = draft.table
        self._group, self._count, self._own, self._power_of_ten = group, max(count, 1), view(own), power_of_ten
        self._pods, self._occupants = view(draft.used("pods")), view(draft.used(NON_DAEMON_PODS))

        def load(resource: str) -> tuple[Any, int, Any]:
            return view(draft.used(resource)), shape.requests.get(resource, 0), view(_divisor(table, resource))

        self._loads = [load("cpu"), load("memory")]
        devices = _device_kinds(table) if group.strategy == "binpack" else []
        self._devices = [(*load(kind), view(_smallness(table, kind))) for kind in devices]
        self._fixed = [(name, view(values)) for name, values in fixed]

    def terms(self, rows: int | slice) -> Terms:
        group = self._group
        terms: Terms
        if group.strategy == "even":
            terms = [("replicas", -_PER_REPLICA * self._own[rows]), ("pods", -_PER_POD * self._pods[rows])]
        else:
            # From 0 on an empty node to 1 on a full one, rising fastest at first.
            fullness = 20 / 18
            for used, asked, size in self._loads:
                fullness = fullness - self._power_of_ten(1 - (used[rows] + asked) / size[rows]) / 18
            if group.strategy == "spread":
                terms = [("emptiness", 1 - fullness), ("pods", -_PER_POD * self._pods[rows])]
            elif group.avoid_colocation:
                terms = [("binpack", fullness)]
            else:
                terms = [("binpack", fullness), ("inUse", _IN_USE_BONUS * (self._occupants[rows] > 0))]
        if self._devices:
            terms.append(("devices", self._device_term(rows)))
        if group.avoid_colocation:
            own = self._own[rows]
            terms.append(("colocation", (own > 0) * (-(own + 1) / self._count)))
        for name, values in self._fixed:
            terms.append((name, values[rows]))
        return terms

    def _device_term(self, rows: int | slice) -> Any:
        """Pack GPUs and the like, opening the nodes with most first, and keep other work from stranding idle ones."""
        total: Any = 0.0
        occupants = self._occupants[rows]
        for used, asked, size, smallness in self._devices:
            share = (used[rows] + asked) / size[rows]
            if asked:
                total = total + (occupants > 0) * share + (occupants == 0) * smallness[rows]
            else:
                total = total - _IDLE_DEVICE_PENALTY * (1 - share) * (smallness[rows] > -1)
        return total / len(self._devices)


def points(terms: Terms) -> Any:
    total: Any = 0.0
    for _, value in terms:
        total = total + value
    return float(round(total * POINTS)) if isinstance(total, float) else np.rint(total * POINTS)


def _divisor(table: NodeTable, resource: str) -> Amounts:
    return table.cached("divisor", lambda: np.maximum(table.allocatable(resource), 1), table.sizes(resource))


def _smallness(table: NodeTable, device: str) -> Scores:
    """Return how much smaller each node is than the largest: from 0 to -1, which is a node without the device."""
    size = table.allocatable(device)
    smallness: Scores = table.cached("smallness", lambda: size / size.max() - 1, table.sizes(device))
    return smallness


def _device_kinds(table: NodeTable) -> list[str]:
    kinds = table.column("devices", lambda node: frozenset(k for k, n in node.allocatable.items() if n and "/" in k))
    return sorted({kind for of_node in kinds.values for kind in of_node})


def _fixed_terms(table: NodeTable, group: Group, shape: Shape) -> Terms:
    terms = []
    pulls = [(comparison_mask(table, rule), weight) for rule, weight in group.affinities]
    pulls += [(selector_mask(table, term), weight) for term, weight in shape.preferred_nodes]
    if total := sum(abs(weight) for _, weight in pulls):
        terms.append(("affinity", AFFINITY_RANGE * sum(mask * weight for mask, weight in pulls) / total))
    if avoided := [mask for taint, mask in untolerated(table, shape) if taint.effect == "PreferNoSchedule"]:
        terms.append(("taints", -AFFINITY_RANGE * np.sum(avoided, axis=0)))
    return terms
