"""Prints allocations."""

from functools import partial

from stowage.api import names
from stowage.cli.render.details import age, print_events, print_fields, print_list, print_section, when, yes_or_no
from stowage.cli.render.text import say
from stowage.operations.allocations.status import AllocationDetails, AllocationView
from stowage.operations.wording import node_title

HEADINGS = ("ID", "WORKLOAD", "GROUP", "VERSION", "NODE", "DESIRED", "STATUS", "READY", "RESTARTS", "AGE")


def row(view: AllocationView) -> tuple[object, ...]:
    place = view.id, view.owner, view.group, _version(view), _node(view) or "-"
    return *place, view.desired, view.status, yes_or_no(view.ready), view.restarts, age(view.created)


def print_allocation(view: AllocationDetails) -> None:
    fields = {
        "ID": view.id,
        "Namespace": view.namespace,
        "Workload": view.owner,
        "Group": view.group,
        "Index": None if view.pod.record.node else view.index,
        "Version": _version(view),
        "Node": _node(view),
        **{key.title(): getattr(view, key) for key in ("address", "desired", "status", "reason")},
        "Ready": yes_or_no(view.ready),
        "Requests": ", ".join(f"{name} {amount}" for name, amount in view.requests.items()),
        "Replaces": view.replaces,
        "Earlier failures": view.failures_in_a_row or None,
        "Created": when(view.created),
    }
    print_fields(fields)
    rows = ((task.name, task.image, task.state, yes_or_no(task.ready), task.restarts, task.note) for task in view.tasks)
    print_section("Tasks", ("NAME", "IMAGE", "STATE", "READY", "RESTARTS", "NOTE"), rows)
    print_events(view.events)
    if names.EXPLANATION_ANNOTATION in view.document["metadata"].get("annotations", {}):
        say(f"\n`stowage explain {view.owner}` says why it is there.")


def _version(view: AllocationView) -> str:
    return f"{view.version}{' (canary)' * view.canary}"


def _node(view: AllocationView) -> str:
    return node_title(view.node or "", view.simulated)


print_allocations = partial(print_list, HEADINGS, row, "allocations")
