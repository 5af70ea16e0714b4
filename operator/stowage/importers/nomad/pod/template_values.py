"""What stands for stored values and services while a template is surveyed, and what the survey finds."""

import re
from dataclasses import dataclass, field
from typing import Any

from stowage.errors import StowageError
from stowage.importers.nomad.pod.environment import MARK, is_constant
from stowage.importers.nomad.pod.template_sources import Source
from stowage.importers.secrets.paths import clean_path
from stowage.templating.consul_template import (
    CERTIFICATE_ITEMS,
    VALUE_KEY,
    Instance,
    Query,
    Read,
    Store,
    issued_read,
    read_of,
)
from stowage.templating.go_template import NotRenderable
from stowage.templating.go_values import Failed, Functions, Struct

UNKNOWN = f"{MARK}unknown{MARK}"
# The name and the value of each item, where a template turns all the items of a path into variables.
EACH_NAME = f"{MARK}each name{MARK}"
EACH_NAME_IN_CAPITALS = f"{MARK}each name in capitals{MARK}"
EACH_VALUE = f"{MARK}each value {{}}{MARK}"

BRANCH_END = "\x1e"  # Follows the text of each way that a block may go.

Guard = tuple[Read, str]  # A path or one of its items, whose presence a template tests.


def pod_values(text: str) -> list[str]:
    """Return the field paths of the runtime values that come from the pod itself."""
    return [path for path in text.split(MARK)[1::2] if path.startswith(("metadata.", "spec.", "status."))]


class LiveList(list[Instance]):
    """The instances of a service, which only the pod can list. Its one element stands for each."""


@dataclass(frozen=True)
class Stored:
    """All that is at a path or below a prefix."""

    read: Read
    as_tuples: bool = False
    is_inner: bool = False  # Under `data`, where version 2 of Vault's KV engine has its items.

    def __str__(self) -> str:
        return UNKNOWN


@dataclass
class Use:
    """How a template uses a path."""

    is_required: bool = False
    items: dict[str, bool] = field(default_factory=dict)  # Each with whether it is required.
    is_issued: bool = False  # Vault makes it on request.

    def add(self, other: "Use") -> None:
        self.is_required |= other.is_required
        self.is_issued |= other.is_issued
        self.items |= {item: is_required or self.items.get(item, False) for item, is_required in other.items.items()}


@dataclass
class Outcome:
    text: str = ""
    is_computed: bool = False  # It does more with a runtime value than print it.
    needs_pod: bool = False  # It computes with more than stored values: one of the pod's, a file, the time or chance.
    reads: dict[Read, Use] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    queries: dict[Query, None] = field(default_factory=dict)
    files: list[str] = field(default_factory=list)
    guards: dict[Guard, None] = field(default_factory=dict)
    copied: list[Read] = field(default_factory=list)  # The paths that EACH_VALUE numbers.
    items: dict[str, Guard] = field(default_factory=dict)  # The path and item behind each runtime value.


