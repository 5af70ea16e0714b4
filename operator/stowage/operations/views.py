"""The base of what operations return. A view's fields, in camelCase, are the output of `-o json`."""

from typing import Annotated, TypeVar

from pydantic import BaseModel, ConfigDict, Field, GetPydanticSchema
from pydantic.alias_generators import to_camel
from pydantic_core import core_schema

T = TypeVar("T")

# Marks a field that front ends may read, but that is neither validated nor part of the JSON.
Internal = Annotated[T, GetPydanticSchema(lambda *_: core_schema.any_schema()), Field(exclude=True)]


class View(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True, defer_build=True
    )
