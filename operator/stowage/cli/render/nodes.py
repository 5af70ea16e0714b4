"""Prints nodes."""

from stowage.cli.render import allocations
from stowage.cli.render.details import print_fields, print_section
from stowage.cli.render.text import say, table, warn
from stowage.operations.nodes.status import NodeDetails, NodeView
from stowage.operations.wording import plural

_FIELDS = ("status", "availability", "role", "datacenter", "node_class", "pool")
_COLUMNS = {key.removeprefix("node_"): key for key in _FIELDS}


def print_nodes(views: list[NodeView]) -> None:
    rows = [(view.id[:8], view.title, *(getattr(view, field) or "-" for field in _FIELDS)) for view in views]
    say(table(("ID", "NAME", *map(str.upper, _COLUMNS)), rows) if rows else "The cluster has no nodes.")


def print_node(view: NodeDetails) -> None:
    drain = view.drain
    fields = {
        "Name": view.title,
        "ID": view.id,
        **{column.title(): getattr(view, field) for column, field in _COLUMNS.items()},
        "Address": view.address,
        "Cordoned": "yes" if view.cordoned else None,
        "Drain": drain and f"{plural(drain['remaining'], 'pod')} left; deadline {drain['deadline'] or 'not set yet'}",
        "Taints": ", ".join(view.taints),
        "NodeLabels": ", ".join(view.node_labels),
    }
    print_fields(fields)
    print_section("Labels", (), ((f"{key}={value}",) for key, value in view.labels.items()))
    resources = ((each.name, f"{each.requested} ({each.percent}%)", each.allocatable) for each in view.resources)
    print_section("Resources", ("NAME", "REQUESTED", "ALLOCATABLE"), resources)
    rows = ((each.namespace, *allocations.row(each)) for each in view.allocations)
    print_section("Allocations", ("NAMESPACE", *allocations.HEADINGS), rows)


def print_availability(view: NodeView, active: bool) -> None:
    say(f"{view.title} is {'active' if active else 'paused, and takes no new pods'}.")
    if active:
        warn_if_cordoned(view)


def warn_if_cordoned(view: NodeView) -> None:
    if view.cordoned:
        warn(f"it is also cordoned, and takes no pods until `kubectl uncordon {view.name}`")
