"""Rolls an earlier version out again, together with the core Services and routes that it had."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from stowage.api.base import InvalidSpec
from stowage.api.names import Json
from stowage.kube.client import Client
from stowage.model.workloads.revision import Revision
from stowage.model.workloads.translate import translate
from stowage.operations.deploying.deploy import Report, prepare, run_with_edit
from stowage.operations.deploying.earlier import entry_for
from stowage.operations.deploying.inventory import namespace_of, read_inventory
from stowage.operations.deploying.preparation import Deploy
from stowage.operations.deploying.restoring import restored
from stowage.operations.errors import Refused
from stowage.operations.manifests.apply import Applier
from stowage.operations.manifests.merging import is_workload
from stowage.operations.views import OnMessage
from stowage.operations.workloads.changes import edit_spec, revert_target, with_counts_of


@dataclass
class PreparedRevert:
    workload: Json
    target: Revision
    deploy: Deploy | None = None  # Of the version's Services and routes, if they were kept.
    warnings: list[str] = field(default_factory=list)

    async def run(self, client: Client, report: Report, warn: OnMessage) -> Json:
        if self.deploy is None:
            return await self.edit(client)
        with _refusing_counts(self.target):
            return await run_with_edit(client, self.deploy, partial(self.edit, client), report, warn)

    async def rehearse(self, dry_run: Client) -> Json:
        """Try the writes of the Services, routes and spec, with a client that stores nothing."""
        if self.deploy:
            applier = Applier(dry_run, self.deploy.adjust)
            for manifest in (each for each in self.deploy.manifests if not is_workload(each)):
                await applier.apply(manifest, dry_run=True)
        return await self.edit(dry_run)

    async def edit(self, client: Client, annotations: Json | None = None) -> Json:
        """Put the spec back, and nothing else."""

        def change(spec: Json) -> None:
            old = with_counts_of(spec, self.target)
            spec.clear()
            spec.update(old)

        with _refusing_counts(self.target):
            return await edit_spec(client, self.workload, change, annotations)


async def revert(client: Client, workload: Json, version: int | None, report: Report, warn: OnMessage) -> Json:
    """Restore a version's spec with the current counts. The default is the latest version with a different spec."""
    prepared = await prepare_revert(client, workload, version)
    for text in prepared.warnings:
        warn(text)
    return await prepared.run(client, report, warn)


async def prepare_revert(client: Client, workload: Json, version: int | None) -> PreparedRevert:
    target = await revert_target(client, workload, version)
    with _refusing_counts(target):
        entry = entry_for(workload, target.revert.to if target.revert else target.number)
        if entry is None:
            return PreparedRevert(workload, target)
        if entry.lost:
            lost = (
                f"the Services and routes of version {target.number} were too large to keep; run its file to get them"
            )
            return PreparedRevert(workload, target, warnings=[lost])
        spec = with_counts_of(workload["spec"], target)
        translate(workload["kind"], workload["metadata"]["name"], spec)
        wanted = restored(workload | {"spec": spec}, entry, await read_inventory(client, [namespace_of(workload)]))
        return PreparedRevert(workload, target, prepare(wanted))


@contextmanager
def _refusing_counts(target: Revision) -> Iterator[None]:
    try:
        yield
    except InvalidSpec as error:
        raise Refused(f"version {target.number} does not go with today's counts: {error}") from None
