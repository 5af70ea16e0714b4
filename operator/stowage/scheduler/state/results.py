"""The results of work that runs to completion. They are kept in the status, so that they outlive the pods."""

from collections.abc import Mapping

from stowage.model.record import Record
from stowage.model.workloads.slots import SlotId, node_token
from stowage.model.workloads.spec import Group
from stowage.model.workloads.workload import Results
from stowage.scheduler.context import Context
from stowage.scheduler.state.allocation import State
from stowage.scheduler.state.retries import retry_after
from stowage.scheduler.state.slot import Slot


def tally_results(context: Context, group: Group, run: str, seats: Mapping[SlotId, Slot]) -> Results:
    nodes, stored = context.snapshot.nodes, context.workload.results(group.name, run)
    completed, failed = set(stored.completed), set(stored.failed)
    for slot, seat in seats.items():
        members = [member for member in seat.members if member.record.run == run]
        if not members or (isinstance(slot, str) and slot not in nodes):
            continue
        token = slot if isinstance(slot, int) else node_token(nodes[slot].uid)
        # A released pod's result was recorded then, perhaps for an earlier node of the same name.
        counts = [member for member in members if isinstance(slot, int) or member.pod.has_finalizer]
        if any(member.state is State.SUCCEEDED for member in counts):
            completed.add(token)
        elif members[-1] in counts and retry_after(members[-1], group.reschedule, Record()).spent:
            failed.add(token)
    if any(isinstance(slot, str) for slot in completed | failed):
        table = context.snapshot.table
        present = table.remember("node tokens", lambda: {node_token(node.uid) for node in table.nodes})
        completed, failed = completed & present, failed & present
    return Results(run, frozenset(completed), frozenset(failed - completed))
