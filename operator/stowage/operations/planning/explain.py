"""Explains why pods went to their nodes, as it was decided then, and why blocked pods fit nowhere now."""

import json

from stowage.api import names
from stowage.api.names import Json
from stowage.errors import StowageError
from stowage.kube.client import Client
from stowage.kube.resources import PODS
from stowage.model.pod import Pod, read_pod
from stowage.operations.allocations.status import find_allocation, read_allocations
from stowage.operations.errors import NotFound
from stowage.operations.lookup import condition_of, find_workload, reference_of, selector_of
from stowage.operations.map.pods import owner_name
from stowage.operations.planning.changes import workload_in
from stowage.operations.planning.cluster_state import read_cluster
from stowage.operations.planning.dry_runs import admit_all, without_admission
from stowage.operations.planning.reasons import BlockedView, Decision, read_decision
from stowage.operations.views import Internal, View, pod_fields
from stowage.operations.wording import plural
from stowage.scheduler.evaluate import evaluate
from stowage.scheduler.guests import evaluate_guests
from stowage.whatif.warnings import likely_mistakes

_SCHEDULED_BY_STOWAGE = {"fieldSelector": f"spec.schedulerName={names.SCHEDULER_NAME}"}
_SHORT_NAMES = {"deploy": "deployment", "sts": "statefulset", "ds": "daemonset", "rs": "replicaset"}
_OTHER_CONTROLLERS = _SHORT_NAMES | {kind: kind for kind in (*_SHORT_NAMES.values(), "job.batch")}


class PlacedPod(View):
    pod: str
    workload: str
    group: str
    index: int
    node: str
    explanation: Json | None  # The annotation as it is stored, if it is well formed.
    decision: Internal[Decision | None]
    simulated: Internal[bool]


class ExplanationView(View):
    placed: list[PlacedPod]
    blocked: list[BlockedView] = []
    notes: list[str] = []
    warnings: list[str] = []


async def explain_placement(client: Client, name: str) -> ExplanationView:
    workload, documents = await _find_pods(client, name)
    pods = sorted(((read_pod(each), each) for each in documents), key=lambda pair: _order(pair[0]))
    simulated = {each.node for each in await read_allocations(client, documents) if each.simulated}
    result = ExplanationView(placed=[_placed(pod, each, pod.node in simulated) for pod, each in pods if pod.node])
    if workload:
        await _diagnose(client, workload, result, whole=True)
    elif pods[0][0].guest is not None:
        await _diagnose_guests(client, [pod for pod, _ in pods if not pod.node], result)
    elif not (pod := pods[0][0]).node:
        owner = await find_workload(client, pod.workload_name, pod.labels.get(names.KIND_LABEL))
        await _diagnose(client, owner, result, whole=False)
        result.blocked = [each for each in result.blocked if each.group == pod.record.group]
    if not (result.placed or result.blocked or result.notes):
        result.notes.append(f"{name} has no pod that is placed or blocked.")
    return result


def _placed(pod: Pod, document: Json, simulated: bool) -> PlacedPod:
    annotation = (document["metadata"].get("annotations") or {}).get(names.EXPLANATION_ANNOTATION, "")
    decision = read_decision(annotation)
    stored = json.loads(annotation) if decision else None
    return PlacedPod(**pod_fields(pod), explanation=stored, decision=decision, simulated=simulated)


def _order(pod: Pod) -> tuple[object, ...]:
    return pod.finished, pod.record.group, pod.record.index, pod.node, pod.name


