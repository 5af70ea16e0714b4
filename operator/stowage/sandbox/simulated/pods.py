"""Computes a simulated pod's next status. It does no I/O, and keeps no state but the pod's own status."""

import math
from dataclasses import dataclass, replace

from stowage.api.names import Json
from stowage.errors import StowageError
from stowage.model.times import format_time
from stowage.sandbox.simulated.admission import Rejection
from stowage.sandbox.simulated.behavior import Script, read_script
from stowage.sandbox.simulated.conditions import is_true, seconds_of, with_conditions

_KILLED = 137
_MAX_BACKOFF = 300.0


@dataclass(frozen=True)
class Step:
    """The status to report, and when to compute the next one if nothing else changes."""

    status: Json
    wake: float = math.inf


@dataclass(frozen=True)
class _Containers:
    """The state of a pod's containers, which all act alike."""

    phase: str
    state: Json
    last_state: Json
    restarts: int = 0
    ready: bool = False
    wake: float = math.inf


def is_finished(pod: Json) -> bool:
    return pod["status"].get("phase") in ("Succeeded", "Failed")


def rejected(pod: Json, rejection: Rejection, now: float) -> Step:
    failure = {"phase": "Failed", "reason": rejection.reason, "message": rejection.message}
    return Step({**pod["status"], **failure, "startTime": format_time(now)})


def unreachable(pod: Json, now: float) -> Step:
    """Mark a pod on a down node as the node controller does: still Running, but not ready."""
    status = pod["status"]
    if not is_true(status, "Ready"):
        return Step(status)
    return Step({**status, "conditions": with_conditions(status, {"Ready": {"status": "False"}}, now)})


def advance(pod: Json, now: float, *, host_ip: str, pod_ip: str) -> Step:
    """Advance the pod by one state, so that every state shows in the API."""
    status = {key: value for key, value in pod["status"].items() if key != "message"}
    status.setdefault("startTime", format_time(now))
    status.update(hostIP=host_ip, hostIPs=[{"ip": host_ip}], podIP=pod_ip, podIPs=[{"ip": pod_ip}])
    run = _current(status)
    try:
        script = read_script(pod["metadata"].get("annotations", {}))
    except StowageError as error:
        script, status["message"] = Script(), str(error)
        if run.phase == "Pending":
            run = replace(run, state={"waiting": {"reason": "CreateContainerConfigError", "message": str(error)}})
    else:
        run = _next_state(run, script, pod, now)

    deadline = seconds_of(status["startTime"]) + pod["spec"].get("activeDeadlineSeconds", math.inf)
    stop_at, stop_code = _stop(pod, script)
    if now >= stop_at:
        run = _ended(_current(status), stop_code, now)
    elif now >= deadline:
        run = replace(_ended(_current(status), script.stop_exit_code, now), phase="Failed")
        message = "Pod was active on the node longer than the specified deadline"
        status.update(reason="DeadlineExceeded", message=message)
    return Step(_report(pod, status, run, now), min(run.wake, deadline, stop_at))


def _current(status: Json) -> _Containers:
    first = (status.get("containerStatuses") or [{}])[0]
    state, last_state = first.get("state", {}), first.get("lastState", {})
    restarts, ready = first.get("restartCount", 0), first.get("ready", False)
    return _Containers(status.get("phase", "Pending"), state, last_state, restarts, ready)


def _stop(pod: Json, script: Script) -> tuple[float, int]:
    """Return when a deleted pod's containers end, and their exit code."""
    metadata = pod["metadata"]
    if "deletionTimestamp" not in metadata or (script.stop_after == math.inf and "startTime" in pod["status"]):
        return math.inf, 0
    if "running" not in _current(pod["status"]).state or not script.stop_after:
        return 0.0, script.stop_exit_code
    grace, killed_at = metadata.get("deletionGracePeriodSeconds", 0), seconds_of(metadata["deletionTimestamp"])
    if script.stop_after > grace:
        return killed_at, _KILLED
    return killed_at - grace + script.stop_after, script.stop_exit_code


