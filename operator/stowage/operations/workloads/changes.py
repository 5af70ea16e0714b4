"""Scales, stops, restarts and reverts a workload. Each operation returns the workload as it is then stored."""

import copy
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from pydantic.alias_generators import to_camel

from stowage.api import names
from stowage.api.base import suggestion
from stowage.api.names import Json
from stowage.api.scaling import read_scaling
from stowage.kube.client import JSON_PATCH, ApiError, Client
from stowage.kube.resources import REVISIONS
from stowage.model.redaction import confidential_values, without_values
from stowage.model.workloads.revision import Revision, read_revision
from stowage.model.workloads.translate import UNVERSIONED, translate
from stowage.model.workloads.workload import read_workload
from stowage.operations.errors import Ambiguous, NotFound, Refused
from stowage.operations.lookup import condition_of, reference_of, selector_of, workload_path
from stowage.operations.views import OnMessage
from stowage.operations.workloads.modify_index import check_index
from stowage.operations.workloads.progress import State

_ATTEMPTS = 5


class Effect(NamedTuple):
    changed: bool
    warnings: list[str]
    ignored: State | None  # A state that was there before and that the change cannot fix. Pass it to `follow`.


def effect_of(before: Json, after: Json, *, stopping: bool) -> Effect:
    """Compare a workload before and after one of these operations."""
    reference, warnings, ignored = reference_of(before), [], None
    if not stopping and after["spec"].get("stop"):
        warnings.append(f"{reference} is stopped, and stays so until `stowage start {reference}`")
    if stopping and condition_of(before, "Valid").get("status") == "False":
        ignored = State.INVALID
    elif is_reverted(before) and read_workload(before).spec == read_workload(after).spec:
        ignored = State.REVERTED
        warnings.append(f"{reference} stays reverted: {condition_of(before, 'Reverted')['message']}")
    return Effect(after["metadata"]["generation"] != before["metadata"]["generation"], warnings, ignored)


async def edit_spec(
    client: Client, workload: Json, change: Callable[[Json], None], annotations: Json | None = None
) -> Json:
    """Store the spec as `change` edits it in place. After a concurrent edit, `change` runs again on the new spec.

    `annotations` is a merge patch that is stored in the same write.
    """
    for _ in range(_ATTEMPTS):
        metadata, spec = workload["metadata"], copy.deepcopy(workload["spec"])
        change(spec)
        if spec == workload["spec"] and not annotations:
            return workload
        translate(workload["kind"], metadata["name"], spec)
        tests = [{"op": "test", "path": f"/metadata/{key}", "value": metadata[key]} for key in ("uid", "generation")]
        edits = [{"op": "replace", "path": "/spec", "value": spec}, *_annotation_edits(metadata, annotations or {})]
        try:
            return await client.patch(workload_path(workload), [*tests, *edits], JSON_PATCH)
        except ApiError as error:
            message = without_values(str(error), confidential_values(workload | {"spec": spec}))
            refusal = ApiError(error.code, message, status=error.status)
            if error.code != 422:
                raise refusal from None
            workload = await client.get(workload_path(workload))
            if workload["metadata"]["uid"] != metadata["uid"]:
                raise Refused(f"{reference_of(workload)} was deleted and created again meanwhile") from None
            if workload["metadata"]["generation"] == metadata["generation"]:
                raise refusal from None
    raise Refused(f"something else keeps changing {reference_of(workload)}; try again")


def _annotation_edits(metadata: Json, annotations: Json) -> Iterator[Json]:
    if annotations and "annotations" not in metadata:
        yield {"op": "add", "path": "/metadata/annotations", "value": {}}
    for key, value in annotations.items():
        path = f"/metadata/annotations/{key.replace('/', '~1')}"
        if value is not None:
            yield {"op": "add", "path": path, "value": value}
        elif key in metadata.get("annotations", ()):
            yield {"op": "remove", "path": path}


async def scale(client: Client, workload: Json, count: int, group: str | None = None, index: int = 0) -> Json:
    """Set a group's count. `group` is needed only for a Job that has several. `index` is a modify index to check."""
    reference, bounds = reference_of(workload), read_scaling(workload["metadata"].get("annotations"))
    if index:
        check_index(workload, workload, index)

    def change(spec: Json) -> None:
        if index and spec != workload["spec"]:
            raise Refused(f"--check-index {index}: {reference} has changed; plan again")
        if runs_per_node(spec):
            raise Refused(f"{reference} runs one pod per node, so it has no count to change")
        groups = {each["name"]: each for each in spec.get("groups") or [{"name": workload["metadata"]["name"]}]}
        if group is None and len(groups) > 1:
            raise Ambiguous(f"{reference} has several groups; name one of {', '.join(groups)}")
        if group is not None and group not in groups:
            hint = suggestion(group, groups) or f"; it has {', '.join(groups)}"
            raise NotFound(f"{reference} has no group {group}{hint}")
        if (scaling := bounds.get(name := group or next(iter(groups)))) and scaling.clamp(count) != count:
            raise Refused(f"the scaling block of group {name} allows {scaling.min} to {scaling.max} pods, not {count}")
        if "groups" not in spec or "replicas" in spec or (scaling and scaling.autoscaled):
            spec["replicas"] = count
        else:
            groups[name]["count"] = count

    return await edit_spec(client, workload, change)


