"""Converts ports, host networking and DNS settings.

A pod has its own address, so nothing is mapped: a port has one number everywhere, and a dynamic port gets a fixed one.
"""

import ipaddress
import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field

from stowage.api.names import Json, is_dns_label
from stowage.importers.core_services import ContainerPorts, Port
from stowage.importers.findings import Code
from stowage.importers.naming import MAX_PORT_NAME, digest, legal_name, legal_names
from stowage.importers.nomad import unsupported
from stowage.importers.nomad.block import Block
from stowage.importers.nomad.pod.draft import Pod, Task
from stowage.importers.nomad.pod.environment import POD_IP, Environment, is_constant, nomad_name
from stowage.importers.pods import HOST_NETWORK, add_host_alias

_DYNAMIC_PORTS = range(20000, 30000)
MAX_PORTS = 1000


@dataclass(eq=False)
class NomadPort:
    block: Block
    task: str  # Set if the port is in the older network block of a task's resources.
    static: int
    number: int  # The port that the task listens on.
    private: bool
    name: str = ""
    protocols: tuple[str, ...] = ("TCP", "UDP")  # Nomad maps both. A check may show that it is only TCP.
    only_routed: bool = False  # Only a router's label has this port, so it is never published.
    udp_name: str = ""  # Names are unique across protocols, so a port that has both needs a second one.
    declared: dict[str, Json] = field(default_factory=dict)  # The container port for each protocol.

    @property
    def label(self) -> str:
        return self.block.name

    @property
    def rule_names(self) -> list[str]:
        """The names by which `--publish` can mean this port. The first does not change with its number."""
        return [self.name, *filter(None, [self.label]), str(self.static or self.number)]

    def name_for(self, protocol: str) -> str:
        return self.name if protocol == self.protocols[0] else self.udp_name

    def of_service(self, protocol: str) -> Port:
        target_name = self.declared[protocol]["name"]
        return Port(self.static or self.number, self.number, protocol, self.name_for(protocol), target_name)