async def _find_pods(client: Client, name: str) -> tuple[Json | None, list[Json]]:
    """Return the named workload and its pods. For one pod, or another controller's pods, the workload is None."""
    kind, _, bare = name.rpartition("/")
    if kind in ("pod", "pods", "po", "alloc"):
        return None, [(await find_allocation(client, bare)).document]
    if kind in _OTHER_CONTROLLERS:
        pods = await client.items(PODS.path(client.namespace), _SCHEDULED_BY_STOWAGE)
        if guests := _guests_of(pods, _OTHER_CONTROLLERS[kind], bare):
            return None, guests
        raise NotFound(f"{name} has no pods in the namespace {client.namespace} with schedulerName: stowage")
    try:
        workload = await find_workload(client, name)
    except NotFound as missing:
        pods = [] if kind else await client.items(PODS.path(client.namespace))
        if guests := _guests_of(pods, "", name):
            return None, guests
        alike = [pod for pod in pods if any(pod["metadata"][key].startswith(name) for key in ("name", "uid"))]
        if not alike:
            raise missing from None
        found = await find_allocation(client, alike[0]["metadata"]["name"] if len(alike) == 1 else name)
        return None, [found.document]
    pods = await client.items(PODS.path(client.namespace), selector_of(workload))
    return workload, [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]


def _guests_of(documents: list[Json], kind: str, name: str) -> list[Json]:
    """Return the pods that Stowage schedules for another controller. An empty `kind` matches any."""
    guests = [(each, pod) for each in documents if (pod := read_pod(each)).guest is not None and not pod.deleting]
    owners = [(document, owner_name(document, pod).split("/")) for document, pod in guests]
    return [document for document, (its_kind, its_name) in owners if its_name == name and kind in ("", its_kind)]


async def _diagnose_guests(client: Client, waiting: list[Pod], result: ExplanationView) -> None:
    if not waiting:
        return
    try:
        state = await read_cluster(client)
    except StowageError as error:
        result.warnings.append(str(error))
    else:
        snapshot = state.snapshot()
        for owner_key in sorted({pod.controller for pod in waiting}):
            result.blocked += map(BlockedView.of, evaluate_guests(snapshot, owner_key, state.now).blocked)
        result.warnings += state.warnings
    said = {pod.waiting_message for pod in waiting} - {"", *(blocked.message for blocked in result.blocked)}
    result.notes += [f"The operator last said: {message}" for message in sorted(said)]


async def _diagnose(client: Client, document: Json, result: ExplanationView, whole: bool) -> None:
    """Evaluates the workload as the operator would now, unless its status says that every pod has a node."""
    status = document.get("status") or {}
    placed, valid = condition_of(document, "Placed"), condition_of(document, "Valid")
    current = status.get("observedGeneration") == document["metadata"]["generation"]
    if whole and result.placed and current and placed.get("status") == valid.get("status") == "True":
        return
    try:
        state = await read_cluster(client)
    except StowageError as error:
        if not placed.get("message"):
            raise
        result.notes.append(f"The operator last said: {placed['message']}")
        result.warnings.append(str(error))
        return
    snapshot = state.snapshot()
    if (workload := workload_in(snapshot, document)) is None:
        raise NotFound(f"{reference_of(document)} cannot be listed, or was deleted meanwhile")
    reason = await admit_all(client, snapshot, workload)
    plan = evaluate(snapshot, workload, state.now)
    result.blocked = [BlockedView.of(each) for each in plan.blocked]
    result.warnings += [*state.warnings, *([without_admission(reason)] if reason else []), *plan.warnings]
    result.warnings += likely_mistakes(snapshot, plan, state.now)
    if plan.wait:
        result.notes.append(f"It has not started: {plan.wait.message}")
    if plan.problem:
        result.notes.append(f"The spec is not valid: {plan.problem}")
    waiting = [each for each in plan.place if each.waits_for]
    result.notes += [f"{each.pod.name} has room on {each.node}, and waits for {each.waits_for}." for each in waiting]
    if fitting := len(plan.place) - len(waiting):
        result.notes.append(f"There is room for {plural(fitting, 'pod')} that the operator has not placed yet.")
    elif not (plan.blocked or result.notes) and placed.get("status") == "False":
        result.notes.append(f"The operator last said: {placed['message']}")
