"""Prepares the actions that edit a workload's spec: scale, stop, start and revert."""

import shlex

from stowage.api.names import Json
from stowage.api.scaling import autoscaled
from stowage.kube.client import Client
from stowage.operations.actions.action import Action
from stowage.operations.actions.clients import Pin
from stowage.operations.actions.requests import Revert, Scale, StopOrStart
from stowage.operations.deploying.revert import prepare_revert
from stowage.operations.lookup import reference_of, workload_path
from stowage.operations.manifests.merging import is_workload, label_of
from stowage.operations.workloads import changes
from stowage.operations.workloads.modify_index import modify_index

_REMOVED = {"now": "is deleted", "afterRollout": "is deleted once the rollout has succeeded"}


def scale(workload: Json, request: Scale) -> Action:
    reference, namespace, group = reference_of(workload), workload["metadata"]["namespace"], request.group
    what = f"group {group} of {reference}" if group else reference
    is_autoscaled = bool(autoscaled(workload["metadata"].get("annotations") or {}))
    return Action(
        title=f"Scale {what} in {namespace} to {request.count}",
        command=shlex.join(
            ["stowage", "scale", reference, *filter(None, [group]), str(request.count), "-n", namespace]
        ),
        effects=["The count changes. That makes no new version."],
        done=f"Scaled {what} to {request.count}.",
        run=lambda client, warn: changes.scale(client, workload, request.count, group),
        pins=[_pin(workload)],
        namespace=namespace,
        warnings=["it has an autoscaler, which may change the count again"] * is_autoscaled,
    )


def stop_or_start(workload: Json, request: StopOrStart) -> Action:
    reference, namespace, stops = reference_of(workload), workload["metadata"]["namespace"], request.action == "stop"
    return Action(
        title=f"{request.action.title()} {reference} in {namespace}",
        command=f"stowage {request.action} {reference} -n {namespace}",
        effects=["All its pods stop. It keeps its history, and can be started again." if stops else "Its pods start."],
        done=f"{'Stopping' if stops else 'Starting'} {reference}.",
        run=lambda client, warn: changes.stop(client, workload, stops),
        pins=[_pin(workload)],
        namespace=namespace,
    )


async def revert(client: Client, workload: Json, request: Revert) -> Action:
    reference, namespace, version = reference_of(workload), workload["metadata"]["namespace"], request.version
    prepared = await prepare_revert(client, workload, version)
    effects = [f"The spec of version {version} is put back, with today's counts. Your files do not change."]
    if deploy := prepared.deploy:
        restored = (each for each in deploy.manifests if not is_workload(each))
        effects += [f"{label_of(each)} is set as it was in version {version}." for each in restored]
        effects += [f"{each} {_REMOVED[each.when]}." for each in deploy.removals if each.when in _REMOVED]
    return Action(
        title=f"Revert {reference} in {namespace} to version {version}",
        command=f"stowage revert {reference} {version} -n {namespace}",
        effects=effects,
        done=f"Reverting {reference} to version {version}.",
        run=lambda client, warn: prepared.run(client, lambda line: None, warn),
        trial=lambda client, warn: prepared.rehearse(client),
        pins=[_pin(workload)],
        namespace=namespace,
        warnings=[*prepared.warnings, *(deploy.warnings if deploy else ())],
    )


def _pin(workload: Json) -> Pin:
    """The version is pinned too, because a failure can start a revert while the spec stays as it is."""
    return Pin.of(
        reference_of(workload),
        workload_path(workload),
        workload,
        lambda document: (modify_index(document), document.get("status", {}).get("version")),
    )
