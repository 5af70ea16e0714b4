"""Holds the nodes as columns, sorted by name, so that a rule is evaluated once per distinct value."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from stowage.model.node import Node
from stowage.model.requests import Resources

Mask = NDArray[np.bool_]
Amounts = NDArray[np.int64]
T = TypeVar("T")
_MAX_USE = 2**60
_MAX_CACHED = 2048


class Column(NamedTuple):
    codes: NDArray[np.intp]  # For each node, the position of its value in `values`.
    values: list[Any]
    code_of: dict[Any, int]

    def among(self, values: Iterable[Hashable]) -> Mask:
        wanted = np.zeros(len(self.values), bool)
        wanted[[self.code_of[value] for value in values if value in self.code_of]] = True
        return wanted[self.codes]

    def where(self, test: Callable[[Any], bool]) -> Mask:
        return np.fromiter(map(test, self.values), bool, len(self.values))[self.codes]


def column_of(values: Iterable[Hashable]) -> Column:
    positions: dict[Hashable, int] = {}
    codes = np.array([positions.setdefault(value, len(positions)) for value in values], np.intp)
    return Column(codes, list(positions), positions)


class NodeTable:
    """The table is rebuilt when a node changes. Only the use of resources is updated in place."""

    def __init__(self, nodes: Iterable[Node], used: Mapping[str, Resources]) -> None:
        self.nodes = sorted(nodes, key=lambda node: node.name)
        self.row_of = {node.name: row for row, node in enumerate(self.nodes)}
        self._used_by_node = used
        self._used: dict[str, Amounts] = {}
        self._cache: dict[Hashable, Any] = {}

    def __len__(self) -> int:
        return len(self.nodes)

    def cached(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Cache a result that depends only on the nodes. Callers share it, and must not change it."""
        if key not in self._cache:
            if len(self._cache) >= _MAX_CACHED:
                self._cache.clear()
            self._cache[key] = compute()
        result: T = self._cache[key]
        return result

    def only(self, names: Iterable[str]) -> Mask:
        mask = np.zeros(len(self), bool)
        mask[[self.row_of[name] for name in names if name in self.row_of]] = True
        return mask

    def attribute(self, key: str) -> Column:
        return self.cached(("attribute", key), lambda: column_of(node.attribute(key) for node in self.nodes))

    def label(self, key: str) -> Column:
        return self.cached(("label", key), lambda: column_of(node.label(key) for node in self.nodes))

    def allocatable(self, resource: str) -> Amounts:
        return self.cached(
            ("allocatable", resource), lambda: np.array([n.allocatable.get(resource, 0) for n in self.nodes], np.int64)
        )

    def used(self, resource: str) -> Amounts:
        if resource not in self._used:
            self._used[resource] = np.array([self._use_of(node.name, resource) for node in self.nodes], np.int64)
        return self._used[resource]

    def refresh_use(self, node: str, resource: str) -> None:
        if resource in self._used and (row := self.row_of.get(node)) is not None:
            self._used[resource][row] = self._use_of(node, resource)

    def _use_of(self, node: str, resource: str) -> int:
        """Return the amount in use, capped against overflow: anyone can bind pods with huge requests to a node."""
        return min(self._used_by_node.get(node, {}).get(resource, 0), _MAX_USE)
