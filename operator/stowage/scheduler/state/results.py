"""Counts the results of work that runs to completion. They are kept in the status, so that they outlive the pods."""

from collections.abc import Mapping

from stowage.model.record import Record
from stowage.model.workloads.slots import SlotId, node_token
from stowage.model.workloads.spec import Group
from stowage.model.workloads.workload import Results
from stowage.scheduler.context import Context
from stowage.scheduler.state.allocation import State
from stowage.scheduler.state.retries import retry_after
from stowage.scheduler.state.slot import Slot


def count_results(context: Context, group: Group, run: str, slots: Mapping[SlotId, Slot]) -> Results:
    nodes, stored = context.snapshot.nodes, context.workload.results(group.name, run)
    completed, failed = set(stored.completed), set(stored.failed)
    for key, slot in slots.items():
        allocations = [allocation for allocation in slot.allocations if allocation.record.run == run]
        if not allocations or (isinstance(key, str) and key not in nodes):
            continue
        token = key if isinstance(key, int) else node_token(nodes[key].uid)
        # A released pod's result was recorded then, perhaps for an earlier node of the same name.
        counts = [allocation for allocation in allocations if isinstance(key, int) or allocation.pod.has_finalizer]
        if any(allocation.state is State.SUCCEEDED for allocation in counts):
            completed.add(token)
        elif allocations[-1] in counts and retry_after(allocations[-1], group.reschedule, Record()).exhausted:
            failed.add(token)
    if any(isinstance(slot, str) for slot in completed | failed):
        table = context.snapshot.table
        present = table.cached("node tokens", lambda: {node_token(node.uid) for node in table.nodes})
        completed, failed = completed & present, failed & present
    return Results(run, frozenset(completed), frozenset(failed - completed))
