"""Which pods a new version replaces: those made from another template, and those that break a new rule."""

from collections import Counter
from collections.abc import Iterable

from stowage.cluster.node_table import NodeTable
from stowage.model.pod import Key
from stowage.model.workloads.spec import Cap, Group
from stowage.scheduler.placement.filters.eligibility import comparison_mask, passing, rule_filters
from stowage.scheduler.state.allocation import Allocation, State
from stowage.scheduler.state.group import Fleet
from stowage.scheduler.versions import History


def mark_outdated(
    table: NodeTable, history: History, group: Group, run: str, members: list[Allocation], everyone: list[Allocation]
) -> None:
    """A rule that the pod's own version already had replaces nothing: there a label changed, and the pod stays."""
    earlier = {revision.number: revision.spec.by_name.get(group.name) for revision in history.revisions}
    over_cap: dict[Cap, set[Key]] = {}
    for member in members:
        pod = member.pod
        if member.record.group != group.name:
            member.outdated = f"its group is now {group.name}"
        elif member.record.template != group.digest:
            member.outdated = "the pod template changed"
        elif member.record.run != run:
            member.outdated = "a new run has begun"
        elif member.node and (before := earlier.get(pod.version)) and before is not group:
            for rule in group.comparisons:
                if rule not in before.comparisons and not comparison_mask(table, rule)[table.row_of[pod.node]]:
                    member.outdated = f"its node does not meet {rule}"
            for cap in group.caps:
                if cap not in before.caps:
                    if cap not in over_cap:
                        over_cap[cap] = beyond_cap(cap, group.name, everyone, history.current.number)
                    if pod.key in over_cap[cap]:
                        member.outdated = f"its node does not meet {cap.text}"


def misplaced(fleet: Fleet) -> set[Key]:
    """Pods whose node no longer meets the rules. Those that an update is about to replace are not among them."""
    current = [member for seat in fleet.seats + fleet.parked if (member := seat.running) and not member.outdated]
    if not current:
        return set()
    table = fleet.context.snapshot.table
    meets = passing(table, rule_filters(table, fleet.group, fleet.context.shape(fleet.factory)))
    keys = {member.pod.key for member in current if not meets[table.row_of[member.pod.node]]}
    for cap in fleet.group.caps:
        keys |= beyond_cap(cap, fleet.group.name, current, fleet.factory.version)
    return keys


def beyond_cap(cap: Cap, group: str, members: Iterable[Allocation], version: int) -> set[Key]:
    """Pods of the given version have first claim, then the lowest slots."""
    counted = [m for m in members if m.state is State.LIVE and m.node and (cap.whole_job or m.record.group == group)]
    counted.sort(key=lambda m: (m.pod.version != version, m.record.index, m.pod.name))
    seen, beyond = Counter[str | None](), set()
    for member in counted:
        value = member.node.attribute(cap.attribute.key) if member.node else None
        seen[value] += 1
        if value is None or seen[value] > cap.limit:
            beyond.add(member.pod.key)
    return beyond
