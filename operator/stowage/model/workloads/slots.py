"""Encodes sets of slots as text that stays small at ten thousand pods.

A slot is what one pod at a time fills: an index, or a node for per-node work.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from stowage.api.base import MAX_COUNT
from stowage.model.workloads.spec import digest_of

SlotId = int | str
_MAX_INDEXES = 4 * MAX_COUNT


def node_token(node_uid: str) -> str:
    """Return a node's ID in a stored set. It uses the UID, as a new machine with an old name has not run the work."""
    return "n" + digest_of(node_uid, 10)


def encode_slots(slots: Iterable[SlotId]) -> str:
    indexes: set[Any] = set(slots)
    nodes = sorted([slot for slot in indexes if isinstance(slot, str)])
    indexes.difference_update(nodes)
    return ",".join([*_ranges(sorted(indexes)), *nodes])


def _ranges(indexes: list[int]) -> Iterator[str]:
    start, positions = 0, range(len(indexes))
    while start < len(indexes):
        # Within a range, an index is always the same distance from its position.
        end = bisect_right(positions, indexes[start] - start, start, key=lambda at: indexes[at] - at)
        yield f"{indexes[start]}-{indexes[end - 1]}" if end - start > 1 else str(indexes[start])
        start = end


@lru_cache(maxsize=8)  # An evaluation asks for the same set several times.
def decode_slots(text: str | None) -> frozenset[SlotId]:
    slots: set[SlotId] = set()
    reached = 0
    for part in filter(None, (text or "").split(",")):
        first, _, last = part.partition("-")
        if first.isdecimal() and (last or first).isdecimal() and len(part) < 20:
            start, reached = max(int(first), reached), max(reached, min(int(last or first) + 1, _MAX_INDEXES))
            slots.update(range(start, reached))
        else:
            slots.add(part)
    return frozenset(slots)
