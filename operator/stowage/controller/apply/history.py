"""Keeps the last ten evaluations in a workload's status. One that changes nothing is not added."""

from typing import NamedTuple

from stowage.api.names import Json
from stowage.model.times import format_time
from stowage.model.workloads.spec import digest_of
from stowage.scheduler.explanation import counted
from stowage.scheduler.plan import Plan
from stowage.scheduler.status.workload import blocked_message

_KEPT = 10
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


def with_evaluation(plan: Plan, outcome: Outcome, status: Json) -> list[Json]:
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
    return [*kept, entry][-_KEPT:]
