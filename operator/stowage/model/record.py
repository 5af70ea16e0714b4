"""The per-pod record: what Stowage must remember about one pod, kept in an annotation on it."""

from typing import Any, NamedTuple

import orjson
from pydantic.alias_generators import to_camel

from stowage.model.selectors import Requirement, Selector


class Record(NamedTuple):
    """Fields at their default are not stored, and unknown ones are passed over: releases can add to it."""

    group: str = ""
    index: int = 0  # type: ignore[assignment]
    node: str = ""  # The node of a per-node pod, which takes the place of its index.
    template: str = ""  # A digest of what the pod was made from.
    run: str = ""  # For work that runs to completion: which results this pod adds to.
    attempt: int = 0
    replaces: str = ""  # The name of the pod that is to leave once this one is healthy.
    carried: Selector = ()  # Hard rules copied into the node affinity of a waiting pod.
    # Handed on from pod to pod in one slot.
    retries: tuple[float, ...] = ()  # When its latest predecessors failed.
    streak: int = 0  # Failures in a row, which set the delay.
    setbacks: int = 0  # Refusals and evictions in a row, which spend no attempt.
    avoid: tuple[str, ...] = ()  # The nodes where those happened.
    # Container exits, which the kubelet counts without their times.
    exits_seen: int = 0
    exits_before: int = 0
    exits_since: float = 0.0
    failed_at: float = 0.0
    watched_since: float = 0.0  # When it turned healthy, if a rollout's delay followed.
    tick: int = 0  # The run of a schedule that it belongs to.
    cause: str = ""  # Why it failed. Halting a pod overwrites that in its status.
    proven: int = 0  # Of a per-node pod: the version in whose rollout it has been healthy.

    @property
    def slot(self) -> int | str:
        return self.node or self.index

    def encode(self) -> str:
        pairs = zip(_KEYS, self, _DEFAULT, strict=True)
        return orjson.dumps({key: value for key, value, default in pairs if value != default}, default=list).decode()


_KEYS = tuple(map(to_camel, Record._fields))
_DEFAULT = Record()
_FIELDS = dict(zip(_KEYS, zip(Record._fields, _DEFAULT, strict=True), strict=True))


def decode_record(text: str) -> Record | None:
    """Anyone who can edit the pod can edit this, so nothing in it is taken on trust."""
    try:
        stored = orjson.loads(text)
        return Record(**{_FIELDS[key][0]: _checked(key, value) for key, value in stored.items() if key in _FIELDS})
    except (ValueError, TypeError, AttributeError):
        return None


def _checked(key: str, value: Any) -> Any:
    if key == "carried":
        return tuple(Requirement(str(name), str(sign), tuple(map(str, values))) for name, sign, values in value)
    if key == "retries":
        return tuple(map(_number, value))
    if key == "avoid":
        return tuple(map(str, value))
    kind: Any = type(_FIELDS[key][1])
    return str(value) if kind is str else kind(_number(value))


def _number(value: Any) -> float:
    if not 0 <= value < 1e11:
        raise ValueError(value)
    return float(value)