async def stop(client: Client, workload: Json, stopped: bool = True) -> Json:
    """Set or clear `spec.stop`. The spec is not validated, so an invalid workload can be stopped too."""
    patch = {"metadata": {"uid": workload["metadata"]["uid"]}, "spec": {"stop": stopped}}
    return await client.patch(workload_path(workload), patch)


async def restart(client: Client, workload: Json, warn: OnMessage = lambda _: None) -> Json:
    """Make a new version with the same content, so that every pod is replaced and placed afresh."""
    from stowage.operations.secrets import computed  # It loads the importers, which is slow.

    await refuse_failed_spec(client, workload)
    await computed.write_for(client, [workload], warn)
    return await edit_spec(client, workload, mark_restarted)


def mark_restarted(spec: Json) -> None:
    now = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    for group in spec.get("groups") or [spec]:
        metadata = group["template"]["metadata"] = group["template"].get("metadata") or {}
        metadata["annotations"] = {**(metadata.get("annotations") or {}), names.RESTARTED_ANNOTATION: now}


async def refuse_failed_spec(client: Client, workload: Json) -> None:
    """Refuse a restart after a failed deployment, because it would roll the failed spec out again."""
    if not (is_reverted(workload) or condition_of(workload, "Ready").get("reason") == "DeploymentFailed"):
        return
    revisions, reference = await revisions_of(client, workload), reference_of(workload)
    if stable := next((each for each in reversed(revisions) if each.rollout.stable), None):
        latest, applied = revisions[-1], read_workload(workload).spec
        failed, spec = (latest.revert.of, latest.revert.failed_spec) if latest.revert else (latest.number, latest.spec)
        if applied == spec != stable.spec:
            raise Refused(
                f"a restart would roll out the spec of version {failed}, which failed. "
                f"Run `stowage revert {reference} {stable.number}` first, or `stowage deployment retry {reference}`"
            )


def is_reverted(workload: Json) -> bool:
    return bool(condition_of(workload, "Reverted").get("status") == "True")


async def revisions_of(client: Client, workload: Json) -> list[Revision]:
    """Return the workload's versions, oldest first."""
    metadata = workload["metadata"]
    documents = await client.items(REVISIONS.path(metadata["namespace"]), selector_of(workload))
    owned = (each for each in map(read_revision, documents) if each and each.owner == metadata["uid"])
    return sorted(owned, key=lambda revision: revision.number)


def find_revision(workload: Json, revisions: list[Revision], version: int) -> Revision:
    if found := next((each for each in revisions if each.number == version), None):
        return found
    kept = ", ".join(str(each.number) for each in revisions) or "none"
    raise NotFound(f"{reference_of(workload)} has no version {version}; the versions kept are: {kept}")


async def revert_target(client: Client, workload: Json, version: int | None) -> Revision:
    """Return the version to go back to. The default is the latest with a different spec."""
    reference, applied = reference_of(workload), read_workload(workload).spec
    revisions = await revisions_of(client, workload)
    if version is not None:
        target = find_revision(workload, revisions, version)
    elif different := [each for each in revisions if each.spec != applied]:
        target = different[-1]
    else:
        raise NotFound(f"{reference} has no earlier version to go back to")
    if target.spec == applied:
        failed = revisions[-1].revert or revisions[-1].rollout.state == "failed"
        hint = f"; to try it again, run `stowage deployment retry {reference}`" if failed else ""
        raise Refused(f"the spec of {reference} is already that of version {target.number}{hint}")
    return target


def with_counts_of(today: Json, revision: Revision) -> Json:
    """Return the revision's spec with the current unversioned fields. A removed group gets its old count back."""
    spec = copy.deepcopy(revision.spec.source) | {key: today[key] for key in map(to_camel, UNVERSIONED) if key in today}
    if "groups" not in spec or runs_per_node(today):
        return spec
    counts = {**revision.counts, **{group["name"]: group.get("count", 1) for group in today["groups"]}}
    if "replicas" in today and len(spec["groups"]) > 1:
        counts[today["groups"][0]["name"]] = spec.pop("replicas")
    for group in spec["groups"]:
        group["count"] = counts.get(group["name"], 1)
    return spec


def runs_per_node(spec: Json) -> bool:
    return spec.get("type") in ("system", "sysbatch") or spec.get("mode") in ("global", "global-job")
