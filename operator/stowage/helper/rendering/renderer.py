"""Renders one template in the pod, and remembers what it read, so that it can tell when to render again."""

import json
import os
import secrets
import string
import uuid
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Any, TypeVar

from stowage.helper.rendering import sources
from stowage.helper.rendering.sources import Unavailable
from stowage.helper.rendering.spec import Template
from stowage.templating import listings
from stowage.templating.consul_template import (
    CERTIFICATE_ITEMS,
    VALUE_KEY,
    ConsulRenderer,
    Instance,
    Query,
    Read,
    Store,
    issued_read,
    read_of,
)
from stowage.templating.formats import format_date
from stowage.templating.go_values import Failed, Functions, OverLimit, Struct, check_length

T = TypeVar("T")
_MAX_STEPS = 5_000_000
_RAW_KEY = "_raw"  # The Vault Secrets Operator adds Vault's whole answer under this key.


class Items(dict[str, str]):
    """The items of a Nomad variable or a Vault secret, with the fields that are not among them."""

    def __init__(self, read: Read, items: Mapping[str, str], is_inner: bool = False) -> None:
        super().__init__({key: value for key, value in items.items() if read.store != "vault" or key != _RAW_KEY})
        self.read = read
        self._is_inner = is_inner

    def get(self, name: str, default: Any = None) -> Any:
        """Version 2 of Vault's KV engine has its items one level down, under `data`."""
        is_level = (self.read.store, name) == ("vault", "data") and not self._is_inner
        if is_level and (name not in self or "/data/" in self.read.path):
            return Items(self.read, self, is_inner=True)
        return super().get(name, default)

    def field(self, name: str) -> Any:
        if self.read.store == "vault" or name in self:
            return self.get(name)
        pairs = sorted(self.items())
        fields = {
            "Keys": [key for key, _ in pairs],
            "Values": [value for _, value in pairs],
            "Tuples": [Struct(K=key, V=value) for key, value in pairs],
            "ItemsMap": self,
            "Metadata": Struct(Path=self.read.path),
            "Parent": Struct(Path=self.read.path, Items=self),
        }
        return fields.get(name)


class Entry(Struct):
    """An entry of nomadVarList, which prints as its path."""


