"""`stowage explain`: why there, or why nowhere."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Annotated

import typer

from stowage.api import names
from stowage.api.names import Json
from stowage.cli import common
from stowage.cli.allocations import find_allocation, node_title, read_allocations
from stowage.cli.live_planning import admit_all, without_admission
from stowage.cli.planning import workload_in
from stowage.cli.reasons import blocked_json, blocked_lines, explanation_of, ranking_lines
from stowage.cli.survey import from_cluster
from stowage.cli.text import plural, print_json, safe, warn
from stowage.errors import StowageError
from stowage.kube.client import Client
from stowage.kube.resources import PODS
from stowage.model.pod import Pod, read_pod
from stowage.scheduler.evaluate import evaluate
from stowage.scheduler.guests import evaluate_guests
from stowage.scheduler.plan import Blocked
from stowage.ui.tenants import read_tenant
from stowage.whatif.warnings import likely_mistakes

app = common.new_app()

_PODS_SHOWN = 10
_OURS = {"fieldSelector": f"spec.schedulerName={names.SCHEDULER_NAME}"}
_OTHER_CONTROLLERS = {
    **{kind: kind for kind in ("deployment", "statefulset", "daemonset", "replicaset", "job.batch")},
    "deploy": "deployment",
    "sts": "statefulset",
    "ds": "daemonset",
    "rs": "replicaset",
}


@dataclass
class _Findings:
    placed: list[tuple[Pod, Json | None]] = field(default_factory=list)
    simulated: set[str] = field(default_factory=set)
    blocked: list[Blocked] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@app.command()
def explain(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A workload or a pod; its kind may lead, as in job/web.")],
    verbose: Annotated[bool, typer.Option("--verbose", help="List every pod and node, however many.")] = False,
    output: common.Output = common.Format.text,
    kubeconfig: common.Kubeconfig = None,
    context: common.Context = None,
    namespace: common.Namespace = None,
) -> None:
    """Show why pods went to their nodes, as it was decided then, and why blocked ones fit nowhere now."""
    findings = common.with_client(lambda client: _investigate(client, name), kubeconfig, context, namespace)
    if output is common.Format.json:
        print_json(_as_json(findings))
        return
    print("\n\n".join(_paragraphs(findings, verbose)), flush=True)
    for warning in findings.warnings:
        warn(warning)


async def _investigate(client: Client, name: str) -> _Findings:
    workload, documents = await _subject(client, name)
    pods = sorted(((read_pod(each), each) for each in documents), key=lambda pair: _order(pair[0]))
    findings = _Findings([(pod, explanation_of(document)) for pod, document in pods if pod.node])
    findings.simulated = {each.pod.node for each in await read_allocations(client, documents) if each.simulated}
    if workload:
        await _diagnose(client, workload, findings, whole=True)
    elif pods[0][0].guest is not None:
        await _diagnose_guests(client, [pod for pod, _ in pods if not pod.node], findings)
    elif not (pod := pods[0][0]).node:
        owner = await common.find_workload(client, pod.workload_name, pod.labels.get(names.KIND_LABEL))
        await _diagnose(client, owner, findings, whole=False)
        findings.blocked = [each for each in findings.blocked if each.group == pod.record.group]
    if not (findings.placed or findings.blocked or findings.notes):
        findings.notes.append(f"{name} has no pod that is placed or blocked.")
    return findings


def _order(pod: Pod) -> tuple[object, ...]:
    return pod.finished, pod.record.group, pod.record.index, pod.node, pod.name


async def _subject(client: Client, name: str) -> tuple[Json | None, list[Json]]:
    """A workload with its pods; or one pod alone, or another controller's."""
    kind, _, bare = name.rpartition("/")
    if kind in ("pod", "pods", "po", "alloc"):
        return None, [(await find_allocation(client, bare)).document]
    if kind in _OTHER_CONTROLLERS:
        if guests := _guests_of(await client.items(PODS.path(client.namespace), _OURS), _OTHER_CONTROLLERS[kind], bare):
            return None, guests
        raise StowageError(f"{name} has no pods in the namespace {client.namespace} with schedulerName: stowage")
    try:
        workload = await common.find_workload(client, name)
    except common.NotFound as missing:
        pods = [] if kind else await client.items(PODS.path(client.namespace))
        if guests := _guests_of(pods, "", name):
            return None, guests
        alike = [pod for pod in pods if any(pod["metadata"][key].startswith(name) for key in ("name", "uid"))]
        if not alike:
            raise missing from None
        return None, [
            (await find_allocation(client, alike[0]["metadata"]["name"] if len(alike) == 1 else name)).document
        ]
    pods = await client.items(PODS.path(client.namespace), common.selector_of(workload))
    return workload, [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]


