"""Prints why a pod went to its node, or fits on none."""

from collections.abc import Iterator

from stowage.cli.render.text import safe, table
from stowage.operations.planning.reasons import BlockedView, Decision
from stowage.operations.wording import abridged, plural

_NODES_SHOWN = 5


def blocked_lines(blocked: BlockedView, verbose: bool) -> Iterator[str]:
    yield safe(f"Blocked: {plural(blocked.count, 'pod')} of group {blocked.group}: {blocked.message}")
    for each in blocked.filters:
        if each.nodes:
            yield safe(f"  {each.message}: {abridged(each.nodes, len(each.nodes) if verbose else _NODES_SHOWN)}")
        if each.nearest_miss:
            yield safe(f"    Nearest miss: {each.nearest_miss}")


def ranking_lines(decision: Decision) -> Iterator[str]:
    ranking = decision.ranking
    note = f" ({decision.note})" if decision.note else ""
    yield safe(f"{decision.feasible} of {plural(decision.nodes, 'node')} could take it{note}.")
    spreads = [f"SPREAD {spread.attribute}" for spread in ranking[0].spreads]
    terms = list(dict.fromkeys(name for candidate in ranking for name in candidate.terms))
    rows = [
        (
            candidate.node + " (chosen)" * (candidate is ranking[0]),
            *(f"{spread.value or '(unset)'} had {spread.pods}" for spread in candidate.spreads),
            f"{candidate.score:.5f}",
            *(f"{candidate.terms.get(name, 0):+.5f}" for name in terms),
        )
        for candidate in ranking
    ]
    yield from table(("NODE", *spreads, "SCORE", *terms), rows).splitlines()
