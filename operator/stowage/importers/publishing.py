"""The rules of `--publish`, which say from where each port can be reached."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal, cast, get_args

from stowage.errors import StowageError

Publish = Literal["cluster", "nodeport", "loadbalancer", "hostport"]

_RULE = re.compile(r"(?:(?P<service>[^:=]+)(?::(?P<port>[^:=]+))?=)?(?P<kind>[^=]*)")


@dataclass(frozen=True)
class PublishRule:
    kind: Publish
    service: str | None = None
    port: str | None = None  # A number, or the label of a Nomad port.

    @classmethod
    def parse(cls, text: str) -> "PublishRule":
        match = _RULE.fullmatch(text)
        if not match or match["kind"] not in get_args(Publish):
            kinds = ", ".join(get_args(Publish))
            raise StowageError(f"--publish takes [SERVICE[:PORT]=]KIND, not {text!r}; the kinds are {kinds}")
        return cls(cast(Publish, match["kind"]), match["service"], match["port"])

    def __str__(self) -> str:
        target = ":".join(filter(None, (self.service, self.port)))
        return f"{target}={self.kind}" if target else self.kind


def default_kind(rules: Sequence[PublishRule]) -> Publish:
    """Return the kind for ports that no rule names."""
    return rule.kind if (rule := rule_for(rules, (), ())) else "cluster"


def rule_for(rules: Sequence[PublishRule], services: Collection[str], ports: Collection[str]) -> PublishRule | None:
    """Find the rule for a port, given all names of it and of its service. The narrowest wins, then the last."""
    fitting = [rule for rule in rules if rule.service in (None, *services) and rule.port in (None, *ports)]
    return max(reversed(fitting), key=lambda rule: (bool(rule.service), bool(rule.port)), default=None)
