"""The filters that depend on the node alone. Their masks are worked out once for all workloads."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from operator import attrgetter, itemgetter
from typing import NamedTuple

import numpy as np

from stowage.api.placement.attributes import Attribute
from stowage.api.placement.comparisons import Comparison
from stowage.cluster.node_table import Mask, NodeTable
from stowage.model.selectors import Requirement, Selector
from stowage.model.shape import Shape, Taint
from stowage.model.workloads.spec import Group
from stowage.scheduler.explanation import NODES, Rejection
from stowage.scheduler.placement.filters import hints


class Filter(NamedTuple):
    """One rule, applied to all nodes."""

    code: str  # It is public in `stowage explain`, and `wakeups` goes by it.
    text: str  # The message, with NODES where the number of rejected nodes goes.
    passes: Mask
    nearest_miss: Callable[[Mask], str] | None = None  # Words a hint about the rejected nodes.


def passing(table: NodeTable, filters: Iterable[Filter]) -> Mask:
    mask = np.ones(len(table), bool)
    for rule in filters:
        mask &= rule.passes
    return mask


def rejections_of(table: NodeTable, filters: Iterable[Filter], among: Mask | None = None) -> tuple[Rejection, ...]:
    """Record each node under the first filter that rejects it."""
    left = np.ones(len(table), bool) if among is None else among
    rejections = []
    for rule in filters:
        removed, left = left & ~rule.passes, left & rule.passes
        if removed.any():
            nodes = tuple(table.nodes[row].name for row in np.flatnonzero(removed).tolist())
            rejections.append(
                Rejection(rule.code, rule.text, nodes, rule.nearest_miss(removed) if rule.nearest_miss else "")
            )
    return tuple(rejections)


def node_filters(table: NodeTable, group: Group, shape: Shape) -> list[Filter]:
    return [*state_filters(table), *rule_filters(table, group, shape), *taint_filters(table, shape)]


def state_filters(table: NodeTable) -> list[Filter]:
    states = table.column("state", attrgetter("ready", "available"))

    def compute() -> list[Filter]:
        return [
            Filter("not-ready", f"{NODES} not ready", states.where(itemgetter(0))),
            Filter("unavailable", f"{NODES} not available for new pods", states.where(itemgetter(1))),
        ]

    return table.cached("filters", compute, states)


def rule_filters(table: NodeTable, group: Group, shape: Shape) -> Iterator[Filter]:
    """Yield the filters of the workload's own rules. A running pod whose node fails one of them is misplaced."""
    for rule in group.comparisons:
        hint = partial(_comparison_hint, table, rule)
        yield Filter("constraint", f"{rule} not satisfied on {NODES}", comparison_mask(table, rule), hint)
    for cap in group.caps:
        has_value = ~table.attribute(cap.attribute.key).among([None])
        hint = partial(_attribute_hint, table, cap.attribute)
        yield Filter("constraint", f"{cap.attribute}, needed by {cap.text}, not set on {NODES}", has_value, hint)
    for requirement in shape.node_selector:
        text = f"nodeSelector {requirement.key}={requirement.values[0]} not satisfied on {NODES}"
        hint = partial(_selector_hint, table, ((requirement,),))
        yield Filter("node-selector", text, _requirement_mask(table, requirement), hint)
    if shape.node_terms:
        text, hint = f"node affinity not satisfied on {NODES}", partial(_selector_hint, table, shape.node_terms)
        yield Filter("node-affinity", text, terms_mask(table, shape.node_terms), hint)
    if wanted := shape.operating_system:
        fits = table.attribute("node.platform.os").where(lambda system: system in (wanted, None))
        yield Filter("os", f"{NODES} not running {wanted}", fits)


def zone_filter(table: NodeTable, attribute: str, opened: tuple[str, ...]) -> Filter:
    text = f"the rollout has not reached {NODES} yet (update.by)"
    return Filter("constraint", text, table.attribute(attribute).where(lambda value: (value or "") in opened))


def taint_filters(table: NodeTable, shape: Shape) -> Iterator[Filter]:
    for taint, tainted in untolerated(table, shape):
        if taint.effect != "PreferNoSchedule":
            yield Filter("taint", f"taint {taint} not tolerated on {NODES}", ~tainted)


def untolerated(table: NodeTable, shape: Shape) -> Iterator[tuple[Taint, Mask]]:
    taints = table.column("taints", attrgetter("taints"))

    def tainted_nodes() -> list[tuple[Taint, Mask]]:
        holders: dict[Taint, list[tuple[Taint, ...]]] = {}
        for of_node in taints.values:
            for taint in of_node:
                holders.setdefault(taint, []).append(of_node)
        return [(taint, taints.among(holders[taint])) for taint in sorted(holders)]

    for taint, mask in table.cached("masks", tainted_nodes, taints):
        if not any(toleration.tolerates(taint) for toleration in shape.tolerations):
            yield taint, mask


def comparison_mask(table: NodeTable, rule: Comparison) -> Mask:
    if isinstance(rule.left, Attribute) and isinstance(literal := rule.right, str):
        values = table.attribute(rule.left.key)
        return table.cached(rule, lambda: values.where(lambda value: rule.holds(value, literal)), values)
    sides = rule.left, rule.right
    pairs = table.column(
        ("sides", sides),
        lambda node: tuple(node.attribute(side.key) if isinstance(side, Attribute) else side for side in sides),
    )
    return table.cached(rule, lambda: pairs.where(lambda pair: rule.holds(*pair)), pairs)


def selector_mask(table: NodeTable, selector: Selector) -> Mask:
    mask = np.ones(len(table), bool)
    for requirement in selector:
        mask &= _requirement_mask(table, requirement)
    return mask


def terms_mask(table: NodeTable, terms: tuple[Selector, ...]) -> Mask:
    """Return the nodes that meet any of the terms, or all nodes if there is no term."""
    mask = np.full(len(table), not terms)
    for term in terms:
        mask |= selector_mask(table, term)
    return mask


def _requirement_mask(table: NodeTable, requirement: Requirement) -> Mask:
    column = table.label(requirement.key)
    if requirement.operator == "In":  # Each local volume has one of its own: too many to remember.
        return column.among(requirement.values)
    if requirement.operator == "NotIn":
        return ~column.among(requirement.values)
    return table.cached(("requirement", requirement), lambda: column.where(requirement.accepts), column)


def _comparison_hint(table: NodeTable, rule: Comparison, _removed: Mask) -> str:
    return "" if comparison_mask(table, rule).any() else hints.about_comparison(table, rule)


def _attribute_hint(table: NodeTable, attribute: Attribute, _removed: Mask) -> str:
    return hints.about_attribute(table, attribute)


def _selector_hint(table: NodeTable, terms: tuple[Selector, ...], _removed: Mask) -> str:
    found = (hints.about_requirement(table, requirement) for term in terms for requirement in term)
    return "" if terms_mask(table, terms).any() else next(filter(None, found), "")
