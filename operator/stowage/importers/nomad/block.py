"""An evaluated block of a job file. It records which keys were read, so that the others can be reported."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from stowage.api.base import suggestion
from stowage.api.units import parse_duration
from stowage.importers.findings import Code, Place
from stowage.importers.nomad.hcl import values
from stowage.importers.report import Report

T = TypeVar("T")
MAX_KEYS = 5_000


@dataclass(frozen=True)
class Loss:
    """The message for a key that does not carry over. If it is essential, it is a refusal and not a warning."""

    what: str
    instead: str
    essential: bool = False
    code: Code = Code.LOST


@dataclass
class Block:
    kind: str
    label: str | None
    place: Place
    report: Report
    attributes: dict[str, Any] = field(default_factory=dict)
    lines: dict[str, int | None] = field(default_factory=dict)
    children: list["Block"] = field(default_factory=list)
    lists_every_key: bool = False  # True for the API's JSON, in which a zero value means that the key was not set.
    has_stand_ins: bool = False  # True for a file in which some variables have made-up values.
    _read: set[str] = field(default_factory=set)
    _reported: bool = False

    @property
    def name(self) -> str:
        return self.label or ""

    def add(self, kind: str, label: str | None, line: int | None) -> "Block":
        step = kind if label is None else f"{kind}[{label}]"
        path = "" if kind == "job" else f"{self.place.path}.{step}".lstrip(".")
        child = Block(kind, label, Place(self.place.file, line, path), self.report)
        self.children.append(child)
        self.check_size()
        return child

    def check_size(self) -> None:
        if len(self.attributes) + len(self.children) > MAX_KEYS:
            raise self.place.error(f"a block holds more than the limit of {MAX_KEYS:,} keys and blocks")

    def at(self, key: str) -> Place:
        if key not in self.attributes and (child := next((c for c in self.children if c.kind == key), None)):
            return child.place
        return Place(self.place.file, self.lines.get(key) or self.place.line, f"{self.place.path}.{key}".lstrip("."))

    def has(self, key: str) -> bool:
        return self.attributes.get(key) is not None or any(child.kind == key for child in self.children)

    def get(self, key: str, convert: Callable[[Any], T]) -> T | None:
        self._read.add(key)
        if any(child.kind == key for child in self.children):
            raise self.at(key).error("must be a value, not a block; is an = missing?")
        value = self.attributes.get(key)
        try:
            return None if value is None else convert(value)
        except ValueError as error:
            raise self.at(key).error(str(error)) from None

    def text(self, key: str, default: str = "") -> str:
        return self.get(key, _text) or default

    def required(self, key: str) -> str:
        if not (text := self.text(key)):
            raise self.place.error(f"{key} is required")
        return text

    def choice(self, key: str, *choices: str) -> str:
        if (text := self.text(key)) and text not in choices:
            raise self.at(key).error(f"must be one of {', '.join(choices)}, not {text!r}")
        return text

    def words(self, key: str) -> list[str]:
        """Read a list of strings, or a single string in its place, as podman allows."""
        return [self.text(key)] if isinstance(self.attributes.get(key), str) else self.texts(key)

    def texts(self, key: str) -> list[str]:
        return self.get(key, lambda items: [_text(item) for item in values.as_list(items)]) or []

    def integer(self, key: str, least: int = 0, most: int = 2**31 - 1) -> int | None:
        number = self.get(key, values.as_integer)
        if number is not None and not least <= number <= most:
            limit = f"at least {least}" if number < least else f"at most {most}"
            raise self.at(key).error(f"must be {limit}, not {number}")
        return number

    def flag(self, key: str) -> bool | None:
        return self.get(key, values.as_bool)

    def seconds(self, key: str) -> float | None:
        return self.get(key, _seconds)

    def blocks(self, key: str) -> list["Block"]:
        """Return the blocks written as `key { ... }`, `key = { ... }` or `key = [{ ... }]`."""
        found = self._children(key, labelled=False)
        for child in found:
            if child.label is not None:
                raise child.place.error(f"a {key} block takes no label")
        return found

    def block(self, key: str) -> "Block | None":
        found = self.blocks(key)
        if len(found) > 1:
            raise found[1].place.error(f"only one {key} block is allowed here")
        return found[0] if found else None

    def labelled(self, key: str) -> list["Block"]:
        found, seen = self._children(key, labelled=True), set()
        for child in found:
            if child.label is None or (not child.label and key != "target") or "\0" in child.label:
                raise child.place.error(f'needs a name, as in {key} "NAME" {{')
            if child.label in seen:
                raise child.place.error(f"there are two {key} blocks named {child.label!r}")
            seen.add(child.label)
        return found

    def mapping(self, key: str) -> dict[str, str]:
        """Read a block with free-form keys, such as `env`."""
        return {name: child.text(name) for child in self.blocks(key) for name in child.attributes}

    def all_texts(self) -> Iterator[tuple[str, Place]]:
        """Yield every string in the block and below it. This marks no key as read."""
        for key, value in self.attributes.items():
            yield from ((text, self.at(key)) for text in _strings(value))
        for child in self.children:
            yield from child.all_texts()

    def mark_reported(self) -> None:
        """Keep the block's unread keys out of the report, because the block as a whole is in it."""
        self._reported = True

    def consume(self, key: str) -> bool:
        """Mark a key as read, whatever it holds, and return whether it was set."""
        self._read.add(key)
        children = [child for child in self.children if child.kind == key]
        for child in children:
            child.mark_reported()
        return bool(children or self.attributes.get(key) or self.attributes.get(key) == {})

    def report_unsupported(self, losses: Mapping[str, Loss]) -> None:
        for key, loss in losses.items():
            if self.consume(key):
                (self.refuse if loss.essential else self.warn)(key, loss.what, loss.instead, loss.code)

    def warn(self, key: str, what: str, instead: str = "", code: Code = Code.LOST) -> None:
        self.report.warn(self.at(key), what, instead, code)

    def refuse(self, key: str, what: str, instead: str = "", code: Code = Code.LOST) -> None:
        self.report.refuse(self.at(key), what, instead, code)

    def report_unread(self) -> None:
        if self._reported:
            return
        unread = [(key, self.at(key)) for key, value in self.attributes.items() if value or not self.lists_every_key]
        for key, place in unread + [(child.kind, child.place) for child in self.children]:
            if key not in self._read:
                hint = suggestion(key, self._read).removeprefix("; ")
                self.report.refuse(place, "unknown key", hint or "remove it, or set it in the converted manifest")
        for child in self.children:
            if child.kind in self._read:
                child.report_unread()

    def _children(self, key: str, labelled: bool) -> list["Block"]:
        self._read.add(key)
        written = self._bodies(key, self.attributes.pop(key, None))
        bodies: list[tuple[str | None, dict[str, Any]]] = [(None, body) for body in written]
        if labelled:
            bodies = [(label, body) for each in written for label in each for body in self._bodies(key, each[label])]
        for label, body in bodies:
            child = self.add(key, label, getattr(body, "line", None) or self.lines.get(key) or self.place.line)
            child.attributes, child.lines = dict(body), getattr(body, "lines", {})
            child.check_size()
        return [child for child in self.children if child.kind == key]

    def _bodies(self, key: str, value: Any) -> list[dict[str, Any]]:
        bodies = [] if value is None else value if isinstance(value, list) else [value]
        if not all(isinstance(body, dict) for body in bodies):
            raise self.at(key).error("must be a block")
        return bodies


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _strings(inner)


def _text(value: Any) -> str:
    if "\0" in (text := values.as_text(value)):
        raise ValueError("must not hold a NUL character")
    return text


def _seconds(value: Any) -> float:
    """Read a duration. A bare number counts nanoseconds."""
    text = f"{values.as_integer(value)}ns" if values.is_number(value) else values.as_text(value)
    return round(parse_duration(text), 3)
