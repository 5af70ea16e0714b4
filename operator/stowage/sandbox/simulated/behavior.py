"""Reads and writes the annotations that tell a simulated pod or node what to do."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from kubernetes.utils.duration import parse_duration

from stowage.api.names import Json
from stowage.errors import StowageError

PREFIX = "sandbox.stowage.dev/"
DOWN_ANNOTATION = PREFIX + "down"
BEHAVIORS = ("run", "unready", "crash", "fail", "finish")


@dataclass(frozen=True)
class Script:
    """Says how a simulated pod behaves. Each field comes from an annotation, and times are in seconds."""

    behavior: str = "run"
    after: float = 0.0
    times: float = math.inf
    exit_code: int = 1
    ready_after: float = 0.0
    backoff: float = 1.0
    stop_after: float = 0.0
    stop_exit_code: int = 143


def _behavior(text: str) -> str:
    return BEHAVIORS[BEHAVIORS.index(text)]


def _seconds(text: str) -> float:
    return float(parse_duration(text).total_seconds())


def _within(low: int, high: int) -> Callable[[str], int]:
    return lambda text: low + range(low, high + 1).index(int(text))


_DURATION = "a duration such as 2s or 1m30s"
_READERS: dict[str, tuple[Callable[[str], Any], str]] = {
    "behavior": (_behavior, f"one of {', '.join(BEHAVIORS)}"),
    "after": (_seconds, _DURATION),
    "times": (_within(0, 1_000_000), "a count"),
    "exit-code": (_within(1, 255), "a number from 1 to 255"),
    "ready-after": (_seconds, _DURATION),
    "backoff": (_seconds, _DURATION),
    "stop-after": (lambda text: math.inf if text == "never" else _seconds(text), f"{_DURATION}, or never"),
    "stop-exit-code": (_within(0, 255), "a number from 0 to 255"),
}


def read_script(annotations: Mapping[str, str]) -> Script:
    fields = {}
    for key, text in annotations.items():
        if not key.startswith(PREFIX):
            continue
        name = key.removeprefix(PREFIX)
        if name not in _READERS:
            raise StowageError(f"unknown annotation {key}; there are {', '.join(_READERS)}")
        read, expected = _READERS[name]
        try:
            fields[name.replace("-", "_")] = read(text)
        except ValueError:
            raise StowageError(f"annotation {key} must be {expected}, not {text!r}") from None
    return Script(**fields)


def annotations(behavior: str | None = None, **fields: object) -> dict[str, str]:
    """Build the annotations for a pod or a template: `annotations("finish", after="2s", stop_after="never")`."""
    named = {"behavior": behavior, **fields}
    result = {PREFIX + name.replace("_", "-"): str(value) for name, value in named.items() if value is not None}
    read_script(result)
    return result


def pod_patch(behavior: str, **fields: object) -> Json:
    """Build a merge patch that changes a pod's behavior at once, whatever timing it had."""
    cleared = {PREFIX + name: None for name in ("after", "times", "ready-after")}
    return {"metadata": {"annotations": {**cleared, **annotations(behavior, **fields)}}}


def node_patch(*, down: bool) -> Json:
    return {"metadata": {"annotations": {DOWN_ANNOTATION: "true" if down else None}}}


def is_down(node: Json) -> bool:
    return bool(node["metadata"].get("annotations", {}).get(DOWN_ANNOTATION, "false") != "false")
