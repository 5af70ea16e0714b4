"""What an import finds in a file: a place, a code, and the verdict that the code implies."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Literal, TypeVar

from stowage.api.base import InvalidSpec
from stowage.errors import StowageError

T = TypeVar("T")
Verdict = Literal["whole", "needs", "replace", "partial"]


class Code(StrEnum):
    """The kind of a finding. The values are public, since `stowage assess -o json` prints them."""

    NOTE = "note"  # Kubernetes does it another way, and nothing that matters is lost.
    VARIABLE = "variable"
    FILE = "file"
    SECRET = "secret"
    CONFIG = "config"
    CLAIM = "claim"
    FLAG = "flag"
    IMAGE = "image"
    TEMPLATE = "template"  # Another tool has to render the file first.
    CONFLICT = "conflict"  # Two files claim one name, host port or route.
    SERVICE = "service"  # Another job or stack has to provide a name, a port or a middleware.
    CLUSTER = "cluster"  # The cluster has to provide something, such as an issuer, a node label or a device plugin.
    PLUMBING = "plumbing"
    ROUTE = "route"
    GUARD = "guard"  # A route is not published, because its guard cannot be carried.
    NAME = "name"  # A host name will not resolve.
    LOST = "lost"
    INVALID = "invalid"

    @property
    def verdict(self) -> Verdict:
        return "needs" if self in _NEEDS else _VERDICTS.get(self, "partial")


_NEEDS = (
    Code.VARIABLE, Code.FILE, Code.SECRET, Code.CONFIG, Code.CLAIM, Code.FLAG, Code.IMAGE, Code.TEMPLATE, Code.CONFLICT,
    Code.SERVICE, Code.CLUSTER,
)  # fmt: skip
_VERDICTS: dict[Code, Verdict] = {Code.NOTE: "whole", Code.PLUMBING: "replace"}


@dataclass(frozen=True)
class Place:
    """A position in the input: file, line, and the dotted path of the key."""

    file: str
    line: int | None = None
    path: str = ""

    def __str__(self) -> str:
        return ": ".join(filter(None, (f"{self.file}:{self.line}" if self.line else self.file, self.path)))

    def message(self, what: str, instead: str = "") -> str:
        return (f"{self}: " if str(self) else "") + (f"{what}; {instead}" if instead else what)

    def error(self, what: str, instead: str = "", code: Code = Code.INVALID) -> "InputError":
        """Make the error for input that cannot be converted, which --allow-partial does not excuse."""
        return InputError(Finding(code, self, what, instead))

    def call(self, parse: Callable[..., T], *arguments: Any) -> T:
        """Call a parser or a validator, and add this place to its error."""
        try:
            return parse(*arguments)
        except (ValueError, InvalidSpec) as error:
            raise self.error(str(error)) from None


@dataclass(frozen=True)
class Finding:
    code: Code
    place: Place
    what: str
    fix: str = ""
    subject: str = ""  # The host, or the service, group or task, if `assess` needs to know it.

    def __str__(self) -> str:
        return self.place.message(self.what, self.fix)


class InputError(StowageError):
    """A finding that ends the import of a file."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(finding)
        self.finding = finding
