"""Holds the nodes as columns, sorted by name, so that a rule is evaluated once per distinct value."""

from bisect import insort
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from copy import copy
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from stowage.model.node import Node
from stowage.model.requests import Resources

Mask = NDArray[np.bool_]
Amounts = NDArray[np.int64]
Rows = NDArray[np.intp]
Reader = Callable[[Node], Hashable]
T = TypeVar("T")
_MAX_USE = 2**60
_MAX_CACHED = 2048
_NAME = attrgetter("name")


class Column(NamedTuple):
    """One value for each node. Values are numbered in the order in which they first occur, which some ties go by."""

    codes: NDArray[np.intp]  # For each node, the position of its value in `values`.
    values: list[Any]
    code_of: dict[Any, int]
    results: dict[Hashable, Any]  # What `NodeTable.cached` has worked out from this column.

    def among(self, values: Iterable[Hashable]) -> Mask:
        wanted = np.zeros(len(self.values), bool)
        wanted[[self.code_of[value] for value in values if value in self.code_of]] = True
        return wanted[self.codes]

    def where(self, test: Callable[[Any], bool]) -> Mask:
        return np.fromiter(map(test, self.values), bool, len(self.values))[self.codes]

    def changed(self, new_values: Mapping[int, Hashable], old_rows: Rows | None) -> "Column":
        """Return the column with new values in some rows. If rows have shifted, `old_rows` says where each was."""
        if old_rows is None and all(self.values[self.codes[row]] == value for row, value in new_values.items()):
            return self
        codes = self.codes.copy() if old_rows is None else self.codes[old_rows]
        added: dict[Hashable, int] = {}
        for row, value in new_values.items():
            known = self.code_of.get(value)
            codes[row] = added.setdefault(value, len(self.values) + len(added)) if known is None else known
        first_rows = np.full(len(self.values) + len(added), len(codes))
        np.minimum.at(first_rows, codes, np.arange(len(codes)))
        order = first_rows.argsort(kind="stable")
        in_use = order[: np.count_nonzero(first_rows < len(codes))]
        if np.array_equal(in_use, np.arange(len(self.values))):
            return Column(codes, self.values, self.code_of, {})
        every = [*self.values, *added]
        values = [every[code] for code in in_use.tolist()]
        return Column(order.argsort(kind="stable")[codes], values, _positions(values), {})


def column_of(values: Iterable[Hashable]) -> Column:
    positions: dict[Hashable, int] = {}
    codes = np.array([positions.setdefault(value, len(positions)) for value in values], np.intp)
    return Column(codes, list(positions), positions, {})


class NodeTable:
    """A change to a node makes a new table, which shares what is still true. Only resource use changes in place."""

    def __init__(self, nodes: Iterable[Node], used: Mapping[str, Resources]) -> None:
        self.nodes = sorted(nodes, key=_NAME)
        self.row_of = _positions(map(_NAME, self.nodes))
        self._used_by_node = used
        self._used: dict[str, Amounts] = {}
        self._columns: dict[Hashable, tuple[Reader, Column]] = {}
        self._results: dict[Hashable, Any] = {}

    def __len__(self) -> int:
        return len(self.nodes)

    def changed(self, names: Collection[str], nodes: Mapping[str, Node]) -> "NodeTable":
        """Return the table of `nodes`, given the names of those that have changed, come or gone. Only they are read."""
        table = copy(self)
        table.nodes, table._used, table._results = self.nodes.copy(), self._used.copy(), {}
        old_rows = None
        if any((name in nodes) != (name in self.row_of) for name in names):
            old_rows = table._shift_rows(names, nodes)
        rows = {table.row_of[name]: nodes[name] for name in names if name in nodes}
        for row, node in rows.items():
            table.nodes[row] = node
            for resource in table._used:
                table.refresh_use(node.name, resource)
        table._columns = {
            key: (read, column.changed({row: read(node) for row, node in rows.items()}, old_rows))
            for key, (read, column) in self._columns.items()
        }
        return table

    def column(self, key: Hashable, read: Reader) -> Column:
        """Return what `read` finds in each node. It is kept under `key`, and must depend on nothing but the node."""
        if key not in self._columns:
            self._make_room()
            self._columns[key] = read, column_of(map(read, self.nodes))
        return self._columns[key][1]

    def cached(self, key: Hashable, compute: Callable[[], T], source: Column | None = None) -> T:
        """Cache a result until a node changes, or until `source` does. Callers share it, and must not change it."""
        results = self._results if source is None else source.results
        if key not in results:
            self._make_room()
            results[key] = compute()
        result: T = results[key]
        return result

    def only(self, names: Iterable[str]) -> Mask:
        mask = np.zeros(len(self), bool)
        mask[[self.row_of[name] for name in names if name in self.row_of]] = True
        return mask

    def attribute(self, key: str) -> Column:
        return self.column(("attribute", key), lambda node: node.attribute(key))

    def attributes(self, keys: tuple[str, ...]) -> Column:
        """Return each node's values of several attributes, as a tuple."""
        return self.column(("attributes", keys), lambda node: tuple(map(node.attribute, keys)))

    def label(self, key: str) -> Column:
        return self.column(("label", key), lambda node: node.label(key))

    def sizes(self, resource: str) -> Column:
        return self.column(("allocatable", resource), lambda node: node.allocatable.get(resource, 0))

    def allocatable(self, resource: str) -> Amounts:
        sizes = self.sizes(resource)
        return self.cached("amounts", lambda: np.array(sizes.values, np.int64)[sizes.codes], sizes)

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

    def _shift_rows(self, names: Collection[str], nodes: Mapping[str, Node]) -> Rows:
        """Drop the nodes that have gone, and add the new ones. Return where each row was, which is 0 for a new one."""
        gone = sorted(self.row_of[name] for name in names if name in self.row_of and name not in nodes)
        new = sorted(name for name in names if name in nodes and name not in self.row_of)
        old_rows = np.delete(np.arange(len(self)), gone)
        for row in reversed(gone):
            del self.nodes[row]
        for name in new:
            insort(self.nodes, nodes[name], key=_NAME)
        self.row_of = _positions(map(_NAME, self.nodes))
        old_rows = np.insert(old_rows, [self.row_of[name] - earlier for earlier, name in enumerate(new)], 0)
        self._used = {resource: used[old_rows] for resource, used in self._used.items()}
        return old_rows

    def _make_room(self) -> None:
        if len(self._results) + sum(1 + len(column.results) for _, column in self._columns.values()) >= _MAX_CACHED:
            self._columns.clear()
            self._results.clear()


def _positions(values: Iterable[T]) -> dict[T, int]:
    return {value: position for position, value in enumerate(values)}
