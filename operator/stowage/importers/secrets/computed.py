"""Says how to compute a template's variables outside its pod, into a Secret from which the kubelet copies them."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from pydantic import BaseModel, Field, ValidationError

from stowage.api.names import Json

# On a pod template, before the Secret's digest. A Secret has its own computation in `RECORD_ANNOTATION`.
ANNOTATION_PREFIX = "computed.stowage.dev/"
RECORD_ANNOTATION = "templates.stowage.dev/computation"
# The Secret has this key only while it has the variables, so a pod waits for it.
READY_KEY = "STOWAGE_COMPUTED"
# Stands for a value that only the pod has, such as its address. It passes unchanged through quoting.
POD_VALUE = "stowagepodvalue"


class Computation(BaseModel, frozen=True):
    """It is stored in pod templates, so fields may be added but never changed."""

    secret: str = Field(pattern=r"^computed\.[a-z0-9-]{1,63}\.[0-9a-f]{12}$")
    task: str  # The container's name.
    text: str
    owner: str = ""  # JOB/TASK, which ends the path of what Vault issues to the task.
    delimiters: tuple[str, str] = ("{{", "}}")
    strict_keys: bool = False
    variables: dict[str, str] = {}
    stores: dict[str, str] = {}  # The object for each Read's key, as in `secret/var.app`.
    addresses: dict[str, tuple[str, int]] = {}  # The host and port for a Query's key.
    pod_values: dict[str, int] = {}  # How many a variable holds. The Secret has the texts around them.

    @property
    def annotation(self) -> str:
        return ANNOTATION_PREFIX + self.secret.rpartition(".")[2]

    def encode(self) -> str:
        return self.model_dump_json(exclude_defaults=True)


def part_key(variable: str, number: int) -> str:
    return f"{variable}.{number}"


def computations_of(template: Json) -> Iterator[Computation]:
    annotations = (template.get("metadata") or {}).get("annotations") or {}
    return decoded(text for key, text in annotations.items() if key.startswith(ANNOTATION_PREFIX))


def decoded(texts: Iterable[str]) -> Iterator[Computation]:
    for text in texts:
        with suppress(ValidationError):  # One that was damaged must not stop the others. Its pods name the Secret.
            yield Computation.model_validate_json(text)
