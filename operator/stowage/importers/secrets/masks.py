"""Records which variables a conversion reads, and replaces the values of the secret ones with masks."""

import re
from collections.abc import Callable, Collection
from functools import cache
from pathlib import Path
from typing import NamedTuple

from stowage.importers.findings import Place
from stowage.importers.text import read_text

# Only lower-case letters and digits, so that a mask passes unchanged through quoting, splitting and most checks.
_MASK = re.compile(r"stowagemask([0-9]{1,9})x")


class Value(NamedTuple):
    name: str
    text: str


class Masks:
    """Serves one conversion of one job or stack. An importer passes each variable's value through `use`."""

    def __init__(self, hidden: Collection[str] = (), read: Callable[[Path], str] | None = None) -> None:
        self.hidden = hidden
        self.read_text = read or cache(read_text)  # A file of variables may be a pipe, which can be read only once.
        self.uses: dict[Value, Place] = {}
        self.sensitive: set[str] = set()  # The job declares these sensitive.
        self.secret_sources: set[str] = set()  # The stack makes secrets of these.
        self._masks: dict[Value, str] = {}
        self._values: dict[str, Value] = {}

    def use(self, name: str, text: str, place: Place) -> str:
        """Record that a variable is read, and return its value, or a mask if it is hidden."""
        value = Value(name, self.reveal(text))
        self.uses.setdefault(value, place)
        if name not in self.hidden or not text:
            return text
        mask = self._masks.setdefault(value, f"stowagemask{len(self._masks)}x")
        self._values[mask] = value
        return mask

    def split(self, text: str) -> list[str | Value]:
        """Split text at its masks. The result alternates between text and values, with text first and last."""
        parts: list[str | Value] = []
        position = 0
        for mask in _MASK.finditer(text) if self._values else ():
            if mask[0] in self._values:
                parts += [text[position : mask.start()], self._values[mask[0]]]
                position = mask.end()
        return [*parts, text[position:]]

    def reveal(self, text: str) -> str:
        return "".join(part if isinstance(part, str) else part.text for part in self.split(text))

    def describe(self, text: str) -> str:
        """Write `${NAME}` for each mask, for a message."""
        return "".join(part if isinstance(part, str) else f"${{{part.name}}}" for part in self.split(text))

    def names_in(self, text: str) -> set[str]:
        return {part.name for part in self.split(text) if isinstance(part, Value)}
