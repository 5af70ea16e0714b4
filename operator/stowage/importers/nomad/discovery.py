"""Finds a registered service by its name alone, as a job does in Consul's or Nomad's catalog.

A job that registers a service gives its pods a label, and the port a name, that follow from the service's name. It does
the same for each tag. A job that looks the service up gets a Service of its own that selects that label and targets
that name, so it need not know who registers the service, or on which port.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from stowage.api.names import Json
from stowage.importers.core_services import CoreService, Port
from stowage.importers.naming import digest, legal_name
from stowage.importers.publishing import Workload

MEMBER_PREFIX = "service.stowage.dev/"
LOOKUP_ANNOTATION = "nomad.stowage.dev/lookup"
LOOKUP_PORT = 20000
_PORT_NAMES = {"TCP": "service", "UDP": "service-udp"}
_PLAIN_TAG = re.compile(r"[\w-]{1,63}(?:\.[\w-]{1,63}){0,7}", re.ASCII)
_DOMAIN = r"(?:\.(?:[\w-]{1,63}(?:\.dc)?|\0[^\0]{1,200}\0))?\.consul(?![\w-]|\.[\w-])(?:\.(?=[:/]|$))?"
_CONSUL_NAME = re.compile(
    r"(?<![\w.-])(?:_(?P<srv>[\w-]{1,63})\._(?P<srv_tag>[\w-]{1,63})(?:\.service)?"
    rf"|(?:(?P<tag>{_PLAIN_TAG.pattern})\.)?(?P<name>[\w-]{{0,63}})\.(?:service|virtual|connect)){_DOMAIN}",
    re.ASCII | re.IGNORECASE,
)
_ENDS_OF_VARIABLES = ("\0", "}", ")")
_AGENTS = ("consul", "nomad", "nomad-client")  # No job registers these.

# What a lookup's Service gives: one address, the ready pods, or all pods.
_Answer = Literal["", "pods", "peers"]


class Address(NamedTuple):
    host: str
    port: int


@dataclass(frozen=True)
class Query:
    """A service, or those of its instances that have a tag."""

    name: str
    tag: str = ""

    def __str__(self) -> str:
        return f"{self.tag}.{self.name}" if self.tag else self.name

    @property
    def label(self) -> str:
        """The key of the label on the pods that answer. Its value is `true`."""
        name = legal_name(self.name)
        return f"{name}.{MEMBER_PREFIX}{legal_name(self.tag)}" if self.tag else MEMBER_PREFIX + name

    def port_name(self, protocol: str) -> str:
        """Return the name that those pods give to the service's port."""
        stem = re.sub("-+", "-", legal_name(self.name))[:8].rstrip("-")
        return f"{stem}-{digest(f'{self.label} {protocol}')}"


def is_discovery_label(key: str) -> bool:
    return f".{key.partition('/')[0]}/".endswith(f".{MEMBER_PREFIX}")


def can_look_up(tag: str) -> bool:
    """Whether pods can be found by this tag. One that holds a setting, as a router's tags do, gives them no label."""
    return _PLAIN_TAG.fullmatch(tag) is not None


class Discovery:
    """Answers one job's lookups, and keeps the Services that the answers need. Ask only for what will be used."""

    def __init__(self, workload: Workload, secret_values: Sequence[str] = ()) -> None:
        self._workload = workload
        self._secret_values = secret_values
        self._services: dict[str, tuple[Query, _Answer]] = {}
        self.lookups = 0  # How many have been answered. Each answer needs the cluster's DNS.

    def host(self, name: str, tag: str = "") -> str:
        """Return the host name for a client that knows the port by itself."""
        if tag:
            return self._service(Query(name, tag), "pods")
        self.lookups += 1
        return legal_name(name)

    def address(self, name: str, tag: str = "") -> Address:
        """Return a host name and a port that lead to the service's port on its ready pods. Use them together."""
        return Address(self._service(Query(name, tag), ""), LOOKUP_PORT)

    def srv_name(self, name: str, tag: str = "", with_unready: bool = False) -> str:
        """Return the name whose SRV records list the ready pods with their ports. It needs the pod's search domains."""
        service = self._service(Query(name, tag), "peers" if with_unready else "pods")
        return f"_{_PORT_NAMES['TCP']}._tcp.{service}"

    def with_address(self, text: str, name: str, tag: str = "") -> str:
        """Replace a service's Consul names with the host of `address`, for text that also has that port."""

        def replacement(match: re.Match[str]) -> str:
            return self.address(name, tag).host if (match["name"] or "").lower() == name.lower() else match[0]

        return _CONSUL_NAME.sub(replacement, text)

    def with_host_before(self, text: str, port: re.Pattern[str], name: str, tag: str, is_listed: bool) -> str:
        """Replace a service's Consul names that this port follows with the host on which that port answers."""

        def replacement(match: re.Match[str]) -> str:
            if (match["name"] or "").lower() != name.lower() or not port.match(text, match.end()):
                return match[0]
            return self._service(Query(name, match["tag"] or tag), "pods" if is_listed else "")

        return _CONSUL_NAME.sub(replacement, text)

    def rewrite(self, text: str) -> str:
        """Replace Consul's DNS names of services with names that resolve in the cluster."""
        return _CONSUL_NAME.sub(self._replacement, text) if ".consul" in text.lower() else text

    def manifests(self) -> list[Json]:
        manifests = []
        for name, (query, answer) in self._services.items():
            ports = [Port(LOOKUP_PORT, 0, each, called, query.port_name(each)) for each, called in _PORT_NAMES.items()]
            service = CoreService(name, ports, None if answer else "cluster")
            manifests.append(service.manifest(self._workload, {query.label: "true"}))
            manifests[-1]["metadata"]["annotations"] = {LOOKUP_ANNOTATION: str(query)}
            if answer == "peers":
                manifests[-1]["spec"]["publishNotReadyAddresses"] = True
        return manifests

    def _replacement(self, match: re.Match[str]) -> str:
        name = match["srv"] or match["name"]
        if match.string.endswith(_ENDS_OF_VARIABLES, 0, match.start()):  # A variable holds the start of the name.
            self.lookups += 1
            return match[0] if match["tag"] or match["srv"] else name.lower().replace("_", "-")
        if not name or name.lower() in _AGENTS:
            return match[0]
        if any(match[0] in value for value in self._secret_values):  # No other object may depend on a secret.
            return match[0] if match["tag"] or match["srv"] else legal_name(name)
        if match["srv"]:
            return self.srv_name(name, "" if match["srv_tag"].lower() in ("tcp", "udp") else match["srv_tag"])
        return self.host(name, match["tag"] or "")

    def _service(self, query: Query, answer: _Answer) -> str:
        words = [legal_name(query.name), query.tag and legal_name(query.tag), answer]
        name = legal_name("-".join([*filter(None, words), "for", self._workload.name]))
        known, known_answer = self._services.get(name, (query, answer))
        if (known.label, known_answer) != (query.label, answer):  # As with db-primary and primary.db.
            name = legal_name(f"{name}-{digest(f'{query.label} {answer}')}")
        self._services.setdefault(name, (query, answer))
        self.lookups += 1
        return name
