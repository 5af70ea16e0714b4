"""Collects the tags and labels that routers read, and finds the ports that their routes need."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from stowage.importers.findings import Code, Place
from stowage.importers.losses.routers import check_label
from stowage.importers.nomad.block import Block
from stowage.importers.nomad.pod.draft import Task
from stowage.importers.nomad.pod.environment import is_constant
from stowage.importers.nomad.pod.network import Network, NomadPort
from stowage.importers.routes.labels import is_route_label, wanted_ports
from stowage.importers.routes.sources import Label, WantedPort


@dataclass
class Routing:
    """The router's labels of one service block, or of one task's container."""

    name: str
    block: Block
    labels: tuple[Label, ...]
    own_port: NomadPort | None
    from_docker: bool = False  # The router reached the container itself, so its numbers are never the node's.
    ports: dict[WantedPort, NomadPort] = field(default_factory=dict)

    def find_ports(self, network: Network, registered: Sequence[NomadPort]) -> list[NomadPort]:
        """Find the wanted ports. Returns those that had to be added, because only a label has their number."""
        added: list[NomadPort] = []
        for wanted in wanted_ports(self.labels):
            known = [*filter(None, [self.own_port]), *registered, *network.ports, *added]
            known = [port for port in known if wanted.protocol in port.protocols]
            if wanted.number is None:
                number, fitting = self.own_port and self.own_port.number, [p for p in known if p is self.own_port]
            else:
                number = wanted.number
                fitting = [port for port in known if port.static == number and not self.from_docker]
                fitting += [port for port in known if port.number == number]
            if not number or not 0 < number < 65536:
                continue
            if not fitting:
                fitting = [network.unlisted_port(self.block, number, wanted.name)]
                fitting[0].protocols, fitting[0].only_routed = (wanted.protocol,), True
                added += fitting
            self.ports[wanted] = fitting[0]
        return added


def from_tags(name: str, service: Block, task: Task, port: NomadPort | None) -> Routing:
    labels = _labels(service.texts("tags"), task, service.at("tags"))
    return Routing(name, service, labels, port)


def from_docker_labels(task: Task, network: Network) -> Routing:
    texts = [f"{key}={value}" for key, value in task.config.mapping("labels").items()]
    # Without a number, Traefik takes the container's lowest port.
    lowest = min(network.ports_of(task), key=lambda port: port.number, default=None)
    return Routing(task.block.name, task.config, _labels(texts, task, task.config.at("labels")), lowest, True)


def _labels(texts: Iterable[str], task: Task, place: Place) -> tuple[Label, ...]:
    labels = []
    for text in texts:
        key, has_value, value = task.environment.expand_if_constant(text, place).partition("=")
        if has_value:  # A bare tag, such as `caddy`, only says what the service is.
            check_label(key.strip(), task.block.name, place, task.block.report)
        if is_route_label(key):
            labels.append(Label(key, value, place))
            if not is_constant(task.environment.expand(text, place)):
                what = f"{key} differs from pod to pod, but one route serves them all"
                task.block.report.warn(place, what, "give it a fixed value", Code.ROUTE)
    return tuple(labels)
