"""Lists the workloads with those that need attention first, and searches workloads, nodes and pods."""

import heapq
from collections import Counter
from collections.abc import Iterator

from stowage.api.names import Json
from stowage.model.workloads.revision import ACTIVE_STATES
from stowage.operations.overview.cluster import Overview
from stowage.operations.workloads.attention import LEVELS, urgency

_RESULTS_SHOWN = 10
_TYPES = ("workload", "node", "pod")


def list_workloads(overview: Overview, query: str, offset: int, limit: int) -> Json:
    words, found = query.lower().split(), []
    for identifier in overview.documents:
        summary = overview.summary(identifier)
        text = f"{identifier} {summary.type} {summary.status} {summary.attention.reason if summary.attention else ''}"
        if has_words(text, words):
            found.append((urgency(summary.attention), not _active_rollout(overview, identifier), identifier))
    page = sorted(found)[offset : offset + limit]
    return {"total": len(found), "offset": offset, "workloads": [summary_of(overview, each[-1]) for each in page]}


def summary_of(overview: Overview, identifier: str) -> Json:
    rollout = _active_rollout(overview, identifier)
    return {"id": identifier, **overview.summary(identifier).model_dump(), "rollout": rollout}


def count_attention(overview: Overview) -> dict[str, int]:
    counts = Counter(found.level for each in overview.documents if (found := overview.summary(each).attention))
    return {level: counts[level] for level in LEVELS}


def has_words(text: str, words: list[str]) -> bool:
    text = text.lower()
    return all(word in text for word in words)


def search(overview: Overview, query: str) -> Json:
    """Return the best matches: whole names, then starts of names, then the rest."""
    words = query.lower().split()

    def rank(match: tuple[str, str, str]) -> tuple[object, ...]:
        kind, identifier, name = match
        return name not in words, not name.startswith(tuple(words)), _TYPES.index(kind), len(name), identifier

    found = [each for each in _searched(overview) if has_words(each[1], words)] if words else []
    best = heapq.nsmallest(_RESULTS_SHOWN, found, key=rank)
    return {"total": len(found), "results": [_result(overview, *each) for each in best]}


def _searched(overview: Overview) -> Iterator[tuple[str, str, str]]:
    yield from (("workload", each, each.rpartition("/")[2]) for each in overview.documents)
    yield from (("node", name, name) for name in overview.node_names())
    yield from (("pod", f"{space}/{name}", name) for space, name in overview.entries if overview.shows(space))


def _result(overview: Overview, kind: str, identifier: str, name: str) -> Json:
    result: Json = {"type": kind, "namespace": None, "kind": None, "name": name}
    statuses, parts = overview.statuses(overview.now()), identifier.split("/")
    if kind == "node":
        return result | {"state": overview.node_view(name, statuses)["state"]}
    if kind == "pod":
        return result | {"namespace": parts[0], "state": statuses.of(overview.entries[parts[0], name].pod).state}
    return result | {"namespace": parts[0], "kind": parts[1], "state": overview.summary(identifier).status}


def _active_rollout(overview: Overview, identifier: str) -> Json | None:
    deployment = overview.current_deployment(overview.documents[identifier])
    if deployment is None or (status := deployment.get("status") or {}).get("state") not in ACTIVE_STATES:
        return None
    counts = {key: status.get(key, 0) for key in ("state", "healthy", "desired")}
    return {"id": deployment["metadata"]["name"], "version": deployment["spec"]["version"], **counts}
