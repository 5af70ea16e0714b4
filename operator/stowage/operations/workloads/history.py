"""Lists a workload's versions, with what each one changed."""

import re
from itertools import pairwise
from typing import Literal

from stowage.api.names import API_VERSION, Json
from stowage.kube.client import Client
from stowage.model.redaction import confidential_values, without_values
from stowage.model.times import format_time
from stowage.model.workloads.revision import Revision
from stowage.operations.manifests.diff import Difference, differences
from stowage.operations.views import View
from stowage.operations.workloads.changes import find_revision, revisions_of

_COUNT = re.compile(r"spec\.groups\[[^]]*\]\.count")


class VersionView(View):
    version: int
    current: bool
    stable: bool
    state: str | None
    message: str
    revert: dict[Literal["of", "to"], int] | None
    created: str
    compared_with: int | None
    changes: list[Difference]


async def list_versions(client: Client, workload: Json, only: int | None, diffs: bool) -> list[VersionView]:
    """Return the versions, the latest first."""
    return versions_of(workload, await revisions_of(client, workload), only, diffs)


def versions_of(workload: Json, revisions: list[Revision], only: int | None, diffs: bool) -> list[VersionView]:
    wanted = revisions if only is None else [find_revision(workload, revisions, only)]
    return [
        _view(workload, revision, earlier if diffs else None, current=revision is revisions[-1])
        for earlier, revision in pairwise([None, *revisions])
        if revision and revision in wanted
    ][::-1]


def _view(workload: Json, revision: Revision, earlier: Revision | None, *, current: bool) -> VersionView:
    rollout, revert = revision.rollout, revision.revert
    return VersionView(
        version=revision.number,
        current=current,
        stable=rollout.stable,
        state=None if rollout.state == "none" else rollout.state,
        message=without_values(rollout.message, confidential_values({"spec": revision.spec.source})),
        revert={"of": revert.of, "to": revert.to} if revert else None,
        created=format_time(revision.created),
        compared_with=earlier.number if earlier else None,
        changes=_changes(workload, earlier, revision) if earlier else [],
    )


def _changes(workload: Json, before: Revision, after: Revision) -> list[Difference]:
    """Compare two versions. Counts are left out, because they are not versioned."""
    identity = {"apiVersion": API_VERSION, "kind": workload["kind"], "metadata": {"name": workload["metadata"]["name"]}}
    found = differences(identity | {"spec": before.spec.source}, identity | {"spec": after.spec.source})
    return [each for each in found if not _COUNT.fullmatch(each.path)]
