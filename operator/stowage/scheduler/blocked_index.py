"""Indexes blocked workloads by what they wait for, so that a pod event is not checked against them all."""

import itertools
from collections import defaultdict
from collections.abc import Iterable

from stowage.scheduler import wakeups
from stowage.scheduler.plan import Blocked
from stowage.scheduler.wakeups import FreedRoom, Need

BlockedWorkload = tuple[str, list[Blocked]]


class BlockedIndex:
    """The blocked workloads by UID. Queries return them in the order in which they were added."""

    def __init__(self) -> None:
        self._blocked: dict[str, list[Blocked]] = {}
        self._turns: dict[str, int] = {}  # To put a few in order without walking over all.
        self._next_turn = itertools.count()
        self._dependent: set[str] = set()
        self._by_need: dict[Need, set[str]] = defaultdict(set)

    def __contains__(self, uid: str) -> bool:
        return uid in self._blocked

    def __len__(self) -> int:
        return len(self._blocked)

    def add(self, uid: str, blocked: list[Blocked]) -> None:
        self.discard(uid)
        self._blocked[uid], self._turns[uid] = blocked, next(self._next_turn)
        if any(map(wakeups.depends_on_other_pods, blocked)):
            self._dependent.add(uid)
        for need in _needs(blocked):
            self._by_need[need].add(uid)

    def discard(self, uid: str) -> None:
        self._turns.pop(uid, None)
        self._dependent.discard(uid)
        for need in _needs(self._blocked.pop(uid, [])):
            self._by_need[need].discard(uid)
            if not self._by_need[need]:
                del self._by_need[need]

    def all(self) -> Iterable[BlockedWorkload]:
        return self._blocked.items()

    def dependent_on_other_pods(self) -> list[BlockedWorkload]:
        return self._in_turn(self._dependent)

    def needs(self) -> Iterable[Need]:
        return self._by_need.keys()

    def concerned_by(self, rooms: list[FreedRoom], needs: Iterable[Need]) -> list[BlockedWorkload]:
        """Return at least those that the rooms could help. `needs` are those that a room may meet."""
        uids = self._dependent.union(*(room.owners for room in rooms), *(self._by_need.get(n, ()) for n in needs))
        return self._in_turn(uids & self._blocked.keys())

    def _in_turn(self, uids: set[str]) -> list[BlockedWorkload]:
        return [(uid, self._blocked[uid]) for uid in sorted(uids, key=self._turns.__getitem__)]


def _needs(blocked: list[Blocked]) -> set[Need]:
    return {Need.of(item) for item in blocked if "resources" in item.codes}
