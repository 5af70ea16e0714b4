"""Encodes sets of slots as text that stays small at ten thousand pods.

A slot is what one pod at a time fills: an index, or a node for per-node work.
"""

from collections.abc import Iterable
from itertools import groupby

from stowage.api.base import MAX_COUNT
from stowage.model.workloads.spec import digest_of

SlotId = int | str
_MAX_INDEXES = 4 * MAX_COUNT


def node_token(node_uid: str) -> str:
    """Return a node's ID in a stored set. It uses the UID, as a new machine with an old name has not run the work."""
    return "n" + digest_of(node_uid, 10)


def encode_slots(slots: Iterable[SlotId]) -> str:
    slots = set(slots)
    indexes = sorted(slot for slot in slots if isinstance(slot, int))
    runs = [[index for _, index in run] for _, run in groupby(enumerate(indexes), lambda pair: pair[1] - pair[0])]
    ranges = [str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs]
    return ",".join(ranges + sorted(slot for slot in slots if isinstance(slot, str)))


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
