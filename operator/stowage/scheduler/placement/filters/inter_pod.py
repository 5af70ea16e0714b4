"""Kubernetes' rules about other pods: affinity, anti-affinity and topology spread, required and preferred."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from stowage.cluster.node_table import Amounts, Mask, NodeTable
from stowage.cluster.pod_index import PodIndex
from stowage.cluster.snapshot import Snapshot
from stowage.model.pod import Pod
from stowage.model.selectors import NOTHING, Labels, Selector, key_selector, matches
from stowage.model.shape import PodTerm, TopologySpread
from stowage.scheduler.explanation import NODES
from stowage.scheduler.placement.draft import Draft
from stowage.scheduler.placement.filters.eligibility import Filter, passing
from stowage.scheduler.placement.scoring.scores import AFFINITY_RANGE, Terms


def reaches(snapshot: Snapshot, term: PodTerm, namespace: str) -> bool:
    return namespace in term.namespaces or matches(term.namespace_selector, snapshot.namespace_labels(namespace))


class _Domains:
    """A count of pods for each value of a topology key. Nodes without the key are in no domain."""

    def __init__(self, table: NodeTable, key: str) -> None:
        self.key = key
        column = table.label(key)
        self.codes = column.codes
        self.labelled = ~column.among([None])
        self.counts = np.zeros(len(column.values), np.int64)

    def add(self, row: int, sign: int) -> bool:
        """Count a pod, and return whether its domain got its first pod or lost its last."""
        if not self.labelled.item(row):
            return False
        code = self.codes.item(row)
        self.counts[code] += sign
        return self.counts.item(code) == (1 if sign > 0 else 0)

    def per_node(self) -> Amounts:
        return self.counts.take(self.codes)


class _Skew:
    def __init__(self, table: NodeTable, rule: TopologySpread, labels: Labels, counted: Mask) -> None:
        self.rule = rule
        self.selector = rule.selector + key_selector(labels, rule.same_labels)
        self.own = int(matches(self.selector, labels))
        self.domains = _Domains(table, rule.topology_key)
        self.counted = counted & self.domains.labelled
        self._present = np.unique(self.domains.codes[self.counted])

    def above_least(self) -> Amounts:
        enough = len(self._present) >= self.rule.min_domains
        return self.domains.per_node() - (self.domains.counts[self._present].min() if enough else 0)


class InterPodRules:
    """The inter-pod rules of one new pod. A topology spread may leave out the nodes that fail `rules` or `taints`."""

    def __init__(self, draft: Draft, pod: Pod, rules: list[Filter], taints: list[Filter]) -> None:
        self._draft, self._pod = draft, pod
        table, shape = draft.table, pod.shape
        self._affinity = [(term.for_pod(pod.labels), _Domains(table, term.topology_key)) for term in shape.affinity]
        self._attracts_itself = self._attracts(pod)
        self._own_terms = [(t, _Domains(table, t.topology_key)) for t in shape.terms_affecting_others(pod.labels)]
        self._their_terms: dict[tuple[str, int], _Domains] = {}  # By topology key and weight.
        self._skews = []
        for rule in shape.topology_spreads:
            honoured = (rules if rule.honours_affinity else []) + (taints if rule.honours_taints else [])
            counted = passing(table, honoured)
            for other in shape.topology_spreads:
                if other.required == rule.required:
                    counted &= ~table.label(other.topology_key).among([None])
            self._skews.append(_Skew(table, rule, pod.labels, counted))
        self._looks_at_others = bool(self._affinity or self._own_terms or self._skews)
        self._own_keys = {requirement.key for selector, _ in self._selections() for requirement in selector}
        self._their_selectors: dict[str, set[Selector]] = {}  # By each label that they read.
        self._count_existing()
        self.reads_labels = bool(self._own_keys or self._their_selectors)

    def is_reusable_for(self, labels: Labels) -> bool:
        """Whether every rule sees a pod with these labels, such as another index, as it sees this one."""
        own = self._pod.labels
        differing = {key for key, _ in labels.items() ^ own.items()}
        theirs = (selector for key in differing for selector in self._their_selectors.get(key, ()))
        return differing.isdisjoint(self._own_keys) and all(matches(s, labels) == matches(s, own) for s in theirs)

    def account(self, other: Pod, row: int, sign: int) -> bool:
        """Count another pod, and return whether that may have changed a filter or a preference."""
        changed = self._looks_at_others and self._count_for_own_rules(other, row, sign)
        if other.shape.anti_affinity or other.shape.preferred_pods:
            for term in dict.fromkeys(other.shape.terms_affecting_others(other.labels)):
                if self._selects(term, self._pod):
                    changed |= self._domains_of(term).add(row, sign) or bool(term.weight)
        return changed

    def clashes(self, other: Pod, row: int) -> bool:
        """Whether anti-affinity keeps the two from sharing this node."""
        pairs = [(term, other) for term, _ in self._own_terms]
        pairs += [(term, self._pod) for term in other.shape.terms_affecting_others(other.labels)]
        node = self._draft.table.nodes[row]
        return any(not t.weight and t.topology_key in node.labels and self._selects(t, pod) for t, pod in pairs)

    def filters(self) -> Iterator[Filter]:
        # The first of a set of pods that attract one another may go anywhere.
        first = self._attracts_itself and not any(domains.counts.any() for _, domains in self._affinity)
        for _, domains in self._affinity:
            passes = domains.labelled & (first or domains.per_node() > 0)
            yield Filter("pod-affinity", f"pod affinity by {domains.key} not satisfied on {NODES}", passes)
        for term, domains in self._own_terms:
            if not term.weight:
                text = f"pod anti-affinity by {domains.key} not satisfied on {NODES}"
                yield Filter("pod-anti-affinity", text, domains.per_node() == 0)
        for (key, weight), domains in sorted(self._their_terms.items()):
            if not weight:
                text = f"other pods' anti-affinity by {key} not satisfied on {NODES}"
                yield Filter("pod-anti-affinity", text, domains.per_node() == 0)
        for skew in self._skews:
            if skew.rule.required:
                passes = skew.domains.labelled & (skew.above_least() <= skew.rule.max_skew - skew.own)
                text = f"topology spread by {skew.domains.key} (maxSkew {skew.rule.max_skew}) not satisfied on {NODES}"
                yield Filter("topology-spread", text, passes)

    def preferences(self) -> Terms:
        terms: Terms = []
        weighted = [(term.weight, domains) for term, domains in self._own_terms if term.weight]
        weighted += [
            (w, domains) for (_, w), domains in sorted(self._their_terms.items()) if w and domains.counts.any()
        ]
        if weighted:
            # The first pod in a domain counts for half of what any number could, and as much as an affinity.
            scale = 2 * AFFINITY_RANGE / sum(abs(weight) for weight, _ in weighted)
            terms.append(("podAffinity", sum((scale * w * d.counts / (d.counts + 1))[d.codes] for w, d in weighted)))
        if soft := [skew for skew in self._skews if not skew.rule.required]:
            above = (np.where(s.domains.labelled, s.above_least(), s.domains.counts.max(initial=0) + 1) for s in soft)
            terms.append(("topologySpread", -AFFINITY_RANGE * sum(above)))
        return terms

    def _selections(self) -> Iterator[tuple[Selector, Iterable[str] | None]]:
        for term, _ in self._affinity + self._own_terms:
            yield term.selector, term.namespaces if term.namespace_selector == NOTHING else None
        for skew in self._skews:
            yield skew.selector, (self._pod.namespace,)

    def _count_existing(self) -> None:
        draft = self._draft

        def candidates(pods: PodIndex) -> Iterable[Pod]:
            return {pod.key: pod for selection in self._selections() for pod in pods.candidates(*selection)}.values()

        for other, row in draft.pods(candidates):
            self._count_for_own_rules(other, row, 1)
        for term in draft.terms():
            if reaches(draft.snapshot, term, self._pod.namespace):
                for requirement in term.selector:
                    self._their_selectors.setdefault(requirement.key, set()).add(term.selector)
                if matches(term.selector, self._pod.labels):
                    for _, row in draft.pods(partial(PodIndex.with_term, term=term)):
                        self._domains_of(term).add(row, 1)

    def _count_for_own_rules(self, other: Pod, row: int, sign: int) -> bool:
        changed = False
        if self._attracts(other) and other.key not in self._draft.nominees:  # It may never come.
            for _, domains in self._affinity:
                changed |= domains.add(row, sign)
        for term, domains in self._own_terms:
            if self._selects(term, other):
                changed |= domains.add(row, sign) or bool(term.weight)
        # Pods on their way out do not count, or the skew would show only after they had left.
        if other.namespace == self._pod.namespace and not other.deleting and other.key not in self._draft.outgoing:
            for skew in self._skews:
                if skew.counted[row] and skew.selector and matches(skew.selector, other.labels):
                    skew.domains.add(row, sign)
                    changed = True
        return changed

    def _domains_of(self, their_term: PodTerm) -> _Domains:
        key = their_term.topology_key, their_term.weight
        if key not in self._their_terms:
            self._their_terms[key] = _Domains(self._draft.table, their_term.topology_key)
        return self._their_terms[key]

    def _attracts(self, other: Pod) -> bool:
        return bool(self._affinity) and all(self._selects(term, other) for term, _ in self._affinity)

    def _selects(self, term: PodTerm, pod: Pod) -> bool:
        return matches(term.selector, pod.labels) and reaches(self._draft.snapshot, term, pod.namespace)
