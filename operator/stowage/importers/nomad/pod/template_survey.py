"""Renders a template before its pod exists, to learn what it reads and whether the pod must render it again.

A runtime value may be printed. Whatever is computed from one is UNKNOWN, and a block that tests it runs every way.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from stowage.importers.nomad.hcl.values import Budget
from stowage.importers.nomad.pod.environment import INDEX, MARK, POD_IP, POD_NAME, POD_UID, is_constant
from stowage.importers.nomad.pod.template_values import (
    BRANCH_END,
    EACH_NAME,
    EACH_NAME_IN_CAPITALS,
    EACH_VALUE,
    UNKNOWN,
    Guard,
    LiveList,
    Outcome,
    Stored,
    Stores,
    pod_values,
)
from stowage.templating.consul_template import CHANGING, ConsulRenderer, Instance, Query
from stowage.templating.go_syntax import Action
from stowage.templating.go_template import Jump, NotRenderable, Variables
from stowage.templating.go_values import Failed, Struct, quote, show

# These pass values on unchanged. The number says how many of the first arguments they look into.
_CARRYING = {
    "print": 0, "println": 0, "sprig_list": 0, "sprig_toString": 0, "executeTemplate": 1, "envOrDefault": 1,
    "scratch.Set": 1, "scratch.MapSet": 2,
}  # fmt: skip
_QUOTING = ("toJSON", "toUnescapedJSON", "sprig_quote", "sprig_toJson", "sprig_toRawJson")
_NAMING = ("env", "sprig_env", "mustEnv", "envOrDefault", "service", "connect", "nomadService", "file")
_REMEMBERING = ("scratch.Key", "scratch.Get", "scratch.MapValues")
_NEVER_EMPTY = (POD_IP, POD_UID, POD_NAME, INDEX)

Instances = Callable[[Query], list[Instance]]


@dataclass(frozen=True)
class Subject:
    """A template, and the task that it belongs to."""

    text: str
    delimiters: tuple[str, str]
    lookup: Callable[[str], str | None]
    owner: str = ""
    is_env: bool = False
    strict_keys: bool = False
    meta_or: Callable[[str, str], str | None] = lambda value, fallback: None


class Survey(ConsulRenderer):
    def __init__(self, subject: Subject, budget: Budget) -> None:
        self.subject, self._budget = subject, budget
        self._stores = Stores(subject.owner)
        self._store_functions = self._stores.functions()
        self._instances: Instances = live_list
        self.instance_fields: set[tuple[str, str]] = set()  # A service's name, and a field that the template reads.
        self._reading = {
            *self._store_functions,
            *_NAMING,
            *_REMEMBERING,
            *CHANGING,
            "node",
            "sockaddr",
            "executeTemplate",
        }
        changing = dict.fromkeys(CHANGING, lambda *_: self._known_in_pod())
        super().__init__({**self._store_functions, **changing, "file": self._file}, budget.spend, subject.strict_keys)

    def outcome(self, instances: Instances, absent: set[Guard] | None = None) -> Outcome:
        """Render with these instances. Raises NotRenderable, LimitExceeded, or ValueError for a faulty template."""
        self._instances, stores = instances, self._stores
        stores.outcome, stores.is_certain, stores.absent = Outcome(), True, absent
        stores.outcome.text = self.text_of(self.subject.text, self.subject.delimiters)
        stores.outcome.is_computed |= UNKNOWN in stores.outcome.text
        return stores.outcome

    def variable(self, name: str) -> str | None:
        if (value := self.subject.lookup(name)) is not None:
            self._stores.outcome.variables[name] = value
            # An earlier template or a `secret` block has set it from a Secret.
            self._stores.outcome.needs_pod |= len(pod_values(value)) < value.count(MARK) // 2
        return value

    def instances(self, query: Query) -> list[Instance]:
        self._stores.outcome.queries[query] = None
        return self._instances(query)

    def choose(self, instances: list[Instance], count: int, key: str) -> list[Instance]:
        return instances if isinstance(instances, LiveList) else instances[:count]

    def field(self, value: Any, name: str, token: str) -> Any:
        if isinstance(value, Stored):
            return self._stores.field(value, name)
        if isinstance(value, Instance):
            self.instance_fields.add((value["Name"], name))
        return UNKNOWN if value == UNKNOWN else super().field(value, name, token)

    def decides(self, function: str, value: Any) -> bool:
        return not _is_uncertain(value) and super().decides(function, value)

    def assign(self, variable: list[Any], value: Any) -> None:
        if not self._stores.is_certain:
            self._computes_with(variable[0], value)
        variable[0] = value if self._stores.is_certain else UNKNOWN

    def output(self, value: Any) -> str:
        if not self._stores.is_certain:
            self._computes_with(value)
        return super().output(value)

    def apply(self, function: str, arguments: list[Any]) -> Any:
        self._budget.charge(arguments)
        if function.startswith("scratch.") or function in self._store_functions:
            self._computes_with(*arguments)
        if function in _REMEMBERING and self._stores.outcome.is_computed:
            return UNKNOWN
        is_plain = is_constant(show(arguments))
        if not is_plain and not self._passes_through(function, arguments):
            return self._with_runtime_values(function, arguments)
        try:
            result = super().apply(function, arguments)
        except Failed:
            if self._stores.is_certain or function in self._store_functions:
                raise
            return UNKNOWN  # As with sprig_fail, which the pod may never reach.
        self._budget.charge(result)
        # A NUL would be taken for the mark of a runtime value.
        if is_plain and function not in self._reading and not is_constant(show(result)):
            raise Failed(f"{function} gives a NUL character")
        return result

    def block(self, action: Action, value: Any, names: list[str], dot: Any, variables: Variables) -> Iterator[str]:
        stores, is_range = self._stores, action.keyword == "range"
        if isinstance(value, str) and not is_range and (guard := stores.outcome.items.get(value)):
            stores.outcome.reads[guard[0]].items[guard[1]] = False
            if (is_present := stores.is_present(guard)) != UNKNOWN:
                return super().block(action, value if is_present else "", names, dot, variables)
        if isinstance(value, Stored) and is_range and self.subject.is_env:
            each = EACH_VALUE.format(len(stores.outcome.copied))
            stores.outcome.copied.append(value.read)
            pair = Struct(K=EACH_NAME, V=each, Key=EACH_NAME, Value=each)
            return self.repeat(action, [(UNKNOWN, pair) if value.as_tuples else (EACH_NAME, each)], names, variables)
        if _is_uncertain(value) or (is_range and isinstance(value, Stored | str) and not is_constant(str(value))):
            return self._every_way(action, value, names, dot, variables)
        return super().block(action, value, names, dot, variables)

    def _every_way(self, action: Action, value: Any, names: list[str], dot: Any, variables: Variables) -> Iterator[str]:
        stores = self._stores
        stores.unknown()
        self._computes_with(value)
        was_certain, stores.is_certain = stores.is_certain, False
        declared = variables | {name: [value] for name in names}
        with suppress(Jump):
            if action.keyword == "range":
                # The second round sees what the first one has assigned.
                item = value[0] if isinstance(value, LiveList) else UNKNOWN
                yield from self.repeat(action, [(UNKNOWN, item)] * 2, names, variables)
            else:
                yield from self.run(action.body, value if action.keyword == "with" else dot, declared)
        yield BRANCH_END
        with suppress(Jump):
            yield from self.run(action.otherwise, dot, declared)
        yield BRANCH_END
        stores.is_certain = was_certain

    def _passes_through(self, function: str, arguments: list[Any]) -> bool:
        """Whether the function leaves the runtime values among its arguments unchanged."""
        first = arguments[0]
        if function == "printf":
            return is_constant(show(first)) and not re.search(r"%[^sv%]", show(first).replace("%%", ""))
        if function == "index":
            return isinstance(first, Mapping | list) and type(first) is not LiveList and _are_constant(arguments[1:])
        if function in ("and", "or", "not", "sprig_default"):
            return not any(map(_is_uncertain, arguments[1:] if function == "sprig_default" else arguments))
        if function in ("sprig_dict", "sprig_set"):
            return _are_constant(arguments[::2] if function == "sprig_dict" else arguments[1:2])
        if function == "nomadService":
            return _are_constant(arguments[::2])
        return function in self._store_functions or _are_constant(arguments[: _CARRYING.get(function, len(arguments))])

    def _with_runtime_values(self, function: str, arguments: list[Any]) -> Any:
        stores, first, last = self._stores, arguments[0], arguments[-1]
        if function in _NAMING:
            raise NotRenderable(f"{function} with a name that is computed in the pod")
        if function == "index" and isinstance(first, LiveList):
            stores.unknown()
            return first[0]
        if function in ("index", "sprig_get") and isinstance(first, Stored) and not first.as_tuples:
            for key in arguments[1:]:
                first = stores.index(first, show(key))
            return first
        if function in ("or", "sprig_default") and len(arguments) == 2:
            value, default = arguments if function == "or" else arguments[::-1]
            if isinstance(value, str) and value in stores.outcome.items and is_constant(show(default)):
                return stores.with_default(value, show(default))
            if isinstance(default, str) and is_constant(default) and (meta := self.subject.meta_or(value, default)):
                return meta
        if self.subject.is_env and isinstance(last, str):
            if last == EACH_NAME and function in ("toUpper", "sprig_upper"):
                return EACH_NAME_IN_CAPITALS
            # The quotes only keep the value whole until the variable is set.
            if (function in _QUOTING and len(arguments) == 1) or (function, *arguments[:-1]) == ("printf", "%q"):
                parts = last.split(MARK)
                parts[::2] = [quote(part)[1:-1] for part in parts[::2]]
                return f'"{MARK.join(parts)}"'
        self._computes_with(*arguments)
        return stores.unknown()

    def _computes_with(self, *values: Any) -> None:
        self._stores.outcome.needs_pod |= bool(pod_values(show(list(values))))

    def _known_in_pod(self) -> str:
        self._stores.outcome.needs_pod = True
        return self._stores.unknown()

    def _file(self, path: str) -> str:
        self._stores.outcome.files.append(show(path))
        return self._known_in_pod()


def live_list(query: Query) -> list[Instance]:
    return LiveList([Instance.of(query.name, UNKNOWN, UNKNOWN, UNKNOWN)])


def _is_uncertain(value: Any) -> bool:
    """Whether only the pod can tell if the value is true."""
    if isinstance(value, str):
        return not is_constant(value) and not any(value.split(MARK)[::2]) and value not in _NEVER_EMPTY
    return isinstance(value, LiveList) or (isinstance(value, Stored) and value.read.is_listing)


def _are_constant(arguments: list[Any]) -> bool:
    return is_constant(show(arguments))
