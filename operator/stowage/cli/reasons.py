"""Why a pod went to its node, or to none, for people and as JSON."""

from collections.abc import Iterator

import orjson

from stowage.api import names
from stowage.api.names import Json
from stowage.cli.text import plural, safe, table
from stowage.scheduler.plan import Blocked

_NODES_SHOWN = 5


def blocked_json(blocked: Blocked) -> Json:
    workload = blocked.factory.workload
    return {
        "workload": workload.name,
        "namespace": workload.namespace,
        "group": blocked.group,
        "count": blocked.count,
        "message": blocked.message,
        "filters": [
            {"code": each.code, "message": str(each), "nodes": list(each.nodes), "nearestMiss": each.nearest_miss}
            for each in blocked.rejections
        ],
    }


def blocked_lines(blocked: Blocked, verbose: bool) -> Iterator[str]:
    """The filters in the order in which they ran, each with the nodes that it was the first to remove."""
    yield safe(f"Blocked: {plural(blocked.count, 'pod')} of group {blocked.group}: {blocked.message}")
    for rejection in blocked.rejections:
        if nodes := rejection.nodes:
            shown = nodes if verbose else nodes[:_NODES_SHOWN]
            more = f" and {len(nodes) - len(shown)} more" if len(shown) < len(nodes) else ""
            yield safe(f"  {rejection}: {', '.join(shown)}{more}")
        if rejection.nearest_miss:
            yield safe(f"    Nearest miss: {rejection.nearest_miss}")


def explanation_of(pod: Json) -> Json | None:
    """Whoever can edit the pod can edit its annotation, so one that cannot be shown counts as none."""
    try:
        explanation: Json = orjson.loads((pod["metadata"].get("annotations") or {})[names.EXPLANATION_ANNOTATION])
        return explanation if list(ranking_lines(explanation)) else None
    except (KeyError, TypeError, ValueError, AttributeError, IndexError):
        return None


def ranking_lines(explanation: Json) -> Iterator[str]:
    ranking = explanation["ranking"]
    note = f" ({explanation['note']})" if explanation.get("note") else ""
    yield safe(f"{explanation['feasible']} of {plural(explanation['nodes'], 'node')} could take it{note}.")
    spreads = [f"SPREAD {spread['attribute']}" for spread in ranking[0]["spreads"]]
    terms = list(dict.fromkeys(name for candidate in ranking for name in candidate["terms"]))
    rows = [
        (
            candidate["node"] + " (chosen)" * (candidate is ranking[0]),
            *(f"{spread['value'] or '(unset)'} had {spread['pods']}" for spread in candidate["spreads"]),
            f"{candidate['score']:.5f}",
            *(f"{candidate['terms'].get(name, 0):+.5f}" for name in terms),
        )
        for candidate in ranking
    ]
    yield from table(("NODE", *spreads, "SCORE", *terms), rows).splitlines()
