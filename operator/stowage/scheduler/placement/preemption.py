"""Chooses victims to make room for a pod: the fewest, of the lowest priority, all on one node."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stowage.api import names
from stowage.cluster.node_table import Mask
from stowage.model.limits import Budget
from stowage.model.pod import Pod
from stowage.model.requests import Resources
from stowage.model.selectors import matches
from stowage.scheduler.context import Context
from stowage.scheduler.explanation import Explanation
from stowage.scheduler.placement.draft import Draft
from stowage.scheduler.placement.placer import Placer
from stowage.scheduler.placement.scoring.ranking import lowest, ranks_by_row

_PART = 1 << 20  # Keeps the parts of a cost from mixing.


class Option(NamedTuple):
    victims: tuple[Pod, ...]
    leaving: tuple[Pod, ...]  # Already on their way out, so that a second look takes no second victim.


class Preemptor:
    """Finds victims for one plan. It keeps each node's best option until the node's pods or the placer change."""

    def __init__(self, context: Context, draft: Draft) -> None:
        self._context, self._snapshot, self._draft = context, context.snapshot, draft
        self._priorities = self._preemptible()
        pods = self._snapshot.pods
        candidates = [
            p for uid in self._priorities for p in pods.owned_by(self._snapshot.workloads[uid].namespace, uid)
        ]
        # Waiting for a pod that is leaving anyway is better than taking a victim.
        self._nodes = draft.table.only({pod.node for pod in (*candidates, *pods.terminating())} if candidates else ())
        self._budgets = _Budgets(context)
        self._placer: Placer | None = None
        self.timers: list[float] = []  # When each terminating pod that it counted on is overdue.
        self._options: dict[int, Option] = {}
        self._costs = np.zeros(len(draft.table), np.int64)
        self._unknown, self._possible = self._nodes.copy(), np.zeros(len(draft.table), bool)
        self._no_option_left = False
        draft.listeners.append(self._forget)

    def make_room(self, placer: Placer, within: Mask | None) -> tuple[Option, Explanation] | None:
        """Take the cheapest victims off the draft, and return them with the node. Spreads break ties."""
        if placer is not self._placer:
            self._placer, self._unknown, self._no_option_left = placer, self._nodes.copy(), not self._nodes.any()
        if self._no_option_left:
            return None
        usable = placer.open_to_preemption() if within is None else placer.open_to_preemption() & within
        for row in np.flatnonzero(usable & self._unknown).tolist():
            self._consider(placer, row)
        while rows := lowest([self._costs, *ranks_by_row(placer.spreads)], np.flatnonzero(usable & self._possible), 1):
            row, option = rows[0], self._options[rows[0]]
            if not self._budgets.allow(option.victims):
                self._consider(placer, row)  # Victims elsewhere have used up a budget.
            elif explanation := self._try(placer, row, option):
                return option, explanation
        self._no_option_left = within is None
        return None

    def _try(self, placer: Placer, row: int, option: Option) -> Explanation | None:
        for pod in option.victims + option.leaving:
            placer.account(pod, -1)
        if explanation := placer.try_node(self._draft.table.nodes[row].name):
            self._budgets.spend(option.victims)
            return explanation
        for pod in option.victims + option.leaving:
            placer.account(pod, 1)
        self._possible[row] = self._unknown[row] = False
        return None

    def _forget(self, _pod: Pod, row: int, _sign: int) -> None:
        if self._nodes.item(row):
            self._unknown[row] = True
        self._no_option_left = self._no_option_left and not self._nodes.any()

    def _preemptible(self) -> dict[str, int]:
        """Return the priority of each workload that may be preempted, by UID."""
        snapshot, namespace = self._snapshot, self._context.workload.namespace
        if not snapshot.scheduler_config.preemption:
            return {}
        anywhere = snapshot.namespace_labels(namespace).get(names.PREEMPT_OTHERS_LABEL) == "true"
        highest = self._draft.priority - snapshot.scheduler_config.preemption_gap
        return {
            uid: workload.spec.priority
            for uid, workload in snapshot.workloads.items()
            if workload.spec
            and workload.spec.priority <= highest
            and (anywhere or workload.namespace == namespace)
            and uid != self._context.workload.uid
        }

    def _consider(self, placer: Placer, row: int) -> None:
        """Work out a node's option. Its cost is the victims' highest priority, then their number, then their sum."""
        option = self._option(placer, row)
        self._unknown[row], self._possible[row] = False, option is not None
        if option:
            priorities = [self._priorities[pod.owner] for pod in option.victims]
            self._options[row] = option
            self._costs[row] = (max(priorities, default=0) * _PART + len(priorities)) * _PART + sum(priorities)

    def _option(self, placer: Placer, row: int) -> Option | None:
        draft, promised = self._draft, self._draft.promised(row)
        leaving, candidates, in_the_way = [], [], []
        for pod in self._snapshot.pods.on_node(draft.table.nodes[row].name):
            if pod.key in draft.removed:
                continue
            is_candidate = pod.owner in self._priorities and self._snapshot.owner_of(pod) is not None
            if pod.deleting and pod.key not in promised:
                if pod.overdue_at > self._context.now:
                    self.timers.append(pod.overdue_at)
                    leaving.append(pod)
                    continue
                if is_candidate:
                    return None  # A victim here will not go: more would most likely be stuck too.
            evictable = is_candidate and pod.uid and pod.key not in promised
            if placer.clashes(pod, row):
                if not evictable:
                    return None
                in_the_way.append(pod)
            elif evictable:
                candidates.append(pod)
        if not self._budgets.allow(in_the_way):
            return None
        lacking: Resources = {
            resource: draft.used(resource).item(row) + amount - draft.table.allocatable(resource).item(row)
            for resource, amount in placer.sample.shape.requests.items()
        }
        lacking = _less(lacking, [*leaving, *in_the_way])
        # A pod that must go in any case sets the lowest ceiling.
        floor = max((self._priorities[pod.owner] for pod in in_the_way), default=0)
        for ceiling in sorted({floor, *(max(floor, self._priorities[pod.owner]) for pod in candidates)}):
            more = self._fewest(
                [pod for pod in candidates if self._priorities[pod.owner] <= ceiling], in_the_way, lacking
            )
            if more is not None:
                return Option((*in_the_way, *more), tuple(leaving))
        return None

    def _fewest(self, candidates: list[Pod], taken: list[Pod], lacking: Resources) -> list[Pod] | None:
        """Take whichever pod frees most of what is still lacking, then spare any that turn out needless."""
        if _less(lacking, candidates):
            return None
        victims: list[Pod] = []
        while still := _less(lacking, victims):
            useful = (pod for pod in candidates if any(resource in pod.shape.requests for resource in still))
            candidates = sorted(useful, key=lambda pod: self._victim_order(pod, still))
            while candidates and not self._budgets.allow([*taken, *victims, candidates[0]]):
                del candidates[0]
            if not candidates:
                return None
            victims.append(candidates.pop(0))
        for pod in sorted(victims, key=lambda pod: -self._priorities[pod.owner]):
            if not _less(lacking, others := [other for other in victims if other is not pod]):
                victims = others
        return victims

    def _victim_order(self, pod: Pod, lacking: Resources) -> tuple[float, int, float, str]:
        shares = [pod.shape.requests.get(resource, 0) / amount for resource, amount in lacking.items()]
        return -sum(min(share, 1) for share in shares), self._priorities[pod.owner], sum(shares), pod.name


class _Budgets:
    """What the disruption budgets still allow, as one plan uses them up."""

    def __init__(self, context: Context) -> None:
        self._snapshot = context.snapshot
        self._spent = Counter[tuple[str, str, int]]()
        self._by_pod: dict[tuple[str, str], list[Budget]] = {}

    def allow(self, victims: Sequence[Pod]) -> bool:
        """Whether all these pods may be evicted. The API server evicts none that two budgets cover."""
        charges: list[tuple[str, str, int]] = []
        for pod in victims:
            if len(self._covering(pod)) > 1:
                return False
            charges += self._of(pod)
        return all(self._spent[budget] + charges.count(budget) <= budget[-1] for budget in set(charges))

    def spend(self, victims: Sequence[Pod]) -> None:
        self._spent.update(budget for pod in victims for budget in self._of(pod))

    def _of(self, pod: Pod) -> list[tuple[str, str, int]]:
        """Return the namespace, name and allowance of each budget that evicting the pod counts against."""
        charged = (budget for budget in self._covering(pod) if pod.ready or not budget.unready_evictable)
        return [(pod.namespace, budget.name, budget.allowed) for budget in charged]

    def _covering(self, pod: Pod) -> list[Budget]:
        if pod.key not in self._by_pod:
            budgets = self._snapshot.budgets(pod.namespace) if pod.phase != "Pending" else ()
            self._by_pod[pod.key] = [budget for budget in budgets if matches(budget.selector, pod.labels)]
        return self._by_pod[pod.key]


def _less(lacking: Resources, pods: Sequence[Pod]) -> Resources:
    """Return what is still lacking once these pods are gone."""
    left = {name: amount - sum(pod.shape.requests.get(name, 0) for pod in pods) for name, amount in lacking.items()}
    return {name: amount for name, amount in left.items() if amount > 0}
