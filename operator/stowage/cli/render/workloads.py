"""Prints the list of workloads, and one workload's status."""

from collections.abc import Sequence

from stowage.cli.render import allocations
from stowage.cli.render.details import age, print_events, print_fields, print_list, print_section, when
from stowage.cli.render.rollouts import print_groups
from stowage.cli.render.text import say
from stowage.operations.allocations.status import AllocationView
from stowage.operations.workloads.attention import urgency
from stowage.operations.workloads.progress import State
from stowage.operations.workloads.status import WorkloadDetails, WorkloadSummary

_HEADINGS = ("NAME", "TYPE", "PRIORITY", "VERSION", "READY", "STATUS", "AGE", "MESSAGE")
_COUNTS = ("desired", "placed", "ready", "updated", "blocked", "misplaced", "completed", "failed")
_RUN_FIELDS = ("id", "time", "state", "completed", "failed")
_ALLOCATIONS_SHOWN = 50
_EVALUATIONS_SHOWN = 3
_REASONS_SHOWN = 5


def print_workload(view: WorkloadDetails) -> None:
    schedule, status = view.schedule or {}, ": ".join(filter(None, (view.status, view.message)))
    fields = {key.title(): getattr(view, key) for key in ("name", "kind", "namespace", "type", "priority", "version")}
    attention = view.attention and f"{view.attention.reason}: {view.attention.message}"
    fields |= {"Status": status, "Attention": attention, "Next run": schedule.get("next"), "Parent": view.parent}
    if (parameters := view.parameterized) is not None:
        fields["Payload"] = parameters.get("payload", "optional")
        fields |= {f"{kind} meta": ", ".join(parameters.get(f"meta{kind}", ())) for kind in ("Required", "Optional")}
    print_fields({**fields, "Created": when(view.created)})
    dispatched = ((each.id, each.name, each.status, age(each.created)) for each in view.dispatched)
    print_section("Dispatched jobs", ("ID", "NAME", "STATUS", "AGE"), dispatched)
    print_section("Warnings", (), ((warning,) for warning in view.warnings))
    counts = [key for key in _COUNTS if any(key in group for group in view.groups)]
    groups = ((group["name"], *(group.get(key, 0) for key in counts)) for group in view.groups)
    print_section("Groups", ("NAME", *(key.upper() for key in counts)), groups)
    runs = ([run.get(key) for key in _RUN_FIELDS] for run in schedule.get("runs") or ())
    print_section("Runs", [key.upper() for key in _RUN_FIELDS], runs)
    conditions = ((each["type"], each["status"], each["reason"], each["message"]) for each in view.conditions)
    print_section("Conditions", ("TYPE", "STATUS", "REASON", "MESSAGE"), conditions)
    if (deployment := view.deployment) and deployment.state != "successful":
        print_groups(f"Deployment {deployment.id} is {deployment.state}: {deployment.message}", deployment)
    _print_allocations(view.allocations, _reference(view))
    latest = view.evaluations[-_EVALUATIONS_SHOWN:]
    rows = ((each.id, each.trigger, each.state, age(each.time), each.message) for each in latest)
    print_section("Latest evaluations", ("ID", "TRIGGER", "STATE", "AGE", "MESSAGE"), rows)
    print_events(view.events)


def _print_allocations(pods: list[AllocationView], reference: str) -> None:
    """Print the allocations. If the list has to be cut, the unhealthy ones come first."""
    if len(pods) > _ALLOCATIONS_SHOWN:
        pods = sorted(pods, key=lambda each: each.status == "complete" or (each.status == "running" and each.pod.ready))
    rows = [allocations.HEADINGS, *map(allocations.row, pods[:_ALLOCATIONS_SHOWN])]
    headings, *cells = [(row[0], *row[2:]) for row in rows]  # Without the workload's name.
    print_section("Allocations", [str(heading) for heading in headings], cells)
    if (more := len(pods) - _ALLOCATIONS_SHOWN) > 0:
        say(f"  and {more} more: stowage alloc list {reference}")
    troubled = (each for each in pods if each.reason and each.pod.node and each.status != "complete")
    newest = sorted(troubled, key=lambda each: -each.pod.created)[:_REASONS_SHOWN]
    print_section("Latest problems", ("ID", "REASON"), ((each.pod.name, each.reason) for each in newest))


def _row(view: WorkloadSummary) -> tuple[object, ...]:
    spec = _reference(view), view.type, view.priority, view.version or "-"
    message = "" if view.status is State.READY else view.message
    return *spec, f"{view.ready}/{view.desired}", view.status, age(view.created), message


def print_workloads(views: Sequence[WorkloadSummary], namespace: str) -> None:
    """Print the list, and below it what needs attention, the most urgent first."""
    print_list(_HEADINGS, _row, "Services or Jobs", views, namespace)
    rows = (
        (found.level, f"{view.namespace}/" * (not namespace) + _reference(view), found.reason, found.message)
        for view in sorted(views, key=lambda view: urgency(view.attention))
        if (found := view.attention)
    )
    print_section("Needs attention", ("LEVEL", "NAME", "REASON", "MESSAGE"), rows)


def _reference(view: WorkloadSummary) -> str:
    return f"{view.kind.lower()}/{view.name}"
