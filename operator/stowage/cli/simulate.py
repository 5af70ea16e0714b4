"""`stowage simulate`."""

from collections.abc import Sequence
from itertools import count, islice
from typing import Annotated

import typer

from stowage.api import names
from stowage.api.base import suggestion
from stowage.api.names import Json
from stowage.api.placement.comparisons import parse_expression
from stowage.cli import common
from stowage.cli.forecasting import Cluster, print_shifts, private_snapshot, shift_json
from stowage.cli.reasons import blocked_json, blocked_lines
from stowage.cli.survey import Survey
from stowage.cli.text import plural, print_json, say, warn
from stowage.cluster.snapshot import Snapshot
from stowage.errors import StowageError
from stowage.scheduler.placement.filters.eligibility import comparison_mask
from stowage.whatif.forecast import Forecast, Shift, after_losing

app = common.new_app()

_BLOCKED = 2
_MOST_NEW_NODES = 5000
_NAMES_SHOWN = 10
_ACTIONS = ("move", "evict", "start", "stop")


@app.command()
def simulate(
    without: Annotated[
        list[str] | None,
        typer.Option(
            "--without", metavar="EXPRESSION", help="Lose the nodes that match, as in node.labels.zone==a. Repeatable."
        ),
    ] = None,
    add_nodes: Annotated[
        int | None, typer.Option("--add-nodes", metavar="N", min=1, max=_MOST_NEW_NODES, help="Add this many nodes.")
    ] = None,
    like: Annotated[str | None, typer.Option("--like", metavar="NODE", help="The node that new ones copy.")] = None,
    cluster: Cluster = None,
    output: common.Output = common.Format.text,
    kubeconfig: common.Kubeconfig = None,
    context: common.Context = None,
    namespace: common.Namespace = None,
) -> int:
    """Show what losing or adding nodes would do in all namespaces. Exits with 2 if a pod would be left blocked."""
    if (add_nodes is None) != (like is None):
        raise StowageError("--add-nodes N and --like NODE go together")
    if not (without or add_nodes):
        raise StowageError("say what to simulate: --without EXPRESSION, or --add-nodes N --like NODE")
    survey, snapshot = private_snapshot(cluster, kubeconfig, context, namespace)
    if namespace:
        survey.warnings.append("-n does not narrow a simulation: it covers all namespaces")
    lost = {name for expression in without or () for name in _matching(snapshot, expression)}
    if down := sorted(name for name, node in snapshot.nodes.items() if not node.ready and name not in lost):
        survey.warnings.append(f"these nodes are not ready, and count as lost too: {_some(down)}")
    added = _add_nodes(survey, snapshot, add_nodes, like) if add_nodes and like is not None else []
    groups = [group for workload in snapshot.workloads.values() for group in workload.status.get("groups") or ()]
    if already := sum(group.get("blocked", 0) for group in groups):
        survey.warnings.append(f"blocked even before this change: {plural(already, 'pod')}")
    removed = sorted([*lost, *down])
    forecast = after_losing(snapshot, removed, survey.now)

    warnings = list(dict.fromkeys(survey.warnings + forecast.warnings))
    if output is common.Format.json:
        print_json({"removedNodes": removed, "addedNodes": added, **_json(forecast), "warnings": warnings})
    else:
        _print(forecast, removed, added)
        for warning in warnings:
            warn(warning)
    return _BLOCKED if forecast.blocked else 0


def _matching(snapshot: Snapshot, expression: str) -> list[str]:
    """A misspelt expression must not pass for a loss that is survived."""
    try:
        mask = comparison_mask(snapshot.table, parse_expression(expression))
    except ValueError as error:
        raise StowageError(f"--without: {error}") from None
    if not mask.any():
        raise StowageError(f"--without: no node matches {expression}")
    return [node.name for node, matches in zip(snapshot.table.nodes, mask, strict=True) if matches]


