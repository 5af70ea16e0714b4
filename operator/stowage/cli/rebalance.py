"""`stowage rebalance`."""

import asyncio
import secrets
import time
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Annotated

import typer

from stowage.api import names
from stowage.api.base import suggestion
from stowage.api.names import Json
from stowage.cli import common
from stowage.cli.following import Detach, Timeout, seconds_of
from stowage.cli.forecasting import Cluster, print_shifts, private_snapshot, shift_json, title_of
from stowage.cli.survey import Survey
from stowage.cli.text import plural, print_json, print_table, say, warn
from stowage.cluster.snapshot import Snapshot
from stowage.errors import StowageError
from stowage.kube.client import ApiError
from stowage.kube.resources import PODS, WORKLOADS
from stowage.model.pod import Pod, read_pod
from stowage.model.workloads.workload import Workload, read_workload
from stowage.whatif.compaction import compact
from stowage.whatif.forecast import MOST_PASSES, Shift, after_rebalancing, in_operator_order, moves_between

if TYPE_CHECKING:
    from stowage.kube.client import Client

app = common.new_app()

_POLL_SECONDS = 1.0
_PATIENCE = 600.0  # With no pod coming or going.


@app.command()
def rebalance(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="Default: all in the namespace.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the moves, and change nothing.")] = False,
    show_spare: Annotated[
        bool, typer.Option("--compact", help="Show which nodes could be emptied, and change nothing.")
    ] = False,
    cluster: Cluster = None,
    detach: Detach = False,
    timeout: Timeout = None,
    output: common.Output = common.Format.text,
    all_namespaces: common.AllNamespaces = False,
    kubeconfig: common.Kubeconfig = None,
    context: common.Context = None,
    namespace: common.Namespace = None,
) -> None:
    """Make the fewest moves that restore spreads and take misplaced pods off their nodes."""
    limit, as_json = seconds_of(timeout), output is common.Format.json
    if name is not None and (show_spare or all_namespaces):
        raise StowageError(f"{'--compact' if show_spare else '--all-namespaces'} covers every workload: leave NAME out")
    if dry_run or show_spare:
        if detach or timeout:
            raise StowageError("--dry-run and --compact change nothing, so --detach and --timeout do not apply")
        survey, snapshot = private_snapshot(cluster, kubeconfig, context, namespace)
        if show_spare:
            if namespace:
                survey.warnings.append("-n does not narrow --compact: it covers all namespaces")
            _show_spare_nodes(survey, snapshot, as_json)
        else:
            _rehearse(survey, snapshot, name, "" if all_namespaces else survey.namespace, as_json)
        return
    if cluster:
        raise StowageError("a snapshot cannot be changed: add --dry-run or --compact")

    async def body(client: "Client") -> None:
        scope = common.scope(client, all_namespaces)
        if not (workloads := _chosen(await _workloads(client, scope), name, scope)):
            return _report([], [_no_work_in(scope)], "move", as_json)
        before = await _pods(client, scope, workloads)
        tell: Callable[[str], None] = (lambda _: None) if as_json else say
        for workload in workloads:
            await _ask(client, workload)
            tell(f"Rebalancing {title_of(workload)}.")
        if not detach:
            after, warnings = await _follow(client, scope, workloads, before, limit, tell)
            _report(moves_between(before, after), warnings, "moved", as_json)
        elif as_json:
            _report([], [], "moved", as_json)
        return None

    common.with_client(body, kubeconfig, context, namespace)


def _chosen(workloads: Iterable[Workload], reference: str | None, namespace: str) -> list[Workload]:
    near = [workload for workload in in_operator_order(workloads) if namespace in ("", workload.namespace)]
    if reference is None:
        return [workload for workload in near if not _obstacle(workload)]
    resources, name = common.split_reference(reference)
    found = [workload for workload in near if workload.name == name and WORKLOADS[workload.kind] in resources]
    if not found:
        kinds, hint = " or ".join(each.kind for each in resources), suggestion(name, (each.name for each in near))
        raise StowageError(f"no {kinds} named {name} in the namespace {namespace}{hint}")
    if len(found) > 1:
        raise StowageError(f"both a Job and a Service are named {name}; say job/{name} or service/{name}")
    if obstacle := _obstacle(found[0]):
        raise StowageError(f"{title_of(found[0])} cannot be rebalanced: {obstacle}")
    return found


def _no_work_in(namespace: str) -> str:
    return f"{f'the namespace {namespace}' if namespace else 'the cluster'} runs no replicated, long-running work"


def _obstacle(workload: Workload) -> str:
    if workload.spec is None:
        return f"it is not valid: {workload.problem}"
    if workload.spec.type != "service":
        return "only replicated, long-running work can"
    if workload.stop or workload.deleting:
        return "it is stopped"
    return "" if workload.status.get("version") else "it has not started"


