"""Keeps the core Services and routes of earlier versions on their workload, for a revert to bring back."""

from collections.abc import Sequence

from pydantic import field_validator

from stowage.api import names
from stowage.api.names import Json
from stowage.model.traffic.transitions import Stored, annotation_of
from stowage.operations.deploying.checks import problem_in
from stowage.operations.deploying.inventory import is_traffic
from stowage.operations.deploying.options import DeployOptions

_LONGEST_RECORD = 64 << 10


class Entry(Stored):
    until: int  # The last version that had these objects. The first follows the entry before.
    objects: list[Json] = []
    lost: bool = False  # They did not fit in the annotation.
    options: DeployOptions | None = None  # None if they were deployed without a record of the options.

    @field_validator("objects")
    @classmethod
    def _only_traffic(cls, objects: list[Json]) -> list[Json]:
        for each in objects:
            match each:
                case {"apiVersion": str(), "kind": str(), "metadata": {"name": str()}, "spec": dict()}:
                    if is_traffic(each) and not problem_in(each):
                        continue
            raise ValueError("not a core Service or a route")
        return objects


class Earlier(Stored):
    entries: list[Entry] = []


def earlier_objects(workload: Json) -> list[Entry]:
    earlier = Earlier.decode(annotation_of(workload, names.EARLIER_OBJECTS_ANNOTATION))
    return earlier.entries if earlier else []


def entry_for(workload: Json, version: int) -> Entry | None:
    """Return the objects that a version had, or None if they are today's."""
    return next((entry for entry in earlier_objects(workload) if entry.until >= version), None)


def record(entries: Sequence[Entry], outgoing: Entry | None, oldest_version: int) -> str | None:
    """Add the objects that a deploy replaces, and drop those of pruned versions. The oldest give way for space."""
    if outgoing and outgoing.until > max((entry.until for entry in entries), default=0):
        entries = [*entries, outgoing]
    kept = [entry for entry in entries if entry.until >= oldest_version]
    for at, entry in enumerate(kept):
        if len(Earlier(entries=kept).encode()) > _LONGEST_RECORD:
            kept[at] = Entry(until=entry.until, lost=True)
    return Earlier(entries=kept).encode() if kept else None
