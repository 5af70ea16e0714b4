"""The last evaluations, as they stand in a workload's status. One that changes nothing leaves no trace."""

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
    unfinished: bool = False  # Some placements were rejected, and are evaluated again.

    def state(self, plan: Plan) -> str:
        if self.pending:
            return "pending"
        if self.error or (plan.problem and plan.current is None):
            return "failed"
        return "blocked" if plan.blocked else "complete"


def with_evaluation(plan: Plan, outcome: Outcome, status: Json) -> list[Json]:
    earlier: list[Json] = status.get("evaluations") or []
    blocked = sum(item.count for item in plan.blocked)
    deeds = [
        f"{verb} {counted(n, 'pod')}" for verb, n in (("placed", outcome.placed), ("stopped", outcome.stopped)) if n
    ]
    obstacle = outcome.error or blocked_message(plan) or plan.problem
    entry: Json = {
        "id": digest_of([plan.workload.uid, outcome.time], 8),
        "trigger": outcome.trigger,
        "state": outcome.state(plan),
        "time": format_time(outcome.time),
        "message": ("; ".join(filter(None, [*deeds, obstacle])) or "nothing to change")[:_LONGEST_MESSAGE],
        "placed": outcome.placed,
        "stopped": outcome.stopped,
        "blocked": blocked,
    }
    if earlier and not deeds and status.get("observedGeneration") == plan.workload.generation:
        last = earlier[-1]
        if (last["state"], last["blocked"]) == (entry["state"], blocked) and obstacle[:100] in last["message"]:
            return earlier
    kept = [
        e | {"state": "cancelled"} if e["state"] in ("blocked", "pending") else e
        for e in earlier
        if e["id"] != entry["id"]
    ]
    return [*kept, entry][-_KEPT:]
