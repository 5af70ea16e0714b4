"""Builds the state of one group: chooses the slots that it should have, and sorts its pods into them."""

from collections import Counter
from itertools import count as naturals
from itertools import filterfalse

import numpy as np

from stowage.cluster.settled import SettledSlots
from stowage.model.workloads.manifests import PodFactory
from stowage.model.workloads.revision import StepState
from stowage.model.workloads.slots import SlotId
from stowage.model.workloads.spec import Group, Spec
from stowage.scheduler.context import Context
from stowage.scheduler.placement.filters import eligibility
from stowage.scheduler.placement.scale_down import Replica, choose_to_remove
from stowage.scheduler.state.allocation import Allocation, State
from stowage.scheduler.state.group import GroupState, run_of
from stowage.scheduler.state.outdated import mark_outdated
from stowage.scheduler.state.renames import renamed_groups
from stowage.scheduler.state.results import count_results
from stowage.scheduler.state.slot import Slot, assign_roles
from stowage.scheduler.state.zone import read_zone
from stowage.scheduler.versions import History


class GroupReader:
    """Builds the state of one group from its own pods."""

    def __init__(
        self, context: Context, history: History, spec: Group, own: list[Allocation], settled: SettledSlots, run_id: int
    ) -> None:
        self._context, self._history, self._spec, self._own, self._run_id = context, history, spec, own, run_id
        self._factory = context.factory(history.current.spec, spec, history.current.number)
        self._promoted = history.current.rollout.promotes(spec.name)
        self._settled = settled
        self._slots: dict[SlotId, Slot] = {}

    def read(self, everyone: list[Allocation], is_open: bool) -> GroupState:
        """Return the group's state. `everyone` includes the pods of other groups, which a job's caps count too."""
        context, run = self._context, run_of(self._factory, self._run_id)
        mark_outdated(context.snapshot.table, self._history, self._spec, run, self._own, everyone)
        by_slot: dict[SlotId, list[Allocation]] = {}
        for allocation in self._own:
            by_slot.setdefault(allocation.record.slot, []).append(allocation)
        self._slots = {key: assign_roles(key, allocations, self._is_canary) for key, allocations in by_slot.items()}

        rollout = self._history.current.rollout
        group = GroupState(
            context, rollout, self._factory, self._fill_factory(), self._own, self._run_id, self._settled
        )
        wanted, ineligible = self._slot_ids(group) if is_open and not context.stopped else ([], [])
        if group.workload_spec.to_completion:
            results = group.results = count_results(context, self._spec, run, self._slots)
            done = results.completed | results.failed
            counted = {group.stored_id(key) for key in wanted + ineligible} if is_open else done
            group.completed, group.failed = len(results.completed & counted), len(results.failed & counted)
            wanted, ineligible = (
                [key for key in ids if group.stored_id(key) not in done] for ids in (wanted, ineligible)
            )
        group.slots = [self._slots.pop(key) if key in self._slots else Slot(key) for key in wanted]
        group.ineligible = [self._slots.pop(key) for key in ineligible]
        group.unwanted = list(self._slots.values())
        group.zone = read_zone(group)
        return group

    def _is_canary(self, allocation: Allocation) -> bool:
        if not allocation.pod.canary:
            return False
        if not allocation.outdated:
            return not self._promoted
        return not any(r.number == allocation.pod.version and r.rollout.promoted for r in self._history.revisions)

    def _fill_factory(self) -> PodFactory:
        """Choose the version for empty slots. It is the last stable one before promotion, by zones, or on failure."""
        rollout = self._history.current.rollout
        if self._promoted and not (rollout.abandoned or rollout.open_zones(self._spec.update.by)):
            return self._factory
        running = {each.pod.version for each in self._own if each.alive and not each.pod.canary}
        running.update(self._settled.of_version)
        specs = {revision.number: self._spec_in(revision.spec) for revision in self._history.revisions[:-1]}
        earlier = [r for r in reversed(self._history.revisions[:-1]) if specs[r.number]]
        choices = [r for r in earlier if r.rollout.stable] + [r for r in earlier if r.number in running]
        choices += [] if self._promoted else [r for r in earlier if r.rollout.promoted]
        if not choices or not (spec := specs[choices[0].number]):
            return self._factory
        return self._context.factory(choices[0].spec, spec, choices[0].number)

    def _spec_in(self, earlier: Spec) -> Group | None:
        """Return the group as an earlier version had it, which may be under another name."""
        renamed = renamed_groups(earlier, self._history.current.spec).items()
        return earlier.by_name.get(next((old for old, new in renamed if new is self._spec), self._spec.name))

    def _slot_ids(self, group: GroupState) -> tuple[list[SlotId], list[SlotId]]:
        """Return the slots to keep filled that are not settled, and the ineligible ones."""
        if group.workload_spec.per_node:
            return self._node_slots(group)
        count = self._history.current.settings.counts.get(group.name, 0)
        if group.workload_spec.to_completion or group.slots_hold_data:
            return list(range(count)), []
        return self._index_slots(count - len(self._settled)), []

    def _index_slots(self, count: int) -> list[SlotId]:
        """Choose `count` indexes. Scaling down may leave gaps in them, and scaling up fills the lowest first."""
        slots = {index: self._slots[index] for index in sorted(key for key in self._slots if isinstance(key, int))}
        running = {index: allocation for index, slot in slots.items() if (allocation := slot.running)}
        if len(running) > count:
            replicas = [Replica(index, a.pod.node, _removal_rank(slots[index], a)) for index, a in running.items()]
            table = self._context.snapshot.table
            removed = set(choose_to_remove(table, self._spec, replicas, count) if count else running)
            return [index for index in running if index not in removed]
        chosen = dict.fromkeys(running)
        vacant = sorted((index for index in slots if index not in running), key=lambda index: _keep_first(slots[index]))
        for candidates in (
            vacant,
            filterfalse(self._settled.pods.__contains__, naturals()) if len(running) < count else (),
        ):
            for index in candidates:
                if len(chosen) == count:
                    break
                chosen[index] = None
        return [*sorted(chosen)]

    def _node_slots(self, group: GroupState) -> tuple[list[SlotId], list[SlotId]]:
        occupied = {key for key, slot in self._slots.items() if slot.running and isinstance(key, str)}
        is_adopted = self._promoted and not group.rollout.abandoned
        nodes = self._eligible_nodes(group.factory if is_adopted else group.empty_slot_factory, occupied)
        if not self._promoted and group.rollout.active:
            new = self._eligible_nodes(group.factory, occupied)
            group.only_old.update({*nodes} - {*new})
            group.only_canary.update(n for n in occupied.difference(nodes, new) if _has_only_canary(self._slots[n]))
            nodes += map(str, group.only_canary)
            step = group.rollout.steps.get(group.name, StepState()).number
            lacking = max(0, self._spec.update.canaries_at(step, len(new)) - len(nodes) + len(group.only_old))
            added = sorted({*new} - {*nodes}, key=lambda node: (node not in occupied, node))[:lacking]
            group.only_new.update(added)
            nodes += added
        return [*sorted(nodes)], [*sorted(occupied.difference(nodes))]

    def _eligible_nodes(self, factory: PodFactory, occupied: set[str]) -> list[str]:
        """Return the nodes that should run the pod. Where a cap allows only some, those that have a pod come first."""
        table, caps = self._context.snapshot.table, factory.group.caps
        filters = eligibility.node_filters(table, factory.group, self._context.shape(factory))
        rows = np.flatnonzero(eligibility.passing(table, filters)).tolist()
        nodes = [node for row in rows if (node := table.nodes[row]).name not in self._settled.pods]
        used, chosen = Counter[object](), []
        for node in sorted(nodes, key=lambda node: node.name not in occupied):
            values = [(cap, node.attribute(cap.attribute.key)) for cap in caps]
            if all(used[cap, value] < cap.limit for cap, value in values):
                chosen.append(node.name)
                used.update(values)
        return chosen


def _has_only_canary(slot: Slot) -> bool:
    return bool(not slot.current and slot.canary and slot.canary.node and slot.canary.node.ready)


def _removal_rank(slot: Slot, running: Allocation) -> int:
    """Rank a pod for scaling down. Each condition outweighs all those after it, and the highest rank leaves first."""
    return 8 * (not slot.canary) + 4 * running.draining + 2 * (not running.pod.ready) + bool(running.outdated)


def _keep_first(slot: Slot) -> tuple[bool, ...]:
    """Sort slots with a lost pod or a reschedule delay first. Otherwise a new index would get round the wait."""
    failed = slot.allocations[-1].state in (State.FAILED, State.DISRUPTED)
    return not slot.in_state(State.LOST), not (slot.current or slot.canary), not failed
