"""Runtime values that come from a Secret, a ConfigMap or a file, and not from a field of the pod."""

import json
import re
from typing import NamedTuple

from stowage.api.names import Json
from stowage.importers.naming import digest
from stowage.importers.pods import escape, field_variable
from stowage.importers.secrets.paths import listing_name, object_kind, object_name
from stowage.templating.consul_template import Read

_PREFIX = "source:"


class Source(NamedTuple):
    kind: str  # A key of `valueFrom`.
    selector: Json
    default: str | None = None

    @classmethod
    def of_item(cls, read: Read, item: str) -> "Source":
        return cls(f"{volume_kind(read)}KeyRef", {"name": name_of(read), "key": item})

    @classmethod
    def from_path(cls, path: str) -> "Source | None":
        return cls(*json.loads(path.removeprefix(_PREFIX))) if path.startswith(_PREFIX) else None

    @property
    def path(self) -> str:
        """What stands between the marks of the runtime value."""
        return _PREFIX + json.dumps(self)

    def optional(self, default: str | None) -> "Source":
        return Source(self.kind, self.selector | {"optional": True}, default)


def name_of(read: Read) -> str:
    return (listing_name if read.is_listing else object_name)(read.store, read.path)


def label_of(read: Read) -> str:
    return f"{volume_kind(read).lower()}/{name_of(read)}"


def volume_kind(read: Read) -> str:
    return "secret" if object_kind(read.store) == "Secret" else "configMap"


def variable_name(path: str) -> str:
    """Name the variable that carries a runtime value into `$(NAME)`."""
    source = Source.from_path(path)
    words = f"{source.selector['key']}_{digest(path)}" if source else re.split(r"[/.]", path)[-1]
    return "STOWAGE_" + re.sub(r"\W+", "_", words).strip("_").upper()


def variable_entries(name: str, path: str) -> list[Json]:
    """Build the `env` entries of a runtime value. The kubelet skips a missing optional one, so the default stays."""
    if not (source := Source.from_path(path)):
        return [field_variable(name, path)]
    default = [] if source.default is None else [{"name": name, "value": escape(source.default)}]
    return [*default, {"name": name, "valueFrom": {source.kind: source.selector}}]
