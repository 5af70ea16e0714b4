"""Reads a service's ports, and builds its core Services.

A published port is named after its published number, as in `tcp-80`, both in the Service and in the container. While
its target changes, each pod therefore answers on its own number.
"""

import re
from dataclasses import replace

from stowage.api.names import Json
from stowage.importers.core_services import (
    SERVICE_TYPES,
    ContainerPorts,
    CoreService,
    Port,
    distinct,
    name_for_kind,
    report_closed,
    report_opened,
    selector,
    split_by_kind,
)
from stowage.importers.findings import Code, Place
from stowage.importers.naming import legal_name
from stowage.importers.publishing import PublishRule
from stowage.importers.routes.labels import wanted_ports
from stowage.importers.routes.sources import Backend, RoutedService
from stowage.importers.swarm.compose.entry import Entry
from stowage.importers.swarm.draft import Draft
from stowage.importers.swarm.network import address_of

MAX_PORTS = 4000

_RANGE = r"[0-9]{1,5}(?:-[0-9]{1,5})?"
_PORT_KEYS = ("target", "published", "protocol", "mode", "host_ip", "name", "app_protocol")


def read_ports(draft: Draft, entry: Entry) -> None:
    written: dict[tuple[int, str], Port] = {}
    for item in entry.items():
        fields = port_fields(draft, item)
        on_host = "mode" in fields and fields["mode"].choice("ingress", "host") == "host" and "published" in fields
        ip = address_of(fields["host_ip"]) if "host_ip" in fields else None
        address = str(ip) if ip and not ip.is_unspecified else ""
        for key in sorted({"name", "app_protocol"} & fields.keys()):
            draft.report.warn(fields[key].place, "is left out, as in Swarm", code=Code.NOTE)
        for port in _counted(draft, item, ports_of(item, fields)):
            if (earlier := written.get(port.key)) and (earlier.target, earlier.address) != (port.target, address):
                what = f"port {port.port} is listed before with another address or target, and only this one counts"
                draft.report.warn(item.place, what, "give one of them another published number")
            written[port.key] = _publish(draft, replace(port, address=address), on_host, item.place)
    if draft.pod.get("hostNetwork"):
        if any(port.port != port.target for port in written.values()):
            what = "on the node's network, a port is open there under its target's number"
            draft.report.warn(entry.place, what, "have the program listen on the published number")
    elif closed := [port for port in written.values() if not _rule(draft, port)]:
        target = draft.name + (f":{closed[0].port}" if len({port.port for port in closed}) == 1 else "")
        flag = f"--publish {target}=" if draft.stack.has_file else "--publish-as "
        report_closed(draft.report, entry.place, closed, flag, Code.FLAG)
    replicas, update = 1 if draft.is_global else draft.spec.get("replicas", 1), draft.spec.get("update") or {}
    report_opened(draft.report, entry.place, list(written.values()), replicas, update)


def _publish(draft: Draft, port: Port, on_host: bool, place: Place) -> Port:
    """Give a port its kind. What the file says of its mode and address holds, unless a rule names this very port."""
    port, rule = with_kind(draft, replace(port, target_name=port.numbered_name)), _rule(draft, port)
    draft.unserved.discard(port.key)
    if rule and not rule.port and rule.kind in ("nodeport", "loadbalancer") and (on_host or port.address):
        port = replace(port, kind="hostport" if on_host else "cluster")
        draft.unserved.add(port.key)
        if not on_host:
            what = f"a port cannot be published on {port.address} alone, so it stays inside the cluster"
            draft.report.warn(place, what, "leave out the address, or use mode: host", Code.FLAG)
    draft.published[port.key] = port
    return port


def with_kind(draft: Draft, port: Port) -> Port:
    kind = rule.kind if (rule := _rule(draft, port)) else "cluster"
    return replace(port, kind=kind, target_name=port.numbered_name if kind == "hostport" else port.target_name)


def _rule(draft: Draft, port: Port) -> PublishRule | None:
    return draft.publishing.rule_for([str(port.port)], port.protocol)


def read_expose(draft: Draft, entry: Entry) -> None:
    declared = ContainerPorts(draft.pod, draft.container.get("ports") or ())
    for item in entry.items():
        for port in _counted(draft, item, ports_of(item, port_fields(draft, item))):
            declared.declare(draft.container, port.target, port.protocol)


def _counted(draft: Draft, item: Entry, ports: list[Port]) -> list[Port]:
    draft.stack.port_count += len(ports)
    if draft.stack.port_count > MAX_PORTS:
        raise item.place.error(f"the stack has more ports than the limit of {MAX_PORTS}")
    return ports