def _guests_of(documents: list[Json], kind: str, name: str) -> list[Json]:
    """`kind` may be empty."""
    pods = ((document, read_pod(document)) for document in documents)
    owners = (
        (d, read_tenant(d, pod).owner.split("/")) for d, pod in pods if pod.guest is not None and not pod.deleting
    )
    return [document for document, (_, its_kind, its_name) in owners if its_name == name and kind in ("", its_kind)]


async def _diagnose_guests(client: Client, waiting: list[Pod], findings: _Findings) -> None:
    if not waiting:
        return
    try:
        survey = await from_cluster(client)
    except StowageError as error:
        findings.warnings.append(str(error))
    else:
        snapshot = survey.snapshot()
        for owner_key in sorted({pod.controller for pod in waiting}):
            findings.blocked += evaluate_guests(snapshot, owner_key, survey.now).blocked
        findings.warnings += survey.warnings
    said = {pod.waiting_message for pod in waiting} - {"", *(blocked.message for blocked in findings.blocked)}
    findings.notes += [f"The operator last said: {message}" for message in sorted(said)]


async def _diagnose(client: Client, document: Json, findings: _Findings, whole: bool) -> None:
    """Evaluates the workload as the operator would now, unless its status says that every pod has a node."""
    status = document.get("status") or {}
    conditions = {each["type"]: each for each in status.get("conditions") or ()}
    placed, valid = conditions.get("Placed", {}), conditions.get("Valid", {})
    current = status.get("observedGeneration") == document["metadata"]["generation"]
    if whole and findings.placed and current and placed.get("status") == valid.get("status") == "True":
        return
    try:
        survey = await from_cluster(client)
    except StowageError as error:
        if not placed.get("message"):
            raise
        findings.notes.append(f"The operator last said: {placed['message']}")
        findings.warnings.append(str(error))
        return
    snapshot = survey.snapshot()
    if (workload := workload_in(snapshot, document)) is None:
        raise StowageError(f"{common.reference_of(document)} cannot be listed, or was deleted meanwhile")
    obstacle = await admit_all(client, snapshot, workload)
    plan = evaluate(snapshot, workload, survey.now)
    findings.blocked = plan.blocked
    findings.warnings += [*survey.warnings, *([without_admission(obstacle)] if obstacle else []), *plan.warnings]
    findings.warnings += likely_mistakes(snapshot, plan, survey.now)
    if plan.wait:
        findings.notes.append(f"It has not started: {plan.wait.message}")
    if plan.problem:
        findings.notes.append(f"The spec is not valid: {plan.problem}")
    findings.notes += [
        f"{p.pod.name} has room on {p.node}, and waits for {p.waits_for}." for p in plan.place if p.waits_for
    ]
    if fitting := sum(not placement.waits_for for placement in plan.place):
        findings.notes.append(f"There is room for {plural(fitting, 'pod')} that the operator has not placed yet.")
    elif not (plan.blocked or findings.notes) and placed.get("status") == "False":
        findings.notes.append(f"The operator last said: {placed['message']}")


def _as_json(findings: _Findings) -> Json:
    placed = [
        {
            "pod": pod.name,
            "workload": pod.workload_name,
            "group": pod.record.group,
            "index": pod.record.index,
            "node": pod.node,
            "explanation": explanation,
        }
        for pod, explanation in findings.placed
    ]
    blocked = list(map(blocked_json, findings.blocked))
    return {"placed": placed, "blocked": blocked, "notes": findings.notes, "warnings": findings.warnings}


def _paragraphs(findings: _Findings, verbose: bool) -> Iterator[str]:
    shown = findings.placed if verbose else findings.placed[:_PODS_SHOWN]
    for pod, explanation in shown:
        lines = ranking_lines(explanation) if explanation else ["The decision is not on record."]
        yield "\n  ".join(
            [safe(f"{pod.name} was placed on {node_title(pod.node, pod.node in findings.simulated)}."), *lines]
        )
    if more := len(findings.placed) - len(shown):
        yield f"And {more} more: name a pod, or add --verbose."
    yield from ("\n".join(blocked_lines(blocked, verbose)) for blocked in findings.blocked)
    yield from map(safe, findings.notes)
