"""Builds simulated Node objects, and the status and Lease that their kubelet would write."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from stowage.api.names import SIMULATED_LABEL, Json
from stowage.model.times import format_time
from stowage.sandbox.packages import KUBERNETES_VERSION
from stowage.sandbox.simulated.behavior import is_down
from stowage.sandbox.simulated.conditions import is_true, with_conditions

LEASE_NAMESPACE = "kube-node-lease"
_CAPACITY = {"cpu": "4", "memory": "8Gi", "pods": "110", "ephemeral-storage": "100Gi"}
_NOT_READY_TAINTS = {"node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"}
_NO_PRESSURE = {
    "MemoryPressure": "KubeletHasSufficientMemory",
    "DiskPressure": "KubeletHasNoDiskPressure",
    "PIDPressure": "KubeletHasSufficientPID",
}
# Datacenter, rack and storage. The datacenters differ in size, so a spread by datacenter differs from one by node.
_SAMPLE = (
    ("dc1", "r1", "ssd"), ("dc1", "r1", "hdd"), ("dc1", "r2", "ssd"), ("dc1", "r2", "hdd"),
    ("dc2", "r1", "ssd"), ("dc2", "r1", "hdd"), ("dc2", "r2", "hdd"),
    ("dc3", "r1", "ssd"), ("dc3", "r2", "hdd"),
)  # fmt: skip


def manifest(
    name: str,
    *,
    labels: Mapping[str, str] | None = None,
    resources: Mapping[str, str] | None = None,
    taints: Sequence[Json] = (),
) -> Json:
    well_known = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
    capacity = {**_CAPACITY, **(resources or {})}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {**well_known, **(labels or {}), SIMULATED_LABEL: "true"}},
        "spec": {"taints": list(taints)},
        "status": {"capacity": capacity, "allocatable": capacity},
    }


def sample_nodes(count: int = len(_SAMPLE)) -> list[Json]:
    """Build nodes named sim-dc1-1 and so on. After nine, the pattern repeats."""
    nodes: dict[str, list[Json]] = {}
    for position in range(count):
        datacenter, rack, storage = _SAMPLE[position % len(_SAMPLE)]
        labels = {"datacenter": datacenter, "topology.kubernetes.io/zone": datacenter, "rack": rack, "storage": storage}
        peers = nodes.setdefault(datacenter, [])
        peers.append(manifest(f"sim-{datacenter}-{len(peers) + 1}", labels=labels))
    return [node for peers in nodes.values() for node in peers]


def address(node: Json) -> str | None:
    addresses = node["status"].get("addresses", ())
    return next((each["address"] for each in addresses if each["type"] == "InternalIP"), None)


def is_schedulable(node: Json) -> bool:
    """Whether the node is Ready and the node controller has removed its not-ready taints."""
    taints = {taint["key"] for taint in node["spec"].get("taints", ())}
    return is_true(node["status"], "Ready") and not taints & _NOT_READY_TAINTS


def report(node: Json, now: float, ip: str) -> Json:
    """Build the node's status. Fields that are already set stay, and the rest is filled in."""
    status, labels = node["status"], node["metadata"]["labels"]
    if is_down(node):
        unknown = {"status": "Unknown", "reason": "NodeStatusUnknown", "message": "The simulated node is down."}
        return {**status, "conditions": with_conditions(status, dict.fromkeys((*_NO_PRESSURE, "Ready"), unknown), now)}

    healthy = {kind: {"status": "False", "reason": reason} for kind, reason in _NO_PRESSURE.items()}
    healthy["Ready"] = {"status": "True", "reason": "KubeletReady", "message": "The simulated node is up."}
    conditions = {kind: {**fields, "lastHeartbeatTime": format_time(now)} for kind, fields in healthy.items()}
    capacity = {**_CAPACITY, **status.get("allocatable", {}), **status.get("capacity", {})}
    info = {
        "operatingSystem": labels.get("kubernetes.io/os", "linux"),
        "architecture": labels.get("kubernetes.io/arch", "amd64"),
        "kernelVersion": "6.1.0",
        "kubeletVersion": f"v{KUBERNETES_VERSION}-simulated",
        "osImage": "Simulated node",
        "containerRuntimeVersion": "simulated://1",
    }
    given = status.get("nodeInfo", {})
    addresses = status.get("addresses", [])
    return {
        **status,
        "capacity": capacity,
        "allocatable": {**capacity, **status.get("allocatable", {})},
        "addresses": addresses if address(node) else [*addresses, {"type": "InternalIP", "address": ip}],
        "nodeInfo": {**given, **{key: given.get(key) or value for key, value in info.items()}},
        "conditions": with_conditions(status, conditions, now),
    }


def lease(node: Json, now: float) -> Json:
    name = node["metadata"]["name"]
    owner = {"apiVersion": "v1", "kind": "Node", "name": name, "uid": node["metadata"]["uid"]}
    renewed = datetime.fromtimestamp(now, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    return {
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"name": name, "namespace": LEASE_NAMESPACE, "ownerReferences": [owner]},
        "spec": {"holderIdentity": name, "leaseDurationSeconds": 40, "renewTime": renewed},
    }
