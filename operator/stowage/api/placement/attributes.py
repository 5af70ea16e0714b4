"""Parses the names of node attributes, in Swarm's spelling and in Nomad's."""

from dataclasses import dataclass, field

from stowage.api.base import suggestion

LABEL = "meta."
ARCHITECTURE = "node.platform.arch"
DATACENTER = "node.datacenter"
HOSTNAME = "node.hostname"
IP = "node.ip"

# Every spelling of a built-in attribute, and the one that the scheduler uses.
_BUILT_IN = {
    spelling: spellings[0]
    for spellings in (
        ("node.role",),
        ("node.id", "node.unique.id"),
        (HOSTNAME, "node.unique.name", "attr.unique.hostname"),
        (IP, "attr.unique.network.ip-address"),
        ("node.platform.os", "attr.kernel.name"),
        (ARCHITECTURE, "attr.cpu.arch"),
        ("attr.kernel.version",),
        ("attr.cpu.numcores",),
        ("attr.memory.totalbytes",),
        ("attr.platform.aws.instance-type",),
        ("attr.driver.docker",),
        (DATACENTER,),
        ("node.class",),
        ("node.pool",),
    )
    for spelling in spellings
}
_LABEL_PREFIXES = ("node.labels.", "engine.labels.", LABEL)
_NAMESPACES = ("node.", "engine.", "attr.", LABEL)
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


@dataclass(frozen=True)
class Attribute:
    key: str
    written: str = field(default="", compare=False)

    @property
    def label(self) -> str | None:
        return self.key.removeprefix(LABEL) if self.key.startswith(LABEL) else None

    def __str__(self) -> str:
        return self.written or self.key


def parse_attribute(text: str) -> Attribute:
    name = text.strip()
    if _is_wrapped(name):
        name = name[2:-1].strip()
    if any(character.isspace() or character in "${}" for character in name):
        raise ValueError(f"{text!r} is not a node attribute such as node.labels.rack")
    lowered = name.lower()
    for prefix in _LABEL_PREFIXES:
        if lowered.startswith(prefix):
            if name == name[: len(prefix)]:
                raise ValueError(f"{text!r} names no label")
            return Attribute(LABEL + name[len(prefix) :], name)
    if lowered in _BUILT_IN:
        return Attribute(_BUILT_IN[lowered], name)
    if name.startswith("attr."):
        return Attribute(name, name)
    last = name.rpartition(".")[2]
    as_label = f"node.labels.{last}"
    hint = suggestion(name, [*_BUILT_IN, as_label]) or f"; a label is written {as_label}"
    raise ValueError(f"unknown node attribute {name!r}{hint}")


def parse_left_side(text: str) -> Attribute | str:
    """Parse the `attribute` of a rule, where `${}` is optional and other text is a literal."""
    if "${" in text or text.strip().lower().startswith(_NAMESPACES):
        return parse_attribute(text)
    return text


def parse_right_side(text: str) -> Attribute | str:
    """Parse the `value` of a rule, which is an attribute only inside `${}`."""
    return parse_attribute(text) if _is_wrapped(text) else text


def normal_architecture(name: str) -> str:
    return _ARCHITECTURES.get(name.lower(), name)


def _is_wrapped(text: str) -> bool:
    return text.startswith("${") and text.endswith("}")
