"""Filters and scores nodes for a series of like pods. Each choice takes the earlier ones into account."""

from collections.abc import Iterator, Sequence

import numpy as np

from stowage.cluster.node_table import Mask
from stowage.model.pod import Pod
from stowage.model.selectors import Labels
from stowage.model.workloads.slots import SlotId
from stowage.model.workloads.spec import Group
from stowage.scheduler.explanation import Candidate, Explanation, Rejection
from stowage.scheduler.placement.draft import Draft
from stowage.scheduler.placement.filters import eligibility
from stowage.scheduler.placement.filters.capacity import CapUse, PortUse, ResourceFit
from stowage.scheduler.placement.filters.eligibility import Filter, passing
from stowage.scheduler.placement.filters.inter_pod import InterPodRules
from stowage.scheduler.placement.scoring.ranking import INFEASIBLE, Entry, Ranking
from stowage.scheduler.placement.scoring.scores import POINTS, Scorer, Scores, Terms, points
from stowage.scheduler.placement.scoring.spreads import SpreadCounts

_LIFTED_BY_EVICTION = ("port", "pod-anti-affinity")


class Placer:
    """Chooses nodes for pods that have the same rules. While it is in use, the draft must be changed only through it.

    A node's points have two parts, each INFEASIBLE where a filter fails. Its own part is worked out again when its
    pods change. The shared part comes from ports, caps and inter-pod rules, by which one pod may change many nodes.
    """

    def __init__(self, draft: Draft, group: Group, sample: Pod, count: int) -> None:
        table, shape = draft.table, sample.shape
        self.draft, self.sample, self._table = draft, sample, table
        states = eligibility.state_filters(table)
        rules, taints = [*eligibility.rule_filters(table, group, shape)], [*eligibility.taint_filters(table, shape)]
        self._node_filters = [*states, *rules, *taints, *draft.zone_filters.get((group.name, sample.version), ())]
        self.eligible = passing(table, self._node_filters)
        self._fit = ResourceFit(draft, shape)
        self._ports = [PortUse(draft, shape.ports)] if shape.ports else []
        # To Kubernetes, a paused or draining node is a tainted one.
        unavailable = [rule for rule in states if rule.code == "unavailable"]
        self._inter_pod = InterPodRules(draft, sample, rules, unavailable + taints)
        self.reads_labels = self._inter_pod.reads_labels
        self._shared_rules: list[PortUse | CapUse | InterPodRules] = [*self._ports]
        self._shared_rules += [*(CapUse(draft, cap, group.name) for cap in group.caps), self._inter_pod]

        self._slots = draft.slots.setdefault(group.name, {})
        rows = draft.rows_of_slots(group.name)
        replicas = np.bincount(rows, minlength=len(table))
        self._replicas = replicas.data
        self.spreads = [SpreadCounts(table, spread, count, rows) for spread in group.spreads]
        self._spread_names = tuple(counts.name for counts in self.spreads)
        self._scorer = Scorer(draft, group, shape, count, replicas)

        has_room = passing(table, self._fit.filters())
        self._own_points: Scores = np.where(self.eligible & has_room, self._scorer.all_points(), INFEASIBLE)
        self._own_terms: dict[int, Terms] = {}
        self._stale_rows: set[int] = set()
        self._ranking: Ranking | None = None  # None while the shared part is out of date.

    def is_reusable_for(self, labels: Labels) -> bool:
        return self._inter_pod.is_reusable_for(labels)

    def account(self, pod: Pod, sign: int) -> None:
        """Put a pod on its node (1), or take it off (-1)."""
        self.draft.account(pod, sign)
        if (row := self._table.row_of.get(pod.node)) is not None:
            self._stale_rows.add(row)
            self._count(pod, row, sign)

    def add(self, pod: Pod, slot: SlotId) -> None:
        """Put a pod on its node, as the one that stays in a slot which has none."""
        self.draft.account(pod, 1)
        row = self._table.row_of[pod.node]
        self._count(pod, row, 1)
        self._slots[slot] = pod.node
        self._count_slot(row, 1)

    def has_slot(self, slot: SlotId) -> bool:
        return slot in self._slots

    def move_slot(self, slot: SlotId, node: str | None) -> str | None:
        """Move a slot's share of the spreads to a node, or to none. Returns where it was."""
        row_of = self._table.row_of
        if (before := self._slots.pop(slot, None)) is not None and before in row_of:
            self._count_slot(row_of[before], -1)
        if node is not None:
            self._slots[slot] = node
            if node in row_of:
                self._count_slot(row_of[node], 1)
        return before

    def set_outgoing(self, pod: Pod, outgoing: bool) -> None:
        row = None if pod.key in self.draft.removed else self._table.row_of.get(pod.node)
        if row is not None:
            self._count(pod, row, -1)
        (self.draft.outgoing.add if outgoing else self.draft.outgoing.discard)(pod.key)
        if row is not None:
            self._count(pod, row, 1)

    def searches_all_nodes(self) -> bool:
        """Whether the next choice must go over all nodes, after the last change or because of many spread values."""
        return not (self._ranking and self._ranking.is_indexed)

    def is_full(self) -> bool:
        return not self._ranked().feasible

    def feasible(self) -> Mask:
        return self.scores() > INFEASIBLE

    def scores(self) -> Scores:
        self._ranked()
        return self._own_points + self._shared_points

    def is_limited_by_other_pods(self) -> bool:
        """Whether a host port or a required inter-pod rule applies."""
        return bool(self._ports) or any(self._inter_pod.filters())

    def choose(self, within: Mask | None = None) -> Explanation | None:
        ranking = self._ranked()
        if within is not None and ranking.feasible and not within.all():
            scores = np.where(within, self.scores(), INFEASIBLE)
            ranking = Ranking(self._table, self.spreads, scores)
        return self._explain(ranking, ranking.best()) if ranking.feasible else None

    def try_node(self, name: str) -> Explanation | None:
        row, ranking = self._table.row_of.get(name), self._ranked()
        if row is None or (score := ranking.scores[row]) == INFEASIBLE:
            return None
        return self._explain(ranking, [(-score, row, 0)])

    def rejections(self, more: Sequence[Filter] = (), among: Mask | None = None) -> tuple[Rejection, ...]:
        filters = [*self._node_filters, *more, *self._fit.filters(), *self._shared_filters()]
        return eligibility.rejections_of(self._table, filters, among)

    def open_to_preemption(self) -> Mask:
        """Return the nodes that only other pods' room, ports or anti-affinity keep it from."""
        lasting = (rule for rule in self._shared_filters() if rule.code not in _LIFTED_BY_EVICTION)
        return self.eligible & passing(self._table, lasting)

    def clashes(self, pod: Pod, row: int) -> bool:
        """Whether it could not share the node with this pod, however much room there was."""
        return any(port.clashes(pod) for port in self._ports) or self._inter_pod.clashes(pod, row)

    def _shared_filters(self) -> Iterator[Filter]:
        for rule in self._shared_rules:
            yield from rule.filters()

    def _count(self, pod: Pod, row: int, sign: int) -> None:
        for rule in self._shared_rules:
            if rule.account(pod, row, sign):
                self._ranking = None

    def _count_slot(self, row: int, sign: int) -> None:
        self._replicas[row] += sign
        self._stale_rows.add(row)
        for counts in self.spreads:
            counts.account(row, sign)

    def _ranked(self) -> Ranking:
        while self._stale_rows:
            row = self._stale_rows.pop()
            terms = self._own_terms[row] = self._scorer.terms(row)
            own = points(terms) if self.eligible.item(row) and self._fit.fits(row) else INFEASIBLE
            self._own_points[row] = own
            if self._ranking:
                self._ranking.update(row, own + self._shared_points.item(row))
        if self._ranking is None:
            self._shared_terms = self._inter_pod.preferences()
            allowed = passing(self._table, self._shared_filters())
            self._shared_points: Scores = np.where(allowed, points(self._shared_terms), INFEASIBLE)
            self._ranking = Ranking(self._table, self.spreads, self._own_points + self._shared_points)
        return self._ranking

    def _explain(self, ranking: Ranking, entries: list[Entry]) -> Explanation:
        candidates, nodes = [], self._table.nodes
        for negated, row, _ in entries:
            terms = self._own_terms.get(row) or self._own_terms.setdefault(row, self._scorer.terms(row))
            if self._shared_terms:
                terms = terms + [(name, values.item(row)) for name, values in self._shared_terms]
            spreads: tuple[tuple[str | None, int], ...] = ()
            for counts in self.spreads:
                spreads += (counts.value_and_count(row),)
            candidates.append(Candidate(nodes[row].name, -negated / POINTS, terms, spreads))
        return Explanation(len(nodes), ranking.feasible, self._spread_names, candidates)
