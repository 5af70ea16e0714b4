"""Reads a service's ports, networks and DNS settings."""

import ipaddress
import re

from stowage.api import names
from stowage.api.names import Json
from stowage.importers.naming import legal_name
from stowage.importers.pods import HOST_NETWORK, Port, add_host_alias, core_service, put, report_publishing, selector
from stowage.importers.publishing import default_kind
from stowage.importers.swarm.compose.entry import Entry
from stowage.importers.swarm.draft import Draft, section
from stowage.importers.swarm.volumes import external_name

MAX_PORTS = 4000

_RANGE = r"[0-9]{1,5}(?:-[0-9]{1,5})?"
_PORT_KEYS = ("target", "published", "protocol", "mode", "host_ip", "name", "app_protocol")
_NETWORK_KEYS = (
    "driver", "driver_opts", "attachable", "external", "name", "internal", "ipam", "labels", "enable_ipv4",
    "enable_ipv6",
)  # fmt: skip
_FIXED_ADDRESSES = ("ipv4_address", "ipv6_address", "link_local_ips", "mac_address")
_ATTACHMENT_KEYS = ("aliases", *_FIXED_ADDRESSES, "priority", "gw_priority", "driver_opts", "interface_name")


def read_ports(draft: Draft, entry: Entry) -> None:
    publish, opened = default_kind(draft.stack.options.publish), list[Port]()
    for item in entry.items():
        fields = port_fields(draft, item)
        on_host = "mode" in fields and fields["mode"].choice("ingress", "host") == "host"
        address = _address(fields["host_ip"]) if "host_ip" in fields else None
        for key in sorted({"name", "app_protocol"} & fields.keys()):
            draft.report.warn(fields[key].place, "is left out, as in Swarm")
        for port in ports_of(item, fields):
            declared = _declare(draft, item, port)
            if on_host and publish != "cluster" and "published" in fields:
                if (first := declared.setdefault("hostPort", port.port)) != port.port:
                    what = f"the container's port {port.target} is already open on the node as {first}"
                    draft.report.refuse(item.place, what, "leave out mode: host for one of them")
                elif address and not address.is_unspecified:
                    declared["hostIP"] = str(address)
            elif address and not address.is_unspecified and publish != "cluster":
                what = f"a port cannot be published on {address} alone, so it stays inside the cluster"
                draft.report.warn(item.place, what, "leave out the address, or use mode: host")
            else:
                draft.published[port.port, port.protocol] = port
                opened.append(port)
    report_publishing(draft.report, entry.place, opened, publish, draft.stack.options.publish_flag)


def read_expose(draft: Draft, entry: Entry) -> None:
    for item in entry.items():
        for port in ports_of(item, port_fields(draft, item)):
            _declare(draft, item, port)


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


def _declare(draft: Draft, item: Entry, port: Port) -> Json:
    draft.stack.port_count += 1
    if draft.stack.port_count > MAX_PORTS:
        raise item.place.error(f"the stack has more ports than the limit of {MAX_PORTS}")
    ports: list[Json] = draft.container.setdefault("ports", [])
    for declared in ports:
        if declared["containerPort"] == port.target and declared.get("protocol", "TCP") == port.protocol:
            return declared
    ports.append({"containerPort": port.target, "protocol": port.protocol})
    return ports[-1]


def _address(entry: Entry) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    try:
        return ipaddress.ip_address(entry.text().strip("[]"))
    except ValueError:
        raise entry.place.error(f"{entry.text()!r} is not an IP address") from None


def published_name(name: str) -> str:
    return legal_name(f"{name}-published")


def core_services(draft: Draft) -> list[Json]:
    """Build the core Services. The main one is headless, because on an overlay network undeclared ports answer too."""
    services = [core_service_of(draft, draft.name, [])]
    if ports := list(draft.published.values()):
        services.append(core_service_of(draft, published_name(draft.name), ports))
    return services


