"""Tells an importer which labels are a router's, and which ports they send traffic to."""

from collections.abc import Iterable
from dataclasses import replace

from stowage.importers.naming import MAX_PORT_NAME, legal_names
from stowage.importers.routes.reading import fabio, fields
from stowage.importers.routes.reading.config import NO_SERVICE, Config, Router
from stowage.importers.routes.reading.traefik import read_traefik
from stowage.importers.routes.sources import Label, WantedPort

MAX_LABELS = 500
MAX_ROUTERS = 100
# Traefik's providers that read labels, and the importer that reads the same.
LABEL_PROVIDERS = {"docker": "swarm", "swarm": "swarm", "nomad": "nomad", "consulcatalog": "nomad"}


def is_route_label(key: str) -> bool:
    return key.strip().lower().startswith(("traefik.", fabio.PREFIX))


def wanted_ports(labels: Iterable[Label]) -> list[WantedPort]:
    """List the ports that routes need. Two of them may have the same number."""
    return list(dict.fromkeys(ports_by_service(read_labels(labels)).values()))


def read_labels(labels: Iterable[Label]) -> Config:
    config = Config()
    ours = [
        replace(each, key=each.key.strip(), value=each.value.strip()) for each in labels if is_route_label(each.key)
    ]
    if len(ours) > MAX_LABELS:
        return _over_limit(ours[0], f"{MAX_LABELS} labels for routes")
    if traefik := [label for label in ours if label.key.lower().startswith("traefik.")]:
        read_traefik(config, traefik)
    for router in config.routers.values():
        # Traefik adds a service where the labels define none. A router may call that one by the service's own name.
        is_local = not is_other_provider(router.get("service") or "")
        if is_local and not any(protocol == router.protocol for protocol, _ in config.services):
            config.service(router.protocol, "", router.place)
    for label in ours:
        if label.key.lower().startswith(fabio.PREFIX):
            fabio.read_fabio(config, label)
    if len(config.routers) > MAX_ROUTERS:
        return _over_limit(ours[0], f"{MAX_ROUTERS} routers")
    for section in (*config.routers.values(), *config.services.values(), *config.middlewares.values()):
        section.values = fields.finish(section.values)
    return config


def _over_limit(label: Label, limit: str) -> Config:
    config = Config()
    config.warn(label.place, f"no route is published, since the service has more than {limit}")
    return config


def ports_by_service(config: Config) -> dict[tuple[str, str], WantedPort]:
    """Give each of Traefik's services a port that is named after it, so that the name outlasts the number."""
    used = {(router.protocol, (router.get("service") or "").lower()) for router in config.routers.values()}
    is_traefik_itself = any(map(is_plumbing, config.routers.values()))  # Its port is there only to please Swarm.
    texts = {
        (protocol, name): protocol if not name or name.endswith(fabio.SUFFIX) else f"{protocol}-{name}"
        for (protocol, name), service in config.services.items()
        if not service.problem and ((protocol, name) in used or not is_traefik_itself)
    }
    numbers = {key: config.services[key].get("loadBalancer", "server", "port") for key in texts}
    for key, text in texts.items():
        if key[1].endswith(fabio.SUFFIX) and numbers.get((key[0], "")):
            texts[key] = f"{text}.fabio"  # Traefik 1 was given a port, and Fabio keeps the service's own.
    names = legal_names(texts.values(), MAX_PORT_NAME)
    return {
        key: WantedPort(names[text], numbers[key], "UDP" if key[0] == "udp" else "TCP") for key, text in texts.items()
    }


def is_plumbing(router: Router) -> bool:
    """Whether a router serves a part of Traefik itself, such as its dashboard."""
    service = (router.get("service") or "").lower()
    return service.endswith("@internal") and service != NO_SERVICE


def is_other_provider(reference: str) -> bool:
    """Whether a name such as `auth@file` is defined by something other than labels and tags."""
    return "@" in reference and reference.rpartition("@")[2].lower() not in LABEL_PROVIDERS
