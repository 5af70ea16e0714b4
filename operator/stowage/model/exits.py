"""Tells a container's own exit from the one that halting its pod caused."""

from stowage.api.names import Json

_BY_SIGNAL = (137, 143)  # SIGKILL and SIGTERM.


def own_exit(container: Json) -> Json:
    """Return how a container ended before its pod was halted, or {}. `container` is the container's status."""
    # The earlier exit comes first, as a container that is told to stop may exit with any code.
    for state in (container.get("lastState"), container.get("state")):
        ended: Json = (state or {}).get("terminated") or {}
        if ended and (ended.get("exitCode") not in _BY_SIGNAL or ended.get("reason") == "OOMKilled"):
            return ended
    return {}
