"""Checks the types of the template fields that Stowage reads before the API server has validated them."""

from typing import Any

from stowage.api.base import FieldError

# A schema is a type, a list of one schema, or a mapping of them. A key ending in ! is required; * is any key.
_TEXTS = {"*": str}
_REQUIREMENTS = [{"key!": str, "operator!": str, "values": [str]}]
_SELECTOR = {"matchLabels": _TEXTS, "matchExpressions": _REQUIREMENTS}
_NODE_TERM = {"matchExpressions": _REQUIREMENTS, "matchFields": _REQUIREMENTS}
_KEYS = {"topologyKey!": str, "labelSelector": _SELECTOR, "matchLabelKeys": [str]}
_POD_TERM = {**_KEYS, "namespaces": [str], "namespaceSelector": _SELECTOR, "mismatchLabelKeys": [str]}
_REQUIRED, _PREFERRED = (f"{form}DuringSchedulingIgnoredDuringExecution" for form in ("required", "preferred"))
_POD_RULES = {_REQUIRED: [_POD_TERM], _PREFERRED: [{"weight!": int, "podAffinityTerm!": _POD_TERM}]}
_NODE_RULES = {
    _REQUIRED: {"nodeSelectorTerms": [_NODE_TERM]},
    _PREFERRED: [{"weight!": int, "preference!": _NODE_TERM}],
}
_CONTAINER = {
    "name": str,
    "resources": {"requests": {}, "limits": {}},
    "ports": [{"containerPort": int, "hostPort": int, "protocol": str, "hostIP": str}],
    "volumeMounts": [{}],
}
CLAIM = {
    "metadata": {"labels": _TEXTS, "annotations": _TEXTS},
    "spec!": {
        "accessModes": [str],
        "storageClassName": str,
        "volumeName": str,
        "selector": _SELECTOR,
        "resources": {"requests": {}},
    },
}
_VOLUME = {
    "name!": str,
    "emptyDir": {},
    "persistentVolumeClaim": {"claimName!": str},
    "ephemeral": {"volumeClaimTemplate!": CLAIM},
}
POD = {
    "spec!": {
        "containers": [_CONTAINER],
        "initContainers": [_CONTAINER],
        "volumes": [_VOLUME],
        "nodeSelector": _TEXTS,
        "tolerations": [{"key": str, "operator": str, "value": str, "effect": str}],
        "affinity": {"nodeAffinity": _NODE_RULES, "podAffinity": _POD_RULES, "podAntiAffinity": _POD_RULES},
        "topologySpreadConstraints": [{**_KEYS, "maxSkew!": int, "minDomains": int, "whenUnsatisfiable!": str}],
        "schedulingGates": [{"name!": str}],
        "os": {"name": str},
        "overhead": {},
        "priorityClassName": str,
    }
}
_NOUNS = {str: "text", int: "a whole number", list: "a list", dict: "a mapping"}


def check_types(value: Any, schema: Any, path: str = "") -> None:
    kind: Any = schema if isinstance(schema, type) else type(schema)
    if not isinstance(value, kind):
        raise FieldError(path, f"must be {_NOUNS[kind]}")
    if kind is list:
        for position, item in enumerate(value):
            check_types(item, schema[0], f"{path}[{position}]")
    elif kind is dict:
        for key, inner in schema.items():
            for name in value if key == "*" else (key.rstrip("!"),):
                below = f"{path}.{name}".lstrip(".")
                if value.get(name) is not None:
                    check_types(value[name], inner, below)
                elif key.endswith("!"):
                    raise FieldError(below, "required")
