"""Writes a workload's status, where it has changed. Each function returns the events that the change calls for."""

from contextlib import suppress
from typing import NamedTuple

from stowage.api.names import Json
from stowage.controller.apply.events import status_events
from stowage.controller.writer import Outdated, Writer
from stowage.kube.client import ApiError
from stowage.kube.resources import WORKLOADS
from stowage.model.times import format_time
from stowage.model.workloads.spec import digest_of
from stowage.model.workloads.workload import Workload
from stowage.scheduler.explanation import counted
from stowage.scheduler.plan import Event, Plan
from stowage.scheduler.status.workload import Condition, blocked_message, conditions, workload_status

_TOO_COSTLY = "TooCostly"
_KEPT_EVALUATIONS = 10
_LONGEST_MESSAGE = 500


class Outcome(NamedTuple):
    trigger: str
    time: float
    placed: int = 0
    stopped: int = 0
    pending: bool = False
    error: str = ""
    rejected: int = 0  # Placements that were no longer valid, and are evaluated again.

    def state(self, plan: Plan) -> str:
        if self.pending:
            return "pending"
        if self.error or (plan.problem and plan.current is None):
            return "failed"
        return "blocked" if plan.blocked else "complete"


async def write_status(writer: Writer, plan: Plan, outcome: Outcome) -> list[Event]:
    for _ in range(5):
        workload = writer.cache.snapshot.workloads.get(plan.workload.uid)
        if workload is None:
            raise Outdated
        status = next_status(plan, outcome, workload.status)
        if not (changes := status_patch(workload.status, status)):
            return []
        try:
            await _patch(writer, workload, changes)
            return status_events(workload.status, status, plan)
        except ApiError as error:
            if not error.outdated:
                raise
            await writer.cache.refresh(WORKLOADS[workload.kind], (workload.namespace, workload.name), workload.uid)
    raise Outdated


async def write_failure(writer: Writer, workload: Workload, outcome: Outcome) -> list[Event]:
    """Add a failed evaluation to the history, if the API server allows. The rest of the status stays."""
    before = workload.status.get("evaluations") or []
    evaluations = with_evaluation(Plan(workload), outcome, {"evaluations": before})
    if before and before[-1]["message"] == evaluations[-1]["message"]:
        return []
    with suppress(ApiError):
        await _patch(writer.for_namespace(workload.namespace), workload, {"evaluations": evaluations})
    return [Event("EvaluationFailed", outcome.error, warning=True)]


async def write_set_aside(writer: Writer, workload: Workload, outcome: Outcome) -> list[Event]:
    """Say in the conditions that the workload is too costly to evaluate. If this fails, the next try writes it."""
    before, unmet = workload.status, Condition(False, _TOO_COSTLY, outcome.error)
    states = {"Placed": unmet, "Ready": unmet, "Stalled": unmet._replace(holds=True)}
    kept = [each for each in before.get("conditions") or () if each["type"] not in (*states, "Reconciling")]
    status = {
        "observedGeneration": workload.generation,
        "conditions": kept + conditions(states, before, workload.generation, outcome.time),
        "evaluations": with_evaluation(Plan(workload), outcome, before),
    }
    if all(before.get(field) == value for field, value in status.items()):
        return []
    with suppress(ApiError):
        await _patch(writer.for_namespace(workload.namespace), workload, status)
    return [Event(_TOO_COSTLY, outcome.error, warning=True)]


def next_status(plan: Plan, outcome: Outcome, before: Json) -> Json:
    """Return the status after a plan. `Placed` is not true until all of the plan's placements are written."""
    status: Json = workload_status(plan, outcome.time) | {"evaluations": with_evaluation(plan, outcome, before)}
    if outcome.error or outcome.pending or outcome.rejected:
        message = outcome.error[:2000] or "the plan is being carried out"
        unmet = {"status": "False", "reason": "Failed" if outcome.error else "Placing", "message": message}
        placed = ("Placed", "True")
        status["conditions"] = [c | unmet if (c["type"], c["status"]) == placed else c for c in status["conditions"]]
    return status


def with_evaluation(plan: Plan, outcome: Outcome, status: Json) -> list[Json]:
    """Return the status's last evaluations with this one added, unless it changes nothing."""
    earlier: list[Json] = status.get("evaluations") or []
    blocked = sum(item.count for item in plan.blocked)
    counts = {"placed": outcome.placed, "stopped": outcome.stopped}
    changes = [f"{verb} {counted(count, 'pod')}" for verb, count in counts.items() if count]
    obstacle = outcome.error or blocked_message(plan) or plan.problem
    entry: Json = {
        "id": digest_of([plan.workload.uid, outcome.time], 8),
        "trigger": outcome.trigger,
        "state": outcome.state(plan),
        "time": format_time(outcome.time),
        "message": ("; ".join(filter(None, [*changes, obstacle])) or "nothing to change")[:_LONGEST_MESSAGE],
        **counts,
        "blocked": blocked,
    }
    if earlier and not changes and status.get("observedGeneration") == plan.workload.generation:
        last = earlier[-1]
        if (last["state"], last["blocked"]) == (entry["state"], blocked) and obstacle[:100] in last["message"]:
            return earlier
    kept = [each for each in earlier if each["id"] != entry["id"]]
    kept = [each | {"state": "cancelled"} if each["state"] in ("blocked", "pending") else each for each in kept]
    return [*kept, entry][-_KEPT_EVALUATIONS:]


def status_patch(before: Json, after: Json) -> Json:
    """Return the merge patch between two statuses. It is empty if they are the same."""
    changes: Json = {field: value for field, value in after.items() if before.get(field) != value}
    changes |= dict.fromkeys(before.keys() - after.keys())
    if changes.get("schedule"):  # A merge patch would keep the keys that it no longer has.
        changes["schedule"] = dict.fromkeys(before.get("schedule") or ()) | changes["schedule"]
    return changes


async def _patch(writer: Writer, workload: Workload, status: Json) -> None:
    """Name the resource version, so that a former leader's late write cannot erase results recorded since."""
    key = workload.namespace, workload.name
    metadata = {"resourceVersion": writer.cache.stores[workload.kind].version_of(key, workload.uid)}
    await writer.patch(WORKLOADS[workload.kind].path(*key, "status"), {"metadata": metadata, "status": status})
