"""Implements the HCL functions that job files may call."""

import base64
import csv
import hashlib
import inspect
import ipaddress
import itertools
import json
import math
import os
import posixpath
import re
import uuid
from collections.abc import Callable
from fractions import Fraction
from pathlib import Path
from typing import Any
from urllib.parse import quote_plus

import re2
import yaml

from stowage.errors import StowageError
from stowage.importers.nomad.hcl import dates, values
from stowage.importers.nomad.hcl.files import Files, MissingFile
from stowage.importers.nomad.hcl.formatting import format_text, to_json
from stowage.importers.nomad.hcl.values import Budget, Set, as_integer, as_list, as_map, as_number, as_text, identity
from stowage.importers.yaml_input import parse_documents, plain

_MAX_RANGE = 1024
_ARGUMENT_TYPES: dict[str, Callable[[Any], Any]] = {
    "s": as_text,
    "n": as_number,
    "i": as_integer,
    "l": as_list,
    "m": as_map,
    "a": lambda value: value,
}
# A letter from _ARGUMENT_TYPES for each argument (the last one repeats), and the function.
_Entry = tuple[str, Callable[..., Any]]


class Functions:
    def __init__(self, job_folder: Path) -> None:
        self.budget = Budget()
        self._files = Files(job_folder, self.budget)
        self.table: dict[str, _Entry] = _PURE | {
            "file": ("s", self._files.text),
            "filebase64": ("s", lambda name: base64.b64encode(self._files.data(name)).decode()),
            "fileexists": ("s", self._files.exists),
            "fileset": ("s", self._fileset),
            "regex_replace": ("s", lambda text, pattern, new: regex_replace(text, pattern, new, self.budget)),
            "setproduct": ("l", self._product),
            "formatlist": ("sa", self._format_list),
        }

    def call(self, name: str, arguments: list[Any]) -> Any:
        types, function = self.table[name]
        self.budget.spend(10)
        try:
            inspect.signature(function).bind(*arguments)
        except TypeError:
            raise ValueError(f"{name}() does not take {len(arguments)} arguments") from None
        try:
            typed = [_ARGUMENT_TYPES[types[min(n, len(types) - 1)]](value) for n, value in enumerate(arguments)]
            result = function(*typed)
        except MissingFile as error:
            raise MissingFile(f"{name}(): {error}") from None
        except (ValueError, ArithmeticError, StowageError, csv.Error) as error:
            raise ValueError(f"{name}(): {error}") from None
        self.budget.charge(result)
        return as_number(result) if values.is_number(result) else result

    def _fileset(self, folder: str, pattern: str) -> Set:
        pattern = posixpath.normpath(pattern)
        signs = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]", "{": "(?:", "}": ")"}
        signs |= {",": "|"} if "{" in pattern else {}
        pieces = re.findall(r"\*\*/?|\[[^\]]{1,100}\]|.", pattern, re.DOTALL)
        regex = _regex("".join(signs.get(p) or (p if len(p) > 2 else re2.escape(p)) for p in pieces))
        names = self._files.below(folder, None if "**" in pattern else pattern.count("/") + 1)
        return Set.of(name for name in names if regex.fullmatch(name))

    def _product(self, first: list[Any], *others: list[Any]) -> list[Any]:
        self.budget.spend(math.prod(map(len, (first, *others))) * (len(others) + 1))
        return [list(items) for items in itertools.product(first, *others)]

    def _format_list(self, pattern: str, *arguments: Any) -> list[str]:
        lengths = {len(argument) for argument in arguments if isinstance(argument, list)} or {1}
        if len(lengths) > 1:
            raise ValueError("the lists differ in length")
        texts = []
        for row in range(lengths.pop()):
            self.budget.spend(len(arguments) + pattern.count("%"))
            texts.append(format_text(pattern, *(item[row] if isinstance(item, list) else item for item in arguments)))
            self.budget.charge(texts[-1])
        return texts


def _regex(pattern: str) -> Any:
    options = re2.Options()
    options.log_errors = False
    options.max_mem = 1 << 20
    try:
        return re2.compile(pattern, options)
    except re2.error:
        raise ValueError(f"{pattern!r} is not a valid pattern") from None


