"""Reads a Service's published ports back from its stored core Services."""

from collections.abc import Mapping
from dataclasses import dataclass

from stowage.api.names import Json
from stowage.importers.core_services import SERVICE_TYPES, Port
from stowage.importers.publishing import Publish, PublishRule, Workload
from stowage.importers.swarm.ports import published_name, published_names

_KINDS = {service_type: kind for kind, service_type in SERVICE_TYPES.items()}


@dataclass(frozen=True)
class Published:
    services: Mapping[str, Json]  # The core Services that hold the ports, by name.
    ports: list[Port]
    node_ports: Mapping[tuple[int, str], int]
    rules: list[PublishRule]  # These publish every port as it is now.


def read_published(service: Json, core_services: Mapping[str, Json]) -> Published:
    name = service["metadata"]["name"]
    holding = {each: core_services[each] for each in published_names(name) if each in core_services}
    holding = {each: core for each, core in holding.items() if core["spec"].get("clusterIP") != "None"}  # Aliases.
    containers = service["spec"]["template"]["spec"]["containers"]
    declared = {port["name"]: port for each in containers for port in each.get("ports") or () if "name" in port}
    ports: dict[tuple[int, str], Port] = {}
    node_ports: dict[tuple[int, str], int] = {}
    for core in holding.values():
        for entry in core["spec"].get("ports") or ():
            if port := _port(entry, _kind_of(core), declared):
                ports[port.key] = port
                node_ports |= {port.key: entry["nodePort"]} if port.kind == "nodeport" and "nodePort" in entry else {}
    usual, workload = _kind_of(holding.get(published_name(name), {})), Workload("Service", name)
    rules = [PublishRule(usual, remembered_for=workload)] if usual != "cluster" else []
    for port in ports.values():
        if port.kind != usual:
            rules.append(PublishRule(port.kind, name, f"{port.port}/{port.protocol.lower()}", workload))
    return Published(holding, list(ports.values()), node_ports, rules)


def _kind_of(core: Json) -> Publish:
    return _KINDS.get(core.get("spec", {}).get("type"), "cluster")


def _port(entry: Json, kind: Publish, declared: Mapping[str, Json]) -> Port | None:
    """Read a Service port. Returns None for one that leads only to the pods of another version."""
    number, target, protocol = entry["port"], entry["targetPort"], entry["protocol"]
    if isinstance(target, int):
        return Port(number, target, protocol, kind=kind)
    if not (found := declared.get(target)):
        return None
    if kind == "cluster" and found.get("hostPort") == number:
        kind = "hostport"
    return Port(number, found["containerPort"], protocol, "", target, kind, found.get("hostIP", ""))
