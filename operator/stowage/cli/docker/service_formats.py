"""Puts services and their pods into the shapes that Docker prints, so that existing --format templates keep working."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from pydantic.alias_generators import to_pascal

from stowage.api.names import Json
from stowage.api.units import format_duration, parse_quantity
from stowage.cli.docker.templates import render
from stowage.importers.core_services import Port
from stowage.importers.swarm.deploy import restart_policy_of
from stowage.operations.swarm.published import Published
from stowage.templating.go_template import Struct

if TYPE_CHECKING:
    from stowage.operations.allocations.status import AllocationView

SERVICE_HEADINGS = {
    "ID": "ID", "Name": "NAME", "Mode": "MODE", "Replicas": "REPLICAS", "Image": "IMAGE", "Ports": "PORTS",
}  # fmt: skip
TASK_HEADINGS = {
    "ID": "ID", "Name": "NAME", "Image": "IMAGE", "Node": "NODE", "DesiredState": "DESIRED STATE",
    "CurrentState": "CURRENT STATE", "Error": "ERROR", "Ports": "PORTS",
}  # fmt: skip


def service_row(service: Json, published: Published) -> Json:
    spec, status = service["spec"], service.get("status") or {}
    desired = status.get("desired", 0) if spec["mode"].startswith("global") else spec["replicas"]
    replicas = f"{status.get('ready', 0)}/{desired}"
    if spec["mode"].endswith("-job"):
        completed = sum(group.get("completed", 0) for group in status.get("groups") or ())
        replicas += f" ({completed}/{desired} completed)"
    if most := (spec.get("placement") or {}).get("maxReplicasPerNode"):
        replicas += f" (max {most} per node)"
    return {
        "ID": service["metadata"]["uid"][:8],
        "Name": service["metadata"]["name"],
        "Mode": spec["mode"].replace("-", " "),
        "Replicas": replicas,
        "Image": _container(spec["template"]).get("image", ""),
        "Ports": ", ".join(_published(published)),
    }


def _published(published: Published) -> Iterable[str]:
    """Yield the published ports. A star marks those that can be reached from outside."""
    for port in published.ports:
        number = published.node_ports.get(port.key, port.port)
        yield f"{'' if port.kind == 'cluster' else '*:'}{number}->{port.target}/{port.protocol.lower()}"


def task_rows(allocations: Iterable["AllocationView"], now: datetime) -> list[Json]:
    """Return a row per task. A task's ID is its pod's name, so that it can be passed to kubectl."""
    ordered = sorted(allocations, key=lambda each: (each.pod.workload_name, each.pod.record.index, each.pod.node))
    return [_task_row(each, now) for each in ordered]


def _task_row(allocation: "AllocationView", now: datetime) -> Json:
    pod, document = allocation.pod, allocation.document
    since = document["status"].get("startTime") or document["metadata"]["creationTimestamp"]
    age = max(0, int((now - datetime.fromisoformat(since)).total_seconds()))
    ports = [port for port in _container(document).get("ports") or () if "hostPort" in port]
    published = (f"*:{port['hostPort']}->{port['containerPort']}/{port['protocol'].lower()}" for port in ports)
    return {
        "ID": pod.name,
        "Name": f"{pod.workload_name}.{pod.record.index}",
        "Image": _container(document)["image"],
        "Node": pod.node,
        "DesiredState": "Shutdown" if pod.deleting or allocation.status in ("complete", "failed") else "Running",
        "CurrentState": f"{_task_state(allocation)} {format_duration(age - age % 60 if age >= 600 else age)} ago",
        "Error": "" if allocation.status == "complete" else allocation.reason,
        "Ports": ",".join(published),
    }


def _task_state(allocation: "AllocationView") -> str:
    if allocation.status == "pending":
        return "Preparing" if allocation.pod.node else "Pending"
    if allocation.status == "running":
        return "Running" if allocation.pod.ready or allocation.node_down else "Starting"
    return {"complete": "Complete", "failed": "Failed", "lost": "Orphaned"}[allocation.status]


def inspection(service: Json, published: Sequence[Port]) -> Struct:
    metadata, spec = service["metadata"], service["spec"]
    placement, update = spec.get("placement") or {}, spec.get("update") or {}
    container = _container(spec["template"])
    resources = container.get("resources") or {}
    job = Struct(MaxConcurrent=spec.get("maxConcurrent", spec["replicas"]), TotalCompletions=spec["replicas"])
    modes = {"replicated": Struct(Replicas=spec["replicas"]), "replicated-job": job}
    spreads = [Struct(Spread=Struct(SpreadDescriptor=each["spread"])) for each in placement.get("preferences") or ()]
    action = "rollback" if update.get("autoRevert") else "continue" if update.get("maxFailureRatio") == 1 else "pause"
    task = Struct(
        ContainerSpec=Struct(
            Image=container.get("image", ""),
            Labels=(spec["template"].get("metadata") or {}).get("labels") or {},
            Command=_unescaped(container.get("command")),
            Args=_unescaped(container.get("args")),
            Env=_unescaped(f"{each['name']}={each['value']}" for each in container.get("env") or () if "value" in each),
            Dir=container.get("workingDir", ""),
        ),
        Resources=Struct(Limits=_amounts(resources.get("limits")), Reservations=_amounts(resources.get("requests"))),
        RestartPolicy=Struct({to_pascal(key): value for key, value in restart_policy_of(spec).items()}),
        Placement=Struct(
            Constraints=placement.get("constraints") or [],
            Preferences=spreads,
            MaxReplicas=placement.get("maxReplicasPerNode", 0),
            Platforms=[],
        ),
    )
    ports = [
        Struct(
            Protocol=port.protocol.lower(),
            TargetPort=port.target,
            PublishedPort=port.port,
            PublishMode="host" if port.kind == "hostport" else "ingress",
        )
        for port in published
    ]
    return Struct(
        ID=metadata["uid"],
        Version=Struct(Index=(service.get("status") or {}).get("version", 0)),
        CreatedAt=metadata["creationTimestamp"],
        Spec=Struct(
            Name=metadata["name"],
            Labels=metadata.get("labels") or {},
            TaskTemplate=task,
            Mode=Struct({spec["mode"].title().replace("-", ""): modes.get(spec["mode"], Struct())}),
            UpdateConfig=Struct(
                Parallelism=update.get("maxParallel", 1),
                Delay=update.get("delay", "0s"),
                FailureAction=action,
                Monitor=update.get("minHealthyTime", "10s"),
                MaxFailureRatio=update.get("maxFailureRatio", 0),
                Order=update.get("order", "stop-first"),
            ),
            EndpointSpec=Struct(Mode="dnsrr", Ports=ports),
        ),
        Endpoint=Struct(Ports=ports),
    )


def _container(owner: Json) -> Json:
    container: Json = owner["spec"]["containers"][0]
    return container


def _amounts(amounts: Json | None) -> Struct:
    cpu, memory = (parse_quantity(resource, (amounts or {}).get(resource, 0)) for resource in ("cpu", "memory"))
    return Struct(NanoCPUs=cpu * 1_000_000, MemoryBytes=memory)


def _unescaped(words: Iterable[str] | None) -> list[str]:
    return [str(word).replace("$$", "$") for word in words or ()]


def pretty_outline(view: Json, indent: str = "") -> str:
    lines = []
    for key, value in view.items():
        if isinstance(value, dict):
            inner = pretty_outline(value, indent + "  ")
            lines += [f"{indent}{key}:\n{inner}"] if inner else [f"{indent}{key}"] if key.startswith("Global") else []
        elif value not in ("", []):
            lines.append(f"{indent}{key}: {render('{{.}}', value)}")
    return "\n".join(lines)
