"""The base of what operations return. A view's fields, in camelCase, are the output of `-o json`."""

from collections.abc import Callable
from typing import Annotated, TypeVar

from pydantic import BaseModel, ConfigDict, Field, GetPydanticSchema
from pydantic.alias_generators import to_camel
from pydantic_core import core_schema

from stowage.api.names import Json
from stowage.model.pod import Pod

T = TypeVar("T")

# Marks a field that front ends may read, but that is neither validated nor part of the JSON.
Internal = Annotated[T, GetPydanticSchema(lambda *_: core_schema.any_schema()), Field(exclude=True)]
# Receives a line of progress, or a warning, while an operation runs.
OnMessage = Callable[[str], None]


class View(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True, defer_build=True
    )


def pod_fields(pod: Pod) -> Json:
    """Return the fields that views of a pod have in common. Each view takes those that it declares."""
    slot = {"workload": pod.workload_name, "group": pod.record.group, "index": pod.record.index, "node": pod.node}
    return {"namespace": pod.namespace, "pod": pod.name, "version": pod.version, **slot}