class Stores:
    """The functions that read Nomad's variables, Vault and Consul's store. They record what is read."""

    def __init__(self, owner: str) -> None:
        self._owner = owner
        self.outcome = Outcome()
        self.is_certain = True  # False inside a block that may not run.
        self.absent: set[Guard] | None = None  # If set, all other guards are taken to be present.

    def functions(self) -> Functions:
        return {
            "nomadVar": lambda path: self._at("nomad", path),
            "nomadVarExists": lambda path: self._exists("nomad", path),
            **dict.fromkeys(("nomadVarList", "nomadVarListSafe"), lambda prefix="": self._below("nomad", prefix)),
            "secret": self._secret,
            "secrets": lambda prefix: self._below("vault", prefix.replace("/metadata/", "/data/", 1)),
            "pkiCert": self._certificate,
            "key": lambda path: self.item(self._at("consul", path), VALUE_KEY),
            "keyExists": lambda path: self._exists("consul", path),
            "keyOrDefault": self._key_or_default,
            **dict.fromkeys(("ls", "safeLs"), lambda prefix: self._below("consul", prefix, as_tuples=True)),
            **dict.fromkeys(("tree", "safeTree"), lambda prefix: self._below("consul", prefix)),
        }

    def item(self, stored: Stored | str, name: str) -> str:
        if isinstance(stored, str) or not is_constant(name):
            return self.unknown()
        if not re.fullmatch(r"(?!\.\.|\.$)[\w.-]{1,253}", name, re.ASCII):
            raise Failed(f"{name[:60]!r} cannot be a key of a Secret, which has letters, digits, '-', '_' and '.'")
        guard = (stored.read, name)
        self.outcome.reads[stored.read].add(Use(items={name: self.is_certain}))
        value = f"{MARK}{Source.of_item(*guard).path}{MARK}"
        self.outcome.items[value] = guard
        return value

    def index(self, stored: Stored | str, name: str) -> Stored | str:
        if isinstance(stored, Stored) and stored.read.store == "vault" and not stored.is_inner:
            if name == "metadata":
                raise NotRenderable(".metadata")
            if name == "data":
                return Stored(stored.read, is_inner=True)
        return self.item(stored, name)

    def field(self, stored: Stored, name: str) -> Any:
        read = stored.read
        if read.store == "vault":
            return self.index(stored, name)
        if name in ("Keys", "Values"):
            return self.unknown()
        others = {
            "Tuples": Stored(read, as_tuples=True),
            "ItemsMap": stored,
            "Metadata": Struct(Path=read.path),
            "Parent": Struct(Path=read.path, Items=stored),
        }
        return others.get(name) or self.item(stored, name)

    def is_present(self, guard: Guard) -> bool | str:
        """Test for a path or an item, which the template can therefore do without."""
        self.outcome.guards[guard] = None
        return self.unknown() if self.absent is None else guard not in self.absent

    def with_default(self, value: str, default: str) -> str:
        read, item = self.outcome.items[value]
        self.outcome.reads[read].items[item] = False
        return f"{MARK}{Source.of_item(read, item).optional(default).path}{MARK}"

    def unknown(self) -> str:
        self.outcome.is_computed = True
        return UNKNOWN

    def _use(self, read: Read, use: Use) -> Stored:
        try:
            clean_path(read.path or "_" * read.is_listing)
        except StowageError as error:
            raise Failed(str(error)) from None
        self.outcome.reads.setdefault(read, Use()).add(use)
        return Stored(read)

    def _at(self, store: Store, path: str, is_required: bool = True) -> Stored | str:
        if is_constant(path):
            return self._use(read_of(store, path), Use(is_required and self.is_certain))
        # The path is computed in the pod, so the pod needs all that it might be.
        if prefix := path.partition(MARK)[0].rpartition("/")[0]:
            self._below(store, prefix)
        elif not any(read.is_listing and read.store == store for read in self.outcome.reads):
            raise NotRenderable("a path that is computed from its start")
        return self.unknown()

    def _below(self, store: Store, prefix: str, as_tuples: bool = False) -> Stored | str:
        if not is_constant(prefix):
            return self._at(store, prefix)
        stored = self._use(read_of(store, prefix, is_listing=True), Use(is_required=True))
        return Stored(stored.read, True) if as_tuples else self.unknown()

    def _exists(self, store: Store, path: str) -> bool | str:
        stored = self._at(store, path, is_required=False)
        return stored if isinstance(stored, str) else self.is_present((stored.read, ""))

    def _key_or_default(self, path: str, default: Any) -> str:
        value = self.item(self._at("consul", path, is_required=False), VALUE_KEY)
        if value == UNKNOWN:
            return value
        optional = self.with_default(value, default)
        return optional if isinstance(default, str) and is_constant(default) else self.unknown()

    def _secret(self, path: str, *parameters: str) -> Struct:
        if parameters and is_constant(path):
            return Struct(Data=self._use(issued_read(path, self._owner), Use(self.is_certain, is_issued=True)))
        return Struct(Data=self._at("vault", path))

    def _certificate(self, path: str, *parameters: str) -> Struct:
        stored = self._secret(path, "")["Data"]
        parts = Struct({name: self.item(stored, key) for name, key in CERTIFICATE_ITEMS.items()})
        return Struct(parts, Data=parts)
