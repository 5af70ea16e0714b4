"""`stowage history`."""

import re
from typing import Annotated

import typer

from stowage.api.names import API_VERSION, Json
from stowage.cli.changes import revisions_of
from stowage.cli.common import (
    Context,
    Format,
    Kubeconfig,
    Namespace,
    Output,
    WorkloadName,
    find_workload,
    new_app,
    reference_of,
    with_client,
)
from stowage.cli.details import when
from stowage.cli.diffing import Difference, differences
from stowage.cli.text import print_json, safe, say
from stowage.errors import StowageError
from stowage.kube.client import Client
from stowage.model.redaction import confidential_values, without_values
from stowage.model.times import format_time
from stowage.model.workloads.revision import Revision

app = new_app()

_COUNT = re.compile(r"spec\.groups\[[^]]*\]\.count")


@app.command()
def history(
    name: WorkloadName,
    version: Annotated[int | None, typer.Option("--version", metavar="VERSION", help="Only this one.")] = None,
    diffs: Annotated[bool, typer.Option("--diff/--no-diff", "-p", help="Show what each version changed.")] = True,
    output: Output = Format.text,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: Namespace = None,
) -> None:
    """List a workload's versions, the latest first. Values that may hold a password are not shown."""

    async def body(client: Client) -> None:
        workload = await find_workload(client, name)
        revisions = await revisions_of(client, workload)
        if version is not None and version not in (kept := [each.number for each in revisions]):
            listed = ", ".join(map(str, kept)) or "none"
            raise StowageError(f"{reference_of(workload)} has no version {version}; the versions kept are: {listed}")
        entries = [
            _entry(workload, revision, earlier if diffs else None, current=revision is revisions[-1])
            for earlier, revision in zip([None, *revisions], revisions, strict=False)
            if version in (None, revision.number)
        ][::-1]
        if output is Format.json:
            print_json([entry | {"changes": [each._asdict() for each in entry["changes"]]} for entry in entries])
        else:
            say("\n\n".join(map(_describe, entries)) or f"{reference_of(workload)} has no version yet.")

    with_client(body, kubeconfig, context, namespace)


def _entry(workload: Json, revision: Revision, earlier: Revision | None, *, current: bool) -> Json:
    rollout, revert = revision.rollout, revision.revert
    return {
        "version": revision.number,
        "current": current,
        "stable": rollout.stable,
        "state": None if rollout.state == "none" else rollout.state,
        "message": without_values(rollout.message, confidential_values({"spec": revision.spec.source})),
        "revert": revert and {"of": revert.of, "to": revert.to},
        "created": format_time(revision.created),
        "comparedWith": earlier and earlier.number,
        "changes": _changes(workload, earlier, revision) if earlier else [],
    }


def _changes(workload: Json, before: Revision, after: Revision) -> list[Difference]:
    """A count is no part of a version."""
    identity = {"apiVersion": API_VERSION, "kind": workload["kind"], "metadata": {"name": workload["metadata"]["name"]}}
    found = differences(identity | {"spec": before.spec.source}, identity | {"spec": after.spec.source})
    return [each for each in found if not _COUNT.fullmatch(each.path)]


def _describe(entry: Json) -> str:
    marks = ["current"] * entry["current"] + ["stable"] * entry["stable"]
    marks += [entry["state"]] * (entry["state"] not in (None, "successful"))
    lines = [f"Version {entry['version']}{' (' + ', '.join(marks) + ')' if marks else ''}, {when(entry['created'])}"]
    if revert := entry["revert"]:
        lines.append(f"runs version {revert['to']} again, because version {revert['of']} failed")
    if entry["state"] in ("failed", "cancelled"):
        lines.append(entry["message"])
    if entry["comparedWith"] not in (None, entry["version"] - 1):
        lines.append(f"compared with version {entry['comparedWith']}, as those between are no longer kept")
    if entry["comparedWith"] and not entry["changes"]:
        lines.append(f"the same spec as version {entry['comparedWith']}")
    return "\n  ".join(map(safe, [*lines, *entry["changes"]]))