def _next_state(run: _Containers, script: Script, pod: Json, now: float) -> _Containers:
    deleted = "deletionTimestamp" in pod["metadata"]
    if "running" not in run.state:
        if script.behavior == "fail" and run.phase == "Running":
            return replace(_ended(run, script.exit_code, now), phase="Failed")
        restarts = run.restarts
        if last := run.last_state.get("terminated"):
            due = math.inf if deleted else seconds_of(last["finishedAt"]) + _backoff(script, restarts)
            if now < due:
                return replace(run, wake=due)
            restarts += 1
        state = {"running": {"startedAt": format_time(now)}}
        return _running(_Containers("Running", state, run.last_state, restarts), script, now)

    behavior, acts_at = _next_action(run, script)
    if now < acts_at or behavior == "unready":
        return _running(run, script, now)
    code = 0 if behavior == "finish" else script.exit_code
    ended = _ended(run, code, now)
    policy = pod["spec"].get("restartPolicy", "Always")
    if behavior == "fail" or deleted or policy == "Never" or (policy == "OnFailure" and code == 0):
        return ended
    waiting = {"reason": "CrashLoopBackOff", "message": "back-off restarting failed container"}
    return _Containers("Running", {"waiting": waiting}, ended.state, run.restarts)


def _backoff(script: Script, restarts: int) -> float:
    """Return the delay before a restart. The first restart is immediate."""
    return min(script.backoff * 2.0 ** min(restarts - 1, 30), _MAX_BACKOFF) if restarts else 0.0


def _next_action(run: _Containers, script: Script) -> tuple[str, float]:
    """Return what the running containers will do next, and when."""
    if script.behavior == "run" or run.restarts >= script.times:
        return "run", math.inf
    return script.behavior, seconds_of(run.state["running"]["startedAt"]) + script.after


def _running(run: _Containers, script: Script, now: float) -> _Containers:
    ready_at = seconds_of(run.state["running"]["startedAt"]) + script.ready_after
    _, acts_at = _next_action(run, script)
    wake = min((each for each in (ready_at, acts_at) if each > now), default=math.inf)
    return replace(run, ready=ready_at <= now < acts_at, wake=wake)


def _ended(run: _Containers, code: int, now: float) -> _Containers:
    if "running" in run.state:
        state = _terminated(code, run.state["running"]["startedAt"], format_time(now))
        return _Containers("Failed" if code else "Succeeded", state, run.last_state, run.restarts)
    unknown = {"terminated": {"exitCode": _KILLED, "reason": "ContainerStatusUnknown"}}
    return _Containers("Failed", run.last_state or unknown, {}, run.restarts)


def _terminated(code: int, started: str, finished: str) -> Json:
    reason = "Error" if code else "Completed"
    return {"terminated": {"exitCode": code, "reason": reason, "startedAt": started, "finishedAt": finished}}


def _report(pod: Json, status: Json, run: _Containers, now: float) -> Json:
    spec, over = pod["spec"], run.phase in ("Succeeded", "Failed")
    yes = {"status": "True"}
    why = {"Succeeded": "PodCompleted", "Failed": "PodFailed"}.get(run.phase, "ContainersNotReady")
    containers_ready = ready = yes if run.ready else {"status": "False", "reason": why}
    if run.ready and not all(is_true(status, gate["conditionType"]) for gate in spec.get("readinessGates", ())):
        ready = {"status": "False", "reason": "ReadinessGatesNotReady"}
    conditions = {
        "PodReadyToStartContainers": {"status": str(not over)},
        "Initialized": yes,
        "Ready": ready,
        "ContainersReady": containers_ready,
        "PodScheduled": yes,
    }
    report = {
        **status,
        "phase": run.phase,
        "conditions": with_conditions(status, conditions, now),
        "containerStatuses": [_container(each, run) for each in spec["containers"]],
    }
    if "initContainers" in spec:
        start = status["startTime"]
        done = _Containers(run.phase, _terminated(0, start, start), {}, ready=True)
        sidecar = _Containers(run.phase, {"running": {"startedAt": start}}, {}, ready=True)
        if over:
            sidecar = _ended(sidecar, 0, now)
        report["initContainerStatuses"] = [
            _container(each, sidecar if each.get("restartPolicy") == "Always" else done)
            for each in spec["initContainers"]
        ]
    return report


def _container(container: Json, run: _Containers) -> Json:
    return {
        "name": container["name"],
        "image": container["image"],
        "imageID": f"simulated://{container['image']}",
        "ready": run.ready,
        "started": "running" in run.state,
        "restartCount": run.restarts,
        "state": run.state,
        "lastState": run.last_state,
    }
