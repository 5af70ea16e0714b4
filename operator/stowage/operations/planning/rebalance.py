"""Rebalances workloads, previews a rebalance, and finds the nodes that could be emptied."""

import asyncio
import secrets
import time
from collections.abc import Iterable
from typing import Self

from stowage.api import names
from stowage.cluster.snapshot import Snapshot
from stowage.kube.client import ApiError, Client
from stowage.kube.resources import PODS, WORKLOADS
from stowage.model.pod import Pod, read_pod
from stowage.model.workloads.workload import Workload, read_workload
from stowage.operations.api_errors import ignoring
from stowage.operations.errors import Refused, TimedOut
from stowage.operations.lookup import all_workloads, no_such_workload, only_match, split_reference
from stowage.operations.planning.cluster_state import ClusterState
from stowage.operations.planning.forecasts import MoveView, title_of
from stowage.operations.views import Internal, OnMessage, View
from stowage.whatif.compaction import compact
from stowage.whatif.forecast import MOST_PASSES, Shift, after_rebalancing, in_operator_order, moves_between

_POLL_SECONDS = 1.0
_TIMEOUT = 600.0  # This counts from the last pod that was placed.


class Moves(View):
    move: list[MoveView] = []
    warnings: list[str] = []

    @classmethod
    def of(cls, shifts: Iterable[Shift], warnings: Iterable[str]) -> Self:
        return cls(move=[MoveView.of(shift) for shift in shifts], warnings=list(dict.fromkeys(warnings)))


class SpareNodes(View):
    spare: list[str]
    needed: list[dict[str, str]]
    move: list[MoveView]
    warnings: list[str]
    nodes: Internal[int]


async def request(
    client: Client, scope: str, name: str | None, wait: bool, timeout: float | None, report: OnMessage
) -> Moves:
    """Ask the operator to rebalance one workload, or all in the namespace `scope`. With `wait`, return what moved."""
    if not (workloads := _chosen(await _workloads(client, scope), name, scope)):
        return Moves(warnings=[_no_work_in(scope)])
    before = await _pods(client, scope, workloads)
    for workload in workloads:
        await _request_pass(client, workload)
        report(f"Rebalancing {title_of(workload)}.")
    return await _follow(client, scope, workloads, before, timeout, report) if wait else Moves()


def preview(state: ClusterState, snapshot: Snapshot, name: str | None, namespace: str) -> Moves:
    workloads = _chosen(snapshot.workloads.values(), name, namespace)
    forecast = after_rebalancing(snapshot, workloads, secrets.token_hex(6), state.now)
    warnings = [*state.warnings, *([] if workloads else [_no_work_in(namespace)])]
    for uid, plan in forecast.plans.items():
        notes = list(forecast.passes.get(uid, plan).warnings)
        if uid not in forecast.passes:
            notes.append("its pass would wait, for a rollout, a drain or pods that are not healthy")
        warnings += [f"{title_of(plan.workload)}: {note}" for note in notes]
    return Moves.of(forecast.shifts, warnings)


def find_spare_nodes(state: ClusterState, snapshot: Snapshot) -> SpareNodes:
    nodes = len(snapshot.nodes)
    result = compact(snapshot, state.documents, state.now)
    needed = [{"node": node, "reason": reason} for node, reason in sorted(result.needed.items())]
    moves = Moves.of(result.shifts, state.warnings)
    return SpareNodes(spare=sorted(result.spare), needed=needed, move=moves.move, warnings=moves.warnings, nodes=nodes)


def _chosen(workloads: Iterable[Workload], reference: str | None, namespace: str) -> list[Workload]:
    in_scope = [workload for workload in in_operator_order(workloads) if namespace in ("", workload.namespace)]
    if reference is None:
        return [workload for workload in in_scope if not _why_not(workload)]
    resources, name = split_reference(reference)
    found = [workload for workload in in_scope if workload.name == name and WORKLOADS[workload.kind] in resources]
    if not found:
        raise no_such_workload(resources, name, namespace, (each.name for each in in_scope))
    if reason := _why_not(only_match(found, name)):
        raise Refused(f"{title_of(found[0])} cannot be rebalanced: {reason}")
    return found


def _no_work_in(namespace: str) -> str:
    return f"{f'the namespace {namespace}' if namespace else 'the cluster'} runs no replicated, long-running work"


def _why_not(workload: Workload) -> str:
    if workload.spec is None:
        return f"it is not valid: {workload.problem}"
    if workload.spec.type != "service":
        return "only replicated, long-running work can"
    if workload.stop or workload.deleting:
        return "it is stopped"
    return "" if workload.status.get("version") else "it has not started"


async def _request_pass(client: Client, workload: Workload) -> None:
    patch = {"metadata": {"annotations": {names.REBALANCE_ANNOTATION: secrets.token_hex(6)}}}
    with ignoring(404):  # It was deleted meanwhile.
        await client.patch(WORKLOADS[workload.kind].path(workload.namespace, workload.name), patch)


async def _workloads(client: Client, scope: str) -> list[Workload]:
    return [read_workload(each) for each in await all_workloads(client, scope)]


async def _pods(client: Client, scope: str, workloads: list[Workload]) -> list[Pod]:
    selector = f"{names.WORKLOAD_LABEL}={workloads[0].name}" if len(workloads) == 1 else names.WORKLOAD_LABEL
    documents = await client.items(PODS.path(scope), {"labelSelector": selector})
    owners = {workload.uid for workload in workloads}
    return [pod for pod in map(read_pod, documents) if pod.owner in owners]


async def _follow(
    client: Client, scope: str, workloads: list[Workload], before: list[Pod], timeout: float | None, report: OnMessage
) -> Moves:
    """Request passes until one moves nothing, because moving one workload may make room for another."""
    started = progressed = time.monotonic()
    passes, earlier = 1, before
    nodes, uids = {pod.key: pod.node for pod in before}, {workload.uid for workload in workloads}
    while True:
        await asyncio.sleep(_POLL_SECONDS)
        try:
            workloads = [workload for workload in await _workloads(client, scope) if workload.uid in uids]
            pods = await _pods(client, scope, workloads)
        except ApiError as error:
            if not error.transient:
                raise
            pods = []
        else:
            # Someone may have asked again meanwhile, and their pass serves as well.
            if all(map(_is_done, workloads)):
                if passes == MOST_PASSES or not moves_between(earlier, pods):
                    return Moves.of(moves_between(before, pods), _warnings(workloads))
                passes, earlier = passes + 1, pods
                for workload in workloads:
                    await _request_pass(client, workload)
        now = time.monotonic()
        for pod in pods:
            if pod.node and not nodes.get(pod.key):
                nodes[pod.key], progressed = pod.node, now
                if origin := nodes.get((pod.namespace, pod.record.replaces)):
                    report(f"Moving {pod.record.replaces} from {origin} to {pod.node}.")
        if now - started >= timeout if timeout else now - progressed >= _TIMEOUT:
            waiting = [workload for workload in workloads if not _is_done(workload)] or workloads
            head = f"the rebalance of {', '.join(map(title_of, waiting))} is not done yet, and stays asked for"
            raise TimedOut("\n".join([head, *_warnings(waiting), "`stowage status` shows what it waits for."]))


def _is_done(workload: Workload) -> bool:
    token = workload.annotations.get(names.REBALANCE_ANNOTATION)
    return not token or workload.status.get("rebalanced") == token


def _warnings(workloads: list[Workload]) -> list[str]:
    return [f"{title_of(each)}: {warning}" for each in workloads for warning in each.status.get("warnings") or ()]
