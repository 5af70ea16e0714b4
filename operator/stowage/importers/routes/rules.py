"""Traefik's rule language. Rules of versions 2 and 3 are parsed, and are kept and written in the terms of version 3."""

import ipaddress
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Any, Literal

import re2
from lark import Lark, Tree, UnexpectedInput

MAX_LENGTH = 4096
MAX_DEPTH = 32

_GRAMMAR = r"""
?any: all ("||" all)*
?all: term ("&&" term)*
?term: "!" term -> negation | "(" any ")" | matcher
matcher: NAME "(" STRING ("," STRING)* ","? ")"
NAME: /[A-Za-z]+/
STRING: /`[^`]*`/ | /"(\\.|[^"\\\n])*"/
%ignore /\s+/
"""
_HOST_MATCHERS = ("Host", "HostSNI")
_MATCHERS = {
    "http": (
        "Host", "HostRegexp", "Path", "PathPrefix", "PathRegexp", "Method", "Header", "HeaderRegexp", "Query",
        "QueryRegexp", "ClientIP",
    ),
    "tcp": ("HostSNI", "HostSNIRegexp", "ALPN", "ClientIP"),
}  # fmt: skip
_OLD_NAMES = {"hostheader": "host", "headers": "header", "headersregexp": "headerregexp"}
_HOST = re.compile(r"(\*\.)?[\w-]+(\.[\w-]+)*\.?|\[?[0-9a-f]*:[0-9a-f]*:[0-9a-f:]*\]?", re.ASCII | re.IGNORECASE)
# Unlike a repetition or a Unicode class, a placeholder starts with a letter and does not follow `\p`.
_PLACEHOLDER = re.compile(r"(?<!\\[pPx])(?<!\\)\{[A-Za-z_][\w-]*[:}]")


@dataclass(frozen=True)
class Matcher:
    name: str
    arguments: tuple[str, ...]
    is_negated: bool = False

    @property
    def value(self) -> str:
        return self.arguments[-1]

    def __str__(self) -> str:
        quoted = (json.dumps(text, ensure_ascii=False) if "`" in text else f"`{text}`" for text in self.arguments)
        return f"{'!' * self.is_negated}{self.name}({', '.join(quoted)})"


@dataclass(frozen=True)
class Group:
    operator: Literal["&&", "||"]
    parts: tuple["Rule", ...]

    def __str__(self) -> str:
        return f" {self.operator} ".join(f"({part})" if isinstance(part, Group) else str(part) for part in self.parts)


Rule = Matcher | Group


def parse_rule(text: str, protocol: str = "http", syntax: str | None = None) -> Rule:
    """Parse a rule, or raise ValueError. Without `syntax`, each matcher's arguments show which version it is of."""
    check_length(text)
    try:
        tree = _parser().parse(text)
    except UnexpectedInput as error:
        at_end = getattr(getattr(error, "token", None), "type", "") == "$END"
        where = "ends too soon" if at_end else f"has a mistake at character {(error.pos_in_stream or 0) + 1}"
        raise ValueError(f"the rule {where}") from None

    def convert(node: Any, depth: int) -> Rule:
        if depth > MAX_DEPTH:
            raise ValueError(f"the rule is nested more than {MAX_DEPTH} deep")
        if node.data == "matcher":
            name, *strings = node.children
            return make_matcher(str(name), list(map(_unquote, strings)), protocol, syntax)
        parts = [convert(child, depth + 1) for child in node.children if isinstance(child, Tree)]
        return negate(parts[0]) if node.data == "negation" else all_of(parts) if node.data == "all" else any_of(parts)

    return convert(tree, 0)


def check_length(text: str) -> None:
    if len(text) > MAX_LENGTH:
        raise ValueError(f"the rule is longer than {MAX_LENGTH} characters")


def make_matcher(written: str, arguments: Sequence[str], protocol: str = "http", syntax: str | None = None) -> Rule:
    """Check one matcher. One of version 2 with several arguments becomes several."""
    wanted = _OLD_NAMES.get(written.lower(), written.lower())
    name = next((name for name in _MATCHERS[protocol] if name.lower() == wanted), None)
    if name is None:
        raise ValueError(f"{protocol.upper()} rules have no matcher {written}")
    if name.startswith("Header"):
        if len(arguments) % 2:
            raise ValueError(f"{written} takes a name and a value")
        pairs = zip(arguments[::2], arguments[1::2], strict=True)
        is_old = written.lower() == "headers"  # There, an empty value stands for any.
        return all_of(
            _checked("HeaderRegexp" if is_old and not value else name, key, value or ".*" * is_old)
            for key, value in pairs
        )
    if name == "Query" and syntax != "v3" and all("=" in text for text in arguments):
        return all_of(_old_query(*text.split("=", 1)) for text in arguments)
    if name.startswith("Query"):
        if len(arguments) > 2:
            raise ValueError(f"{written} takes a name and a value")
        return _checked(name, *arguments) if len(arguments) == 2 else _checked("Query", arguments[0], "")
    return any_of(_single(name, text, syntax) for text in arguments)


