"""Puts nodes into the shapes that Docker prints, so that existing --format templates keep working."""

from stowage.api.names import Json
from stowage.operations.nodes.status import NodeView
from stowage.templating.go_template import Struct

HEADINGS = {
    "ID": "ID", "Hostname": "HOSTNAME", "Status": "STATUS", "Availability": "AVAILABILITY",
    "ManagerStatus": "MANAGER STATUS", "EngineVersion": "ENGINE VERSION",
}  # fmt: skip
_ARCHITECTURES = {"amd64": "x86_64", "arm64": "aarch64"}


def row(view: NodeView) -> Json:
    manager = ("Reachable" if view.node.ready else "Unreachable") if view.role == "manager" else ""
    cells = view.id, view.name, view.status.title(), view.availability.title(), manager, _runtime(view)
    return dict(zip(HEADINGS, cells, strict=True))


def inspection(view: NodeView) -> Struct:
    node, architecture = view.node, view.node.attribute("node.platform.arch") or ""
    system, offered = node.attribute("node.platform.os") or "", node.allocatable
    return Struct(
        ID=view.id,
        CreatedAt=view.document["metadata"]["creationTimestamp"],
        Simulated=view.simulated,
        Spec=Struct(Labels=view.labels, Role=view.role, Availability=view.availability),
        Description=Struct(
            Hostname=view.name,
            Platform=Struct(Architecture=_ARCHITECTURES.get(architecture, architecture), OS=system),
            Resources=Struct(NanoCPUs=offered.get("cpu", 0) * 10**6, MemoryBytes=offered.get("memory", 0)),
            Engine=Struct(EngineVersion=_runtime(view), Labels=view.labels),
        ),
        Status=Struct(State=view.status, Addr=view.address or ""),
    )


def _runtime(view: NodeView) -> str:
    return str(view.document.get("status", {}).get("nodeInfo", {}).get("containerRuntimeVersion", ""))