class Network:
    def __init__(self, pod: Pod) -> None:
        self._pod = pod
        self.ports: list[NomadPort] = []
        self.on_host = True in [self._wants_host(task.config) for task in pod.tasks]
        self._bridged = False
        self._blocks = [(block, "") for block in pod.group.blocks("network")]
        for task in pod.tasks:
            if resources := task.block.block("resources"):
                self._blocks += [(block, task.block.name) for block in resources.blocks("network")]
        for block, owner in self._blocks:
            self._read(block, owner)
        for task in pod.tasks:
            self._map_ports(task)
        self._number_ports()
        self._names = {port.name for port in self.ports}

    def find(self, label: str, task: Task | None) -> NomadPort | None:
        candidates = [port for port in self.ports if port.label == label]
        own = [port for port in candidates if task and port.task == task.block.name]
        return next(iter(own + candidates), None)

    def variables(self, task: Task) -> dict[str, str]:
        variables = {}
        for port in self.ports:
            label = port.label if port.task in ("", task.block.name) else f"{port.task}_{port.label}"
            number, address = str(port.number), f"{POD_IP}:{port.number}"
            for scope in ("", "HOST_"):
                for what, value in (("PORT", number), ("IP", POD_IP), ("ADDR", address)):
                    variables[nomad_name(f"NOMAD_{scope}{what}_{label}")] = value
            variables[nomad_name(f"NOMAD_ALLOC_PORT_{label}")] = number
        return variables

    def unlisted_port(self, block: Block, number: int, name: str) -> NomadPort:
        """Make a port for a number that no network block has."""
        return NomadPort(block, "", 0, number, private=True, name=self._free_name(name))

    def ports_of(self, task: Task) -> list[NomadPort]:
        return [port for port in self.ports if self._uses_port(task, port)]

    def listener(self, port: NomadPort) -> Task:
        users = [task for task in self._pod.tasks if not task.runs_once and self._uses_port(task, port)]
        return users[0] if users else self._pod.main_task

    def configure(self) -> None:
        """Set the pod's host name and DNS. Call this after the tasks' variables are defined."""
        pod = self._pod
        if self.on_host:
            pod.spec |= HOST_NETWORK
        self._refuse_shared_numbers()
        for block, _ in self._blocks:
            self._set_hostname(block, pod.main_task.environment)
            if dns := block.block("dns"):
                self._set_dns(dns, ("servers", "searches", "options"), pod.main_task.environment)
        for task in pod.tasks:
            self._set_hostname(task.config, task.environment)
            self._set_dns(task.config, ("dns_servers", "dns_search_domains", "dns_options"), task.environment)
            self._add_hosts(task)

    def declare(self, registered: Iterable[NomadPort]) -> None:
        """Declare the container ports. Call this after the checks are read."""
        declared = ContainerPorts(self._pod.spec)
        for port in dict.fromkeys([*self.ports, *registered]):
            task = self.listener(port)
            if task.role == "sidecar":  # It gets no host ports, and before Kubernetes 1.33 no Service finds its names.
                task = self._pod.main_task
            if len(port.protocols) > 1:
                port.udp_name = self._free_name(f"{port.name}-udp")
            for protocol in port.protocols:
                name = port.name_for(protocol)
                port.declared[protocol] = declared.declare(task.container, port.number, protocol, name)

    def _free_name(self, text: str) -> str:
        texts = itertools.chain([text], (f"{text}-{number}" for number in itertools.count(2)))
        candidates = (legal_name(each, MAX_PORT_NAME) for each in texts)
        name = next(each for each in candidates if each not in self._names)
        self._names.add(name)
        return name

    def _wants_host(self, config: Block) -> bool:
        mode = config.text("network_mode")
        if mode == "host":
            what = "the whole pod uses the node's network, so its ports are open there"
            config.warn("network_mode", what, "remove it to use a Service alone", Code.NOTE)
        elif mode == "none":
            config.refuse("network_mode", "every pod has a network", "use a NetworkPolicy that allows nothing")
        elif mode not in ("", "bridge", "default", "slirp4netns") and not mode.startswith("task:"):
            config.refuse("network_mode", f"the network {mode} is not joined", "use Services, or Multus")
        return mode == "host"

    def _read(self, block: Block, owner: str) -> None:
        block.report_unsupported(unsupported.NETWORK)
        mode = block.text("mode", "host")
        self._bridged |= mode != "host"
        if mode == "none":
            block.refuse("mode", "every pod has a network", "use a NetworkPolicy that allows nothing")
        elif mode.startswith("cni/"):
            block.refuse("mode", f"the network {mode} is not joined", "use Multus, or a Service with --publish")
        elif mode not in ("host", "bridge"):
            raise block.at("mode").error(f"must be host, bridge, none or cni/NAME, not {mode!r}")
        for port in block.labelled("port"):
            port.report_unsupported(unsupported.PORT)
            static, to = port.integer("static", 0, 65535) or 0, max(port.integer("to", -1, 65535) or 0, 0)
            private = port.text("host_network", "default") != "default"
            if private:
                what = "a port on a named network is published only by a rule that names it"
                port.warn("host_network", what, "see --publish", Code.FLAG if static else Code.NOTE)
            number = (static or to) if self.on_host else (to or static)
            self.ports.append(NomadPort(port, owner, static, number, private))
            if len(self.ports) > MAX_PORTS:
                raise port.place.error(f"a group has more than the limit of {MAX_PORTS} ports")

    def _map_ports(self, task: Task) -> None:
        config = task.config
        for mapping in config.blocks("port_map"):
            for label in mapping.attributes:
                number = mapping.integer(label, 1, 65535)
                if not (port := self.find(label, task)):
                    mapping.warn(label, f"no network block has the port {label}", "remove it", Code.NOTE)
                elif number and not (self.on_host and port.static):
                    port.number = number
        for label in config.texts("ports"):
            if not self.find(label, task):
                config.refuse("ports", f"no network block has the port {label}", "add it to the group's", Code.INVALID)

    def _number_ports(self) -> None:
        taken = {port.number for port in self.ports} | {port.static for port in self.ports}
        keys = [f"{port.task}/{port.label}" if port.task else port.label for port in self.ports]
        labels = [port.label for port in self.ports]
        texts = [label if labels.count(label) == 1 else key for label, key in zip(labels, keys, strict=True)]
        names = legal_names(texts, MAX_PORT_NAME)
        for port, text in zip(self.ports, texts, strict=True):
            port.name = names[text]
            # Hash the names, so that host-network pods rarely clash and other groups can share a Service.
            group = self._pod.group.name if self.on_host else ""
            seed = int(digest(f"{self._pod.job.id}/{group}/{port.label}"), 16)
            while not port.number:
                if (number := _DYNAMIC_PORTS[seed % len(_DYNAMIC_PORTS)]) not in taken:
                    port.number = number
                    taken.add(number)
                seed += 1

    def _uses_port(self, task: Task, port: NomadPort) -> bool:
        if port.task:
            return port.task == task.block.name
        return port.label in task.config.texts("ports") or port.label in task.config.mapping("port_map")

    def _refuse_shared_numbers(self) -> None:
        listeners: dict[int, Task] = {}
        for port in self.ports:
            task = self.listener(port)
            if listeners.setdefault(port.number, task) is not task and not self._bridged:
                what = f"{listeners[port.number].block.name} and {task.block.name} would share the port {port.number}"
                port.block.refuse("to", what, "give one of them another port, or its own group")

    def _set_hostname(self, block: Block, environment: Environment) -> None:
        hostname = environment.expand(block.text("hostname"), block.at("hostname"))
        if is_dns_label(hostname) and not self.on_host and self._pod.spec.setdefault("hostname", hostname) == hostname:
            return
        if hostname:
            what = "a pod has one host name: the node's on its network, or else a fixed one without dots"
            block.warn("hostname", what, "pass the name in a variable")

    def _set_dns(self, block: Block, keys: tuple[str, str, str], environment: Environment) -> None:
        servers, searches, options = ([environment.expand(t, block.at(k)) for t in block.texts(k)] for k in keys)
        if not all(map(_is_address, servers)) or not all(map(is_constant, searches + options)):
            instead = "forward Consul's zone in CoreDNS if you need it"
            block.warn(keys[0], "the cluster's DNS is used instead", instead, Code.CLUSTER)
            return
        if servers:
            what = "with these servers the names of Services do not resolve"
            block.warn(keys[0], what, "remove it to use them", Code.NAME)
            self._pod.spec["dnsPolicy"] = "None"
        self._pod.extend("dnsConfig", "nameservers", servers)
        self._pod.extend("dnsConfig", "searches", searches)
        self._pod.extend("dnsConfig", "options", [_dns_option(option) for option in options])
        if len(servers := self._pod.spec.get("dnsConfig", {}).get("nameservers", [])) > 3:
            block.warn(keys[0], "a pod has at most three name servers", "remove the others", Code.NOTE)
            del servers[3:]

    def _add_hosts(self, task: Task) -> None:
        config = task.config
        for entry in config.texts("extra_hosts"):
            name, _, address = task.environment.expand(entry, config.at("extra_hosts")).partition(":")
            if address == POD_IP:
                address = "127.0.0.1"
            if not is_constant(name) or not _is_address(address):
                config.refuse("extra_hosts", f"{entry} has no fixed address", "use a Service, or a variable")
            else:
                add_host_alias(self._pod.spec, address, name)


def _is_address(text: str) -> bool:
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return False
    return True


def _dns_option(text: str) -> Json:
    name, _, value = text.partition(":")
    return {"name": name, "value": value} if value else {"name": name}
