"""The rules of `--publish`, which say from where each port can be reached."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, cast, get_args

from stowage.api.base import suggestion
from stowage.errors import StowageError

Publish = Literal["cluster", "nodeport", "loadbalancer", "hostport"]

_RULE = re.compile(r"(?:(?P<service>[^:=]+)(?::(?P<port>[^:=]+))?=)?(?P<kind>[^=]*)")


class Workload(NamedTuple):
    kind: str
    name: str


@dataclass(frozen=True)
class PublishRule:
    kind: Publish
    service: str | None = None
    port: str | None = None  # A number, or the label of a Nomad port. It may end in /tcp or /udp.
    # A rule from an earlier run holds for one workload, need not match anything, and yields to every given rule.
    remembered_for: Workload | None = None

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


@dataclass(frozen=True)
class Offer:
    """The names by which rules can mean a service and its ports, and the rules that decided a port of it."""

    workload: Workload
    names: tuple[str, ...]
    ports: tuple[str, ...]
    rules: tuple[PublishRule, ...]


class Publishing:
    """Finds the rule for each port of one service, and records what it was asked."""

    def __init__(self, rules: Sequence[PublishRule], workload: Workload, names: Sequence[str]) -> None:
        self.names = tuple(dict.fromkeys(names))
        self._workload = workload
        self._rules = [rule for rule in rules if rule.remembered_for in (None, workload)]
        self._ports: dict[str, None] = {}
        self._applied: dict[PublishRule, None] = {}

    @property
    def usual_kind(self) -> Publish:
        """The kind of a port that no rule names."""
        return rule.kind if (rule := rule_for(self._rules, self.names, ())) else "cluster"

    def rule_for(self, names: Sequence[str], protocol: str) -> PublishRule | None:
        """Find the rule for a port. It is recorded under the first name, which should be the one that lasts."""
        endings = ("", f"/{protocol.lower()}")
        lasting = {name + ending: names[0] + ending for name in names for ending in endings}
        self._ports |= dict.fromkeys(lasting)
        if rule := rule_for(self._rules, self.names, lasting):
            self._applied[replace(rule, port=rule.port and lasting[rule.port], remembered_for=None)] = None
        return rule

    def offer(self) -> Offer:
        return Offer(self._workload, self.names, tuple(self._ports), tuple(self._applied))


def rule_for(rules: Sequence[PublishRule], services: Collection[str], ports: Collection[str]) -> PublishRule | None:
    """Find the rule for a port, given all names of it and of its service. The narrowest wins, then the last."""

    def rank(rule: PublishRule) -> tuple[bool, ...]:
        return not rule.remembered_for, bool(rule.service), bool(rule.port), "/" in (rule.port or "")

    fitting = [rule for rule in rules if rule.service in (None, *services) and rule.port in (None, *ports)]
    return max(reversed(fitting), key=rank, default=None)


def check_rules(rules: Sequence[PublishRule], offers: Sequence[Offer]) -> None:
    """Refuse a given rule that names a service or a port which the files do not have."""
    for rule in rules:
        if rule.remembered_for or not rule.service:
            continue
        named = [offer for offer in offers if rule.service in offer.names]
        ports = [port for offer in named for port in offer.ports]
        if not named:
            hint = _hint(rule.service, [offer.names[0] for offer in offers if offer.ports], "those with ports are")
            raise StowageError(f"--publish {rule}: the files have no service {rule.service}{hint}")
        if not ports and (rule.port or rule.kind != "cluster"):
            raise StowageError(f"--publish {rule}: {rule.service} has no ports to publish")
        if rule.port and rule.port not in ports:
            listed = [port for port in ports if ("/" in port) == ("/" in rule.port)]
            hint = _hint(rule.port, listed, "its published ports are")
            raise StowageError(f"--publish {rule}: {rule.service} has no port {rule.port}{hint}")


def _hint(word: str, known: Sequence[str], introduction: str) -> str:
    known = list(dict.fromkeys(known))
    listing = f"; {introduction} {', '.join(known[:8])}{' and more' * (len(known) > 8)}" if known else ""
    return (not word[0].isdigit() and suggestion(word, known)) or listing
