"""What Stowage must remember about one pod, kept in an annotation on it.

Every pod's record is read and written on a hot path, so this is a plain tuple and not a pydantic model.
"""

import sys
from typing import Any, NamedTuple

import orjson

from stowage.model import stored_keys
from stowage.model.selectors import Requirement, Selector


class Record(NamedTuple):
    """Fields at their default are not stored and unknown keys are ignored, so a release can add fields."""

    group: str = ""
    index: int = 0  # type: ignore[assignment]
    node: str = ""  # The node of a per-node pod, which has no index.
    template: str = ""  # The group's digest when the pod was created.
    run: str = ""  # For work that runs to completion: which results this pod counts towards.
    attempt: int = 0
    replaces: str = ""  # The name of the pod to stop once this one is healthy.
    copied_rules: Selector = ()  # Constraints copied into the node affinity of a waiting pod, for autoscalers.
    # The slot's failures, which each pod inherits from the one that it replaces.
    retries: tuple[float, ...] = ()  # When the latest pods failed.
    failures_in_a_row: int = 0  # They set the reschedule delay.
    disruptions_in_a_row: int = 0  # Evictions and kubelet rejections. They use up no reschedule attempt.
    avoid: tuple[str, ...] = ()  # The nodes where either happened.
    # For the restart policy. The kubelet counts container exits, but does not keep their times.
    exits_seen: int = 0
    exits_before_interval: int = 0  # The count when the current restart interval began.
    interval_started: float = 0.0  # When that interval began.
    failed_at: float = 0.0  # When the pod ran out of restarts.
    healthy_since: float = 0.0  # When it turned healthy, if the rollout then waits for `update.delay`.
    run_id: int = 0  # For periodic work: when its run was due.
    cause: str = ""  # Why it failed. It is kept here because halting a pod overwrites its status.
    healthy_in_version: int = 0  # For a per-node pod: the version in whose rollout it has been healthy.

    @property
    def slot(self) -> int | str:
        return self.node or self.index

    def encode(self) -> str:
        pairs = zip(_KEYS, self, _DEFAULT, strict=True)
        return orjson.dumps({key: value for key, value, default in pairs if value != default}, default=list).decode()


_KEYS = tuple(stored_keys.RECORD[name] for name in Record._fields)
_DEFAULT = Record()
_FIELDS = dict(zip(_KEYS, zip(Record._fields, _DEFAULT, strict=True), strict=True))


def decode_record(text: str) -> Record | None:
    """Return the record, or None if it is malformed. Anyone who can edit the pod can edit it, so check every value."""
    try:
        stored = orjson.loads(text)
        return Record(**{_FIELDS[key][0]: _checked(key, value) for key, value in stored.items() if key in _FIELDS})
    except (ValueError, TypeError, AttributeError):
        return None


def _checked(key: str, value: Any) -> Any:
    if key == "carried":
        return tuple(Requirement(str(name), str(sign), tuple(map(str, values))) for name, sign, values in value)
    if key in ("retries", "avoid"):
        return tuple(map(_number if key == "retries" else str, value))
    kind: Any = type(_FIELDS[key][1])
    return sys.intern(str(value)) if kind is str else kind(_number(value))


def _number(value: Any) -> float:
    if not 0 <= value < 1e11:
        raise ValueError(value)
    return float(value)
