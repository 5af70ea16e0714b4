"""Reads `service` blocks, and registers the ports that none of them names under the job's name."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from stowage.importers.core_services import CoreService
from stowage.importers.findings import Code, Place
from stowage.importers.nomad import unsupported
from stowage.importers.nomad.block import Block
from stowage.importers.nomad.pod import checks, routing
from stowage.importers.nomad.pod.draft import Pod, Task
from stowage.importers.nomad.pod.network import Network, NomadPort
from stowage.importers.pods import without_empty


@dataclass
class Registration:
    """The ports, tags and meta that one group registers under one service name."""

    name: str
    pod: Pod
    place: Place
    is_named: bool = True  # A service block gave the name, so clients may rely on it.
    ports: list[NomadPort] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    meta: dict[str, str] = field(default_factory=dict)
    routings: list[routing.Routing] = field(default_factory=list)
    services: list[CoreService] = field(default_factory=list)  # What it became.

    def port_protocols(self, only_routed: bool = False) -> list[tuple[NomadPort, str]]:
        return [(port, each) for port in self.ports if port.only_routed == only_routed for each in port.protocols]


def register(pod: Pod, network: Network, only_group: bool) -> list[Registration]:
    """Read the service blocks of a group and its tasks, and give the containers their probes and ports."""
    found: dict[str, Registration] = {}
    probes: list[checks.Check] = []
    owners = [(pod.group, None), *((task.block, task) for task in pod.tasks)]
    for block, owner in [(block, task) for parent, task in owners for block in parent.blocks("service")]:
        block.report_unsupported(unsupported.SERVICE)
        # Whichever catalog it was in and whichever address it gave, it is now a Service in front of the pods.
        for key in ("provider", "cluster", "address_mode", "on_update"):
            block.text(key)
        task = _named_task(block, pod) or owner
        environment = (task or pod.main_task).environment
        name = environment.constant(block, "name", _name(block, pod, owner))
        port = _port(block, network, task or pod.main_task, name or "")
        probes += _checks(block, pod, network, task, port)
        tags = [environment.expand_if_constant(tag, block.at("tags")) for tag in block.texts("tags")]
        meta = {k: environment.expand_if_constant(v, block.at("meta")) for k, v in block.mapping("meta").items()}
        if name:
            registration = found.setdefault(name, Registration(name, pod, block.place))
            registration.ports += [port] if port else []
            registration.tags += tags
            registration.meta |= meta
            if (routed := routing.from_tags(name, block, task or pod.main_task, port)).labels:
                registration.routings.append(routed)
    checks.attach(probes)
    _register_rest(found, pod, network, pod.job.id if only_group else f"{pod.job.id}-{pod.group.name}")
    for registration in found.values():
        for routed in registration.routings:
            registration.ports += routed.find_ports(network, registration.ports)
    network.declare(port for registration in found.values() for port in registration.ports)
    return [each for each in found.values() if each.is_named or each.ports or each.routings]


def _register_rest(found: dict[str, Registration], pod: Pod, network: Network, name: str) -> None:
    """Register the ports that no service names, and the routes in the containers' own labels."""
    named = {port for registration in found.values() for port in registration.ports}
    ports = [port for port in network.ports if port not in named]
    place = ports[0].block.place if ports else pod.group.place
    rest = found.setdefault(name, Registration(name, pod, place, is_named=False))
    rest.ports += ports
    rest.routings += [each for task in pod.tasks if (each := routing.from_docker_labels(task, network)).labels]


def _checks(
    service: Block, pod: Pod, network: Network, task: Task | None, port: NomadPort | None
) -> Iterable[checks.Check]:
    if not service.blocks("check") and service.consume("check_restart"):
        service.warn("check_restart", "has no effect without a check", "remove it", Code.NOTE)
    for block in service.blocks("check"):
        owner = _named_task(block, pod) or task
        probed = _port(block, network, owner or pod.main_task) or port
        owner = owner or (network.listener(probed) if probed else pod.main_task)
        if check := checks.read_check(block, service, owner, probed.number if probed else None):
            if probed and check.action.keys() & {"httpGet", "grpc"}:
                probed.protocols = ("TCP",)
            yield check


def _port(block: Block, network: Network, task: Task, name: str = "check") -> NomadPort | None:
    """Find the port of a service or a check. A number that no network block has becomes a port called `name`."""
    if not (label := task.environment.constant(block, "port")):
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
