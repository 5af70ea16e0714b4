"""Lists workloads, and gathers all that is known about one."""

import time

from stowage.api.dispatch import PARENT_LABEL
from stowage.api.names import Json
from stowage.api.workloads import TYPE_OF_MODE
from stowage.kube.client import Client
from stowage.kube.resources import DEPLOYMENTS, JOBS
from stowage.operations.allocations.status import AllocationView, allocations_of
from stowage.operations.events import EventView, events_of
from stowage.operations.lookup import all_workloads, dispatch_id_of, find_workload, key_of
from stowage.operations.views import View
from stowage.operations.workloads.attention import Attention, attention_of
from stowage.operations.workloads.deployments import DeploymentView
from stowage.operations.workloads.evaluations import EvaluationView, evaluations_of
from stowage.operations.workloads.progress import State, assess, deployment_of


class WorkloadSummary(View):
    kind: str
    namespace: str
    name: str
    type: str
    priority: int | None
    version: int | None = None
    desired: int = 0
    ready: int = 0
    status: State
    message: str
    attention: Attention | None
    created: str


class DispatchSummary(WorkloadSummary):
    id: str


class WorkloadDetails(WorkloadSummary):
    parameterized: Json | None = None
    dispatched: list[DispatchSummary] = []  # Oldest first.
    parent: str | None = None  # The Job that this one was dispatched from.
    groups: list[Json] = []  # These, the conditions, the warnings and the schedule are copied from the status.
    conditions: list[Json] = []
    warnings: list[str] = []
    deployment: DeploymentView | None
    schedule: Json | None = None
    evaluations: list[EvaluationView]
    allocations: list[AllocationView]
    events: list[EventView]


async def list_workloads(client: Client, namespace: str) -> list[WorkloadSummary]:
    workloads = await all_workloads(client, namespace)
    deployments = {key_of(each): each for each in await client.items(DEPLOYMENTS.path(namespace))}
    return [
        summarize(each, deployments.get((key_of(each)[0], each.get("status", {}).get("deployment"))), time.time())
        for each in sorted(workloads, key=key_of)
    ]


def summarize(workload: Json, deployment: Json | None, now: float) -> WorkloadSummary:
    return WorkloadSummary(**_summary(workload, deployment, now))


async def describe_workload(client: Client, reference: str) -> WorkloadDetails:
    workload = await find_workload(client, reference)
    deployment = await deployment_of(client, workload)
    details: Json = {
        "deployment": deployment and DeploymentView.of(deployment),
        "evaluations": evaluations_of(workload),
        "allocations": await allocations_of(client, workload),
        "events": await events_of(client, workload),
        "parameterized": workload["spec"].get("parameterized"),
        "dispatched": await _dispatched_from(client, workload) if "parameterized" in workload["spec"] else [],
        "parent": (workload["metadata"].get("labels") or {}).get(PARENT_LABEL),
    }
    return WorkloadDetails(**_summary(workload, deployment, time.time()) | details)


async def _dispatched_from(client: Client, parent: Json) -> list[DispatchSummary]:
    namespace, name = key_of(parent)
    jobs = await client.items(JOBS.path(namespace), {"labelSelector": f"{PARENT_LABEL}={name}"})
    views = (DispatchSummary(**_summary(job, None, time.time()), id=dispatch_id_of(job)) for job in jobs)
    return sorted(views, key=lambda view: view.created)


def _summary(workload: Json, deployment: Json | None, now: float) -> Json:
    spec, outcome = workload["spec"], assess(workload, deployment)
    return {
        **workload["metadata"],
        **(workload.get("status") or {}),
        "kind": workload["kind"],
        "type": spec.get("type") or TYPE_OF_MODE[spec.get("mode", "replicated")],
        "priority": spec.get("priority"),
        "status": outcome.state,
        "message": outcome.message,
        "attention": attention_of(workload, deployment, now),
        "created": workload["metadata"]["creationTimestamp"],
    }
