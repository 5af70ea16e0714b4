"""Combines each Node object with the NodeLabels that cover it, again whenever either changes."""

from collections.abc import Mapping

from stowage.cluster.node_table import NodeTable
from stowage.cluster.store import set_or_remove
from stowage.model.node import Node, NodeLabel, NodeObject, combine


class NodeIndex:
    def __init__(self, objects: Mapping[str, NodeObject], node_labels: Mapping[str, NodeLabel]) -> None:
        self.nodes: dict[str, Node] = {}
        self.table: NodeTable | None = None  # Dropped when a node changes. The snapshot builds it on demand.
        self._objects, self._node_labels = objects, node_labels
        self._with_selector: dict[str, NodeLabel] = {}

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
            self.table = None

    def on_node_label(self, name: str, old: NodeLabel | None, new: NodeLabel | None) -> None:
        set_or_remove(self._with_selector, name, new if new and new.selector is not None else None)
        for node in self.covered_by(old, new):
            self.on_node(node)

    def on_use(self, node: str, resource: str) -> None:
        if self.table is not None:
            self.table.refresh_use(node, resource)
