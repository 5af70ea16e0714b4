"""Writes manifests as YAML that kubectl reads back unchanged."""

import re
from collections.abc import Sequence
from typing import Any

import yaml

from stowage.api.names import Json

# Text that PyYAML leaves unquoted, but that kubectl would read as a boolean or a number.
_MISREAD = re.compile(r"[yYnN]|[-+]?[0-9.][0-9a-fA-FxXoO_.+-]*")


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: yaml.SafeDumper, text: str) -> yaml.ScalarNode:
    style = "|" if "\n" in text else None
    if _MISREAD.fullmatch(text) or not text.replace("\n", "").isprintable():
        style = '"'
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _represent_text)


def to_yaml(objects: Sequence[Json], ascii_only: bool = False) -> str:
    text = yaml.dump_all(objects, Dumper=_Dumper, sort_keys=False, allow_unicode=not ascii_only, width=1 << 30)
    # PyYAML leaves invisible characters as they are. They only occur in double quotes, where they can be escaped.
    return re.sub(r"[^\0-~]", lambda found: found[0] if found[0].isprintable() else ascii(found[0])[1:-1], text)
