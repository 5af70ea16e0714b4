"""Converts `service` blocks, and the ports that none of them names, to core Services."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from stowage.api.names import Json
from stowage.importers.findings import Place
from stowage.importers.naming import legal_names
from stowage.importers.nomad import unsupported
from stowage.importers.nomad.block import Block
from stowage.importers.nomad.pod import checks
from stowage.importers.nomad.pod.draft import Job, Pod, Task
from stowage.importers.nomad.pod.network import Network, NomadPort
from stowage.importers.pods import Port, core_service, report_publishing, selector, without_empty
from stowage.importers.publishing import Publish, default_kind

TAGS_ANNOTATION = "nomad.stowage.dev/tags"
META_ANNOTATION = "nomad.stowage.dev/meta"
MEMBER_PREFIX = "service.stowage.dev/"
_ROUTERS = {"traefik.": "Traefik", "urlprefix-": "Fabio"}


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


def report_routes(tags: Iterable[str], block: Block, key: str) -> None:
    for tag in tags:
        for prefix, router in _ROUTERS.items():
            if tag.startswith(prefix):
                block.warn(key, f"{router}'s routes are not created", "use an Ingress or an HTTPRoute to the Service")


def register(pod: Pod, network: Network, only_group: bool) -> list[Registration]:
    """Read the service blocks of a group and its tasks, and give the containers their probes."""
    found: dict[str, Registration] = {}
    probes: list[checks.Check] = []
    owners = [(pod.group, None), *((task.block, task) for task in pod.tasks)]
    for block, owner in [(block, task) for parent, task in owners for block in parent.blocks("service")]:
        block.report_unsupported(unsupported.SERVICE)
        # Whichever catalog it was in and whichever address it gave, it is now a Service in front of the pods.
        for key in ("provider", "cluster", "address_mode", "on_update"):
            block.text(key)
        task = _named_task(block, pod) or owner
        port = _port(block, network, task or pod.main_task)
        probes += _checks(block, pod, network, task, port)
        environment = (task or pod.main_task).environment
        tags = [environment.expand_if_constant(tag, block.at("tags")) for tag in block.texts("tags")]
        meta = {k: environment.expand_if_constant(v, block.at("meta")) for k, v in block.mapping("meta").items()}
        report_routes(tags, block, "tags")
        if name := environment.constant(block, "name", _name(block, pod, owner)):
            registration = found.setdefault(name, Registration(name, pod, block.place))
            registration.ports += [port] if port else []
            registration.tags += tags
            registration.meta |= meta
    checks.attach(probes)
    named = {id(port) for registration in found.values() for port in registration.ports}
    if others := [port for port in network.ports if id(port) not in named]:
        name = pod.job.id if only_group else f"{pod.job.id}-{pod.group.name}"
        found.setdefault(name, Registration(name, pod, others[0].block.place, is_named=False)).ports += others
    return list(found.values())


def core_services(registrations: list[Registration], job: Job) -> list[Json]:
    report, services, published = job.block.report, [], set[int]()
    for written, name in legal_names(each.name for each in registrations).items():
        first, *others = [each for each in registrations if each.name == written]
        ports, pods = _service_ports(first), selector("Job", job.name, first.pod.name)
        for other in others:
            if _service_ports(other) != ports:
                what = f"the group {first.pod.group.name} offers {written} on other ports"
                report.refuse(other.place, what, "give both the same port, or this one another name")
            else:
                pods = selector("Job", job.name) | {MEMBER_PREFIX + name: "true"}
                first.pod.labels[MEMBER_PREFIX + name] = other.pod.labels[MEMBER_PREFIX + name] = "true"
        if name != written and first.is_named:
            report.warn(first.place, f"the Service for {written} is named {name}", "call it by that name")
        service = core_service(name, pods, ports, _publishing(first, published))
        notes = without_empty({TAGS_ANNOTATION: first.tags, META_ANNOTATION: first.meta})
        if notes:
            service["metadata"]["annotations"] = {k: json.dumps(v, ensure_ascii=False) for k, v in notes.items()}
        services.append(service)
    return services


def _publishing(registration: Registration, published: set[int]) -> Publish:
    """Choose how to publish a Service. `published` holds the ports already opened, so that none is opened twice."""
    pod, ports = registration.pod, {id(port) for port in registration.ports}
    report, publish = pod.group.report, default_kind(pod.job.options.publish)
    if ports <= published or (publish == "cluster" and pod.spec.get("hostNetwork")):
        return "cluster"
    if any(port.private for port in registration.ports):
        if publish != "cluster":
            what = "not published, since it has a port that was not open on the node's default network"
            report.warn(registration.place, what, "set the type of its Service")
        return "cluster"
    published |= ports
    report_publishing(report, registration.place, _service_ports(registration), publish)
    return publish


def _service_ports(registration: Registration) -> list[Port]:
    """List each port for both TCP and UDP, as Nomad maps both, unless a check shows that it is TCP."""
    ports = []
    for port in registration.ports:
        number = port.static or port.number
        ports.append(Port(number, port.number, "TCP", "" if re.fullmatch(r"(tc|ud)p-\d+", port.name) else port.name))
        if not port.only_tcp:
            ports.append(Port(number, port.number, "UDP"))
    return ports


def _checks(
    service: Block, pod: Pod, network: Network, task: Task | None, port: NomadPort | None
) -> Iterable[checks.Check]:
    if not service.blocks("check") and service.consume("check_restart"):
        service.warn("check_restart", "has no effect without a check", "remove it")
    for block in service.blocks("check"):
        owner = _named_task(block, pod) or task
        probed = _port(block, network, owner or pod.main_task) or port
        owner = owner or (network.listener(probed) if probed else pod.main_task)
        if check := checks.read_check(block, service, owner, probed.number if probed else None):
            if probed and check.action.keys() & {"httpGet", "grpc"}:
                probed.only_tcp = True
            yield check


def _port(block: Block, network: Network, task: Task) -> NomadPort | None:
    if not (label := task.environment.constant(block, "port")):
        return None
    if port := network.find(label, task):
        return port
    if not re.fullmatch(r"[0-9]{1,5}", label) or not 0 < int(label) < 65536:
        block.refuse("port", f"no network block has the port {label}", "add it to the group's")
        return None
    return next((p for p in network.ports if p.number == int(label)), NomadPort(block, "", 0, int(label), True))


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
