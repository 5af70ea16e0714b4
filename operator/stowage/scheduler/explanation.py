"""Why a pod went where it did, or nowhere. Status, events and commands are all made from these records."""

from collections.abc import Sequence
from typing import NamedTuple

from stowage.api.names import Json

NODES = "\0"  # No rule or label can hold this character.
NO_SUITABLE_NODE = "no suitable node"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


class Candidate(NamedTuple):
    node: str
    score: float
    terms: Sequence[tuple[str, float]]
    spreads: tuple[tuple[str | None, int], ...]  # Per spread: the node's value, and the pods that it already had.


class Explanation(NamedTuple):
    nodes: int
    feasible: int
    spreads: tuple[str, ...]  # Their attributes, in the order in which they rank.
    ranking: Sequence[Candidate]  # The chosen node, then the runners-up.
    note: str = ""

    def to_json(self) -> Json:
        ranking = [
            {
                "node": candidate.node,
                "score": round(candidate.score, 5),
                "terms": {name: round(value, 5) + 0.0 for name, value in candidate.terms},
                "spreads": [
                    {"attribute": attribute, "value": value, "pods": pods}
                    for attribute, (value, pods) in zip(self.spreads, candidate.spreads, strict=True)
                ],
            }
            for candidate in self.ranking
        ]
        note = {"note": self.note} if self.note else {}
        return {"nodes": self.nodes, "feasible": self.feasible, "ranking": ranking, **note}


class Rejection(NamedTuple):
    """One filter, with the nodes that it was the first to reject."""

    code: str
    text: str  # With NODES where their number goes.
    nodes: tuple[str, ...]
    nearest_miss: str = ""

    def __str__(self) -> str:
        return self.text.replace(NODES, counted(len(self.nodes), "node"))


def no_suitable_node(rejections: Sequence[Rejection]) -> str:
    """Return the message for a pod that fits nowhere. It names first the nodes that passed the most filters."""
    reasons = [str(rejection) for rejection in reversed(rejections)] or ["the cluster has no nodes"]
    more = [counted(len(reasons) - 8, "more reason")] if len(reasons) > 8 else []
    return f"{NO_SUITABLE_NODE} ({'; '.join([reason[:200] for reason in reasons[:8]] + more)})"