def regex_replace(text: str, pattern: str, replacement: str, budget: Budget) -> str:
    budget.spend(200)
    regex, pieces, position, length = _regex(pattern), list[str](), 0, 0
    template = re.split(r"\$(\$|\w+|\{\w+\})", replacement)
    for match in regex.finditer(text):
        # Each search may read all of the text that is left.
        budget.spend(10 + len(template) + len(text) // 4096)
        if match.start() == match.end() == position and pieces:
            continue
        groups = {str(n): group for n, group in enumerate((match[0], *match.groups()))}
        groups |= match.groupdict() | {"$": "$"}
        filled = values.joined(groups.get(p.strip("{}")) or "" if n % 2 else p for n, p in enumerate(template))
        pieces += [text[position : match.start()], filled]
        position, length = match.end(), length + len(filled)
        values.check_length(length)
    return "".join([*pieces, text[position:]])


def replace(text: str, old: str, new: str) -> str:
    values.check_length(len(text) + text.count(old) * (len(new) - len(old)))
    return text.replace(old, new)


def title(text: str) -> str:
    return re.sub(r"\b\w", lambda match: match[0].upper(), text)


def _indent(spaces: int, text: str) -> str:
    values.check_length(spaces)
    return replace(text, "\n", "\n" + " " * spaces)


def _range(first: float, limit: float | None = None, step: float | None = None) -> list[Any]:
    start, limit = (0, first) if limit is None else (first, limit)
    step = (1 if limit >= start else -1) if step is None else step
    count = math.ceil((limit - start) / step)
    if not 0 <= count <= _MAX_RANGE:
        raise ValueError(f"would not end within the limit of {_MAX_RANGE} numbers")
    return [as_number(start + n * step) for n in range(count)]


def _flatten(items: list[Any]) -> list[Any]:
    return [leaf for item in items for leaf in (_flatten(item) if isinstance(item, list) else [item])]


def _first(candidates: list[Any]) -> Any:
    if not candidates:
        raise ValueError("there is no such element")
    return candidates[0]


def _slice(items: list[Any], start: int, end: int) -> list[Any]:
    if not 0 <= start <= end <= len(items):
        raise ValueError(f"{start} to {end} is outside a list of {len(items)}")
    return items[start:end]


def _chunks(items: list[Any], size: int) -> list[Any]:
    if size < 0:
        raise ValueError("the size is negative")
    return [items[n : n + size] for n in range(0, len(items), size)] if size else [items]


def _positions(items: list[Any], wanted: Any) -> list[int]:
    key = identity(wanted)
    return [n for n, item in enumerate(items) if identity(item) == key]


def _intersection(first: list[Any], *others: list[Any]) -> Set:
    shared = set(map(identity, first)).intersection(*(map(identity, other) for other in others))
    return Set.of(item for item in first if identity(item) in shared)


def json_decode(text: str) -> Any:
    return json.loads(text, parse_float=as_number, parse_int=as_number, parse_constant=as_number)


def _yaml_encode(value: Any) -> str:
    class Quoting(yaml.SafeDumper):
        pass

    def quoted(dumper: yaml.SafeDumper, text: str) -> yaml.Node:
        return dumper.represent_scalar("tag:yaml.org,2002:str", text, style="|" if "\n" in text else '"')

    Quoting.add_representer(str, quoted)
    return yaml.dump(json.loads(identity(value)), Dumper=Quoting, allow_unicode=True)


def _csv_decode(text: str) -> list[Any]:
    header, *rows = [row for row in csv.reader(text.splitlines(keepends=True)) if row]
    return [dict(zip(header, row, strict=True)) for row in rows]


def _host(prefix: str, number: int) -> str:
    network = ipaddress.ip_network(prefix, strict=False)
    if not -network.num_addresses <= number < network.num_addresses:
        raise ValueError(f"{prefix} has no host {number}")
    return str(network[number])


def _subnet(prefix: str, bits: int, number: int) -> str:
    network = ipaddress.ip_network(prefix, strict=False)
    length = network.prefixlen + bits
    if not (network.prefixlen <= length <= network.max_prefixlen and 0 <= number < 1 << bits):
        raise ValueError(f"{prefix} has no such subnet")
    return f"{network[number << (network.max_prefixlen - length)]}/{length}"


def _subnets(prefix: str, *sizes: int) -> list[str]:
    """Allocate consecutive subnets, each aligned to its own size."""
    subnets, used = [], Fraction(0)
    for bits in sizes:
        _subnet(prefix, bits, 0)
        number = math.ceil(used * 2**bits)
        subnets.append(_subnet(prefix, bits, number))
        used = Fraction(number + 1, 2**bits)
    return subnets


def _uuid5(namespace: str, name: str) -> str:
    known = {"dns": uuid.NAMESPACE_DNS, "url": uuid.NAMESPACE_URL, "oid": uuid.NAMESPACE_OID}
    return str(uuid.uuid5((known | {"x500": uuid.NAMESPACE_X500}).get(namespace) or uuid.UUID(namespace), name))


def _digest(algorithm: str) -> _Entry:
    return "s", lambda text: hashlib.new(algorithm, text.encode(), usedforsecurity=False).hexdigest()


# Built-in functions are wrapped in lambdas, so that `call` can check the number of arguments.
_PURE: dict[str, _Entry] = {
    "abs": ("n", lambda number: abs(number)),
    "ceil": ("n", lambda number: math.ceil(number)),
    "floor": ("n", lambda number: math.floor(number)),
    "log": ("n", lambda number, base: math.log(number, base)),
    "max": ("n", lambda first, *others: max([first, *others])),
    "min": ("n", lambda first, *others: min([first, *others])),
    "parseint": ("si", lambda text, base: int(text, base)),
    "pow": ("n", lambda base, power: math.pow(base, power)),
    "signum": ("n", lambda number: (number > 0) - (number < 0)),
    "chomp": ("s", lambda text: text.rstrip("\r\n")),
    "format": ("sa", format_text),
    "indent": ("is", _indent),
    "join": ("sl", lambda separator, *lists: values.joined(map(as_text, itertools.chain(*lists)), separator)),
    "lower": ("s", lambda text: text.lower()),
    "replace": ("s", replace),
    "split": ("s", lambda separator, text: text.split(separator) if separator else list(text)),
    "strlen": ("s", lambda text: len(text)),
    "strrev": ("s", lambda text: text[::-1]),
    "substr": ("si", lambda text, offset, length: text[offset:] if length < 0 else text[offset:][:length]),
    "title": ("s", title),
    "trim": ("s", lambda text, characters: text.strip("".join(set(characters)))),
    "trimprefix": ("s", lambda text, prefix: text.removeprefix(prefix)),
    "trimspace": ("s", lambda text: text.strip()),
    "trimsuffix": ("s", lambda text, suffix: text.removesuffix(suffix)),
    "upper": ("s", lambda text: text.upper()),
    "startswith": ("s", lambda text, prefix: text.startswith(prefix)),
    "endswith": ("s", lambda text, suffix: text.endswith(suffix)),
    "chunklist": ("li", _chunks),
    "coalesce": ("a", lambda *items: _first([item for item in items if item is not None])),
    "coalescelist": ("l", lambda *lists: _first([items for items in lists if items])),
    "compact": ("l", lambda items: [as_text(item) for item in items if item not in (None, "")]),
    "concat": ("l", lambda *lists: list(itertools.chain(*lists))),
    "contains": ("la", lambda items, wanted: bool(_positions(items, wanted))),
    "distinct": ("l", lambda items: list({identity(item): item for item in items}.values())),
    "element": ("li", lambda items, position: items[position % len(items)]),
    "flatten": ("l", _flatten),
    "index": ("la", lambda items, wanted: _first(_positions(items, wanted))),
    "keys": ("m", lambda mapping: sorted(mapping)),
    "length": ("a", lambda value: len(value if isinstance(value, str | dict) else as_list(value))),
    "lookup": ("msa", lambda mapping, key, *default: mapping[key] if key in mapping else _first(list(default))),
    "merge": ("a", lambda *maps: {k: v for each in maps if each is not None for k, v in as_map(each).items()}),
    "range": ("n", _range),
    "reverse": ("l", lambda items: items[::-1]),
    "setintersection": ("l", _intersection),
    "setunion": ("l", lambda *lists: Set.of(itertools.chain(*lists))),
    "slice": ("li", _slice),
    "sort": ("l", lambda items: sorted(map(as_text, items))),
    "values": ("m", lambda mapping: [mapping[key] for key in sorted(mapping)]),
    "zipmap": ("l", lambda keys, items: dict(zip(map(as_text, keys), items, strict=True))),
    "tobool": ("a", values.as_bool),
    "tolist": ("l", lambda items: list(items)),
    "tomap": ("a", as_map),
    "tonumber": ("a", as_number),
    "toset": ("l", Set.of),
    "tostring": ("a", as_text),
    "base64decode": ("s", lambda text: base64.b64decode(text.replace("\n", ""), validate=True).decode()),
    "base64encode": ("s", lambda text: base64.b64encode(text.encode()).decode()),
    "csvdecode": ("s", _csv_decode),
    "jsondecode": ("s", json_decode),
    "jsonencode": ("a", to_json),
    "urlencode": ("s", lambda text: quote_plus(text)),
    "yamldecode": ("s", lambda text: plain(next(iter(parse_documents(text, "the text")), None))),
    "yamlencode": ("a", _yaml_encode),
    "abspath": ("s", lambda path: os.path.abspath(path)),
    "basename": ("s", lambda path: posixpath.basename(path.rstrip("/")) or path[:1] or "."),
    "dirname": ("s", lambda path: posixpath.normpath(posixpath.dirname(path))),
    "pathexpand": ("s", lambda path: os.path.expanduser(path)),
    "cidrhost": ("si", _host),
    "cidrnetmask": ("s", lambda prefix: str(ipaddress.IPv4Network(prefix, strict=False).netmask)),
    "cidrsubnet": ("si", _subnet),
    "cidrsubnets": ("si", _subnets),
    "formatdate": ("s", dates.format_date),
    "timeadd": ("s", dates.time_add),
    "uuidv4": ("a", lambda: str(uuid.uuid4())),
    "uuidv5": ("s", _uuid5),
    **{algorithm: _digest(algorithm) for algorithm in ("md5", "sha1", "sha256", "sha512")},
}
