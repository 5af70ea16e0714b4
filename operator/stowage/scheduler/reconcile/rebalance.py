"""Finds the fewest moves that restore spreads and take misplaced pods off their nodes.

A pod moves only if a node that it fits on now ranks strictly higher by its spreads, so the moves come to an end. With
nested spreads, the nearest balanced layout chooses which of those pods moves, and where it goes.
"""

from typing import NamedTuple

import numpy as np

from stowage.api.placement.attributes import HOSTNAME, Attribute
from stowage.cluster.node_table import Mask
from stowage.model.shape import Shape
from stowage.model.workloads.spec import Group, Spread
from stowage.scheduler.placement.claims.storage import Storage
from stowage.scheduler.placement.claims.volumes import Volumes
from stowage.scheduler.placement.draft import Draft
from stowage.scheduler.placement.filters.capacity import ResourceFit
from stowage.scheduler.placement.filters.eligibility import passing, untolerated
from stowage.scheduler.placement.layout import are_nested, nearest_layout
from stowage.scheduler.placement.placer import Placer
from stowage.scheduler.placement.quota import QuotaLeft
from stowage.scheduler.placement.scoring.spreads import SpreadCounts
from stowage.scheduler.plan import Event, Order, PlanWarning, Stop
from stowage.scheduler.reconcile import moves
from stowage.scheduler.reconcile.changes import Changes
from stowage.scheduler.reconcile.new_pods import request_pod
from stowage.scheduler.state.allocation import Allocation, State
from stowage.scheduler.state.group import GroupState
from stowage.scheduler.state.outdated import misplaced
from stowage.scheduler.state.slot import Slot
from stowage.scheduler.state.workload import WorkloadState

_MOST_MOVES = 100  # In one evaluation, to keep it short. The new pods trigger the next.


class Rebalancing(NamedTuple):
    moves: list[Changes]  # For each group.
    outcome: Changes  # For the workload as a whole.
    finished: str = ""  # The token of the rebalance that was asked for, once it is done.


class _PodClass(NamedTuple):
    """Pods that agree in all of this would get the same answer, so only one of them is tried."""

    row: int
    misplaced: bool
    stops_first: str
    avoided: frozenset[str]


def rebalance(state: WorkloadState, earlier: list[Changes], stops: list[Stop], automatic: bool) -> Rebalancing:
    """Start moves if the workload rebalances by itself or has been asked to. `earlier` has each group's changes."""
    first, groups = state.groups[0], list(zip(state.groups, earlier, strict=True))
    context, rollout = first.context, first.rollout
    asked = context.workload.rebalance_asked
    result = Rebalancing([Changes() for _ in groups], Changes())
    if (asked or automatic) and first.workload_spec.type == "service" and not (context.stopped or rollout.abandoned):
        if rollout.active or not all(_is_steady(*each) for each in groups):
            return result
        draft, quota = state.draft(stops), QuotaLeft(context.snapshot.quotas(context.workload.namespace))
        planned = [_MovePlanner(group, changes, draft, quota).plan() for group, changes in groups]
        balanced = all(is_balanced for _, is_balanced in planned)
        # The room and the quota of a pod that is stopping may allow another move.
        stopping = [due for group in state.groups for due in _stopping_until(group)] if asked and balanced else []
        result = Rebalancing([changes for changes, _ in planned], Changes(timers=stopping))
        if stopping or not balanced:
            return result
    if not asked:
        return result
    if rollout.abandoned:
        result.outcome.warnings.append(PlanWarning("nothing moves while the deployment has failed"))
    reasons = dict.fromkeys(warning.text for each in (*result.moves, result.outcome) for warning in each.warnings)
    result.outcome.events.append(
        Event("Rebalanced", f"the rebalance is done: {'; '.join(reasons) or 'no move is left'}")
    )
    return result._replace(finished=asked)


def _is_steady(group: GroupState, earlier: Changes) -> bool:
    """Whether no pod is coming or going for another reason. While one is, the spreads may mend by themselves."""
    return all(
        moves.is_stuck(group, slot, earlier) or (slot.current and slot.running and not slot.current.draining)
        for slot in group.slots
    ) and not any(want.stop for want in earlier.wants)


def _stopping_until(group: GroupState) -> list[float]:
    """Return, for each pod that is stopping and not overdue, when it will be overdue."""
    stopping = (each.pod for each in group.allocations if each.state is State.STOPPING and each.pod.holds_room)
    return [pod.overdue_at for pod in stopping if pod.overdue_at > group.context.now]


