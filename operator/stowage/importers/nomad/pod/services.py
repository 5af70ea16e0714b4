"""Reads `service` blocks, and registers the ports that none of them names under the job's name."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from stowage.importers.core_services import CoreService
from stowage.importers.findings import Code, Place
from stowage.importers.nomad import unsupported
from stowage.importers.nomad.block import Block
from stowage.importers.nomad.discovery import can_look_up
from stowage.importers.nomad.pod import checks, routing
from stowage.importers.nomad.pod.draft import Pod, Task
from stowage.importers.nomad.pod.environment import is_constant
from stowage.importers.nomad.pod.membership import Instance, label_pods, port_names
from stowage.importers.nomad.pod.network import Network, NomadPort, is_address
from stowage.importers.pods import without_empty
from stowage.importers.routes.flags import is_dns_name


@dataclass
class Registration:
    """The ports, tags and meta that one group registers under one service name."""

    name: str
    pod: Pod
    place: Place
    is_named: bool = True  # A service block gave the name, so clients may rely on it.
    instances: list[Instance] = field(default_factory=list)
    ports: list[NomadPort] = field(default_factory=list)
    meta: dict[str, str] = field(default_factory=dict)
    address: str = ""  # Set if the service is something outside the job, at this address.
    routings: list[routing.Routing] = field(default_factory=list)
    services: list[CoreService] = field(default_factory=list)  # What it became.

    @property
    def hides_canaries(self) -> bool:
        return any(instance.hides_canaries for instance in self.instances)

    def port_protocols(self, only_routed: bool = False) -> list[tuple[NomadPort, str]]:
        return [(port, each) for port in self.ports if port.only_routed == only_routed for each in port.protocols]


def register(pod: Pod, network: Network, only_group: bool) -> list[Registration]:
    """Read the service blocks of a group and its tasks, and give the pod its probes, ports and labels."""
    found: dict[str, Registration] = {}
    probes: list[checks.Check] = []
    served: list[checks.Served] = []
    owners = [(pod.group, None), *((task.block, task) for task in pod.tasks)]
    for block, owner in [(block, task) for parent, task in owners for block in parent.blocks("service")]:
        block.report_unsupported(unsupported.SERVICE)
        for key in ("provider", "cluster", "on_update"):  # Whichever catalog it was in, it is now a Service.
            block.text(key)
        task = _named_task(block, pod) or owner
        name = (task or pod.main_task).environment.constant(block, "name", _name(block, pod, owner))
        port = _port(block, network, task or pod.main_task, name or "")
        own = list(_checks(block, pod, network, task, port, name or ""))
        probes += own
        registration = found.setdefault(name, Registration(name, pod, block.place)) if name else None
        _read(block, registration or Registration("", pod, block.place), network, task or pod.main_task, port)
        if registration:
            listener = task or network.known_listener(port)
            labels = registration.instances[-1].labels
            served.append(checks.Served(registration.name, listener, bool(registration.routings), labels, own))
    checks.attach(pod, probes, served)
    instances = [instance for each in found.values() if not each.address for instance in each.instances]
    label_pods(pod, instances)
    _register_rest(found, pod, network, pod.job.id if only_group else f"{pod.job.id}-{pod.group.name}")
    for registration in found.values():
        for routed in registration.routings:
            registration.ports += routed.find_ports(network, registration.ports)
    network.declare((port for each in found.values() for port in each.ports), port_names(instances))
    return [each for each in found.values() if each.is_named or each.ports or each.routings]


def _read(block: Block, registration: Registration, network: Network, task: Task, port: NomadPort | None) -> None:
    name, expand = registration.name, task.environment.expand_if_constant
    tags, canary_tags = ([expand(tag, block.at(key)) for tag in block.texts(key)] for key in ("tags", "canary_tags"))
    instance = Instance(name, port, tags, canary_tags or tags)
    registration.instances.append(instance)
    registration.meta |= {key: expand(value, block.at("meta")) for key, value in block.mapping("meta").items()}
    registration.ports += [port] if port else []
    if block.text("address_mode") in ("alloc", "alloc_ipv6", "driver") and port and port.static not in (0, port.number):
        # Clients were given the container's address, and so call its number.
        registration.ports.append(
            replace(network.unlisted_port(block, port.number, f"{port.name}-to"), only_routed=True)
        )
    registration.address = _outside_address(block, network, task, port) or registration.address
    usual = routing.from_tags(name, block, "tags", task, network, port)
    registration.routings += [usual] if usual.labels else []
    if canary_tags:
        own = routing.from_tags(f"{name}-canary", block, "canary_tags", task, network, port)
        registration.routings += routing.for_canaries(own, usual, instance.hides_canaries)
    for key, written in (("tags", tags), ("canary_tags", canary_tags)):
        for tag in _varying(written):
            what = f"the tag {tag} differs from pod to pod, so no lookup finds it"
            block.warn(key, what, "select stowage.dev/index in a Service of your own", Code.NOTE)


def _varying(tags: Iterable[str]) -> Iterator[str]:
    return (tag for tag in tags if "${" in tag and can_look_up(re.sub(r"\$\{[^{}]*\}", "x", tag)))


def _outside_address(block: Block, network: Network, task: Task, port: NomadPort | None) -> str:
    """Return the service's `address` if it is not one of the group's own. Only the port tells the two apart."""
    address = task.environment.expand(block.text("address"), block.at("address"))
    if not address or not is_constant(address):
        return ""
    if network.on_host or port in network.ports or not (is_dns_name(address.lower()) or is_address(address)):
        block.warn("address", f"the Service leads to the pods, and not to {address}", code=Code.NOTE)
        return ""
    if is_address(address):
        what = f"the Service has no endpoints until it is given the address {address}"
        block.warn("address", what, "add an EndpointSlice for it", Code.CLUSTER)
    return address.lower()


def _register_rest(found: dict[str, Registration], pod: Pod, network: Network, name: str) -> None:
    """Register the ports that no service names, and the routes in the containers' own labels."""
    named = {port for registration in found.values() for port in registration.ports}
    ports = [port for port in network.ports if port not in named]
    place = ports[0].block.place if ports else pod.group.place
    rest = found.setdefault(name, Registration(name, pod, place, is_named=False))
    rest.ports += ports
    rest.routings += [each for task in pod.tasks if (each := routing.from_docker_labels(task, network)).labels]


