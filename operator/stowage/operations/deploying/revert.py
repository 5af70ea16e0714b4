"""Rolls an earlier version out again, together with the core Services and routes that it had."""

from functools import partial

from stowage.api.base import InvalidSpec
from stowage.api.names import Json
from stowage.kube.client import Client
from stowage.model.workloads.translate import translate
from stowage.operations.deploying import deploy
from stowage.operations.deploying.earlier import entry_for
from stowage.operations.deploying.inventory import namespace_of, read_inventory
from stowage.operations.deploying.restoring import restored
from stowage.operations.errors import Refused
from stowage.operations.views import OnMessage
from stowage.operations.workloads.changes import edit_spec, revert_target, with_counts_of


async def revert(client: Client, workload: Json, version: int | None, report: deploy.Report, warn: OnMessage) -> Json:
    """Restore a version's spec with the current counts. The default is the latest version with a different spec."""
    target = await revert_target(client, workload, version)

    def change(spec: Json) -> None:
        old = with_counts_of(spec, target)
        spec.clear()
        spec.update(old)

    try:
        entry = entry_for(workload, target.revert.to if target.revert else target.number)
        if entry and entry.lost:
            warn(f"the Services and routes of version {target.number} were too large to keep; run its file to get them")
        if entry is None or entry.lost:
            return await edit_spec(client, workload, change)
        spec = with_counts_of(workload["spec"], target)
        translate(workload["kind"], workload["metadata"]["name"], spec)
        wanted = restored(workload | {"spec": spec}, entry, await read_inventory(client, [namespace_of(workload)]))
        edit = partial(edit_spec, client, workload, change)
        return await deploy.run_with_edit(client, deploy.prepare(wanted), edit, report, warn)
    except InvalidSpec as error:
        raise Refused(f"version {target.number} does not go with today's counts: {error}") from None
