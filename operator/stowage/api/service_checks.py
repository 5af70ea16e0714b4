"""Reads the annotation that says which of a pod's containers decide each of its services."""

import json
from collections.abc import Mapping
from typing import NamedTuple

from stowage.api.base import FieldError
from stowage.api.names import POD_LABELS, ROUTE_LABEL_PREFIX, Json

# On a pod template: a JSON list with the fields of `CheckedService`.
SERVICE_CHECKS = "stowage.dev/service-checks"


class CheckedService(NamedTuple):
    labels: list[str]  # Core Services select these, with the value "true".
    tasks: list[str]  # The containers that must run.
    checks: list[str]  # The containers that must be ready.


def encode_services(services: list[CheckedService]) -> str:
    return json.dumps([each._asdict() for each in services], separators=(",", ":"))


def checked_services(annotations: Mapping[str, str], spec: Json) -> list[CheckedService]:
    """Return the services of a pod or a template. A damaged annotation has none."""
    try:
        services = [CheckedService(**each) for each in json.loads(annotations.get(SERVICE_CHECKS, "[]"))]
    except (ValueError, TypeError, RecursionError):
        return []
    if not all(isinstance(names, list) and all(isinstance(n, str) for n in names) for s in services for names in s):
        return []
    if any(_is_reserved(label) for each in services for label in each.labels):
        return []
    containers = {each.get("name") for each in containers_of(spec)}
    return services if all(each.tasks and {*each.tasks, *each.checks} <= containers for each in services) else []


def _is_reserved(label: str) -> bool:
    """Whether the scheduler sets this label. It would undo each change that is made for a check, without end."""
    return label in POD_LABELS or label.startswith(ROUTE_LABEL_PREFIX)


def containers_of(spec: Json) -> list[Json]:
    return [*spec["containers"], *(spec.get("initContainers") or ())]


def check_service_checks(annotations: Mapping[str, str], spec: Json) -> None:
    if SERVICE_CHECKS in annotations and not checked_services(annotations, spec):
        what = (
            "must be a JSON list of objects with the lists labels, tasks and checks; "
            "the labels are not the scheduler's own, and the others name containers"
        )
        raise FieldError(f"metadata.annotations[{SERVICE_CHECKS}]", what)
