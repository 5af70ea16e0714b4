"""The base of every API model. It is strict, uses camelCase, and reports errors with the field's path."""

import difflib
from collections.abc import Callable, Iterable
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel
from pydantic_core import ErrorDetails

from stowage.api.names import Json
from stowage.api.units import DURATION_PATTERN, parse_duration
from stowage.errors import StowageError

MAX_COUNT = 20_000
MAX_GROUPS = 100
MAX_PATTERNS = 100
MAX_RULES = 64
MAX_SPREADS = 8
MAX_TEXT = 1024
_PROBLEMS_SHOWN = 5


class Model(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        extra="forbid",
        frozen=True,
        strict=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )


def schema(**keywords: Any) -> Json:
    """Return Kubernetes' extensions of JSON Schema, as in `schema(list_type="map")`."""
    return {f"x-kubernetes-{key.replace('_', '-')}": value for key, value in keywords.items()}


def cel(*rules: tuple[str, str]) -> Json:
    """Return CEL rules for the API server to check at `kubectl apply`. Each is a pair of rule and message."""
    return schema(validations=[{"rule": rule, "message": message} for rule, message in rules])


def cel_config(*rules: tuple[str, str]) -> ConfigDict:
    """Return the `model_config` for CEL rules about a whole model."""
    return ConfigDict(json_schema_extra=cel(*rules))


def parsed_by(parse: Callable[[str], object]) -> AfterValidator:
    """Return a validator that accepts the text that `parse` accepts, and keeps it as text."""

    def check(text: str) -> str:
        parse(text)
        return text

    return AfterValidator(check)


Duration = Annotated[
    str, Field(max_length=32, json_schema_extra={"pattern": DURATION_PATTERN}), parsed_by(parse_duration)
]
Count = Annotated[int, Field(ge=0, le=MAX_COUNT)]
Text = Annotated[str, Field(max_length=MAX_TEXT)]


class FieldError(ValueError):
    """A validator raises this to report an error in a field below the one that it checks."""

    def __init__(self, path: str, message: str) -> None:
        super().__init__(message)
        self.path = path


class InvalidSpec(StowageError):
    def __init__(self, problems: list[str], total: int = 0) -> None:
        more = (total or len(problems)) - _PROBLEMS_SHOWN
        super().__init__("; ".join(problems[:_PROBLEMS_SHOWN]) + (f"; and {more} more" if more > 0 else ""))


M = TypeVar("M", bound=Model)


def validate(model: type[M], document: Any, root: str = "spec") -> M:
    try:
        return model.model_validate(document)
    except ValidationError as error:
        shown = [_describe(problem, root) for problem in error.errors()[:_PROBLEMS_SHOWN]]
        raise InvalidSpec(shown, error.error_count()) from None


def suggestion(word: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """Return `; did you mean X?` if a known word is close, else an empty string."""
    close = difflib.get_close_matches(word, sorted(set(known) - {word}), n=1, cutoff=cutoff)
    return f"; did you mean {close[0]}?" if close else ""


def _describe(problem: ErrorDetails, root: str) -> str:
    path = root + "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in problem["loc"])
    cause = problem.get("ctx", {}).get("error")
    if isinstance(cause, FieldError):
        path += f".{cause.path}"
    if problem["type"] == "extra_forbidden":
        message = "unknown field" + suggestion(str(problem["loc"][-1]), _field_names())
    elif problem["type"] == "model_type":
        message = "must be a mapping"
    else:
        message = str(cause or problem["msg"].replace("Input should", "must").replace("Field required", "required"))
    return f"{path.lstrip('.')}: {message}"


def _field_names() -> set[str]:
    names, models = set[str](), [Model]
    while models:
        model = models.pop()
        names.update(field.alias or to_camel(name) for name, field in model.model_fields.items())
        models += model.__subclasses__()
    return names
