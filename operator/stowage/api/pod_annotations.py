"""Reads the annotations with which a template makes its pods differ: a canary's labels, and dynamic ports."""

import json
from collections.abc import Mapping
from contextlib import suppress

from stowage.api import names
from stowage.api.base import FieldError
from stowage.api.names import Json
from stowage.api.service_checks import check_service_checks

# A JSON object of the labels in which a canary differs from the other pods. null takes one off.
CANARY_LABELS = "stowage.dev/canary-labels"
# In a template, such an annotation holds the number of a container port. Each pod gets a free number in its place.
DYNAMIC_PORT_PREFIX = "port.stowage.dev/"
DYNAMIC_PORTS = range(20000, 30000)


def annotations_of(template: Json) -> Mapping[str, str]:
    return (template.get("metadata") or {}).get("annotations") or {}


def canary_labels(template: Json) -> dict[str, str | None]:
    text = annotations_of(template).get(CANARY_LABELS)
    return json.loads(text) if text else {}


def dynamic_ports(annotations: Mapping[str, str]) -> dict[str, int]:
    """Return each dynamic port's number, by its annotation."""
    return {
        key: int(value)
        for key, value in annotations.items()
        if key.startswith(DYNAMIC_PORT_PREFIX) and value.isascii() and value.isdigit() and len(value) <= 5
    }


def check_annotations(template: Json) -> None:
    annotations, spec = annotations_of(template), template["spec"]
    check_service_checks(annotations, spec)
    if CANARY_LABELS in annotations and not _has_legal_canary_labels(template):
        what = "must be a JSON object of labels, other than Stowage's own; null takes one off"
        raise FieldError(f"metadata.annotations[{CANARY_LABELS}]", what)
    for key in (each for each in annotations if each.startswith(DYNAMIC_PORT_PREFIX)):
        containers = (*spec["containers"], *(spec.get("initContainers") or ()))
        declared = {str(port.get("containerPort")) for each in containers for port in each.get("ports") or ()}
        if not spec.get("hostNetwork") or annotations[key] not in declared:
            raise FieldError(f"metadata.annotations[{key}]", "must be a containerPort of a pod with hostNetwork")


def _has_legal_canary_labels(template: Json) -> bool:
    with suppress(ValueError, RecursionError):
        labels = canary_labels(template)
        return isinstance(labels, dict) and all(
            names.is_label_key(key)
            and key not in names.POD_LABELS
            and (value is None or (isinstance(value, str) and names.is_label_value(value)))
            for key, value in labels.items()
        )
    return False