def all_of(parts: Iterable[Rule]) -> Rule:
    return _group("&&", parts)


def any_of(parts: Iterable[Rule]) -> Rule:
    return _group("||", parts)


def negate(rule: Rule) -> Rule:
    if isinstance(rule, Matcher):
        return replace(rule, is_negated=not rule.is_negated)
    return _group("||" if rule.operator == "&&" else "&&", map(negate, rule.parts))


def matchers(rule: Rule | None) -> Iterator[Matcher]:
    if isinstance(rule, Matcher):
        yield rule
    elif rule:
        for part in rule.parts:
            yield from matchers(part)


def map_matchers(rule: Rule, change: Callable[[Matcher], Rule]) -> Rule:
    if isinstance(rule, Matcher):
        return change(rule)
    return _group(rule.operator, (map_matchers(part, change) for part in rule.parts))


def hosts_of(rule: Rule | None) -> list[str]:
    named = (each.value for each in matchers(rule) if each.name in _HOST_MATCHERS and not each.is_negated)
    return [host for host in dict.fromkeys(named) if host != "*"]


def escape(text: str) -> str:
    return re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", text)


def template_to_regexp(template: str, default: str) -> str:
    """Convert text with `{name}` and `{name:regexp}`. `default` is what a placeholder without a regexp matches."""
    pieces, depth, start = [], 0, 0
    for brace in re.finditer("[{}]", template):
        depth += 1 if brace[0] == "{" else -1
        if depth < 0:
            break
        if depth == 1 and brace[0] == "{":
            pieces.append(escape(template[start : brace.start()]))
            start = brace.end()
        elif depth == 0:
            pattern = template[start : brace.start()].partition(":")[2] or default
            pieces.append(f"(?:{pattern})" if "|" in pattern or "(?" in pattern else pattern)
            start = brace.end()
    if depth:
        raise ValueError(f"the braces of {template!r} do not pair up")
    return "".join(pieces) + escape(template[start:])


@lru_cache(maxsize=256)
def compile_regexp(pattern: str) -> Any:
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except (re2.error, UnicodeError):
        raise ValueError(f"{pattern!r} is not a regular expression") from None


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, start="any", parser="lalr")


def _unquote(string: str) -> str:
    try:
        return string[1:-1] if string[0] == "`" else str(json.loads(string, strict=False))
    except ValueError:
        raise ValueError(f"the string {string} has an unknown escape") from None


def _group(operator: Literal["&&", "||"], parts: Iterable[Rule]) -> Rule:
    flat: list[Rule] = []
    for part in parts:
        flat += part.parts if isinstance(part, Group) and part.operator == operator else [part]
    return flat[0] if len(flat) == 1 else Group(operator, tuple(flat))


def _single(name: str, text: str, syntax: str | None) -> Matcher:
    is_template = syntax == "v2" or (syntax is None and _PLACEHOLDER.search(text) is not None)
    if name in ("HostRegexp", "HostSNIRegexp") and syntax != "v3":
        if _HOST.fullmatch(text):  # Version 2 matches such a name in full, which is the narrower reading.
            return _checked(name.removesuffix("Regexp"), text)
        if is_template:
            pattern = template_to_regexp(text, "[^.]+")
            return _checked(name, f"{'(?i)' * (text != text.lower())}^{pattern}$")
    if name in ("Path", "PathPrefix") and is_template and "{" in text:
        return _checked("PathRegexp", f"^{template_to_regexp(text, '[^/]+')}{'$' * (name == 'Path')}")
    return _checked(name, text)


def _old_query(key: str, value: str) -> Matcher:
    if value and "{" not in value:
        return _checked("Query", key, value)
    return _checked("QueryRegexp", key, f"^{template_to_regexp(value, '.*') or '.*'}$")


def _checked(name: str, *arguments: str) -> Matcher:
    value = arguments[-1]
    if not arguments[0]:
        raise ValueError(f"{name} has an empty argument")
    if name.endswith("Regexp"):
        compile_regexp(value)
    elif name in _HOST_MATCHERS:
        if not _HOST.fullmatch(value) and (name, value) != ("HostSNI", "*"):
            raise ValueError(f"{value!r} is not a host name")
        value = value.lower().removesuffix(".")
    elif name.startswith("Path") and not value.startswith("/"):
        raise ValueError(f"the path {value!r} does not start with /")
    elif name == "ClientIP":
        ipaddress.ip_network(value, strict=False)
    elif name == "Method":
        value = value.upper()
    return Matcher(name, (*arguments[:-1], value))