class _MovePlanner:
    """Chooses one group's moves. It tries each on a draft that is not the one which the pods are placed on."""

    def __init__(self, group: GroupState, earlier: Changes, draft: Draft, quota: QuotaLeft) -> None:
        self._group, self._earlier, self._draft, self._quota, self._table = group, earlier, draft, quota, draft.table
        self._changes = Changes()
        self._shape = group.context.shape(group.factory)
        self._spreads = _spreads_of(group.spec, self._shape)
        rows = draft.rows_of_slots(group.name)
        self._counts = [SpreadCounts(self._table, spread, group.desired, rows) for spread in self._spreads]
        self._placer: Placer | None = None
        self._replicas = np.bincount(rows, minlength=len(self._table))
        self._surplus = np.zeros(len(self._table), np.int64)  # Each node's pods beyond the layout, once there is one.
        self._layout_is_reachable = False
        self._misplaced = misplaced(group)
        self._movable: dict[_PodClass, list[tuple[Slot, Allocation]]] = {}  # The last of each list moves first.
        for slot in sorted(group.slots, key=lambda slot: bool(slot.current and not slot.current.pod.ready)):
            old = slot.current
            if old and old.node and old.node.ready and not old.outdated and slot.id not in earlier.handled:
                self._movable.setdefault(self._class_of(slot, old), []).append((slot, old))
        self._tainted = np.zeros(len(self._table), bool)  # PreferNoSchedule outweighs a better spread.
        for _, tainted in untolerated(self._table, self._shape):
            self._tainted |= tainted

    def plan(self) -> tuple[Changes, bool]:
        """Return the moves to start, and whether the group is balanced: none is needed, and none is under way."""
        group, changes = self._group, self._changes
        under_way = sum(slot.previous is not None for slot in group.slots)
        allowed, changes.timers = moves.moves_allowed(group, self._earlier)
        allowed = min(allowed, group.spec.migrate.max_parallel - under_way, _MOST_MOVES)
        if under_way and allowed <= 0:
            return changes, False
        if (found := self._best_move()) and allowed > 0 and self._choose_layout():
            found = self._best_move()
        while found:
            if allowed <= 0:
                return changes, False
            self._start(*found)
            under_way, allowed = under_way + 1, allowed - 1
            found = self._best_move()
        return changes, not under_way

    def _choose_layout(self) -> bool:
        """Work out where the pods should end up, if the spreads are nested. Return whether they are."""
        if not (are_nested(self._counts) and self._spreads[-1].path[-1].key == HOSTNAME):
            return False
        group, placer, pods = self._group, self._placer, int(self._replicas.sum())
        assert placer
        staying = self._replicas.copy()
        for each in (each for each in group.allocations if each.pod.key in self._misplaced):
            staying[self._table.row_of[each.pod.node]] -= 1
        room = ResourceFit(self._draft, self._shape).room(pods) * (placer.feasible() & ~self._tainted)
        per_node = [cap.limit for cap in group.spec.caps if cap.attribute.key == HOSTNAME and not cap.whole_job]
        capacity = np.minimum(staying + room, min(per_node, default=pods))
        self._surplus = self._replicas - nearest_layout(self._counts, pods, staying, capacity, placer.scores())
        # The layout knows of no other rules. If one applies, it may only choose among moves that help by themselves.
        has_other_rules = len(per_node) < len(group.spec.caps) or placer.is_limited_by_other_pods()
        is_tied = self._shape.claims or any(each.stops_first or len(each.avoided) > 1 for each in self._movable)
        self._layout_is_reachable = not (has_other_rules or is_tied)
        return True

    def _best_move(self) -> tuple[Slot, Allocation, str] | None:
        obstacle = self._group.context.obstacle(self._group.factory)
        if not (obstacle or self._quota.allows(self._shape)):
            obstacle = self._quota.shortfall(self._shape, 1)
        ranks = [counts.ranks[counts.domains.codes].tolist() for counts in self._counts]
        has_room = passing(self._table, ResourceFit(self._draft, self._shape).filters())
        has_surplus = (self._surplus > 0).tolist()

        def urgency(pods: _PodClass) -> tuple[bool, bool, list[int]]:
            return pods.misplaced, has_surplus[pods.row], [of_spread[pods.row] for of_spread in ranks]

        for pods in sorted(self._movable, key=urgency, reverse=True):
            slot, old = self._movable[pods][-1]
            if not (node := self._destination(slot, old, has_room, pods.avoided)):
                continue
            if pods.stops_first:
                self._warn(f"pods with {pods.stops_first} are not rebalanced")
            elif not obstacle:
                return slot, old, node
            else:
                self._changes.timers += (stopping := _stopping_until(self._group))
                wants = self._earlier.wants or self._changes.wants
                if not (stopping or wants or any(slot.previous for slot in self._group.slots)):
                    self._warn(f"pods are not rebalanced, as no replacement can start: {obstacle}")
                break
        return None

    def _warn(self, text: str) -> None:
        self._changes.warnings.append(PlanWarning(f"group {self._group.name}: {text}"))

    def _class_of(self, slot: Slot, old: Allocation) -> _PodClass:
        pod, failed = old.pod, slot.in_state(State.FAILED, State.DISRUPTED)
        avoided = frozenset((pod.node, *old.record.avoid, *(other.pod.node for other in failed)))
        row = self._table.row_of[pod.node]
        return _PodClass(row, pod.key in self._misplaced, self._group.why_stop_first(pod), avoided)

    def _destination(self, slot: Slot, old: Allocation, has_room: Mask, avoided: frozenset[str]) -> str | None:
        pod, row = old.pod, self._table.row_of[old.pod.node]
        placer = self._placer = self._placer or Placer(self._draft, self._group.spec, pod, self._group.desired)
        allowed = placer.eligible & has_room
        allowed[[self._table.row_of[node] for node in avoided if node in self._table.row_of]] = False
        better = allowed if pod.key in self._misplaced else self._ranked_higher(row, allowed & ~self._tainted)
        if not better.any():
            return None
        if pod.shape.claims:
            volumes = Volumes(Storage(self._draft), pod.shape.claims)
            better &= passing(self._table, volumes.filters) & (not volumes.obstacle)
        placer.move_slot(slot.id, None)
        placer.set_outgoing(pod, True)
        explanation = placer.choose(better)
        if explanation and self._surplus[row] > 0:
            lacking = (allowed if self._layout_is_reachable else better) & (self._surplus < 0)
            explanation = placer.choose(lacking) or explanation
        placer.set_outgoing(pod, False)
        placer.move_slot(slot.id, pod.node)
        return explanation.ranking[0].node if explanation else None

    def _ranked_higher(self, row: int, tied: Mask) -> Mask:
        """Return the nodes that the spreads prefer to this one, once a pod has been taken off it."""
        higher = np.zeros(len(self._table), bool)
        for level, (spread, counts) in enumerate(zip(self._spreads, self._counts, strict=True)):
            if len(spread.path) > 1:  # A nested spread compares only within the domain above it.
                above = self._counts[level - 1].domains.codes
                tied = tied & (above == above[row])
            ranks = counts.ranks_without(row)[counts.domains.codes]
            higher |= tied & (ranks < ranks[row])
            tied = tied & (ranks == ranks[row])
        return higher

    def _start(self, slot: Slot, old: Allocation, node: str) -> None:
        group, placer, pod, pods = self._group, self._placer, old.pod, self._class_of(slot, old)
        assert placer
        self._movable[pods].pop()
        if not self._movable[pods]:
            del self._movable[pods]
        stop = Stop(pod, "move", f"moved to {node}", evict=True)
        move = request_pod(group, slot, group.factory, self._earlier, old=stop, order=Order.START_FIRST)
        move.wants = [want._replace(prefer=node, prefer_because=f"rebalanced from {pod.node}") for want in move.wants]
        self._changes += move
        self._quota.charge(self._shape)
        placer.set_outgoing(pod, True)
        placer.account(pod._replace(name=f"{pod.name}-moved", node=node, shape=self._shape), 1)
        placer.move_slot(slot.id, node)
        for row, sign in ((self._table.row_of[pod.node], -1), (self._table.row_of[node], 1)):
            self._surplus[row] += sign
            for counts in self._counts:
                counts.account(row, sign)


def _spreads_of(spec: Group, shape: Shape) -> tuple[Spread, ...]:
    """Return the spreads to restore. Keeping replicas apart is one more, unless an affinity outweighs it."""
    keeps_apart = spec.strategy == "even" or spec.avoid_colocation
    if not keeps_apart or spec.affinities or shape.preferred_nodes or shape.preferred_pods:
        return spec.spreads
    above = spec.spreads[-1].path if spec.spreads else ()
    return (*spec.spreads, Spread((*above, Attribute(HOSTNAME))))
