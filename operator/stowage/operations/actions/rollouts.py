"""Prepares the actions that steer a rollout."""

from collections.abc import Awaitable, Callable
from functools import partial

from stowage.api.names import Json
from stowage.kube.client import Client
from stowage.kube.resources import DEPLOYMENTS
from stowage.model.workloads.revision import Revision
from stowage.model.workloads.workload import read_workload
from stowage.operations.actions.action import Action
from stowage.operations.actions.clients import Pin
from stowage.operations.actions.requests import Steer
from stowage.operations.errors import Changed
from stowage.operations.lookup import reference_of, workload_path
from stowage.operations.workloads import deployments
from stowage.operations.workloads.changes import revisions_of
from stowage.operations.workloads.deployments import DeploymentView
from stowage.operations.workloads.progress import awaited_step, deployment_of

_DONE = {"promote": "Promoted", "approve": "Approved", "pause": "Paused", "resume": "Resumed"}


async def steer(client: Client, workload: Json, request: Steer) -> Action:
    reference, verb = reference_of(workload), request.action
    document = await deployment_of(client, workload)
    if document is None or document["metadata"]["name"] != request.deployment:
        raise Changed(f"{request.deployment} is no longer the deployment of {reference}")
    view, revisions = DeploymentView.of(document), await revisions_of(client, workload)
    step, version = awaited_step(document), view.version
    if verb == "retry" and revisions:
        version = deployments.failed_version(revisions[-1]) or version
    operations: dict[str, Callable[[Client, str], Awaitable[object]]] = {
        "promote": deployments.promote,
        "approve": partial(deployments.approve, step=step),
        "pause": deployments.request_pause,
        "resume": deployments.resume,
        "fail": deployments.fail,
        "retry": deployments.retry,
    }
    # An autoscaler may change the count at any time. That must not keep anyone from stopping a rollout.
    spec = Pin.of(reference, workload_path(workload), workload, _version_and_spec)
    stage = partial(_stage, with_steps=verb in ("promote", "approve"))
    rollout = Pin.of(f"the deployment {view.id}", DEPLOYMENTS.path(view.namespace, view.id), document, stage)
    what = f"{f'step {step} of ' * (verb == 'approve')}version {version} of {reference}"
    return Action(
        title=f"{verb.title()} {what} in {view.namespace}",
        command=f"stowage deployment {verb} {view.id}{f' --step {step}' * (verb == 'approve')} -n {view.namespace}",
        effects=_effects(verb, view, revisions),
        done=f"{_DONE[verb]} {what}." if verb in _DONE else f"Asked the operator to {verb} {what}.",
        run=lambda client, warn: operations[verb](client, view.id),
        pins=[spec, rollout] if verb == "retry" else [rollout, spec],
        namespace=view.namespace,
    )


def _version_and_spec(workload: Json) -> object:
    return workload.get("status", {}).get("version"), read_workload(workload).spec


def _stage(deployment: Json, with_steps: bool) -> object:
    view = DeploymentView.of(deployment)
    steps = view.awaiting_promotion, view.awaiting_approval, [group.get("step") for group in view.groups]
    return deployment["spec"], view.state, with_steps and steps


def _effects(verb: str, view: DeploymentView, revisions: list[Revision]) -> list[str]:
    match verb:
        case "promote":
            skips = any(group.get("step") for group in view.groups)
            skipped = ["The rest of this step, and any further steps, are skipped."] * skips
            unjudged = ["The canaries need no pass of the analysis. Later stages still do."] * bool(view.analysis)
            return [f"Version {view.version} replaces the other pods. This cannot be taken back.", *skipped, *unjudged]
        case "approve":
            step, last = view.awaiting_approval or 0, max((group.get("steps", 0) for group in view.groups), default=0)
            after = f"goes on to step {step + 1} of {last}" if step < last else "is promoted, as that was its last step"
            return [f"Version {view.version} {after}. This cannot be taken back."]
        case "pause":
            return ["No further pod is replaced, and the clocks of holds and deadlines stop."]
        case "resume":
            return ["The rollout goes on from where it was paused."]
        case "fail":
            return [f"Version {view.version} is given up. This cannot be taken back.", _after_failure(view, revisions)]
    return ["The spec that failed is rolled out again, as a new version."]


def _after_failure(view: DeploymentView, revisions: list[Revision]) -> str:
    if any(each.number == view.version and each.revert for each in revisions):
        return "It is a revert already, so nothing more is tried."
    stable = [each.number for each in revisions if each.rollout.stable and each.number < view.version]
    return (
        f"Version {stable[-1]} runs again, as a new version." if stable else "No stable version is there to go back to."
    )
