"""Carries out a deploy: marks what is leaving, applies the manifests, and makes the changes that are already due."""

import asyncio
import uuid
from collections.abc import Awaitable, Callable, Iterable

from stowage.api import names
from stowage.api.names import Json
from stowage.kube.client import STRATEGIC_PATCH, ApiError, Client
from stowage.kube.resources import SECRETS
from stowage.kube.transitions import pause_for
from stowage.model.traffic.routes import is_route
from stowage.model.traffic.transitions import owners_of
from stowage.operations.api_errors import ignoring
from stowage.operations.deploying.checked import CheckedApplier
from stowage.operations.deploying.counts import undo_autoscaling
from stowage.operations.deploying.inventory import is_generated_secret, namespace_of
from stowage.operations.deploying.loading import Wanted
from stowage.operations.deploying.ownership import kind_and_name, with_owners
from stowage.operations.deploying.preparation import Deploy
from stowage.operations.deploying.secrets import secret_names, stem_of
from stowage.operations.lookup import reference_of
from stowage.operations.manifests.apply import Applied, Applier, apply_all, check_all
from stowage.operations.manifests.merging import identity_of, in_order, is_workload, label_of
from stowage.operations.secrets import computed
from stowage.operations.views import OnMessage
from stowage.operations.workloads.traffic import settle

Report = Callable[[object], None]


def prepare(wanted: Wanted, prune: bool = False) -> Deploy:
    return Deploy(wanted, uuid.uuid4().hex[:12], prune)


async def run(client: Client, deploy: Deploy, report: Report, warn: OnMessage, index: int | None = None) -> list[Json]:
    """Apply the manifests, and return the stored workloads. `index` is the modify index that they must have."""
    for text in deploy.warnings:
        warn(text)
    applier, inventory = Applier(client, deploy.adjust), deploy.wanted.inventory
    if index is not None:
        applier = CheckedApplier(client, deploy.adjust, deploy.manifests, index)
    await check_all(applier, deploy.manifests)
    if isinstance(applier, CheckedApplier):
        await applier.claim(uuid.uuid4().hex[:12])
    for note in deploy.wanted.notes:
        report(note)
    await _mark(applier, deploy)
    await computed.write_before(client, filter(is_workload, deploy.manifests), warn)
    applied = await apply_all(applier, deploy.manifests, report)
    workloads = [each.document for each in applied if is_workload(each.document)]
    await computed.write_for(client, workloads, warn)  # Now it can have its owner.
    for workload in workloads:
        for reason in deploy.reasons.get(identity_of(workload), ()):
            report(f"The pods of {reference_of(workload)} are replaced: {reason}.")
    unseen = list(filter(deploy.has_nothing_to_protect, workloads))
    inventory.documents |= {identity_of(each): each for each in workloads}
    created = {identity_of(each.document) for each in applied if each.action == "created"}
    for manifest in in_order(deploy.manifests):
        if not created.isdisjoint(map(identity_of, deploy.users.get(identity_of(manifest), ()))):
            with ignoring(403):  # Creating is enough to deploy. The object then outlives its workload.
                await applier.apply(manifest)
    own = {each["metadata"]["name"] for each in deploy.manifests if each["kind"] == "Secret"}
    for workload in workloads:
        await share_secrets(client, workload, secret_names(workload["spec"]) - own)
    await _conclude(applier, deploy, workloads, unseen, report, warn)
    for position, workload in enumerate(workloads):
        if (count := deploy.counts_without_hpa.get(identity_of(workload))) is not None:
            workloads[position] = await undo_autoscaling(client, workload, count)
    return workloads


async def run_with_edit(
    client: Client, deploy: Deploy, edit: Callable[[Json], Awaitable[Json]], report: Report, warn: OnMessage
) -> Json:
    """Deploy one stored workload's objects. `edit` gets the annotations to store with its spec, and stores both."""
    for text in deploy.warnings:
        warn(text)
    applier, objects = Applier(client, deploy.adjust), [each for each in deploy.manifests if not is_workload(each)]
    for manifest in objects:
        await applier.apply(manifest, dry_run=True)
    await _mark(applier, deploy)
    await apply_all(applier, objects, lambda each: report(each) if each.action != "unchanged" else None)
    (annotations,) = deploy.annotations.values()
    workload = await edit(annotations)
    unseen = list(filter(deploy.has_nothing_to_protect, [workload]))
    await _conclude(applier, deploy, [workload], unseen, report, warn)
    return workload


async def share_secrets(client: Client, workload: Json, used: Iterable[str]) -> None:
    """Join the owners of the generated Secrets among these, so that they outlive the workloads that they came with."""
    for name in (each for each in used if stem_of(each) != each):
        with ignoring(403):
            secret = await client.find(path := SECRETS.path(namespace_of(workload), name))
            if secret and is_generated_secret(secret) and owners_of(secret):
                owners = with_owners(secret, [workload])["metadata"]["ownerReferences"]
                if owners != secret["metadata"]["ownerReferences"]:
                    await client.patch(path, {"metadata": {"ownerReferences": owners}}, STRATEGIC_PATCH)


async def _mark(applier: Applier, deploy: Deploy) -> None:
    """Record on each leaving object that it goes after the rollout. That counts once the workload is stored."""
    for stored, _, _, transition in deploy.removals:
        if transition and (key := deploy.remover_of(stored)):
            owner = deploy.wanted.inventory.workload(namespace_of(stored), *key)
            metadata = {
                "ownerReferences": with_owners(stored, filter(None, [owner]))["metadata"]["ownerReferences"],
                "labels": dict(zip((names.KIND_LABEL, names.WORKLOAD_LABEL), key, strict=True)),
                "annotations": {names.TRANSITION_ANNOTATION: transition.encode()},
            }
            with ignoring(404):
                await applier.client.patch(await applier.path_of(stored), {"metadata": metadata})
    for stored, patch in deploy.released:
        with ignoring(404):
            await applier.client.patch(await applier.path_of(stored), patch)


async def _conclude(
    applier: Applier,
    deploy: Deploy,
    workloads: list[Json],
    never_ran: list[Json],
    report: Report,
    warn: OnMessage,
) -> None:
    now = [each.document for each in deploy.removals if each.when == "now"]
    is_replaced = any(is_route(each) and not deploy.wanted.inventory.stored(each) for each in deploy.manifests)
    if is_replaced and (routes := list(filter(is_route, now))):
        await pause_for(each["kind"] for each in routes)  # The router has to see the routes that replace them first.
    # Routes go before their Services, and workloads before their Secrets.
    for stored in sorted(now, key=lambda each: (not is_route(each), not is_workload(each))):
        try:
            await applier.client.delete(await applier.path_of(stored), uid=stored["metadata"]["uid"])
            report(Applied(stored, "deleted", stored))
        except ApiError as error:
            if error.code != 403 or stored["kind"] != "Secret":
                raise
            warn(f"you may not delete {label_of(stored)}, which is no longer used")
    ended = await asyncio.gather(*(settle(applier.client, each, warn, each in never_ran) for each in workloads))
    settled = {kind_and_name(each) for each, done in zip(workloads, ended, strict=True) if done}
    for removal in deploy.removals:
        if removal.when == "afterRollout":
            done = deploy.remover_of(removal.document) in settled
            report(f"{removal} {'deleted' if done else 'stays until the rollout has succeeded'}")
        elif removal.when == "onPrune" and is_workload(removal.document):
            name = removal.document["metadata"]["name"]
            warn(f"{name} is no longer in the files, and runs on; `stowage stack deploy --prune` removes it")
