"""The fewest moves that restore spreads and take misplaced pods off their nodes.

A pod moves only to a node that it fits on now and that its spreads rank strictly higher, so the moves come to an end.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stowage.api import names
from stowage.api.placement.attributes import HOSTNAME, Attribute
from stowage.cluster.node_table import Mask
from stowage.model.shape import Shape
from stowage.model.workloads.spec import Group, Spread
from stowage.scheduler.context import Context
from stowage.scheduler.placement.claims.storage import Storage
from stowage.scheduler.placement.claims.volumes import Volumes
from stowage.scheduler.placement.draft import Draft
from stowage.scheduler.placement.filters.capacity import Room
from stowage.scheduler.placement.filters.eligibility import passing, untolerated
from stowage.scheduler.placement.placer import Placer
from stowage.scheduler.placement.quota import QuotaLeft
from stowage.scheduler.placement.scoring.spreads import Balance
from stowage.scheduler.plan import Event, Order, Stop
from stowage.scheduler.reconcile import moves
from stowage.scheduler.reconcile.new_pods import Filler
from stowage.scheduler.state.allocation import Allocation, State
from stowage.scheduler.state.outdated import misplaced
from stowage.scheduler.state.slot import Slot

_MOST_MOVES = 100  # Per evaluation, to keep it short. The new pods bring on the next.


class _Kind(NamedTuple):
    row: int
    misplaced: bool
    stops_first: str
    avoided: frozenset[str]


def rebalance(context: Context, fillers: list[Filler], automatic: bool, new_draft: Callable[[], Draft]) -> None:
    plan, workload = context.plan, context.workload
    token = workload.annotations.get(names.REBALANCE_ANNOTATION, "")
    asked = bool(token) and token != plan.rebalanced
    if not (asked or automatic):
        return
    fleet, warned = fillers[0].fleet, len(plan.warnings)
    if fleet.spec.type == "service" and not context.stopped and not fleet.rollout.abandoned:
        if fleet.rollout.active or not all(_is_calm(filler) for filler in fillers):
            return
        draft, quota_left = new_draft(), QuotaLeft(context.snapshot.quotas(workload.namespace))
        balanced = [_Balancer(filler, draft, quota_left).start_moves() for filler in fillers]
        if not all(balanced) or (asked and any(map(_frees_room_soon, fillers))):
            return
    if asked:
        plan.rebalanced = token
        if fleet.rollout.abandoned:
            plan.warn("nothing moves while the deployment has failed")
        outcome = "; ".join(plan.warnings[warned:]) or "no move is left"
        plan.events.append(Event("Rebalanced", f"the rebalance is done: {outcome}"))


def _is_calm(filler: Filler) -> bool:
    """While pods come and go for other reasons, the spreads may yet mend by themselves."""
    return all(
        moves.is_stuck(filler, seat) or (seat.holder and seat.running and not seat.holder.draining)
        for seat in filler.fleet.seats
    ) and not any(want.stop for want in filler.wants)


def _frees_room_soon(filler: Filler) -> bool:
    """The room and the quota of a pod that is stopping may allow another move."""
    fleet = filler.fleet
    stopping = (member.pod for member in fleet.members if member.state is State.STOPPING and member.pod.holds_room)
    return any(not fleet.context.reached(pod.overdue_at) for pod in stopping)


class _Balancer:
    """Tries each move on a draft of its own."""

    def __init__(self, filler: Filler, draft: Draft, quota_left: QuotaLeft) -> None:
        self._filler, self._draft, self._allowance, self._table = filler, draft, quota_left, draft.table
        fleet = self._fleet = filler.fleet
        self._shape = fleet.context.shape(fleet.factory)
        self._spreads = _spreads_of(fleet.group, self._shape)
        rows = [self._table.row_of[node] for node in draft.seats[fleet.group.name].values()]
        self._balances = [Balance(self._table, spread, fleet.desired, rows) for spread in self._spreads]
        self._placer: Placer | None = None
        self._misplaced = misplaced(fleet)
        # Pods that are alike would get the same answer, so only the last of each kind is tried.
        self._movable: dict[_Kind, list[tuple[Slot, Allocation]]] = {}
        for seat in sorted(fleet.seats, key=lambda seat: bool(seat.holder and not seat.holder.pod.ready)):
            member = seat.holder
            if member and member.node and member.node.ready and not member.outdated and seat.slot not in filler.busy:
                self._movable.setdefault(self._kind(seat, member), []).append((seat, member))
        self._shunned = np.zeros(len(self._table), bool)  # PreferNoSchedule outweighs a better spread.
        for _, tainted in untolerated(self._table, self._shape):
            self._shunned |= tainted

    def start_moves(self) -> bool:
        """Whether there was none to start, and none is under way."""
        under_way = sum(seat.outgoing is not None for seat in self._fleet.seats)
        room = min(moves.room_to_move(self._filler), self._fleet.group.migrate.max_parallel - under_way, _MOST_MOVES)
        if under_way and room <= 0:
            return False
        while found := self._best_move():
            if room <= 0:
                return False
            self._start(*found)
            under_way, room = under_way + 1, room - 1
        return not under_way

    def _best_move(self) -> tuple[Slot, Allocation, str] | None:
        obstacle = self._fleet.context.obstacle(self._fleet.factory)
        if not (obstacle or self._allowance.allows(self._shape)):
            obstacle = self._allowance.shortfall(self._shape, 1)
        ranks = [balance.ranks[balance.domains.codes].tolist() for balance in self._balances]
        has_room = passing(self._table, Room(self._draft, self._shape).filters())

        for kind in sorted(
            self._movable, key=lambda kind: (kind.misplaced, [r[kind.row] for r in ranks]), reverse=True
        ):
            seat, member = self._movable[kind][-1]
            if node := self._destination(seat, member, has_room, kind.avoided):
                if kind.stops_first:
                    self._warn(f"pods with {kind.stops_first} are not rebalanced")
                elif not obstacle:
                    return seat, member, node
                else:
                    if not self._is_moving():
                        self._warn(f"pods are not rebalanced, as no replacement can start: {obstacle}")
                    break
        return None

    def _is_moving(self) -> bool:
        filler = self._filler
        return bool(filler.wants) or any(seat.outgoing for seat in self._fleet.seats) or _frees_room_soon(filler)

    def _warn(self, text: str) -> None:
        self._fleet.context.plan.warn(f"group {self._fleet.group.name}: {text}")

    def _kind(self, seat: Slot, member: Allocation) -> _Kind:
        pod, failed = member.pod, seat.in_state(State.FAILED, State.DISRUPTED)
        avoided = frozenset((pod.node, *member.record.avoid, *(other.pod.node for other in failed)))
        row = self._table.row_of[pod.node]
        return _Kind(row, pod.key in self._misplaced, self._fleet.stops_before_moving(pod), avoided)

    def _destination(self, seat: Slot, member: Allocation, has_room: Mask, avoided: frozenset[str]) -> str | None:
        pod, row = member.pod, self._table.row_of[member.pod.node]
        placer = self._placer = self._placer or Placer(self._draft, self._fleet.group, pod, self._fleet.desired)
        within = placer.eligible & has_room
        within[[self._table.row_of[node] for node in avoided if node in self._table.row_of]] = False
        if pod.key not in self._misplaced:
            within = self._ranked_higher(row, within & ~self._shunned)
        if not within.any():
            return None
        if pod.shape.claims:
            volumes = Volumes(Storage(self._draft), pod.shape.claims)
            within &= passing(self._table, volumes.filters) & (not volumes.obstacle)
        placer.seat(seat.slot, None)
        placer.set_outgoing(pod, True)
        explanation = placer.choose(within)
        placer.set_outgoing(pod, False)
        placer.seat(seat.slot, pod.node)
        return explanation.ranking[0].node if explanation else None

    def _ranked_higher(self, row: int, tied: Mask) -> Mask:
        """The nodes that the spreads prefer to this one, for a pod that has been taken off it."""
        higher = np.zeros(len(self._table), bool)
        for level, (spread, balance) in enumerate(zip(self._spreads, self._balances, strict=True)):
            if len(spread.path) > 1:  # A nested spread compares only within the domain above it.
                above = self._balances[level - 1].domains.codes
                tied = tied & (above == above[row])
            ranks = balance.ranks_without(row)[balance.domains.codes]
            higher |= tied & (ranks < ranks[row])
            tied = tied & (ranks == ranks[row])
        return higher

    def _start(self, seat: Slot, member: Allocation, node: str) -> None:
        filler, placer, pod = self._filler, self._placer, member.pod
        assert placer
        kind = self._kind(seat, member)
        self._movable[kind].pop()
        if not self._movable[kind]:
            del self._movable[kind]
        stop = Stop(pod, "move", f"moved to {node}", evict=True)
        if filler.fill(seat, self._fleet.factory, old=stop, order=Order.BESIDE):
            filler.wants[-1] = filler.wants[-1]._replace(prefer=node, prefer_because=f"rebalanced from {pod.node}")
        self._allowance.charge(self._shape)
        placer.set_outgoing(pod, True)
        placer.account(pod._replace(name=f"{pod.name}-moved", node=node, shape=self._shape), 1)
        placer.seat(seat.slot, node)
        for balance in self._balances:
            balance.account(self._table.row_of[pod.node], -1)
            balance.account(self._table.row_of[node], 1)


def _spreads_of(group: Group, shape: Shape) -> tuple[Spread, ...]:
    """Keeping replicas apart is one more spread, unless a preference for certain nodes outweighs it."""
    keeps_apart = group.strategy == "even" or group.avoid_colocation
    if not keeps_apart or group.affinities or shape.preferred_nodes or shape.preferred_pods:
        return group.spreads
    above = group.spreads[-1].path if group.spreads else ()
    return (*group.spreads, Spread((*above, Attribute(HOSTNAME))))
