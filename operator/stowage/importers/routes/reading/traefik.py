"""Reads Traefik's labels. Those of versions 2 and 3 have the same keys."""

import re
from collections.abc import Sequence

from stowage.importers.findings import Code
from stowage.importers.routes.reading import fields, traefik_v1
from stowage.importers.routes.reading.config import Config, Router, Section
from stowage.importers.routes.rules import parse_rule
from stowage.importers.routes.sources import Label

_SECTION = re.compile(r"traefik\.(http|tcp|udp)\.(router|service|middleware)s\.([^.]+)\.(.+)", re.IGNORECASE)
_PROTOCOL = re.compile(r"traefik\.(http|tcp|udp)(\.|$)", re.IGNORECASE)
_PROVIDER = re.compile(r"traefik\.(docker|swarm|nomad|consulcatalog)\.", re.IGNORECASE)
_CONSTRAINT = re.compile(r"traefik\.(tags?|constraints?([-_.].*)?)", re.IGNORECASE)


def read_traefik(config: Config, labels: Sequence[Label]) -> None:
    switch = next((label for label in reversed(labels) if label.key.lower() == "traefik.enable"), None)
    if switch and not _is_enabled(config, switch, len(labels)):
        return
    old = [label for label in labels if traefik_v1.is_label(label.key)]
    unreadable = [label for label in labels if not traefik_v1.is_label(label.key) and not _read_label(config, label)]
    for router in config.routers.values():
        _read_rule(router)
    if not config.routers and (not config.services or any(".frontend." in label.key.lower() for label in old)):
        traefik_v1.read(config, old)
    else:
        traefik_v1.set_aside(config, old)
    protocols = {protocol for protocol, _ in (*config.services, *config.routers)}
    has_http_router = any(protocol == "http" for protocol, _ in config.routers)
    if not has_http_router and ("http" in protocols or (switch and not protocols)):
        config.router("http", "", (switch or labels[0]).place)
    for router in list(config.routers.values()):
        _choose_service(config, router)
        if unreadable:  # Traefik drops all routers for such a label, and it may have been meant as a guard.
            router.reject(unreadable[0].place, "a label of its service cannot be read")
    if config.routers and not switch:
        what = "traefik.enable is not set, which counts as true, as it does with Traefik's exposedByDefault"
        config.note(labels[0].place, what, "set it to false to publish nothing")


def _is_enabled(config: Config, switch: Label, label_count: int) -> bool:
    try:
        is_enabled = fields.boolean(switch.value)
    except ValueError as error:
        config.warn(switch.place, f"no route is published: {error}")
        return False
    if not is_enabled and label_count > 1:
        config.note(switch.place, "Traefik is turned off for this service, so its other labels make no route")
    return is_enabled


def _read_label(config: Config, label: Label) -> bool:
    """Read one label. Return False if it is meant for a router, a service or a middleware, but names none."""
    if match := _SECTION.fullmatch(label.key):
        protocol, kind, name = (part.lower() for part in match.groups()[:3])
        make = {"router": config.router, "service": config.service, "middleware": config.middleware}[kind]
        section: Section = make(protocol, name, label.place)
        config.put(section, match[4], label.value, label.place)
    elif _PROTOCOL.match(label.key):
        config.warn(label.place, "this label names no router, service or middleware", "correct it")
        return False
    elif label.key.lower() == "traefik.consulcatalog.connect" and label.value.lower() == "true":
        config.note(label.place, "the router reaches the pods directly, not through Connect")
    elif _PROVIDER.match(label.key):
        config.note(label.place, "this label is not needed, since the router finds the pods through their Service")
    elif _CONSTRAINT.fullmatch(label.key):
        fix = "if the cluster has several, choose one with --ingress-class or --gateway"
        config.note(label.place, "labels no longer choose which router serves a route", fix)
    elif label.key.lower().startswith("traefik.tls."):
        config.warn(label.place, "this sets up Traefik itself", "put it in a TLSStore or a TLSOption", Code.CLUSTER)
    elif label.key.lower() != "traefik.enable":
        config.warn(label.place, "this label is left out, since it is not one that makes routes")
    return True


def _read_rule(router: Router) -> None:
    text, syntax = router.get("rule"), router.get("ruleSyntax")
    try:
        if text is not None:
            router.rule = parse_rule(text, router.protocol, None if syntax == "default" else syntax)
            router.default_priority = len(text.encode(errors="replace"))
        elif router.protocol == "tcp":
            raise ValueError("a TCP router needs a rule")
    except ValueError as error:
        router.reject(router.place_of("rule"), str(error))


def _choose_service(config: Config, router: Router) -> None:
    """Give a router that names no service the only one there is, as Traefik does."""
    defined = [name for protocol, name in config.services if protocol == router.protocol]
    if "service" in router.values and (router.values["service"] or "" in defined):
        return
    if len(defined) > 1:
        router.reject(router.place, f"it does not say which of {len(defined)} services it is for", "set its service")
    else:
        router.values["service"] = defined[0] if defined else ""