def _add_nodes(survey: Survey, snapshot: Snapshot, number: int, like: str) -> list[str]:
    """Healthy copies, each with the node's NodeLabel, its limits on volumes, and the pods of its DaemonSets."""
    if like not in snapshot.nodes:
        raise StowageError(f"--like: no node is named {like!r}{suggestion(like, snapshot.nodes)}")
    originals = {each["kind"]: each for each in survey.documents if each["metadata"]["name"] == like}
    daemons = [pod for pod in snapshot.pods.on_node(like) if pod.daemon and not pod.owner and not pod.deleting]
    added = list(islice((name for n in count(1) if (name := f"{like}-new-{n}") not in snapshot.nodes), number))
    for name in added:
        snapshot.put(_healthy_copy(originals["Node"], name))
        if limits := originals.get("CSINode"):
            snapshot.put(limits | {"metadata": {"name": name}})
        if (label := originals.get("NodeLabel")) and snapshot.node_labels[like].selector is None:
            spec = {
                key: value for key, value in (label.get("spec") or {}).items() if key not in ("availability", "drain")
            }
            snapshot.put(label | {"metadata": {"name": name}, "spec": spec})
        for pod in daemons:
            snapshot.pods.put(pod._replace(name=f"{pod.name}-{name}", node=name))
    return added


def _healthy_copy(node: Json, name: str) -> Json:
    metadata, passing = node["metadata"], ("node.kubernetes.io/", names.UNAVAILABLE_TAINT)
    labels = {**(metadata.get("labels") or {}), "kubernetes.io/hostname": name}
    taints = [taint for taint in (node.get("spec") or {}).get("taints") or () if not taint["key"].startswith(passing)]
    return node | {
        "metadata": {"name": name, "labels": labels, "annotations": metadata.get("annotations")},
        "spec": {"taints": taints},
        "status": (node.get("status") or {}) | {"addresses": [], "conditions": [{"type": "Ready", "status": "True"}]},
    }


def _by_action(forecast: Forecast) -> dict[str, list[Shift]]:
    shifts: dict[str, list[Shift]] = {action: [] for action in _ACTIONS}
    for shift in forecast.shifts:
        if forecast.cause_of(shift) == "preempted":
            shifts["evict"].append(shift)
        else:
            shifts["move" if shift.old and shift.new else "stop" if shift.old else "start"].append(shift)
    return shifts


def _json(forecast: Forecast) -> Json:
    return {
        **{action: [shift_json(shift) for shift in shifts] for action, shifts in _by_action(forecast).items()},
        "blocked": [blocked_json(blocked) for blocked in forecast.blocked],
        "unaccounted": [
            {"namespace": pod.namespace, "pod": pod.name, "node": pod.node or None} for pod in forecast.unaccounted
        ],
    }


def _print(forecast: Forecast, removed: list[str], added: list[str]) -> None:
    if removed:
        say(f"Without {plural(len(removed), 'node')}: {_some(removed)}")
    if added:
        say(f"With {plural(len(added), 'new node')}: {_some(added)}")
    say()
    by_action = _by_action(forecast)
    print_shifts([(action, shift) for action, shifts in by_action.items() for shift in shifts])
    for blocked in forecast.blocked:
        workload = blocked.factory.workload
        say(f"{workload.kind.lower()}/{workload.name} in {workload.namespace}")
        say("".join(f"  {line}\n" for line in blocked_lines(blocked, verbose=False)))
    if others := [f"{pod.namespace}/{pod.name}" for pod in forecast.unaccounted]:
        say(f"Not accounted for: {plural(len(others), 'pod')} that Stowage would not place: {_some(others)}\n")
    counts = ", ".join(f"{len(shifts)} to {action}" for action, shifts in by_action.items())
    say(f"Outcome: {counts}, {sum(blocked.count for blocked in forecast.blocked)} blocked.")


def _some(items: Sequence[str]) -> str:
    more = len(items) - _NAMES_SHOWN
    return ", ".join(items[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")
