"""Converts a quota specification to a ResourceQuota, and names namespaces."""

from stowage.api.names import Json, is_dns_label
from stowage.importers.findings import Code
from stowage.importers.naming import legal_name
from stowage.importers.nomad.block import Block, Loss
from stowage.importers.options import ImportOptions
from stowage.importers.pods import without_empty

QUOTA_LABEL = "stowage.dev/quota"
DESCRIPTION_ANNOTATION = "kubernetes.io/description"

_VARIABLES = Loss("there are no Nomad variables to limit", "limit count/secrets and count/configmaps", code=Code.NOTE)
_REGION_LIMIT = {
    "network": Loss("bandwidth and ports cannot be limited", "limit services.nodeports"),
    "node_pool": Loss("a quota covers all nodes", "give the pool's jobs a namespace of their own", True),
}


def namespace_name(name: str) -> str:
    return name if is_dns_label(name) else legal_name(name)


def convert_quota(block: Block, options: ImportOptions) -> Json:
    name = legal_name(written := block.label or block.required("name"))
    block.report.warn_if_shared(block.place, f"quota {written}", f"ResourceQuota {name}")
    limits = block.blocks("limit")
    if not limits:
        raise block.place.error("a quota needs a limit block")
    for other in limits[1:]:
        block.report.refuse(other.place, "only the first region's limit is used", "apply a file to each cluster")
        other.mark_reported()
    limit = limits[0]
    limit.report_unsupported({"variables_limit": _VARIABLES})
    if (region := limit.text("region", "global")) != "global":
        limit.warn(
            "region",
            f"the limit applies in the current cluster, not in {region}",
            "choose one with --context",
            Code.NOTE,
        )
    amounts = limit.block("region_limit")
    annotations = without_empty({DESCRIPTION_ANNOTATION: block.text("description")})
    metadata = {"name": name, "labels": {QUOTA_LABEL: name}, "annotations": annotations}
    spec = {"hard": _hard_limits(amounts, options) if amounts else {}}
    return {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": without_empty(metadata), "spec": spec}


def _hard_limits(block: Block, options: ImportOptions) -> dict[str, str]:
    """Convert a region_limit block. In Nomad, 0 means unlimited and a negative number allows nothing."""
    block.report_unsupported(_REGION_LIMIT)
    mhz, cores = block.integer("cpu", least=-1) or 0, block.integer("cores", least=-1) or 0
    hard = {}
    if mhz or cores > 0:
        hard["requests.cpu"] = f"{max(mhz, 0) * 1000 // options.mhz_per_core + max(cores, 0) * 1000}m"
    if cores:
        block.warn("cores", "cores and cpu count as one resource, requests.cpu", "check the sum", Code.NOTE)
    sizes = [(block, "memory", "requests.memory"), (block, "memory_max", "limits.memory")]
    if storage := block.block("storage"):
        storage.report_unsupported({"variables": _VARIABLES})
        sizes.append((storage, "host_volumes", "requests.storage"))
    for owner, key, resource in sizes:
        if size := owner.integer(key, least=-1):
            hard[resource] = f"{max(size, 0)}Mi"
    for device in block.labelled("device"):
        if device.name == "nvidia/gpu":
            hard["requests.nvidia.com/gpu"] = str(device.integer("count") or 0)
        else:
            block.report.refuse(device.place, "no resource is known for it", "limit its device plugin's resource")
            device.mark_reported()
    return hard
