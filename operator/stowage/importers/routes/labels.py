"""Tells an importer which labels are a router's, and which ports they send traffic to."""

from collections.abc import Iterable

from stowage.importers.naming import MAX_PORT_NAME, legal_name
from stowage.importers.routes.sources import Label, WantedPort


def is_route_label(key: str) -> bool:
    return key.strip().lower().startswith(("traefik.", "urlprefix-"))


def wanted_ports(labels: Iterable[Label]) -> list[WantedPort]:
    """List the ports that routes need. Two of them may have the same number."""
    values = {label.key.lower(): label.value.strip() for label in labels if is_route_label(label.key)}
    if not values or values.get("traefik.enable", "").lower() == "false":
        return []
    numbers: dict[tuple[str, str], str] = {}
    for key, value in values.items():
        match key.split("."):
            case ["traefik", "http" | "tcp" | "udp" as protocol, "services", name, "loadbalancer", "server", "port"]:
                numbers[protocol, name] = value
            case ["traefik", "port"]:
                numbers["http", ""] = value
    return [
        WantedPort(
            legal_name(f"{protocol}-{name}", MAX_PORT_NAME),
            int(number) if number.isdecimal() else None,
            "UDP" if protocol == "udp" else "TCP",
        )
        for (protocol, name), number in (numbers or {("http", ""): ""}).items()
    ]
