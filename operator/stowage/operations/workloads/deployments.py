"""Lists deployments, and approves, promotes, fails, pauses, resumes or retries one."""

import asyncio
import time
from collections.abc import Callable
from typing import NamedTuple, Self

from stowage.api import names
from stowage.api.names import Json
from stowage.kube.client import Client
from stowage.kube.resources import DEPLOYMENTS, WORKLOADS
from stowage.model.workloads.revision import ACTIVE_STATES, Revision
from stowage.operations import lookup
from stowage.operations.errors import NotFound, Refused, TimedOut
from stowage.operations.lookup import condition_of, find_workload, is_observed, reference_of
from stowage.operations.views import Internal, View
from stowage.operations.workloads.changes import revisions_of
from stowage.operations.workloads.progress import awaited_step, deployment_of

_TIMEOUT = 60.0


class DeploymentView(View):
    id: str
    namespace: str
    kind: str
    workload: str
    version: int
    state: str = "running"
    message: str = ""
    awaiting_promotion: bool = False  # It has canaries that are not promoted, healthy or not.
    awaiting_approval: int | None = None  # The step.
    paused_by_operator: bool = False
    desired: int = 0
    placed: int = 0
    healthy: int = 0
    unhealthy: int = 0
    groups: list[Json] = []  # As in the Deployment's status.
    analysis: list[Json] = []  # The verdicts, as in the Deployment's status.
    created: str
    document: Internal[Json]

    @classmethod
    def of(cls, document: Json) -> Self:
        metadata, spec = document["metadata"], document["spec"]
        own = {"id": metadata["name"], "namespace": metadata["namespace"], "created": metadata["creationTimestamp"]}
        target = {"kind": spec["workload"]["kind"], "workload": spec["workload"]["name"], "version": spec["version"]}
        return cls(**document.get("status") or {}, **own, **target, document=document)


class DeploymentDetails(DeploymentView):
    reverts: DeploymentView | None = None  # The deployment whose failure this one undoes.


class Retry(NamedTuple):
    workload: Json
    failed_version: int
    latest_version: int  # The retry becomes the version after this one.


async def list_deployments(client: Client, namespace: str, workload: str | None = None) -> list[DeploymentView]:
    """Return the deployments, the latest first."""
    selector = None if workload is None else lookup.selector_of(await find_workload(client, workload))
    found = map(DeploymentView.of, await client.items(DEPLOYMENTS.path(namespace), selector))
    return sorted(found, key=lambda each: (each.created, each.version), reverse=True)


async def find(client: Client, reference: str) -> DeploymentView:
    """Find a deployment by its name, by its workload's name, or by the start of its name or UID."""
    is_bare = reference and "/" not in reference
    if is_bare and (found := await client.find(DEPLOYMENTS.path(client.namespace, reference))):
        return DeploymentView.of(found)
    try:
        workload = await find_workload(client, reference)
    except NotFound:
        if "/" in reference:
            raise
        documents = await client.items(DEPLOYMENTS.path(client.namespace))
        where = f"in the namespace {client.namespace}"
        return DeploymentView.of(lookup.by_prefix(documents, reference, lookup.name_and_uid, "deployment", where))
    if not is_observed(workload):
        raise Refused(f"the operator has not seen the latest change to {reference_of(workload)} yet; try again")
    if not (found := await deployment_of(client, workload)):
        raise NotFound(f"{reference_of(workload)} has no deployment; work that runs to completion never has")
    return DeploymentView.of(found)


async def details(client: Client, reference: str) -> DeploymentDetails:
    found = DeploymentDetails.of((await find(client, reference)).document)
    workload = await client.find(WORKLOADS[found.kind].path(found.namespace, found.workload))
    if not (workload and condition_of(workload, "Reverted") and workload["status"].get("deployment") == found.id):
        return found
    if revert := (await latest_revision(client, workload)).revert:
        others = await client.items(DEPLOYMENTS.path(found.namespace), lookup.selector_of(workload))
        found.reverts = next((DeploymentView.of(d) for d in others if d["spec"]["version"] == revert.of), None)
    return found


async def promote(client: Client, reference: str) -> DeploymentView:
    found = await find(client, reference)
    # `spec.promote` cannot be unset, so an early request would take effect later, with nobody watching.
    if reason := why_not_promote(found):
        raise Refused(f"cannot promote {found.id}: {reason}")
    return await _patch_spec(client, found, promote=True)


def why_not_promote(deployment: DeploymentView) -> str:
    if deployment.state != "running":
        return f"it is {deployment.state}" + ("; resume it first" if deployment.state == "paused" else "")
    with_canaries = [group for group in deployment.groups if group["canaries"]]
    if not deployment.awaiting_promotion:
        return "it is promoted already" if with_canaries else "it has no canaries"
    short = [group for group in with_canaries if group["healthy"] < group["desired"]]
    if not short and not any(group["healthy"] for group in with_canaries):
        return "no canary is healthy"
    return "; ".join(f"only {g['healthy']} of {g['desired']} canaries of group {g['name']} are healthy" for g in short)


async def approve(client: Client, reference: str, step: int | None) -> DeploymentView:
    """Approve a step and those before it. Without `step`, it is the one that the deployment waits at."""
    found = await _find_active(client, reference, "approve")
    revisions = await revisions_of(client, await workload_of(client, found))
    if not (revision := next((each for each in revisions if each.number == found.version), None)):
        raise Refused(f"cannot approve {found.id}: its version is no longer kept")
    step = step or awaited_step(found.document)
    if reason := why_not_approve(found, revision, step):
        raise Refused(f"cannot approve {found.id}: {reason}")
    return await _patch_spec(client, found, approvedStep=step)