def port_fields(draft: Draft, item: Entry) -> dict[str, Entry]:
    if item.is_mapping:
        return item.fields(draft.report, _PORT_KEYS)
    rest, slash, protocol = item.text().partition("/")
    *address, published, target = f":{rest}".split(":")
    fields = {"host_ip": ":".join(address[1:]).strip("[]"), "published": published, "target": target}
    if not re.fullmatch(_RANGE, target) or (slash and not protocol):
        raise item.place.error(f"must be [[ADDRESS:]PUBLISHED:]TARGET[/PROTOCOL], not {item.text()!r}")
    return {key: item.holding(value) for key, value in (fields | {"protocol": protocol}).items() if value}


def ports_of(item: Entry, fields: dict[str, Entry]) -> list[Port]:
    targets = _numbers(item.required(fields, "target"))
    is_published = "published" in fields and fields["published"].text() != "0"
    published = _numbers(fields["published"]) if is_published else targets
    if len(targets) > 1 and len(published) != len(targets):
        raise item.place.error("the two ranges must be equally long")
    protocol = fields.get("protocol", item.holding("tcp"))
    name = protocol.holding(protocol.text().lower()).choice("tcp", "udp", "sctp").upper()
    return [Port(number, targets[position % len(targets)], name) for position, number in enumerate(published)]


def _numbers(entry: Entry) -> range:
    first, dash, last = entry.text().partition("-")
    low, high = (entry.holding(text).integer(65535, 1) for text in (first, last if dash else first))
    numbers = range(low, high + 1)
    if not 0 < len(numbers) <= MAX_PORTS:
        raise entry.place.error(f"a range must go upwards and hold at most {MAX_PORTS} ports")
    return numbers


def declare_routed(draft: Draft) -> None:
    """Declare the ports that the service's routes need, and hand its labels over for routing."""
    if not (labels := tuple((draft.container_route_labels | draft.route_labels).values())):
        return
    exposed = [(each["containerPort"], each["protocol"]) for each in draft.container.get("ports", ())]
    known = exposed + [(port.target, port.protocol) for port in draft.published.values()]
    declared, backends = ContainerPorts(draft.pod, draft.container.get("ports", ())), {}
    for wanted in wanted_ports(labels):
        # Without a number, Traefik takes the container's lowest port.
        lowest = min((number for number, protocol in known if protocol == wanted.protocol), default=0)
        if 0 < (number := lowest if wanted.number is None else wanted.number) < 65536:
            # The prefix keeps the name from those of published ports.
            name = f"r-{wanted.name}" if is_numbered_name(wanted.name) else wanted.name
            entry = declared.declare(draft.container, number, wanted.protocol, name)
            draft.routed = distinct([*draft.routed, Port(number, number, wanted.protocol, name, entry["name"])])
            port = next(port for port in draft.routed if port.key == (number, wanted.protocol))
            backends[wanted] = Backend(draft.name, number, port.name)
    namespace = draft.stack.options.namespace
    routed = RoutedService("swarm", draft.swarm_name, draft.place, labels, "Service", draft.name, namespace, backends)
    draft.report.routed.append(routed)


def declare_published(draft: Draft) -> None:
    """Declare the published ports in the container. Those that a Service reaches by number stay as they are."""
    draft.report.offers.append(draft.publishing.offer())
    if not (named := {key: port for key, port in sorted(draft.published.items()) if port.target_name}):
        return
    names = {port.numbered_name for port in named.values()}
    draft.container["ports"] = [
        each
        for each in draft.container.get("ports") or ()
        if each.get("name") not in names and (each.get("hostPort"), each.get("protocol", "TCP")) not in named
    ]
    declared = ContainerPorts(draft.pod, draft.container["ports"])
    for key, port in named.items():
        entry = declared.declare(draft.container, port.target, port.protocol, port.numbered_name)
        draft.published[key] = replace(port, target_name=entry["name"])
        if port.kind == "hostport":
            entry |= {"hostPort": port.port} | ({"hostIP": port.address} if port.address else {})
    # The order in which ports were written or added is no reason to replace pods.
    draft.container["ports"].sort(key=lambda each: (each["containerPort"], each.get("name", "")))


def is_numbered_name(name: str) -> bool:
    return re.fullmatch(r"(tcp|udp|sctp)-[0-9]{1,5}", name) is not None


def published_name(name: str) -> str:
    return legal_name(f"{name}-published")


def published_names(name: str) -> list[str]:
    """Return the names of all core Services that could hold a service's published ports, the usual one first."""
    return [published_name(name), *(name_for_kind(name, kind) for kind in SERVICE_TYPES)]


def core_services(draft: Draft) -> list[Json]:
    """Build the core Services. The main one is headless, because on an overlay network undeclared ports answer too."""
    services = [CoreService(draft.name, draft.routed)]
    if ports := [port for key, port in draft.published.items() if key not in draft.unserved]:
        services += split_by_kind(published_name(draft.name), draft.name, ports, draft.publishing.usual_kind)
    return [manifest_of(draft, service) for service in services]


def manifest_of(draft: Draft, service: CoreService) -> Json:
    return service.manifest(draft.workload, selector(draft.workload))
