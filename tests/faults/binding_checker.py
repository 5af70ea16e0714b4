"""Checks that Stowage binds no pod into room that another scheduler has taken or nominated.

The operator hears of pods through one ordered watch, so each decision rests on some past state of the node. A binding
that does not fit is excused only if it did fit in a recent state, after what Stowage has bound since. Room that a
victim frees was never free in that sense, because the nomination is seen no later than the victim's end.
"""

from collections import defaultdict, deque
from typing import Any, NamedTuple

from tests.faults.checker import LONGEST_LAG, holds_room, is_live, is_stowages, key, millicores

Json = dict[str, Any]


class _State(NamedTuple):
    pods: tuple[Json, ...]
    until: float
    bound_so_far: int  # All the millicores that Stowage had bound to the node.


class BindingChecker:
    """`nominees` holds the UID of each pod for which another scheduler has preempted."""

    def __init__(self, node_millicores: int) -> None:
        self.violations: list[str] = []
        self.nominees: set[str] = set()
        self._capacity = node_millicores
        self._pods: dict[str, Json] = {}
        self._history: defaultdict[str, deque[_State]] = defaultdict(deque)
        self._bound: defaultdict[str, int] = defaultdict(int)
        self._missed_until: defaultdict[str, float] = defaultdict(float)
        self._known_to_have_ended: set[tuple[str, str]] = set()

    def note_direct_answer(self, namespace: str, name: str) -> None:
        """A call has told the operator that this pod holds no room, perhaps ahead of its watch."""
        self._known_to_have_ended.add((namespace, name))

    def observe(self, pod: Json, now: float, *, gone: bool = False, listed: bool = False) -> None:
        """`listed` means that states before this one may have been missed."""
        uid = pod["metadata"]["uid"]
        before = self._pods.get(uid)
        if before == pod and not gone:
            return
        for node in {_node(pod), _node(before) if before else ""} - {""}:
            history = self._history[node]
            history.append(_State(self._on(node), now, self._bound[node]))
            while history[0].until < now - LONGEST_LAG:
                history.popleft()
            if listed:
                self._missed_until[node] = now + LONGEST_LAG
        if is_stowages(pod) and holds_room(pod) and not (before and before["spec"].get("nodeName")):
            self._known_to_have_ended.discard(key(pod))  # That answer was about a namesake, or came before it.
            self._check_binding(pod, now)
            self._bound[_node(pod)] += millicores(pod)
        if _is_nominee(pod):
            self.nominees.add(uid)
        self._pods[uid] = pod
        if gone:
            del self._pods[uid]

    def _check_binding(self, pod: Json, now: float) -> None:
        node = _node(pod)
        if now < self._missed_until[node] or any(self._fits(pod, state) for state in reversed(self._history[node])):
            return
        nominees = [each["metadata"]["name"] for each in self._on(node) if _is_nominee(each)]
        room = f"nominated for {', '.join(nominees)}" if nominees else "that was taken"
        self.violations.append(f"the pod {pod['metadata']['name']} was bound into room {room} on {node}")

    def _fits(self, pod: Json, state: _State) -> bool:
        """Both beside the pods that were terminating, and beside the nominees once those have gone."""
        holders = [each for each in state.pods if holds_room(each) and key(each) not in self._known_to_have_ended]
        nominees = [each for each in state.pods if _is_nominee(each) and _priority(each) >= _priority(pod)]
        used = max(sum(map(millicores, holders)), sum(map(millicores, [*filter(is_live, holders), *nominees])))
        return used + self._bound[_node(pod)] - state.bound_so_far + millicores(pod) <= self._capacity

    def _on(self, node: str) -> tuple[Json, ...]:
        return tuple(pod for pod in self._pods.values() if _node(pod) == node)


def _is_nominee(pod: Json) -> bool:
    waits = not pod["spec"].get("nodeName") and "deletionTimestamp" not in pod["metadata"]
    return waits and not is_stowages(pod) and bool(pod["status"].get("nominatedNodeName"))


def _node(pod: Json) -> str:
    return pod["status"]["nominatedNodeName"] if _is_nominee(pod) else pod["spec"].get("nodeName", "")


def _priority(pod: Json) -> int:
    return pod["spec"].get("priority", 0)
