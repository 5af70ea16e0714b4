"""Combines each Node object with the NodeLabels that cover it, again whenever either changes."""

from collections.abc import Mapping

from stowage.cluster.node_table import NodeTable
from stowage.cluster.store import set_or_remove
from stowage.model.node import Node, NodeLabel, NodeObject, combine
from stowage.model.requests import Resources

_MOST_CHANGES = 100  # With more, a new table is cheaper, as it makes only the columns that are asked for.


class NodeIndex:
    def __init__(self, objects: Mapping[str, NodeObject], node_labels: Mapping[str, NodeLabel]) -> None:
        self.nodes: dict[str, Node] = {}
        self._table: NodeTable | None = None
        self._changed: set[str] = set()  # The nodes that differ from the table's.
        self._objects, self._node_labels = objects, node_labels
        self._with_selector: dict[str, NodeLabel] = {}

    def table(self, used: Mapping[str, Resources]) -> NodeTable:
        if self._table is None:
            self._table = NodeTable(self.nodes.values(), used)
        elif self._changed:
            self._table = self._table.changed(self._changed, self.nodes)
        self._changed.clear()
        return self._table

    def covered_by(self, *node_labels: NodeLabel | None) -> set[str]:
        covered: set[str] = set()
        for node_label in filter(None, node_labels):
            if node_label.selector is not None:
                covered.update(node.name for node in self._objects.values() if node_label.covers(node))
            elif node_label.name in self._objects:
                covered.add(node_label.name)
        return covered

    def on_node(self, name: str) -> None:
        node, named = self._objects.get(name), self._node_labels.get(name)
        candidates = self._with_selector | ({name: named} if named else {})
        new = combine(node, candidates.values()) if node else None
        if set_or_remove(self.nodes, name, new) != new:
            self._changed.add(name)
            if not self._table or len(self._changed) > _MOST_CHANGES:
                self._table = None
                self._changed.clear()

    def on_node_label(self, name: str, old: NodeLabel | None, new: NodeLabel | None) -> None:
        set_or_remove(self._with_selector, name, new if new and new.selector is not None else None)
        for node in self.covered_by(old, new):
            self.on_node(node)

    def on_use(self, node: str, resource: str) -> None:
        if self._table is not None:
            self._table.refresh_use(node, resource)