def why_not_approve(deployment: DeploymentView, revision: Revision, step: int) -> str:
    """Say why this step cannot be approved. Step 0 means that none was named and none is awaited."""
    rollout, spec = revision.rollout, deployment.document["spec"]
    if not rollout.steps:
        return "it has no steps" + "; its canaries wait for `stowage deployment promote`" * _needs_promotion(revision)
    if rollout.promoted or spec.get("promote"):
        return "it is promoted already"
    lists = [revision.spec.by_name[group].update.steps for group in rollout.steps]
    asking = sorted({number for steps in lists for number, each in enumerate(steps, start=1) if each.approve})
    left = [number for number in asking if number > max(rollout.approved_step, spec.get("approvedStep", 0))]
    if step in left:
        return ""
    if step > (last := max(map(len, lists))):
        return f"its last step is {last}"
    if not asking:
        return "none of its steps asks for approval"
    if step in asking:
        return f"step {step} is approved already"
    if not left:
        return "all of its steps are approved already"
    if step:
        return f"step {step} asks for no approval; the next that does is {left[0]}"
    return f"no step waits for approval now ({deployment.message}); to approve ahead of time, pass --step {left[0]}"


def _needs_promotion(revision: Revision) -> bool:
    updates = (revision.spec.by_name[group].update for group in revision.rollout.canary_groups)
    return not revision.rollout.promoted and not all(update.auto_promote for update in updates)


async def fail(client: Client, reference: str) -> DeploymentView:
    return await _patch_spec(client, await _find_active(client, reference, "fail"), fail=True)


async def wait_until_failed(client: Client, deployment: DeploymentView) -> DeploymentView:
    ended = await _wait(client, deployment, lambda now, _: now.state not in ACTIVE_STATES)
    if ended.state != "failed":
        raise Refused(f"too late: {ended.id} is {ended.state}; `stowage revert` goes back a version")
    return ended


async def request_pause(client: Client, reference: str) -> DeploymentView:
    return await _patch_spec(client, await _find_active(client, reference, "pause"), paused=True)


async def pause(client: Client, reference: str) -> DeploymentView:
    """Pause a deployment, and wait until the operator has acted."""
    found = await _wait(client, await request_pause(client, reference), lambda now, _: now.state != "running")
    if found.state != "paused":
        raise Refused(f"too late: {found.id} is {found.state}")
    return found


async def resume(client: Client, reference: str) -> DeploymentView:
    found = await _find_active(client, reference, "resume")
    if not found.document["spec"].get("paused"):
        raise Refused(f"nobody has paused {found.id}: {found.message}")
    return await _patch_spec(client, found, paused=False)


async def wait_until_resumed(client: Client, deployment: DeploymentView) -> None:
    """Wait until the operator has seen the resume. The deployment may stay paused for another reason."""

    def seen(now: DeploymentView, workload: Json) -> bool:
        is_paused = now.state == "paused" or condition_of(workload, "Ready").get("reason") == "Paused"
        return now.paused_by_operator or not is_paused

    await _wait(client, deployment, seen)


async def retry(client: Client, reference: str) -> Retry:
    """Ask the operator to roll the spec of a failed deployment out again."""
    found = await find(client, reference)
    workload = await workload_of(client, found)
    latest = await latest_revision(client, workload)
    failed = failed_version(latest)
    if found.version not in (failed, latest.number):
        again = f"stowage revert {reference_of(workload)} {found.version}"
        raise Refused(f"cannot retry {found.id}: the spec has changed since; `{again}` brings it back")
    if failed is None:
        raise Refused(f"cannot retry {found.id}: it is {latest.rollout.state}, not failed")
    metadata = {"uid": workload["metadata"]["uid"], "annotations": {names.RETRY_ANNOTATION: str(failed)}}
    return Retry(await client.patch(lookup.workload_path(workload), {"metadata": metadata}), failed, latest.number)


def failed_version(latest: Revision) -> int | None:
    """Return the version that a retry would roll out again, given the latest one."""
    return latest.revert.of if latest.revert else latest.number if latest.rollout.state == "failed" else None


async def workload_of(client: Client, deployment: DeploymentView) -> Json:
    return await client.get(WORKLOADS[deployment.kind].path(deployment.namespace, deployment.workload))


async def latest_revision(client: Client, workload: Json) -> Revision:
    if not (revisions := await revisions_of(client, workload)):
        raise NotFound(f"{reference_of(workload)} has no version yet")
    return revisions[-1]


async def _find_active(client: Client, reference: str, verb: str) -> DeploymentView:
    found = await find(client, reference)
    if found.state not in ACTIVE_STATES:
        raise Refused(f"cannot {verb} {found.id}: it has ended as {found.state}")
    return found


async def _patch_spec(client: Client, deployment: DeploymentView, **spec: int) -> DeploymentView:
    patch = {"metadata": {"uid": deployment.document["metadata"]["uid"]}, "spec": spec}
    return DeploymentView.of(await client.patch(DEPLOYMENTS.path(deployment.namespace, deployment.id), patch))


async def _wait(client: Client, view: DeploymentView, done: Callable[[DeploymentView, Json], bool]) -> DeploymentView:
    """Poll until `done` accepts the deployment and its workload."""
    deadline = time.monotonic() + _TIMEOUT
    while time.monotonic() < deadline:
        view = DeploymentView.of(await client.get(DEPLOYMENTS.path(view.namespace, view.id)))
        if done(view, await workload_of(client, view)):
            return view
        await asyncio.sleep(0.2)
    raise TimedOut(f"the request is stored, but the operator has not acted in {_TIMEOUT:.0f}s; is it running?")
