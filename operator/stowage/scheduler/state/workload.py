"""Reads the state of a workload from its pods: which groups and runs it has, and which pods belong to each."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from stowage.api.base import MAX_COUNT
from stowage.cluster.settled import Settled, SettledSlots
from stowage.model.pod import Pod
from stowage.model.workloads.slots import SlotId
from stowage.model.workloads.spec import Group
from stowage.scheduler.context import Context
from stowage.scheduler.placement.draft import Draft
from stowage.scheduler.placement.filters import eligibility
from stowage.scheduler.plan import Blocked, Stop
from stowage.scheduler.state.allocation import Allocation, classify
from stowage.scheduler.state.group import GroupState
from stowage.scheduler.state.group_reader import GroupReader
from stowage.scheduler.state.renames import renamed_groups
from stowage.scheduler.state.settled import unsettled_pods
from stowage.scheduler.versions import History


class Runs(NamedTuple):
    """The runs of a schedule whose pods matter now, by their IDs. Work without a schedule has one open run."""

    latest: int = 0
    open: bool = True  # Whether the latest may still start pods.
    overlapping: tuple[int, ...] = ()  # Earlier ones that have not ended.


@dataclass(frozen=True)
class WorkloadState:
    groups: list[GroupState]  # One for each group of the current version.
    earlier: list[GroupState]  # Groups of overlapping runs, and removed groups that stay until promotion.
    removed: list[Allocation]  # Pods of groups that no longer exist.
    settled: Settled | None = None  # The slots whose pods were not read, if any.

    @property
    def all_groups(self) -> list[GroupState]:
        return self.earlier + self.groups

    @property
    def allocations(self) -> list[Allocation]:
        return [allocation for group in self.all_groups for allocation in group.allocations] + self.removed

    @property
    def versions_in_use(self) -> set[int]:
        settled = (version for group in self.groups for version in group.settled.of_version)
        return {*settled, *(each.pod.version for each in self.allocations if each.alive)}

    def with_current_names(self, blocked: list[Blocked]) -> list[Blocked]:
        """Count blocked pods of a renamed group's old version under the group's new name."""
        current = {name: group.name for group in self.groups for name in group.names}
        return [item._replace(group=current.get(item.group, item.group)) for item in blocked]

    def draft(self, stops: Iterable[Stop]) -> Draft:
        """Return a draft of the cluster in which spreads count one pod for each slot, and none that is stopped."""
        context = self.groups[0].context
        draft = Draft(context.snapshot, context.workload, self.groups[0].workload_spec.priority)
        draft.outgoing.update(stop.pod.key for stop in stops)
        for group in self.all_groups:
            nodes: dict[SlotId, str] = {}
            for name in group.names:
                draft.slots[name], draft.counts[name] = nodes, group.desired
                draft.settled[name] = group.settled.on_node
            if group.zone:
                rule = eligibility.zone_filter(draft.table, group.spec.update.by, group.zone.opened)
                draft.zone_filters[group.name, group.factory.version] = [rule]
            for slot in group.slots:
                if running := slot.running:
                    nodes[slot.id] = running.pod.node
                    draft.outgoing.update(each.pod.key for each in slot.allocations if each is not running)
        return draft


def read_state(context: Context, history: History, runs: Runs, settled: Settled | None = None) -> WorkloadState:
    spec, promoted = history.current.spec, _up_to_last_promotion(history)
    continued = spec.by_name | renamed_groups(promoted.current.spec, spec)
    kept = [group for group in promoted.current.spec.groups if group.name not in continued]
    specs = {group.name: group for group in (*spec.groups, *kept)}
    allocations = _classify_all(context, history, specs, unsettled_pods(context, settled))
    # Pods of runs that have ended count as the latest run's, which clears them away.
    latest = [allocation for allocation in allocations if allocation.record.run_id not in runs.overlapping]
    groups = _read_groups(context, history, spec.groups, latest, runs.latest, runs.open, settled)
    earlier = _read_groups(context, promoted, kept, latest, 0, True)
    for run_id in runs.overlapping:
        own = [allocation for allocation in allocations if allocation.record.run_id == run_id]
        earlier += _read_groups(context, history, spec.groups, own, run_id, True)
    return WorkloadState(groups, earlier, [each for each in allocations if each.group not in specs], settled)


def _classify_all(context: Context, history: History, specs: dict[str, Group], pods: list[Pod]) -> list[Allocation]:
    spec, allocations = history.current.spec, []
    renamed = {revision.number: renamed_groups(revision.spec, spec) for revision in history.revisions}
    for pod in sorted(pods, key=lambda pod: pod.name):
        group = specs.get(pod.record.group) or renamed.get(pod.version, {}).get(pod.record.group)
        allocations.append(allocation := classify(context, spec, group or spec.groups[0], pod))
        if group:
            allocation.group = group.name
    return allocations


def _read_groups(
    context: Context,
    history: History,
    specs: Sequence[Group],
    allocations: list[Allocation],
    run_id: int,
    is_open: bool,
    settled: Settled | None = None,
) -> list[GroupState]:
    by_group: dict[str, list[Allocation]] = defaultdict(list)
    for allocation in allocations if specs else ():
        by_group[allocation.group].append(allocation)
    groups = []
    for spec in specs:
        unread = settled.groups[spec.name] if settled else SettledSlots()
        groups.append(
            GroupReader(context, history, spec, by_group[spec.name], unread, run_id).read(allocations, is_open)
        )
    if history.current.spec.per_node:
        _keep_within_limit(groups)
    return groups


def _keep_within_limit(groups: list[GroupState]) -> None:
    """Take empty slots away from the last groups until per-node work is within the limit of pods. No pod stops."""
    excess = sum(group.desired for group in groups) - MAX_COUNT
    for group in reversed(groups):
        if excess <= 0:
            return
        dropped = set([slot.id for slot in group.slots if not slot.allocations][-excess:])
        group.slots = [slot for slot in group.slots if slot.id not in dropped]
        group.over_limit, excess = len(dropped), excess - len(dropped)


def _up_to_last_promotion(history: History) -> History:
    """Cut the history after the last promoted version. Its rollout is shown as cancelled, so it replaces no pod."""
    promoted = [position for position, revision in enumerate(history.revisions) if revision.rollout.promoted]
    if history.current.rollout.promoted or not promoted:
        return history
    earlier = History(history.revisions[: promoted[-1] + 1])
    return earlier.with_rollout(replace(earlier.current.rollout, state="cancelled"))
