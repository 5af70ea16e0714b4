"""Reads evaluations, which are kept in their workload's status."""

from stowage.api.names import Json
from stowage.kube.client import Client
from stowage.operations.lookup import all_workloads, by_prefix, find_workload
from stowage.operations.views import View


class EvaluationView(View):
    blocked: int
    id: str
    message: str
    placed: int
    state: str
    stopped: int
    time: str
    trigger: str
    kind: str
    namespace: str
    workload: str


def evaluations_of(workload: Json) -> list[EvaluationView]:
    """Return the workload's evaluations, oldest first."""
    metadata = workload["metadata"]
    owner = {"kind": workload["kind"], "namespace": metadata["namespace"], "workload": metadata["name"]}
    return [EvaluationView(**each, **owner) for each in (workload.get("status") or {}).get("evaluations") or ()]


async def list_evaluations(client: Client, namespace: str, name: str | None, state: str | None) -> list[EvaluationView]:
    """Return the evaluations of one workload or of all, the latest first."""
    workloads = await all_workloads(client, namespace) if name is None else [await find_workload(client, name)]
    found = [each for workload in workloads for each in evaluations_of(workload) if state in (None, each.state)]
    return sorted(found, key=lambda each: each.time)[::-1]


async def find_evaluation(client: Client, prefix: str) -> EvaluationView:
    found = [each for workload in await all_workloads(client, client.namespace) for each in evaluations_of(workload)]
    where = f"among the last ten of each workload in the namespace {client.namespace}"
    return by_prefix(found, prefix, lambda each: [each.id], "evaluation", where)
