"""From a workload's pods to its fleets: which slots each group should have, and who is in them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count as naturals
from typing import NamedTuple

import numpy as np

from stowage.api.base import MAX_COUNT
from stowage.model.workloads.manifests import PodFactory
from stowage.model.workloads.slots import SlotId
from stowage.model.workloads.spec import Group, Spec
from stowage.scheduler.context import Context
from stowage.scheduler.placement.filters import eligibility
from stowage.scheduler.placement.scale_down import Seated, choose_leavers
from stowage.scheduler.state.allocation import Allocation, State, classify
from stowage.scheduler.state.group import Fleet, run_of
from stowage.scheduler.state.outdated import mark_outdated
from stowage.scheduler.state.renames import renamed_groups
from stowage.scheduler.state.results import tally_results
from stowage.scheduler.state.slot import Slot, seat_members
from stowage.scheduler.versions import History


class Ticks(NamedTuple):
    """The runs to survey. Work without a schedule has one, which is always open."""

    latest: int = 0
    open: bool = True  # Whether the latest may still start pods.
    overlapping: tuple[int, ...] = ()  # Earlier ones that have not ended.


@dataclass
class Survey:
    fleets: list[Fleet]  # One for each group of the current version.
    others: list[Fleet]  # Of overlapping runs, and of removed groups that stay until the version is promoted.
    strays: list[Allocation]  # Of groups that are no more.

    @property
    def all_fleets(self) -> list[Fleet]:
        return self.others + self.fleets


def survey(context: Context, history: History, ticks: Ticks) -> Survey:
    spec, earlier = history.current.spec, _before_promotion(history)
    continued = spec.by_name | renamed_groups(earlier.current.spec, spec)
    kept = [group for group in earlier.current.spec.groups if group.name not in continued]
    groups = {group.name: group for group in (*spec.groups, *kept)}
    members = _classify_all(context, history, groups)
    # Pods of runs that have ended are the latest run's to clear away.
    latest = [member for member in members if member.record.tick not in ticks.overlapping]
    fleets = _fleets(context, history, spec.groups, latest, ticks.latest, ticks.open)
    others = _fleets(context, earlier, kept, latest, 0, True)
    for tick in ticks.overlapping:
        own = [member for member in members if member.record.tick == tick]
        others += _fleets(context, history, spec.groups, own, tick, True)
    return Survey(fleets, others, [member for member in members if member.group not in groups])


def _classify_all(context: Context, history: History, groups: dict[str, Group]) -> list[Allocation]:
    spec, members = history.current.spec, []
    renamed = {revision.number: renamed_groups(revision.spec, spec) for revision in history.revisions}
    for pod in sorted(context.snapshot.pods_of(context.workload), key=lambda pod: pod.name):
        group = groups.get(pod.record.group)
        if group is None and pod.holds_room:
            group = renamed.get(pod.version, {}).get(pod.record.group)
        members.append(member := classify(context, spec, group or spec.groups[0], pod))
        if group:
            member.group = group.name
    return members


def _fleets(
    context: Context, history: History, groups: Sequence[Group], members: list[Allocation], tick: int, is_open: bool
) -> list[Fleet]:
    by_group: dict[str, list[Allocation]] = defaultdict(list)
    for member in members if groups else ():
        by_group[member.group].append(member)
    fleets = [_Surveyor(context, history, g, by_group[g.name], members, tick).fleet(is_open) for g in groups]
    if history.current.spec.per_node:
        _keep_within_limit(fleets)
    return fleets


def _keep_within_limit(fleets: list[Fleet]) -> None:
    """Take empty slots away from the last groups until per-node work has no more than any other may. No pod stops."""
    excess = sum(fleet.desired for fleet in fleets) - MAX_COUNT
    for fleet in reversed(fleets):
        if excess <= 0:
            return
        dropped = set([seat.slot for seat in fleet.seats if not seat.members][-excess:])
        fleet.seats = [seat for seat in fleet.seats if seat.slot not in dropped]
        fleet.over_limit, excess = len(dropped), excess - len(dropped)


def _before_promotion(history: History) -> History:
    """Up to the last version that was promoted, with its rollout at a standstill."""
    promoted = [position for position, revision in enumerate(history.revisions) if revision.rollout.promoted]
    if history.current.rollout.promoted or not promoted:
        return history
    earlier = History(history.revisions[: promoted[-1] + 1])
    return earlier.with_rollout(replace(earlier.current.rollout, state="cancelled"))


class _Surveyor:
    def __init__(
        self,
        context: Context,
        history: History,
        group: Group,
        members: list[Allocation],
        everyone: list[Allocation],
        tick: int,
    ) -> None:
        self._context, self._history, self._group, self._tick = context, history, group, tick
        current = history.current
        self._recipe = PodFactory(context.workload, current.spec, group, current.number)
        self._promoted = current.rollout.promotes(group.name)
        mark_outdated(context.snapshot.table, history, group, run_of(self._recipe, tick), members, everyone)
        self._members = members
        by_slot: dict[SlotId, list[Allocation]] = {}
        for member in self._members:
            by_slot.setdefault(member.record.slot, []).append(member)
        self._seats = {slot: seat_members(slot, members, self._is_canary) for slot, members in by_slot.items()}

    def fleet(self, is_open: bool) -> Fleet:
        rollout = self._history.current.rollout
        fleet = Fleet(self._context, rollout, self._recipe, self._refill(), self._members, self._tick)
        slots, parked = self._slots(fleet) if is_open and not self._context.stopped else ([], [])
        if fleet.spec.to_completion:
            results = fleet.results = tally_results(self._context, self._group, fleet.run, self._seats)
            done = results.completed | results.failed
            counted = {fleet.token(slot) for slot in slots + parked} if is_open else done
            fleet.completed, fleet.failed = len(results.completed & counted), len(results.failed & counted)
            slots, parked = ([slot for slot in some if fleet.token(slot) not in done] for some in (slots, parked))
        fleet.seats = [self._seats.pop(slot) if slot in self._seats else Slot(slot) for slot in slots]
        fleet.parked = [self._seats.pop(slot) for slot in parked]
        fleet.unwanted = list(self._seats.values())
        return fleet

    def _is_canary(self, member: Allocation) -> bool:
        if not member.pod.canary:
            return False
        if not member.outdated:
            return not self._promoted
        return not any(r.number == member.pod.version and r.rollout.promoted for r in self._history.revisions)

    def _refill(self) -> PodFactory:
        if self._promoted and not self._history.current.rollout.abandoned:
            return self._recipe
        running = {m.pod.version for m in self._members if m.alive and not m.pod.canary}
        forms = {revision.number: self._form_in(revision.spec) for revision in self._history.revisions[:-1]}
        earlier = [r for r in reversed(self._history.revisions[:-1]) if forms[r.number]]
        choices = [r for r in earlier if r.rollout.stable] + [r for r in earlier if r.number in running]
        choices += [] if self._promoted else [r for r in earlier if r.rollout.promoted]
        if not choices or not (group := forms[choices[0].number]):
            return self._recipe
        return PodFactory(self._context.workload, choices[0].spec, group, choices[0].number)

    def _form_in(self, earlier: Spec) -> Group | None:
        """Return the group as an earlier version had it, under today's name."""
        name = self._group.name
        for old, new in renamed_groups(earlier, self._history.current.spec).items():
            if new.name == name:
                return replace(earlier.by_name[old], name=name)
        return earlier.by_name.get(name)

    def _slots(self, fleet: Fleet) -> tuple[list[SlotId], list[SlotId]]:
        """Those to keep filled, and those that are parked."""
        if fleet.spec.per_node:
            return self._node_slots(fleet)
        count = self._history.current.settings.counts.get(self._group.name, 0)
        if fleet.spec.to_completion or fleet.slots_hold_data:
            return list(range(count)), []
        return self._index_slots(count), []

    def _index_slots(self, count: int) -> list[SlotId]:
        """Scaling down may leave gaps in the indexes. Scaling up fills the lowest first."""
        seats = {slot: self._seats[slot] for slot in sorted(slot for slot in self._seats if isinstance(slot, int))}
        running = {slot: member for slot, seat in seats.items() if (member := seat.running)}
        if len(running) > count:
            seated = [Seated(slot, m.pod.node, _expendable(seats[slot], m)) for slot, m in running.items()]
            leavers = set(
                choose_leavers(self._context.snapshot.table, self._group, seated, count) if count else running
            )
            return [slot for slot in running if slot not in leavers]
        slots = dict.fromkeys(running)
        vacant = sorted((slot for slot in seats if slot not in running), key=lambda slot: _claim_to_stay(seats[slot]))
        for candidates in (vacant, naturals()):
            for slot in candidates:
                if len(slots) == count:
                    break
                slots[slot] = None
        return [*sorted(slots)]

    def _node_slots(self, fleet: Fleet) -> tuple[list[SlotId], list[SlotId]]:
        occupied = {slot for slot, seat in self._seats.items() if seat.running and isinstance(slot, str)}
        slots = self._open_nodes(fleet.refill, occupied)
        if not self._promoted and fleet.rollout.active:
            new = self._open_nodes(fleet.factory, occupied)
            fleet.only_old.update({*slots} - {*new})
            fleet.closed.update(node for node in occupied.difference(slots, new) if _has_only_canary(self._seats[node]))
            slots += map(str, fleet.closed)
            lacking = max(0, self._group.update.canary - len(slots) + len(fleet.only_old))
            added = sorted({*new} - {*slots}, key=lambda node: (node not in occupied, node))[:lacking]
            fleet.only_new.update(added)
            slots += added
        return [*sorted(slots)], [*sorted(occupied.difference(slots))]

    def _open_nodes(self, factory: PodFactory, occupied: set[str]) -> list[str]:
        """Where a cap allows only some, the nodes that have a pod keep it."""
        table, caps = self._context.snapshot.table, factory.group.caps
        filters = eligibility.node_filters(table, factory.group, self._context.shape(factory))
        nodes = [table.nodes[row] for row in np.flatnonzero(eligibility.passing(table, filters)).tolist()]
        used, chosen = Counter[object](), []
        for node in sorted(nodes, key=lambda node: node.name not in occupied):
            values = [(cap, node.attribute(cap.attribute.key)) for cap in caps]
            if all(used[cap, value] < cap.limit for cap, value in values):
                chosen.append(node.name)
                used.update(values)
        return chosen


def _has_only_canary(seat: Slot) -> bool:
    return bool(not seat.holder and seat.canary and seat.canary.node and seat.canary.node.ready)


def _expendable(seat: Slot, member: Allocation) -> int:
    return 8 * (not seat.canary) + 4 * member.draining + 2 * (not member.pod.ready) + bool(member.outdated)


def _claim_to_stay(seat: Slot) -> tuple[bool, ...]:
    """A slot that is held back, by a lost pod or a reschedule delay, must not be escaped by taking another index."""
    failed = seat.members[-1].state in (State.FAILED, State.DISRUPTED)
    return not seat.in_state(State.LOST), not (seat.holder or seat.canary), not failed
