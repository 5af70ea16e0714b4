"""Says why a pod does not run, from its status, in one line that fits a condition or an event."""

from stowage.api.names import Json
from stowage.model.redaction import commands_of, without_credentials, without_values

_LONGEST = 400
_LOG_LINES = 3
_BY_SIGNAL = (137, 143)  # SIGKILL and SIGTERM.
_PULL_ERRORS = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "ImageInspectError")
_START_ERRORS = ("CreateContainerConfigError", "CreateContainerError", "RunContainerError", "PostStartHookError")


def read_failure(status: Json, spec: Json | None = None, halted: bool = False) -> str:
    """Return the first real cause, or an empty string if no container is down because of a fault."""
    reason = status.get("reason") if status.get("phase") == "Failed" and not halted else None
    containers = (*(status.get("initContainerStatuses") or ()), *(status.get("containerStatuses") or ()))
    # The exit code of a container that the kubelet killed says nothing about it. An earlier exit may.
    causes = (_container_failure(spec, each, halted or bool(reason)) for each in containers if not each.get("ready"))
    own = next(filter(None, causes), "") if reason in (None, "", "DeadlineExceeded") else ""
    return shorten(own or (reason and (status.get("message") or reason)) or "")


def shorten(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= _LONGEST else f"{text[: _LONGEST - 3]}..."


def own_exit(container: Json) -> Json:
    """Return how a container ended before its pod was halted, or {}. `container` is the container's status."""
    # The earlier exit comes first, as a container that is told to stop may exit with any code.
    for state in (container.get("lastState"), container.get("state")):
        ended: Json = (state or {}).get("terminated") or {}
        if ended and (ended.get("exitCode") not in _BY_SIGNAL or ended.get("reason") == "OOMKilled"):
            return ended
    return {}


def _container_failure(spec: Json | None, container: Json, killed: bool) -> str:
    name, state = container.get("name"), container.get("state") or {}
    waiting = state.get("waiting") or {}
    if waiting.get("reason") in _PULL_ERRORS:
        # The kubelet alternates between the error, and a back-off that quotes it.
        detail = waiting.get("message", "").rpartition("ErrImagePull: ")[2]
        return f"image {container.get('image')} cannot be pulled: {detail}".removesuffix(": ")
    if waiting.get("reason") in _START_ERRORS:
        # The kubelet quotes a hook's command, which may hold a password.
        detail = without_values(waiting.get("message") or waiting["reason"], commands_of({"spec": spec}))
        return f"container {name} cannot start: {detail}"
    earlier = (container.get("lastState") or {}).get("terminated")
    ended = own_exit(container) if killed else state.get("terminated") or earlier
    if not ended or ended.get("reason") == "ContainerStatusUnknown" or not (ended.get("exitCode") or waiting):
        return ""
    how = " (out of memory)" if ended.get("reason") == "OOMKilled" else ""
    lines = [line for line in ended.get("message", "").splitlines() if line.strip()][-_LOG_LINES:]
    output = without_credentials(" | ".join(lines))[-(_LONGEST - 120) :]
    return f"container {name} exited with {ended.get('exitCode', 0)}{how}: {output}".removesuffix(": ")
