"""Gives each pod on the node's network its own numbers for the template's dynamic ports."""

import copy
from collections.abc import Container, Iterable
from dataclasses import replace
from itertools import chain

from stowage.api.names import Json
from stowage.api.pod_annotations import DYNAMIC_PORTS, dynamic_ports
from stowage.model.shape import Shape
from stowage.model.workloads.spec import digest_of

_NUMBERS = ("containerPort", "hostPort", "port")
_PROBES = ("startupProbe", "readinessProbe", "livenessProbe")


def with_free_ports(manifest: Json, taken: Container[int]) -> Json:
    """Return a pod with numbers that are not `taken`, in its annotations, container ports and probes.

    The search starts at a number that follows from the pod's name, so pods that are made at once rarely meet.
    """
    metadata, spec = manifest["metadata"], copy.deepcopy(manifest["spec"])
    wanted = dynamic_ports(metadata["annotations"])
    containers = [*spec.get("initContainers", ()), *spec["containers"]]
    ports = [port for container in containers for port in container.get("ports") or ()]
    own = {port["containerPort"] for port in ports}
    start = int(digest_of([metadata["namespace"], metadata["name"]]), 16) % len(DYNAMIC_PORTS)
    free = (n for n in chain(DYNAMIC_PORTS[start:], DYNAMIC_PORTS[:start]) if n not in taken and n not in own)
    chosen = dict(zip(dict.fromkeys(wanted.values()), free, strict=False))
    probes = (container.get(kind) or {} for container in containers for kind in _PROBES)
    actions = [probe[kind] for probe in probes for kind in ("httpGet", "tcpSocket", "grpc") if probe.get(kind)]
    for entry in (*ports, *actions):
        entry.update({key: chosen[entry[key]] for key in _NUMBERS if entry.get(key) in chosen})
    annotations = metadata["annotations"] | {key: str(chosen.get(number, number)) for key, number in wanted.items()}
    return manifest | {"metadata": metadata | {"annotations": annotations}, "spec": spec}


def without_ports(shape: Shape, numbers: Iterable[int]) -> Shape:
    """Take dynamic ports out of a shape. They differ from pod to pod, and keep no pod off a node."""
    if not (dynamic := set(numbers)):
        return shape
    return replace(shape, ports=tuple(port for port in shape.ports if port.number not in dynamic))