def _rehearse(survey: Survey, snapshot: Snapshot, name: str | None, namespace: str, as_json: bool) -> None:
    workloads = _chosen(snapshot.workloads.values(), name, namespace)
    forecast = after_rebalancing(snapshot, workloads, secrets.token_hex(6), survey.now)
    warnings = [*survey.warnings, *([] if workloads else [_no_work_in(namespace)])]
    for uid, plan in forecast.plans.items():
        notes = list(forecast.passes.get(uid, plan).warnings)
        if uid not in forecast.passes:
            notes.append("its pass would wait, for a rollout, a drain or pods that are not healthy")
        warnings += [f"{title_of(plan.workload)}: {note}" for note in notes]
    _report(forecast.shifts, warnings, "move", as_json)


def _show_spare_nodes(survey: Survey, snapshot: Snapshot, as_json: bool) -> None:
    nodes = len(snapshot.nodes)
    result = compact(snapshot, survey.documents, survey.now)
    spare, needed, warnings = sorted(result.spare), sorted(result.needed.items()), list(dict.fromkeys(survey.warnings))
    if as_json:
        kept = [{"node": node, "reason": reason} for node, reason in needed]
        print_json({"spare": spare, "needed": kept, "move": list(map(shift_json, result.shifts)), "warnings": warnings})
        return
    print_table(
        ("NODE", "VERDICT", "REASON"), [(n, "spare", None) for n in spare] + [(n, "needed", r) for n, r in needed]
    )
    say()
    print_shifts([("move", shift) for shift in result.shifts])
    say(f"{len(spare)} of {plural(nodes, 'node')} could be emptied, by moving {plural(len(result.shifts), 'pod')}.")
    for warning in warnings:
        warn(warning)


def _report(shifts: list[Shift], warnings: list[str], action: str, as_json: bool) -> None:
    warnings = list(dict.fromkeys(warnings))
    if as_json:
        print_json({"move": list(map(shift_json, shifts)), "warnings": warnings})
        return
    print_shifts([(action, shift) for shift in shifts])
    say(
        f"{plural(len(shifts), 'pod')} {'would move' if action == 'move' else 'moved'}."
        if shifts
        else "Nothing to move."
    )
    for warning in warnings:
        warn(warning)


async def _ask(client: "Client", workload: Workload) -> None:
    asking = {"metadata": {"annotations": {names.REBALANCE_ANNOTATION: secrets.token_hex(6)}}}
    try:
        await client.patch(WORKLOADS[workload.kind].path(workload.namespace, workload.name), asking)
    except ApiError as error:
        if error.code != 404:  # It was deleted meanwhile.
            raise


async def _workloads(client: "Client", scope: str) -> list[Workload]:
    return [read_workload(each) for kind in WORKLOADS.values() for each in await client.items(kind.path(scope))]


async def _pods(client: "Client", scope: str, workloads: list[Workload]) -> list[Pod]:
    selector = f"{names.WORKLOAD_LABEL}={workloads[0].name}" if len(workloads) == 1 else names.WORKLOAD_LABEL
    documents: list[Json] = await client.items(PODS.path(scope), {"labelSelector": selector})
    owners = {workload.uid for workload in workloads}
    return [pod for pod in map(read_pod, documents) if pod.owner in owners]


async def _follow(
    client: "Client",
    scope: str,
    workloads: list[Workload],
    before: list[Pod],
    limit: float | None,
    tell: Callable[[str], None],
) -> tuple[list[Pod], list[str]]:
    """Until a pass moves nothing, as one workload may make room for another. Returns the pods and the warnings."""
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
                    return pods, _warnings(workloads)
                passes, earlier = passes + 1, pods
                for workload in workloads:
                    await _ask(client, workload)
        now = time.monotonic()
        for pod in pods:
            if pod.node and not nodes.get(pod.key):
                nodes[pod.key], progressed = pod.node, now
                if origin := nodes.get((pod.namespace, pod.record.replaces)):
                    tell(f"Moving {pod.record.replaces} from {origin} to {pod.node}.")
        if now - started >= limit if limit else now - progressed >= _PATIENCE:
            waiting = [workload for workload in workloads if not _is_done(workload)] or workloads
            head = f"the rebalance of {', '.join(map(title_of, waiting))} is not done yet, and stays asked for"
            raise StowageError("\n".join([head, *_warnings(waiting), "`stowage status` shows what it waits for."]))


def _is_done(workload: Workload) -> bool:
    token = workload.annotations.get(names.REBALANCE_ANNOTATION)
    return not token or workload.status.get("rebalanced") == token


def _warnings(workloads: list[Workload]) -> list[str]:
    return [f"{title_of(each)}: {warning}" for each in workloads for warning in each.status.get("warnings") or ()]