def core_service_of(draft: Draft, name: str, ports: list[Port]) -> Json:
    """Build a core Service, labelled so that it is removed with its workload."""
    service = core_service(name, selector("Service", draft.name), ports, default_kind(draft.stack.options.publish))
    service["metadata"]["labels"] = {names.WORKLOAD_LABEL: draft.name, names.KIND_LABEL: "Service"}
    return service


def read_network_mode(draft: Draft, entry: Entry) -> None:
    if entry.text() == "host":
        draft.report.warn(entry.place, "the pod uses the node's network, although Swarm ignores this key")
        draft.pod |= HOST_NETWORK
    elif entry.text() not in ("bridge", "default"):
        instead = "use a NetworkPolicy" if entry.text() == "none" else "put both containers in one pod template"
        draft.report.refuse(entry.place, f"every pod has its own network, so not {entry.text()}", instead)


def read_networks(draft: Draft, entry: Entry) -> None:
    for key, attachment in entry.pairs().items():
        draft.networks.add(key)
        if key != "default" or key in draft.stack.definitions.get("networks", {}):
            _read_network(draft, key, draft.stack.definition("networks", attachment.holding(key)))
        for name, field in attachment.fields(draft.report, _ATTACHMENT_KEYS).items():
            if name == "aliases":
                draft.aliases |= {alias.text().lower(): alias.place for alias in field.items()}
            else:
                draft.report.warn(field.place, "is left out, as in Swarm", f"reach the service as {draft.name}")


def _read_network(draft: Draft, key: str, definition: Entry) -> None:
    fields, warn = definition.fields(draft.report, _NETWORK_KEYS), draft.report.warn
    external = external_name(draft, key, fields)
    driver = fields["driver"].text() if "driver" in fields else "overlay"
    if "host" in (external, driver):
        draft.pod |= HOST_NETWORK
    elif external:
        what = f"there is no external network {external}; all pods share one network"
        warn(definition.place, what, "reach a service of another stack as SERVICE.STACK")
    elif driver not in ("overlay", "bridge"):
        draft.report.refuse(fields["driver"].place, f"pods have no {driver} network", "attach one with Multus")
    if "internal" in fields and fields["internal"].boolean():
        warn(fields["internal"].place, "pods can reach the outside", "a NetworkPolicy can forbid that")
    for name in ("driver_opts", "ipam", "labels", "enable_ipv4", "enable_ipv6"):
        if name in fields:
            warn(fields[name].place, "is left out", "addresses and encryption are settings of the cluster's network")


def read_extra_hosts(draft: Draft, entry: Entry) -> None:
    if entry.is_list:
        split = [(item, re.split("[=:]", item.text(), maxsplit=1)) for item in entry.items()]
        hosts = [(parts[0], item.holding("".join(parts[1:]))) for item, parts in split]
    else:
        hosts = [(host, address) for host, item in entry.mapping().items() for address in item.one_or_more()]
    for host, address in hosts:
        if address.text() == "host-gateway":
            what = f"{host} cannot be made to resolve to the node"
            draft.report.refuse(address.place, what, "pass {{.Node.Hostname}} in an environment variable")
        elif not re.fullmatch(r"[a-z0-9]+(?:(?:-+|\.)[a-z0-9]+)*", host.lower()):
            draft.report.refuse(address.place, f"Kubernetes does not take {host!r} as a host name")
        else:
            add_host_alias(draft.pod, str(_address(address.holding(address.text().strip()))), host)


def read_dns(draft: Draft, entry: Entry) -> None:
    what = "the cluster's DNS answers first, and the first two of these only when it is down"
    draft.report.warn(entry.place, what, "have the cluster's DNS forward their zones to them")
    for item in entry.one_or_more()[:2]:
        put(section(draft.pod, "dnsConfig"), "nameservers", str(_address(item)))


def read_dns_search(draft: Draft, entry: Entry) -> None:
    for item in entry.one_or_more():
        put(section(draft.pod, "dnsConfig"), "searches", item.text().lower())


def read_dns_options(draft: Draft, entry: Entry) -> None:
    for item in entry.items():
        name, colon, value = item.text().partition(":")
        put(section(draft.pod, "dnsConfig"), "options", {"name": name} | ({"value": value} if colon else {}), "name")
