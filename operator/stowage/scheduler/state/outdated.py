"""Finds the pods that a new version replaces: those made from another template, and those that break a new rule."""

from collections import Counter
from collections.abc import Iterable

from stowage.cluster.node_table import NodeTable
from stowage.model.pod import Key
from stowage.model.workloads.spec import Cap, Group
from stowage.scheduler.placement.filters.eligibility import comparison_mask, passing, rule_filters
from stowage.scheduler.state.allocation import Allocation, State
from stowage.scheduler.state.group import GroupState
from stowage.scheduler.versions import History


def mark_outdated(
    table: NodeTable,
    history: History,
    group: Group,
    run: str,
    allocations: list[Allocation],
    everyone: list[Allocation],
) -> None:
    """Set `outdated` on the pods to replace. A pod that breaks a rule of its own version stays: a label has changed."""
    earlier = {revision.number: revision.spec.by_name.get(group.name) for revision in history.revisions}
    over_cap: dict[Cap, set[Key]] = {}
    for allocation in allocations:
        pod = allocation.pod
        if allocation.record.group != group.name:
            allocation.outdated = f"its group is now {group.name}"
        elif allocation.record.template != group.digest:
            allocation.outdated = "the pod template changed"
        elif allocation.record.run != run:
            allocation.outdated = "a new run has begun"
        elif allocation.node and (before := earlier.get(pod.version)) and before is not group:
            for rule in group.comparisons:
                if rule not in before.comparisons and not comparison_mask(table, rule)[table.row_of[pod.node]]:
                    allocation.outdated = f"its node does not meet {rule}"
            for cap in group.caps:
                if cap not in before.caps:
                    if cap not in over_cap:
                        over_cap[cap] = beyond_cap(cap, group.name, everyone, history.current.number)
                    if pod.key in over_cap[cap]:
                        allocation.outdated = f"its node does not meet {cap.text}"


def misplaced(group: GroupState) -> set[Key]:
    """Return the pods whose node no longer meets the rules, except those that an update is about to replace."""
    current = [
        allocation
        for slot in group.slots + group.ineligible
        if (allocation := slot.running) and not allocation.outdated
    ]
    if not current:
        return set()
    table = group.context.snapshot.table
    meets = passing(table, rule_filters(table, group.spec, group.context.shape(group.factory)))
    keys = {allocation.pod.key for allocation in current if not meets[table.row_of[allocation.pod.node]]}
    for cap in group.spec.caps:
        keys |= beyond_cap(cap, group.name, current, group.factory.version)
    return keys


def beyond_cap(cap: Cap, group: str, allocations: Iterable[Allocation], version: int) -> set[Key]:
    """Return the pods that exceed a cap. Pods of the given version stay first, then those with the lowest indexes."""
    counted = [
        a for a in allocations if a.state is State.LIVE and a.node and (cap.whole_job or a.record.group == group)
    ]
    counted.sort(key=lambda a: (a.pod.version != version, a.record.index, a.pod.name))
    seen, beyond = Counter[str | None](), set()
    for allocation in counted:
        value = allocation.node.attribute(cap.attribute.key) if allocation.node else None
        seen[value] += 1
        if value is None or seen[value] > cap.limit:
            beyond.add(allocation.pod.key)
    return beyond
