"""Says whether a workload needs a person's attention, and why. It reads only the workload and its Deployment."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from stowage.api.names import Json
from stowage.model.times import format_time, parse_time
from stowage.operations.lookup import condition_of, is_observed
from stowage.operations.views import View
from stowage.operations.workloads.changes import runs_per_node
from stowage.operations.workloads.progress import awaited_step

Level = Literal["error", "warning", "waiting"]
LEVELS: tuple[Level, ...] = ("error", "warning", "waiting")  # The most urgent first. The last waits for a person.

_SECONDS_TO_OBSERVE = 10.0
_SECONDS_TO_START = 60.0
_IDLE = ("Stopped", "Scheduled", "Parameterized", "Complete", "WaitingForDependencies")


class Attention(View):
    level: Level
    reason: str
    message: str
    since: str | None = None


class _Facts(NamedTuple):
    workload: Json
    deployment: Json | None
    now: float
    ready: Json  # The condition.
    groups: list[Json]
    rollout: Json  # The status of the Deployment, while that is running or paused.

    @property
    def reason(self) -> str:
        return str(self.ready.get("reason", ""))

    @property
    def is_batch(self) -> bool:
        return bool(condition_of(self.workload, "Complete"))

    @property
    def without_ready_pod(self) -> list[Json]:
        """Return the long-running groups that should serve and do not."""
        serving = [] if self.is_batch or self.reason in _IDLE else self.groups
        return [group for group in serving if group.get("desired") and not group.get("ready")]

    def lasts(self, condition: Json, seconds: float) -> bool:
        return self.now - (parse_time(condition.get("lastTransitionTime")) or self.now) >= seconds


def attention_of(workload: Json, deployment: Json | None, now: float) -> Attention | None:
    """Return the most urgent thing. What the operator last said holds until it has seen a later edit."""
    rollout = (deployment or {}).get("status") or {}
    groups = (workload.get("status") or {}).get("groups") or []
    active = rollout if rollout.get("state") in ("running", "paused") else {}
    facts = _Facts(workload, deployment, now, condition_of(workload, "Ready"), groups, active)
    return next(filter(None, (rule(facts) for rule in _RULES)), None)


def urgency(attention: Attention | None) -> tuple[int, bool]:
    """Return a sort key that puts what is down first, then other errors, and what needs no attention last."""
    return (LEVELS.index(attention.level), attention.reason != "Down") if attention else (len(LEVELS), True)


def _from(condition: Json, level: Level, reason: str, prefix: str = "") -> Attention:
    message, since = prefix + condition.get("message", ""), condition.get("lastTransitionTime")
    return Attention(level=level, reason=reason, message=message, since=since)


def _failed(facts: _Facts) -> Attention | None:
    if facts.reason == "InvalidSpec":
        return _from(condition_of(facts.workload, "Valid") or facts.ready, "error", "Invalid")
    if facts.reason == "Reverted":
        return _from(condition_of(facts.workload, "Reverted") or facts.ready, "error", "Reverted")
    stalled = condition_of(facts.workload, "Stalled")
    if facts.reason == "DeploymentFailed":
        version = facts.workload["status"].get("version")
        return _from(stalled or facts.ready, "error", "RolloutFailed", f"version {version} failed: ")
    if stalled and facts.reason != "PodsNotReady":
        return _from(stalled, "error", "Failed")
    # A periodic job is ready, whatever became of its last run.
    if (complete := condition_of(facts.workload, "Complete")).get("reason") == "Failed":
        return _from(complete, "error", "Failed")
    return None


def _down(facts: _Facts) -> Attention | None:
    groups = facts.without_ready_pod
    down = [group for group in groups if group["placed"] or not group["blocked"]]
    if groups and not down:
        return _from(condition_of(facts.workload, "Placed"), "error", "Blocked")
    is_starting = (
        facts.rollout and not facts.rollout.get("unhealthy") and not facts.lasts(facts.ready, _SECONDS_TO_START)
    )
    if not down or is_starting:
        return None
    which = f" of group {down[0]['name']}" if len(facts.groups) > 1 else ""
    return _from(facts.ready, "error", "Down", f"no pod{which} is ready: ")


def _unobserved(facts: _Facts) -> Attention | None:
    if is_observed(facts.workload):
        return None
    last = ((facts.workload.get("status") or {}).get("evaluations") or [{}])[-1]
    if last.get("state") == "failed":
        message = f"its last evaluation failed: {last['message']}"
        return Attention(level="warning", reason="Unobserved", message=message, since=last["time"])
    if facts.now - (edited := _edited_at(facts.workload["metadata"])) < _SECONDS_TO_OBSERVE:
        return None
    message = "the operator has not seen its latest change"
    return Attention(level="warning", reason="Unobserved", message=message, since=format_time(edited))


def _edited_at(metadata: Json) -> float:
    edits = (each.get("time") for each in metadata.get("managedFields") or () if each.get("subresource") != "status")
    return max(parse_time(time) or 0.0 for time in (metadata.get("creationTimestamp"), *edits))


def _pending(facts: _Facts) -> Attention | None:
    placed = condition_of(facts.workload, "Placed")
    if placed.get("reason") == "Blocked":
        return _from(placed, "warning", "Blocked")
    if facts.reason == "WaitingForDependencies" and facts.lasts(facts.ready, _SECONDS_TO_START):
        return _from(facts.ready, "warning", "Dependencies")
    # A rollout that stops a pod first has one without a node at every turn.
    is_waiting = placed.get("reason") == "Pending" and not facts.rollout and facts.reason not in _IDLE
    return _from(placed, "warning", "Blocked") if is_waiting and facts.lasts(placed, _SECONDS_TO_START) else None


def _no_nodes(facts: _Facts) -> Attention | None:
    if not runs_per_node(facts.workload["spec"]) or facts.reason in _IDLE or not is_observed(facts.workload):
        return None
    if not (empty := [group["name"] for group in facts.groups if not group["desired"]]):
        return None
    which = f" group {empty[0]}" if len(facts.groups) > 1 else ""
    return Attention(level="warning", reason="NoNodes", message=f"no node matches{which}, so it has no pod")


def _degraded(facts: _Facts) -> Attention | None:
    if facts.is_batch:
        complete, failed = condition_of(facts.workload, "Complete"), any(each.get("failed") for each in facts.groups)
        if failed and complete["reason"] == "Running":
            return _from(complete, "warning", "Degraded")
        # The pods of batch work come and go, so one that is not ready counts only after a while.
        is_stuck = facts.reason == "PodsNotReady" and facts.lasts(facts.ready, _SECONDS_TO_START)
        return _from(facts.ready, "warning", "Degraded") if is_stuck else None
    if facts.reason in ("PodsNotReady", "AdmissionUnavailable") or facts.rollout.get("unhealthy"):
        return _from(facts.ready, "warning", "Degraded")
    return None


def _analysis(facts: _Facts) -> Attention | None:
    for verdict in facts.rollout.get("analysis") or ():
        if verdict["result"] in ("breach", "unknown"):
            message = f"analysis {verdict['name']}: {verdict['message']}"
            return Attention(level="warning", reason="Analysis", message=message, since=verdict.get("time"))
    return None


def _awaits_person(facts: _Facts) -> Attention | None:
    """The Deployment's spec may hold an answer that the operator has yet to see."""
    deployment, reason = facts.deployment, facts.reason
    is_answered = deployment is not None and (
        (reason == "AwaitingApproval" and not awaited_step(deployment))
        or (reason == "AwaitingPromotion" and deployment["spec"].get("promote"))
    )
    if is_answered or reason not in ("AwaitingApproval", "AwaitingPromotion", "Paused"):
        return None
    return Attention(level="waiting", reason=reason, message=facts.ready.get("message", ""))


_RULES: tuple[Callable[[_Facts], Attention | None], ...] = (
    _failed,
    _down,
    _unobserved,
    _pending,
    _no_nodes,
    _degraded,
    _analysis,
    _awaits_person,
)
