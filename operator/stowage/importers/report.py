"""Reports what an import cannot carry over, with file and line, so that nothing is dropped silently."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from stowage.api.base import InvalidSpec
from stowage.api.names import Json
from stowage.errors import StowageError

T = TypeVar("T")
MAX_LISTED = 50
# For each Kubernetes object, such as "Secret db-key", the first thing in the input that it was named after.
Origins = dict[str, str]


@dataclass(frozen=True)
class Imported:
    objects: list[Json]
    warnings: list[str] = field(default_factory=list)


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

    def error(self, what: str) -> StowageError:
        """Make the error for invalid input, which --allow-partial does not excuse."""
        return StowageError(self.message(what))

    def call(self, parse: Callable[..., T], *arguments: Any) -> T:
        """Call a parser or a validator, and add this place to its error."""
        try:
            return parse(*arguments)
        except (ValueError, InvalidSpec) as error:
            raise self.error(str(error)) from None


class Report:
    """Collects warnings and refusals, so that one run shows them all."""

    def __init__(self, allow_partial: bool = False, origins: Origins | None = None) -> None:
        self._allow_partial = allow_partial
        self._origins = {} if origins is None else origins
        self._messages: dict[str, bool] = {}  # True for a refusal.

    def warn(self, place: Place, what: str, instead: str = "") -> None:
        """Report a loss that the workload can run properly with."""
        self._messages.setdefault(place.message(what, instead), False)

    def refuse(self, place: Place, what: str, instead: str = "") -> None:
        """Report a loss that would make the workload run wrongly. It is an error unless --allow-partial is given."""
        self._messages[place.message(what, instead)] = True

    def warn_if_shared(self, place: Place, origin: str, target: str) -> None:
        """Record that `origin` becomes the Kubernetes object `target`, and warn if something else already does."""
        if (first := self._origins.setdefault(target, origin)) != origin:
            what = f"the {first} and the {origin} both become the {target}"
            self.warn(place, what, "rename one of them, or they will share it")

    def finish(self, objects: list[Json]) -> Imported:
        errors = [message for message, is_refusal in self._messages.items() if is_refusal]
        if errors and not self._allow_partial:
            more = [f"and {len(errors) - MAX_LISTED} more"] if len(errors) > MAX_LISTED else []
            listed = "".join(f"\n  {line}" for line in errors[:MAX_LISTED] + more)
            raise StowageError(f"some of this cannot be carried over (--allow-partial goes on without it):{listed}")
        return Imported(objects, list(self._messages))
