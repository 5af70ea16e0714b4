"""Reads which services still pass their own checks in a pod that is not ready as a whole."""

from collections.abc import Mapping
from math import inf
from typing import NamedTuple

from stowage.api.names import Json
from stowage.api.service_checks import SERVICE_CHECKS, CheckedService, checked_services, containers_of
from stowage.model.times import parse_time


class ServiceChecks(NamedTuple):
    """It is empty while the pod is ready, since Kubernetes then does all that is needed."""

    passes_from: Mapping[str, float] = {}  # By the label of a service. It is infinite for one that fails.
    addresses: tuple[str, ...] = ()
    ports: Mapping[tuple[str, str], int] = {}  # By name and protocol.
    hostname: str = ""
    subdomain: str = ""

    @property
    def some_pass(self) -> bool:
        return any(since < inf for since in self.passes_from.values())


_OF_READY_POD = ServiceChecks()


def read_service_checks(annotations: Mapping[str, str], spec: Json, status: Json) -> ServiceChecks | None:
    """Return None for a pod whose services have no checks of their own."""
    if SERVICE_CHECKS not in annotations:
        return None
    state = _Containers(spec, status)
    if state.holds("Ready"):
        return _OF_READY_POD
    services = checked_services(annotations, spec)
    is_sound = state.fails_only_within({name for each in services for name in (*each.tasks, *each.checks)})
    passes_from: dict[str, float] = {}
    for service in services:
        since = state.passes_from(service) if is_sound else inf
        passes_from |= {label: max(since, passes_from.get(label, 0.0)) for label in service.labels}
    ports = (port for each in containers_of(spec) for port in each.get("ports") or () if "name" in port)
    return ServiceChecks(
        passes_from,
        tuple(each["ip"] for each in status.get("podIPs") or ()),
        {(port["name"], port.get("protocol", "TCP")): port["containerPort"] for port in ports},
        spec.get("hostname", ""),
        spec.get("subdomain", ""),
    )


class _Containers:
    def __init__(self, spec: Json, status: Json) -> None:
        self._specs = {each["name"]: each for each in containers_of(spec)}
        self._gates = [each["conditionType"] for each in spec.get("readinessGates") or ()]
        self._conditions = {each["type"]: each for each in status.get("conditions") or ()}
        listed = (*(status.get("containerStatuses") or ()), *(status.get("initContainerStatuses") or ()))
        self._statuses: dict[str, Json] = {name: {} for name in self._specs} | {each["name"]: each for each in listed}

    def holds(self, condition: str) -> bool:
        return bool(self._conditions.get(condition, {}).get("status") == "True")

    def fails_only_within(self, containers: set[str]) -> bool:
        """Whether some of these containers are the only reason why the pod is not ready."""
        unready = {name for name, status in self._statuses.items() if not status.get("ready")}
        return bool(unready) and unready <= containers and all(map(self.holds, self._gates))

    def passes_from(self, service: CheckedService) -> float:
        tasks = {name: self._statuses[name] for name in service.tasks}
        if not all(each.get("started") and _started_at(each) for each in tasks.values()):
            return inf
        if not all(self._statuses[name].get("ready") for name in service.checks):
            return inf
        if not service.checks:  # Only the pod's having been ready shows that the tasks have finished starting.
            unready_since = parse_time(self._conditions.get("Ready", {}).get("lastTransitionTime")) or 0.0
            return 0.0 if unready_since > max(map(_started_at, tasks.values())) else inf
        # The result of another container's probe may be from before the task was restarted.
        return max(
            (
                _started_at(status) + _seconds_to_fail(self._specs[check].get("readinessProbe") or {})
                for name, status in tasks.items()
                for check in service.checks
                if status.get("restartCount") and check != name
            ),
            default=0.0,
        )


def _started_at(status: Json) -> float:
    return parse_time(((status.get("state") or {}).get("running") or {}).get("startedAt")) or 0.0


def _seconds_to_fail(probe: Json) -> float:
    return float(probe.get("periodSeconds", 0) * probe.get("failureThreshold", 0) + probe.get("timeoutSeconds", 0))
