"""Views of why a pod went to its node, or fits on none."""

from typing import Self

from pydantic import Field, FiniteFloat, ValidationError

from stowage.api.names import Json
from stowage.operations.views import Internal, View
from stowage.scheduler.plan import Blocked


class SpreadCount(View):
    attribute: str
    value: str | None
    pods: int = Field(ge=0, lt=2**31)


class RankedNode(View):
    node: str
    score: FiniteFloat
    terms: dict[str, FiniteFloat]
    spreads: list[SpreadCount]


class Decision(View):
    nodes: int = Field(ge=0, lt=2**31)
    feasible: int = Field(ge=0, lt=2**31)
    ranking: list[RankedNode] = Field(min_length=1)
    note: str = ""


class FilterView(View):
    code: str
    message: str
    nodes: list[str]  # Those that this filter was the first to remove.
    nearest_miss: str


class BlockedView(View):
    workload: str
    namespace: str
    group: str
    count: int
    message: str
    filters: list[FilterView]  # In the order in which they ran.
    kind: Internal[str]

    @classmethod
    def of(cls, blocked: Blocked) -> Self:
        filters = [
            FilterView(code=each.code, message=str(each), nodes=list(each.nodes), nearest_miss=each.nearest_miss)
            for each in blocked.rejections
        ]
        workload = blocked.factory.workload
        owner: Json = {"workload": workload.name, "namespace": workload.namespace, "kind": workload.kind}
        return cls(**owner, group=blocked.group, count=blocked.count, message=blocked.message, filters=filters)


def read_decision(annotation: str) -> Decision | None:
    """Parse a pod's explanation annotation. Whoever can edit the pod can edit that, so a malformed one is ignored."""
    try:
        decision = Decision.model_validate_json(annotation)
    except ValidationError:
        return None
    return decision if len({len(each.spreads) for each in decision.ranking}) == 1 else None