class PodRenderer(ConsulRenderer):
    def __init__(self, template: Template) -> None:
        self._template = template
        self._seen: dict[tuple[Callable[[str], Any], str], Any] = {}
        self._steps = 0
        functions: Functions = {
            "nomadVar": lambda path: self._required(read_of("nomad", path)),
            "nomadVarExists": lambda path: bool(self._items(read_of("nomad", path))),
            **dict.fromkeys(("nomadVarList", "nomadVarListSafe"), self._variables),
            "secret": self._secret,
            "secrets": self._secret_names,
            "pkiCert": self._certificate,
            "key": lambda path: self._required(read_of("consul", path)).get(VALUE_KEY, ""),
            "keyExists": lambda path: bool(self._items(read_of("consul", path))),
            "keyOrDefault": lambda path, default: self._items(read_of("consul", path)).get(VALUE_KEY) or default,
            **dict.fromkeys(("tree", "safeTree"), self._pairs),
            **dict.fromkeys(
                ("ls", "safeLs"), lambda path: [each for each in self._pairs(path) if "/" not in each["Key"]]
            ),
            "file": lambda path: self._observe(sources.read_file, template.files[path]),
            **_CHANGING,
        }
        super().__init__(functions, self._count, template.strict_keys)

    def content(self) -> str:
        """Render the template. Raises Unavailable, NotRenderable or ValueError."""
        self._seen, self._steps = {}, 0
        left, right = self._template.delimiters
        return self.text_of(self._observe(sources.read_file, self._template.text), (left, right))

    def is_outdated(self) -> bool:
        """Whether anything that the last rendering read has changed since."""
        return any(read(name) != value for (read, name), value in self._seen.items())

    def variable(self, name: str) -> str | None:
        return os.environ.get(self._template.variables.get(name, ""))

    def items_in(self, source: str) -> dict[str, str]:
        """Return the items of one of the template's `stores`."""
        return self._observe(sources.read_items, source)

    def instances(self, query: Query) -> list[Instance]:
        if query.key in self._template.addresses:
            host, port = self._template.addresses[query.key]
            return [Instance.of(query.name, host, host, port)]
        if query.key not in self._template.lists:
            raise Failed(f"the service {query.key} was not looked up when the job was converted")
        found = self._observe(sources.find_endpoints, self._template.lists[query.key])
        return [Instance.of(query.name, *endpoint) for endpoint in found]

    def field(self, value: Any, name: str, token: str) -> Any:
        if isinstance(value, Items) and (found := value.field(name)) is not None:
            return found
        if isinstance(value, Items) and value.read.store == "nomad" and not self._template.strict_keys:
            return ""
        return super().field(value, name, token)

    def output(self, value: Any) -> str:
        return super().output(value["Path"] if isinstance(value, Entry) else value)

    def _count(self, steps: int) -> None:
        self._steps += steps
        if self._steps > _MAX_STEPS:
            raise OverLimit(f"it needs more than the limit of {_MAX_STEPS:,} steps")

    def _observe(self, read: Callable[[str], T], name: str) -> T:
        if (read, name) not in self._seen:
            self._seen[read, name] = read(name)
        value: T = self._seen[read, name]
        return value

    def _items(self, read: Read) -> Items:
        if folder := self._template.stores.get(read.key):
            return Items(read, self.items_in(folder))
        return Items(read, self._listed(read).get(read.path, {}))

    def _required(self, read: Read) -> Items:
        if not (items := self._items(read)):
            raise Unavailable(f"{read.path}, which `stowage var put --store {read.store}` stores")
        return items

    def _listed(self, read: Read) -> dict[str, dict[str, str]]:
        """Return the items of each path in the closest mounted listing that covers this path."""
        start = Read(read.store, "", True).key
        prefixes = (key.removeprefix(start) for key in self._template.stores if key.startswith(start))
        covering = [each for each in prefixes if listings.relative(read.store, each, read.path + "/") is not None]
        if not covering:
            raise Failed("it reads a path that was not known when the job was converted")
        prefix = max(covering, key=len)
        entries = self.items_in(self._template.stores[start + prefix])
        return {
            listings.absolute(read.store, prefix, listings.path_of(key)): (
                {VALUE_KEY: text} if read.store == "consul" else json.loads(text)
            )
            for key, text in entries.items()
        }

    def _below(self, store: Store, written: str) -> list[tuple[str, str, dict[str, str]]]:
        """List what is below a prefix: each path, the part after the prefix, and the items."""
        read = read_of(store, written, True)
        found = ((path, listings.relative(store, read.path, path), items) for path, items in self._listed(read).items())
        return sorted((path, rest, items) for path, rest, items in found if rest is not None)

    def _variables(self, prefix: str = "") -> list[Entry]:
        start = prefix.partition("@")[0].lstrip("/")
        return [Entry(Path=path) for path, _, _ in self._below("nomad", prefix) if path.startswith(start)]

    def _pairs(self, prefix: str) -> list[Struct]:
        return [Struct(Path=path, Key=key, Value=each[VALUE_KEY]) for path, key, each in self._below("consul", prefix)]

    def _secret_names(self, prefix: str) -> list[str]:
        below = self._below("vault", prefix.replace("/metadata/", "/data/", 1))
        return sorted({"".join(rest.partition("/")[:2]) for _, rest, _ in below})

    def _secret(self, path: str, *parameters: str) -> Struct:
        read = issued_read(path, self._template.owner) if parameters else read_of("vault", path)
        return Struct(Data=self._required(read))

    def _certificate(self, path: str, *parameters: str) -> Struct:
        items = self._required(issued_read(path, self._template.owner))
        parts = Struct({field: items.get(key, "") for field, key in CERTIFICATE_ITEMS.items()})
        return Struct(parts, Data=parts)


def _timestamp(layout: str = "2006-01-02T15:04:05Z07:00") -> str:
    now = datetime.now(UTC)
    return str(int(now.timestamp())) if layout == "unix" else format_date(layout, now)


def _random_text(alphabet: str) -> Callable[[int], str]:
    def draw(length: int) -> str:
        check_length(length)
        return "".join(secrets.choice(alphabet) for _ in range(length))

    return draw


_CHANGING: Functions = {
    "timestamp": _timestamp,
    "sprig_now": lambda: datetime.now(UTC),
    "sprig_date": format_date,
    "sprig_unixEpoch": lambda moment: str(int(moment.timestamp())),
    "sprig_uuidv4": lambda: str(uuid.uuid4()),
    "sprig_randAlphaNum": _random_text(string.ascii_letters + string.digits),
    "sprig_randAlpha": _random_text(string.ascii_letters),
    "sprig_randNumeric": _random_text(string.digits),
    "sprig_randInt": lambda least, limit: least + secrets.randbelow(limit - least),
}
