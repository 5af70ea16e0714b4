"""Workloads whose evaluation exceeds the time limit. They are not evaluated again until an edit or a back-off."""

import time
from typing import NamedTuple

from stowage.api.units import format_duration
from stowage.cluster.snapshot import Snapshot
from stowage.model.workloads.workload import Workload
from stowage.scheduler.explanation import counted

TOO_COSTLY = "TooCostly"
_FIRST_BACKOFF = 30.0
_LONGEST_BACKOFF = 600.0


class _Entry(NamedTuple):
    overruns: int  # In a row.
    generation: int
    until: float


class SetAside:
    def __init__(self) -> None:
        self._entries: dict[str, _Entry] = {}

    def includes(self, uid: str, generation: int) -> bool:
        entry = self._entries.get(uid)
        return entry is not None and entry.generation == generation and time.monotonic() < entry.until

    def note_overrun(self, uid: str, generation: int) -> float:
        """Return the back-off. The first overrun has none, as it may have been spent on indexes that all share."""
        earlier = self._entries[uid].overruns if uid in self._entries else 0
        backoff = min(_FIRST_BACKOFF * 2.0 ** min(earlier - 1, 10), _LONGEST_BACKOFF) if earlier else 0.0
        self._entries[uid] = _Entry(earlier + 1, generation, time.monotonic() + backoff)
        return backoff

    def discard(self, uid: str) -> None:
        self._entries.pop(uid, None)


def explain(snapshot: Snapshot, workload: Workload | None, limit: float) -> str:
    """Say why a workload is set aside, or with None, the pods of another controller."""
    sizes = []
    if workload and workload.spec:
        groups = workload.spec.groups
        rules = {rule for group in groups for rule in (*group.comparisons, *group.caps, *group.affinities)}
        pods = max(len(snapshot.pods_of(workload)), 0 if workload.spec.per_node else sum(workload.counts.values()))
        sizes = [counted(len(groups), "group"), counted(len(rules), "rule"), *[counted(pods, "pod")] * bool(pods)]
    return (
        f"set aside, as one evaluation takes more than {format_duration(limit)} of processor time "
        f"({', '.join([*sizes, counted(len(snapshot.nodes), 'node')])}). Running pods stay, and none is started or "
        "stopped. Use fewer rules or split the workload, or raise the operator's --evaluation-limit"
    )