def _checks(
    service: Block, pod: Pod, network: Network, task: Task | None, port: NomadPort | None, name: str
) -> Iterable[checks.Check]:
    if not service.blocks("check") and service.consume("check_restart"):
        service.warn("check_restart", "has no effect without a check", "remove it", Code.NOTE)
    for block in service.blocks("check"):
        owner = _named_task(block, pod) or task
        probed = _port(block, network, owner or pod.main_task) or port
        owner = owner or (network.listener(probed) if probed else pod.main_task)
        if check := checks.read_check(block, service, name, owner, probed.number if probed else None):
            if probed and check.action.keys() & {"httpGet", "grpc"}:
                probed.protocols = ("TCP",)
            yield check


def _port(block: Block, network: Network, task: Task, name: str = "check") -> NomadPort | None:
    """Find the port of a service or a check. A number that no network block has becomes a port called `name`."""
    written = network.with_fixed_ports(task.environment.expand(block.text("port"), block.at("port")))
    if not (label := written if is_constant(written) else task.environment.constant(block, "port")):
        return None
    if port := network.find(label, task):
        return port
    if not re.fullmatch(r"[0-9]{1,5}", label) or not 0 < int(label) < 65536:
        block.refuse("port", f"no network block has the port {label}", "add it to the group's", Code.INVALID)
        return None
    listed = next((port for port in network.ports if port.number == int(label)), None)
    return listed or network.unlisted_port(block, int(label), name)


def _named_task(block: Block, pod: Pod) -> Task | None:
    name = block.text("task")
    task = next((task for task in pod.tasks if task.block.name == name), None)
    if name and not task:
        block.refuse("task", f"no container runs the task {name}", "name a docker or podman task")
    return task


def _name(block: Block, pod: Pod, task: Task | None) -> str:
    parts = without_empty({"JOB": pod.job.display_name, "TASKGROUP": pod.group.name, "TASK": task and task.block.name})
    parts["BASE"] = "-".join(parts.values())
    return re.sub(r"\$\{(\w+)\}", lambda match: parts.get(match[1], match[0]), block.text("name", "${BASE}"))
