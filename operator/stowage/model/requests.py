"""Works out a pod's total requests and limits, by Kubernetes' own formula."""

import sys
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from stowage.api.names import Json
from stowage.api.units import parse_quantity

# Millicores for CPU, else whole units. Zero amounts are left out.
Resources = Mapping[str, int]


class LimitRange(NamedTuple):
    default_requests: Json
    default_limits: Json


def read_resources(document: Json | None) -> dict[str, int]:
    return {sys.intern(name): parse_quantity(name, quantity) for name, quantity in (document or {}).items()}


def read_limit_range(document: Json) -> LimitRange:
    requests: Json = {}
    limits: Json = {}
    for item in document["spec"].get("limits") or ():
        if item.get("type") == "Container":
            limits |= (item.get("max") or {}) | (item.get("default") or {})
            requests |= (item.get("min") or {}) | limits | (item.get("defaultRequest") or {})
    return LimitRange(requests, limits)


def pod_resources(spec: Json, status: Json, which: str = "requests") -> dict[str, int]:
    """Return a pod's peak need: all containers and sidecars, or an init container and the sidecars before it."""
    resized = _resized(status) if which == "requests" else {}
    spec_counts = not any(c.get("reason") == "Infeasible" for c in status.get("conditions") or ())

    def of(container: Json) -> dict[str, int]:
        asked = read_resources((container.get("resources") or {}).get(which))
        if (held := resized.get(container.get("name", ""))) is None:
            return asked
        return _largest(held, asked) if spec_counts else held

    total: dict[str, int] = {}
    peak: dict[str, int] = {}
    for container in spec.get("initContainers") or ():
        together = _sum(total, of(container))
        peak = _largest(peak, together)
        if container.get("restartPolicy") == "Always":
            total = together
    for container in spec.get("containers") or ():
        total = _sum(total, of(container))
    total = _largest(total, peak) | read_resources((spec.get("resources") or {}).get(which))
    overhead = read_resources(spec.get("overhead"))
    total = _sum(total, overhead if which == "requests" else {k: v for k, v in overhead.items() if k in total})
    return {name: amount for name, amount in total.items() if amount}


def with_defaults(spec: Json, limit_ranges: Iterable[LimitRange]) -> Json:
    """Fill in a template's default resources as admission would. This is used when there was no dry run."""
    ranges = list(limit_ranges)

    def defaulted(container: Json) -> Json:
        resources = container.get("resources") or {}
        limits = resources.get("limits") or {}
        requests = limits | (resources.get("requests") or {})
        for defaults in ranges:
            requests, limits = defaults.default_requests | requests, defaults.default_limits | limits
        return container | {"resources": {"requests": requests, "limits": limits}}

    spec = spec | {kind: [defaulted(c) for c in spec.get(kind) or ()] for kind in ("containers", "initContainers")}
    if pod_level := spec.get("resources"):
        asked = pod_resources(spec | {"resources": None, "overhead": None}, {})
        unasked = {name: amount for name, amount in (pod_level.get("limits") or {}).items() if name not in asked}
        spec["resources"] = pod_level | {"requests": unasked | (pod_level.get("requests") or {})}
    return spec


def _resized(status: Json) -> dict[str, dict[str, int]]:
    """Return what each container holds. During a resize, that is the larger of its allocated and actual requests."""
    return {
        container["name"]: _largest(
            read_resources(container.get("allocatedResources")), read_resources(container["resources"].get("requests"))
        )
        for kind in ("containerStatuses", "initContainerStatuses")
        for container in status.get(kind) or ()
        if container.get("resources")
    }


def _sum(first: dict[str, int], second: dict[str, int]) -> dict[str, int]:
    return first | {name: amount + first.get(name, 0) for name, amount in second.items()}


def _largest(first: dict[str, int], second: dict[str, int]) -> dict[str, int]:
    return first | {name: max(amount, first.get(name, 0)) for name, amount in second.items()}
