"""Why one pod is on its node, or on none."""

from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from stowage.api.names import Json
from stowage.api.units import format_quantity
from stowage.model.pod import Pod
from stowage.scheduler.evaluate import evaluate
from stowage.scheduler.guests import evaluate_guests
from stowage.ui.board import Board
from stowage.ui.tenants import Tenant


class _Spread(BaseModel):
    attribute: str
    value: str | None
    pods: int = Field(ge=0, lt=2**31)


class _Candidate(BaseModel):
    node: str
    score: FiniteFloat
    terms: dict[str, FiniteFloat]
    spreads: list[_Spread]


class _Decision(BaseModel):
    nodes: int = Field(ge=0, lt=2**31)
    feasible: int = Field(ge=0, lt=2**31)
    ranking: list[_Candidate] = Field(min_length=1)
    note: str = ""


def explain(board: Board, tenant: Tenant, now: float) -> Json:
    """A placement is told as it was decided then. What keeps a pod off each node is worked out now."""
    pod, node = tenant.pod, board.nodes.get(tenant.pod.node)
    status = board.statuses(now).of(pod)
    facts = tenant.to_json(status)
    filters = _filters(board, pod, now) if facts["state"] == "waiting" and pod.ours else []
    return {
        **facts,
        "status": status.state,
        "reason": status.reason if pod.node else "",
        "node": pod.node or None,
        "simulated": bool(node and node.simulated),
        "version": pod.version or None,
        "scheduler": tenant.scheduler,
        "requests": {key: format_quantity(key, pod.shape.requests.get(key, 0)) for key in ("cpu", "memory")},
        "decision": _decision(tenant.explanation) if pod.node and pod.ours else None,
        "message": tenant.waiting_message,
        "filters": filters,
        "unread": board.unread if filters else [],
    }


def _decision(annotation: str) -> Json | None:
    """Whoever can edit the pod can edit its annotation, so one that cannot be shown counts as none."""
    try:
        return _Decision.model_validate_json(annotation).model_dump()
    except ValidationError:
        return None


def _filters(board: Board, pod: Pod, now: float) -> list[Json]:
    if not board.nodes_known:
        return []
    if workload := board.owner_of(pod):
        blocked = [each for each in evaluate(board, workload, now).blocked if each.group == pod.record.group]
    elif pod.guest is not None:
        blocked = [each for each in evaluate_guests(board, pod.controller, now).blocked if each.shape == pod.shape]
    else:
        return []
    # A group can be blocked in several ways. The operator's message tells which is this pod's.
    own = max(blocked, key=lambda each: each.message == pod.waiting_message, default=None)
    return [
        {"message": str(each), "nodes": list(each.nodes), "nearestMiss": each.nearest_miss}
        for each in (own.rejections if own else ())
    ]
