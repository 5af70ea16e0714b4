"""Keeps counts through a deploy: today's for `--preserve-counts`, and the file's when the deploy removes an HPA."""

import asyncio
from collections.abc import Iterable

from stowage.api.names import Json
from stowage.api.scaling import read_scaling
from stowage.kube.client import Client
from stowage.operations.lookup import workload_path
from stowage.operations.manifests.merging import is_workload
from stowage.operations.workloads.changes import edit_spec, runs_per_node

# Seconds for the HPA controller to see a deletion and to end the sync that it has begun. It reports neither.
_LAST_SYNC = 2.0


async def preserve_counts(client: Client, manifests: Iterable[Json]) -> None:
    for manifest in filter(is_workload, manifests):
        if stored := await client.find(workload_path(manifest)):
            set_counts(manifest, _counts_of(stored))


def set_counts(manifest: Json, counts: dict[str, int]) -> None:
    """Set the counts, within the manifest's bounds. A group that is new keeps its own."""
    spec, bounds = manifest["spec"], read_scaling(manifest["metadata"].get("annotations"))
    if runs_per_node(spec):
        return
    for group in spec.get("groups") or [{"name": manifest["metadata"]["name"]}]:
        name = group["name"]
        if name not in counts or (name in bounds and bounds[name].autoscaled):
            continue  # An autoscaler's count is always kept.
        count = bounds[name].clamp(counts[name]) if name in bounds else counts[name]
        if "replicas" in spec or "groups" not in spec or (len(spec["groups"]) == 1 and "count" not in group):
            spec["replicas"] = count
        else:
            group["count"] = count


async def undo_autoscaling(client: Client, deployed: Json, count: int) -> Json:
    """Set the count again if an HPA that was deleted just now has scaled the workload once more."""

    def change(spec: Json) -> None:
        if spec == deployed["spec"] | {"replicas": scaled_to}:  # Otherwise a later edit has come.
            spec["replicas"] = count

    await asyncio.sleep(_LAST_SYNC)
    stored = await client.find(workload_path(deployed))
    if not stored or not _is_count_from_autoscaler(stored):
        return deployed
    scaled_to = stored["spec"].get("replicas")
    return await edit_spec(client, stored, change)


def _is_count_from_autoscaler(stored: Json) -> bool:
    """Whether `replicas` was last set through the scale subresource, and not by `kubectl scale`.

    The HPA controller's name as a field manager differs between distributions.
    """
    return any(
        entry.get("subresource") == "scale" and not entry.get("manager", "").startswith("kubectl")
        for entry in stored["metadata"].get("managedFields") or ()
    )


def _counts_of(stored: Json) -> dict[str, int]:
    spec = stored["spec"]
    groups = spec.get("groups") or [{"name": stored["metadata"]["name"]}]
    return {group["name"]: spec.get("replicas", group.get("count", 1)) for group in groups}
