"""What a plan asks of a live cluster: its objects, and dry runs. None of it changes anything."""

from stowage.api.names import Json
from stowage.cli.applying import PlanExecutor, UnknownKind
from stowage.cli.merging import in_order, is_workload
from stowage.cli.planning import Change, applied_to, lay_over, workload_in
from stowage.cli.survey import Survey, from_cluster
from stowage.cluster.snapshot import Snapshot
from stowage.kube.admission import admit
from stowage.kube.client import ApiError, Client
from stowage.model.workloads.workload import Workload
from stowage.scheduler.evaluate import factories_to_admit


async def prepare(client: Client, manifests: list[Json]) -> tuple[Survey, Snapshot, list[Change]]:
    """The snapshot has the file laid over it."""
    applier, ordered = PlanExecutor(client), in_order(manifests)
    changes = [await _change(client, applier, manifest, ordered) for manifest in ordered]
    namespaces = {change.after["metadata"].get("namespace") for change in changes}
    survey = await from_cluster(client, filter(None, namespaces))
    snapshot = survey.snapshot()
    survey.warnings += lay_over(snapshot, changes)
    coming = {c.after["metadata"]["name"] for c in changes if (c.after["kind"], c.action) == ("Namespace", "create")}
    for change in changes:
        if is_workload(change.after) and (workload := workload_in(snapshot, change.after)):
            if workload.namespace in coming:
                obstacle = f"the namespace {workload.namespace} does not exist yet"
            elif any(_bears_on_admission(other, workload.namespace) for other in changes):
                obstacle = "the file changes objects that pods are admitted by"
            else:
                obstacle = await admit_all(client, snapshot, workload)
            if obstacle:
                survey.warnings.append(without_admission(obstacle))
    return survey, snapshot, changes


async def admit_all(client: Client, snapshot: Snapshot, workload: Workload) -> str:
    """Give the snapshot the dry runs of the workload's pods. Returns what stood in the way, if anything."""
    known = snapshot.memory.admissions.setdefault(workload.uid, {})
    for factory in factories_to_admit(snapshot, workload):
        if factory.fingerprint() not in known:
            try:
                known[factory.fingerprint()] = await admit(client, factory)
            except ApiError as error:
                if _lacks_rights(error):
                    return f"you may not create pods or claims in {workload.namespace}, even as a dry run"
                return f"a dry run of the pods failed ({error})"
    return ""


def without_admission(obstacle: str) -> str:
    return f"{obstacle}, so this goes by the templates alone, and admission may change the result"


def _bears_on_admission(change: Change, namespace: str) -> bool:
    kinds = ("LimitRange", "ServiceAccount", "PriorityClass", "RuntimeClass")
    near = change.after["metadata"].get("namespace", namespace) == namespace
    return near and change.after["kind"] in kinds and change.has_effect


async def _change(client: Client, applier: PlanExecutor, manifest: Json, others: list[Json]) -> Change:
    """By a dry run; for those who may not write, by merging here."""
    try:
        if applied := await applier.rehearse(manifest, others):
            return Change(applied.before, applied.document)
    except ApiError as error:
        if not _lacks_rights(error):
            raise
    try:
        _, manifest = await applier.locate(manifest)
        return applied_to(manifest, await client.find(await applier.path_of(manifest)))
    except UnknownKind:
        return Change(None, manifest)
    except ApiError as error:
        if error.code != 403 or is_workload(manifest):
            raise
        return Change(None, manifest, known=False)


def _lacks_rights(error: ApiError) -> bool:
    """Admission refuses with the same code as RBAC, and that is an answer."""
    return error.code == 403 and " cannot " in str(error) and 'User "' in str(error)
