"""Gives like pods one Shape between them, which saves both the memory for it and the time to read it."""

from hashlib import blake2b
from weakref import WeakValueDictionary

import orjson

from stowage.api.names import Json
from stowage.model.shape import Shape, read_shape

# Pods of one template differ in these, and no shape depends on them.
_OWN_FIELDS = ("nodeName", "hostname", "ephemeralContainers")
# Admission gives each pod's token volume another name.
_PLAIN_VOLUMES = frozenset(("projected", "configMap", "secret", "emptyDir", "downwardAPI"))
_CONTAINER_FIELDS = ("name", "resources", "ports", "restartPolicy")
_STATUS_FIELDS = ("name", "resources", "allocatedResources")

_SHAPES: WeakValueDictionary[bytes, Shape] = WeakValueDictionary()  # A shape stays as long as a pod has it.


def shared_shape(spec: Json, status: Json, namespace: str, pod_name: str) -> Shape:
    """Work like `read_shape`. That sees only what the key is made of, so two pods can never share a wrong shape."""
    spec, status = _common_spec(spec), _common_status(status)
    names_claims = any("ephemeral" in volume for volume in spec["volumes"])
    inputs = spec, status, namespace, pod_name if names_claims else ""
    key = blake2b(orjson.dumps(inputs, option=orjson.OPT_NON_STR_KEYS), digest_size=16).digest()
    if (shape := _SHAPES.get(key)) is None:
        shape = _SHAPES[key] = read_shape(*inputs)
    return shape


def _common_spec(spec: Json) -> Json:
    common = spec | {
        "containers": _only(_CONTAINER_FIELDS, spec.get("containers")),
        "initContainers": _only(_CONTAINER_FIELDS, spec.get("initContainers")),
        "volumes": [volume for volume in spec.get("volumes") or () if _PLAIN_VOLUMES.isdisjoint(volume)],
    }
    for field in _OWN_FIELDS:
        common.pop(field, None)
    return common


def _common_status(status: Json) -> Json:
    """Return what the status says about a resize."""
    return {
        "containerStatuses": _only(_STATUS_FIELDS, status.get("containerStatuses")),
        "initContainerStatuses": _only(_STATUS_FIELDS, status.get("initContainerStatuses")),
        "conditions": [
            {"reason": "Infeasible"} for c in status.get("conditions") or () if c.get("reason") == "Infeasible"
        ],
    }


def _only(fields: tuple[str, ...], items: list[Json] | None) -> list[Json]:
    return [{field: item[field] for field in fields if field in item} for item in items or ()]
