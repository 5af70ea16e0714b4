"""A plain, slow placer, written from docs/placement.md: for each pod it judges every node from scratch.

It shares with the scheduler only the model: how objects are read, and what a selector or an operator means.
"""

from collections import Counter
from fractions import Fraction

from stowage.api.placement.attributes import Attribute
from stowage.model.selectors import matches


class Reference:
    """`pods` are those that hold room. The pod to place is given without regard to its node."""

    def __init__(self, snapshot, pods):
        self.snapshot, self.pods = snapshot, list(pods)
        self.nodes = [snapshot.nodes[name] for name in sorted(snapshot.nodes)]

    def ranking(self, pod, group, count):
        """The feasible nodes' names, best first."""

        def key(node):
            ranks = [self._spread_rank(pod, spread, count, node) for spread in group.spreads]
            return ranks, -round(self._score(pod, group, count, node), 7), node.name

        return [node.name for node in sorted((n for n in self.nodes if self.is_feasible(pod, group, n)), key=key)]

    def is_feasible(self, pod, group, node):
        here = [other for other in self.pods if other.node == node.name]
        return (
            node.ready
            and node.available
            and _meets_rules(pod, group, node)
            and not _untolerated(pod, node, "NoSchedule", "NoExecute")
            and all(_used(here, name) + n <= node.allocatable.get(name, 0) for name, n in pod.shape.requests.items())
            and not any(_clash(port, used) for port in pod.shape.ports for other in here for used in other.shape.ports)
            and all(self._under_cap(pod, cap, node) for cap in group.caps)
            and self._is_attracted(pod, node)
            and not any(self._selected_near(pod, term, node) for term in pod.shape.anti_affinity)
            and not any(self._holders_near(pod, node, lambda shape: shape.anti_affinity))
            and all(self._within_skew(pod, group, rule, node) for rule in pod.shape.topology_spreads if rule.required)
        )

    def _node(self, pod):
        return self.snapshot.nodes[pod.node]

    def _own(self, pod, whole_job=False):
        return [p for p in self.pods if p.owner == pod.owner and (whole_job or p.record.group == pod.record.group)]

    def _under_cap(self, pod, cap, node):
        key = cap.attribute.key
        return (
            sum(self._node(p).attribute(key) == node.attribute(key) for p in self._own(pod, cap.whole_job)) < cap.limit
        )

    def _selects(self, holder, term, other):
        labels = self.snapshot.namespace_labels(other.namespace)
        return (
            (other.namespace in term.namespaces or matches(term.namespace_selector, labels))
            and matches(term.selector, other.labels)
            and _has_same(holder, other, term.same_labels)
            and not any(key in holder.labels and _has_same(holder, other, [key]) for key in term.other_labels)
        )

    def _near(self, other, key, node):
        return key in node.labels and self._node(other).labels.get(key) == node.labels[key]

    def _selected_near(self, pod, term, node):
        return sum(self._selects(pod, term, p) and self._near(p, term.topology_key, node) for p in self.pods)

    def _holders_near(self, pod, node, terms_of):
        """Other pods' terms that select this pod; with a node, only those that reach it."""
        return [
            term
            for other in self.pods
            for term in terms_of(other.shape)
            if self._selects(other, term, pod) and self._near(other, term.topology_key, node or self._node(other))
        ]

    def _is_attracted(self, pod, node):
        terms = pod.shape.affinity
        if not all(term.topology_key in node.labels for term in terms):
            return False
        friends = [other for other in self.pods if all(self._selects(pod, term, other) for term in terms)]
        if all(any(self._near(other, term.topology_key, node) for other in friends) for term in terms):
            return True
        is_first = not any(term.topology_key in self._node(other).labels for other in friends for term in terms)
        return is_first and all(self._selects(pod, term, pod) for term in terms)

    def _domain_counts(self, pod, group, rule):
        keys = [other.topology_key for other in pod.shape.topology_spreads if other.required == rule.required]
        counts = {}
        for node in self.nodes:
            closed = not node.available or _untolerated(pod, node, "NoSchedule", "NoExecute")
            if (rule.honours_affinity and not _meets_rules(pod, group, node)) or (rule.honours_taints and closed):
                continue
            if all(key in node.labels for key in keys):
                here = [p for p in self.pods if p.node == node.name and p.namespace == pod.namespace and not p.deleting]
                selected = [p for p in here if matches(rule.selector, p.labels) and _has_same(pod, p, rule.same_labels)]
                selects_all = not rule.selector and not any(key in pod.labels for key in rule.same_labels)
                domain = node.labels[rule.topology_key]
                counts[domain] = counts.get(domain, 0) + (0 if selects_all else len(selected))
        return counts

    def _above_least(self, pod, group, rule, node):
        counts = self._domain_counts(pod, group, rule)
        if rule.topology_key not in node.labels:
            return max(counts.values(), default=0) + 1
        least = min(counts.values()) if len(counts) >= rule.min_domains else 0
        return counts.get(node.labels[rule.topology_key], 0) - least

    def _within_skew(self, pod, group, rule, node):
        after = self._above_least(pod, group, rule, node) + matches(rule.selector, pod.labels)
        return rule.topology_key in node.labels and after <= rule.max_skew

    def _spread_rank(self, pod, spread, count, node):
        def domain(of):
            return tuple(of.attribute(level.key) for level in spread.path)

        pods = Counter(domain(self._node(other)) for other in self._own(pod) if not other.deleting)
        value, here = domain(node)[-1], pods[domain(node)]
        is_last = spread.missing_last and value is None
        if not spread.targets:
            return is_last, False, here, 0
        named = {name: percent for name, percent in spread.targets if name != "*"}
        percent = named.get(value, dict(spread.targets).get("*", 100 - sum(named.values())))
        share = Fraction(percent * count, 100)
        if value in named or value is None:
            return is_last, percent == 0, here - share, 0
        pooled = sum(number for (other,), number in pods.items() if other is not None and other not in named)
        return is_last, percent == 0, pooled - share, here

    def _score(self, pod, group, count, node):
        here = [other for other in self.pods if other.node == node.name]
        own = sum(other.node == node.name and not other.deleting for other in self._own(pod))

        def share(name):
            return (_used(here, name) + pod.shape.requests.get(name, 0)) / max(node.allocatable.get(name, 0), 1)

        fullness = (20 - 10 ** (1 - share("cpu")) - 10 ** (1 - share("memory"))) / 18
        if group.strategy == "even":
            score = -0.01 * own - 0.00001 * len(here)
        elif group.strategy == "spread":
            score = 1 - fullness - 0.00001 * len(here)
        else:
            in_use = any(not other.daemon for other in here)
            score = fullness + (in_use and not group.avoid_colocation)
            kinds = {name for each in self.nodes for name, amount in each.allocatable.items() if "/" in name and amount}
            for name in kinds:
                most = max(each.allocatable.get(name, 0) for each in self.nodes)
                if name in pod.shape.requests:
                    score += (share(name) if in_use else node.allocatable[name] / most - 1) / len(kinds)
                elif node.allocatable.get(name):
                    score -= 0.5 * (1 - share(name)) / len(kinds)
        if group.avoid_colocation and own:
            score -= (own + 1) / count
        return score + 4 * self._liking(pod, group, node)

    def _liking(self, pod, group, node):
        pulls = [(weight, _holds(rule, node)) for rule, weight in group.affinities]
        pulls += [(weight, node.satisfies(term)) for term, weight in pod.shape.preferred_nodes]

        def theirs(near):
            terms = self._holders_near(pod, near, lambda shape: shape.preferred_pods)
            return Counter((term.topology_key, term.weight) for term in terms)

        neighbours = [(term.weight, self._selected_near(pod, term, node)) for term in pod.shape.preferred_pods]
        neighbours += [(weight, theirs(node)[key, weight]) for key, weight in theirs(None)]
        soft = [rule for rule in pod.shape.topology_spreads if not rule.required]
        return (
            _weighted_mean(pulls)
            + 2 * _weighted_mean([(weight, pods / (pods + 1)) for weight, pods in neighbours])
            - len(_untolerated(pod, node, "PreferNoSchedule"))
            - sum(self._above_least(pod, group, rule, node) for rule in soft)
        )


def _weighted_mean(pairs):
    return sum(weight * value for weight, value in pairs) / (sum(abs(weight) for weight, _ in pairs) or 1)


def _used(pods, resource):
    return sum(pod.shape.requests.get(resource, 0) for pod in pods)


def _has_same(holder, other, keys):
    return all(other.labels.get(key) == holder.labels[key] for key in keys if key in holder.labels)


def _holds(rule, node):
    return rule.holds(*(node.attribute(s.key) if isinstance(s, Attribute) else s for s in (rule.left, rule.right)))


def _meets_rules(pod, group, node):
    return (
        all(_holds(rule, node) for rule in group.comparisons)
        and all(node.attribute(cap.attribute.key) is not None for cap in group.caps)
        and node.satisfies(pod.shape.node_selector)
        and (not pod.shape.node_terms or any(map(node.satisfies, pod.shape.node_terms)))
    )


def _untolerated(pod, node, *effects):
    taints = (taint for taint in node.taints if taint.effect in effects)
    return [taint for taint in taints if not any(toleration.tolerates(taint) for toleration in pod.shape.tolerations)]


def _clash(port, other):
    same_address = not port.address or not other.address or port.address == other.address
    return port.number == other.number and port.protocol == other.protocol and same_address
