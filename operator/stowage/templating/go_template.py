"""Renders Go templates. Nomad's `template` blocks and Docker's --format each supply their own functions."""

import json
import operator
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from stowage.api.base import suggestion

MAX_DEPTH = 50
MAX_ITERATIONS = 10_000

_TOKEN = re.compile(r'"(?:[^"\\\n]|\\.)*"|`[^`]*`|:=|[|(),=]|[$.\w+-][$.\w]*|\S')
_SPACE = re.compile(r"\s*")
_WHITE = " \t\r\n"
_BLOCKS = ("if", "with", "range")
_KEYWORDS = (*_BLOCKS, "else", "end", "true", "false", "nil")

Functions = Mapping[str, Callable[..., Any]]
# Each variable is a list of one, so that an assignment shows outside the block.
_Variables = dict[str, list[Any]]


class NotRenderable(Exception):
    """The template may be valid, but cannot be rendered here. The argument names the function or keyword."""


class OverLimit(ValueError):
    """The template exceeds a limit on nesting or loops."""


class Struct(dict[str, Any]):
    """A mapping that prints as a Go struct, `{a b}`. A plain dict prints as `map[k:v]`."""


@dataclass
class _Action:
    keyword: str
    tokens: list[str]
    body: list["_Action | str"] = field(default_factory=list)
    otherwise: list["_Action | str"] = field(default_factory=list)


class Renderer:
    def __init__(self, functions: Functions, spend: Callable[[int], None] = lambda steps: None) -> None:
        """`spend` is called with the number of steps as work is done, and may raise to stop it."""
        self.functions = {**_BUILT_IN, **functions}
        self._spend = spend
        self._depth = 0

    def render(self, text: str, data: Any = None, delimiters: tuple[str, str] = ("{{", "}}")) -> Iterator[str]:
        """Yield the output in pieces. Raises NotRenderable, or ValueError for a faulty template."""
        return self._run(_nest(self._scan(text, *delimiters)), data, {"$": [data]})

    def apply(self, function: str, arguments: list[Any]) -> Any:
        try:
            return self.functions[function](*arguments)
        except (TypeError, AttributeError, LookupError, ArithmeticError):
            raise ValueError(f"{function} cannot be applied to these arguments") from None

    def is_true(self, keyword: str, value: Any) -> bool:
        return bool(value)

    def _scan(self, text: str, left: str, right: str) -> Iterator[str | list[str]]:
        """Yield literal text as a string, and each action as a list of tokens."""
        closer = re.compile(rf"(?<=\s)(-){re.escape(right)}|{re.escape(right)}")
        position, trim = 0, False
        while (start := text.find(left, position)) >= 0:
            before = text[position:start].lstrip(_WHITE) if trim else text[position:start]
            position = start + len(left)
            if re.match(r"-\s", text[position : position + 2]):
                before, position = before.rstrip(_WHITE), position + 2
            yield before
            if text.startswith("/*", position) and (end := text.find("*/", position)) >= 0:
                position = end + 2
            tokens = []
            while True:
                self._spend(5)
                position = next(_SPACE.finditer(text, position)).end()
                if closed := closer.match(text, position):
                    break
                if not (token := _TOKEN.match(text, position)):
                    raise ValueError(f"the {left} on its line {text.count(chr(10), 0, start) + 1} is not closed")
                tokens.append(token[0])
                position = token.end()
            position, trim = closed.end(), bool(closed[1])
            if tokens:
                yield tokens
        yield text[position:].lstrip(_WHITE) if trim else text[position:]

    def _run(self, actions: list[_Action | str], dot: Any, outer: _Variables) -> Iterator[str]:
        self._descend()
        variables = dict(outer)
        self._spend(1 + len(actions) + len(variables) // 16)
        for action in actions:
            if isinstance(action, str):
                yield action
                continue
            tokens = action.tokens
            split = next((n + 1 for n, token in enumerate(tokens[:4]) if token in (":=", "=")), 0)
            declared = [token for token in tokens[:split] if token.startswith("$")]
            value = self._pipeline(iter(tokens[split:]), dot, variables)
            if action.keyword == "range" and value:
                for key, item in _items(value):
                    inner = {name: [each] for name, each in zip(declared[::-1], (item, key), strict=False)}
                    yield from self._run(action.body, item, variables | inner)
            elif action.keyword:
                body = action.body if self.is_true(action.keyword, value) else action.otherwise
                inner_dot = value if value and action.keyword == "with" else dot
                yield from self._run(body, inner_dot, variables | {name: [value] for name in declared})
            elif not declared:
                yield show(value)
            elif tokens[split - 1] == ":=":
                variables[declared[0]] = [value]
            elif declared[0] in variables:
                variables[declared[0]][0] = value
            else:
                raise ValueError(f"{declared[0][:40]} is not known")
        self._depth -= 1

    def _pipeline(self, tokens: Iterator[str], dot: Any, variables: _Variables, closer: str = "") -> Any:
        self._descend()
        piped: list[Any] = []
        function, arguments = "", list[Any]()
        while True:
            self._spend(1)
            token = next(tokens, "")
            if token in ("", ")", "|"):
                arguments += piped
                if not function and len(arguments) != 1:
                    raise ValueError("an action takes one value, or a function and its arguments")
                piped = [self.apply(function, arguments)] if function else arguments
                function, arguments = "", []
                if token == closer:
                    self._depth -= 1
                    return piped[0]
                if token != "|":
                    raise ValueError("the parentheses do not match")
            elif token == "(":
                arguments.append(self._pipeline(tokens, dot, variables, ")"))
            elif not token.isidentifier() or token in _KEYWORDS:
                arguments.append(_operand(token, dot, variables))
            elif token not in self.functions:
                raise NotRenderable(token)
            elif function or arguments:
                raise ValueError(f"{token} needs parentheses around it and its arguments")
            else:
                function = token

    def _descend(self) -> None:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise OverLimit(f"nested deeper than the limit of {MAX_DEPTH} levels")


def show(value: Any) -> str:
    """Format a value as Go's %v does."""
    if isinstance(value, Struct):
        return "{" + " ".join(map(show, value.values())) + "}"
    if isinstance(value, Mapping):
        return "map[" + " ".join(f"{key}:{show(value[key])}" for key in sorted(value)) + "]"
    if isinstance(value, list | tuple):
        return "[" + " ".join(map(show, value)) + "]"
    if isinstance(value, bool | float):
        return str(value).lower().removesuffix(".0")
    return "<nil>" if value is None else str(value)


def loop_range(*limits: int) -> list[int]:
    if (numbers := range(*limits))[MAX_ITERATIONS:]:
        raise OverLimit(f"a loop is longer than the limit of {MAX_ITERATIONS:,} rounds")
    return list(numbers)


def _nest(parts: Iterator[str | list[str]]) -> list[_Action | str]:
    top: list[_Action | str] = []
    current = top
    opened: list[tuple[_Action, list[_Action | str]]] = []
    for part in parts:
        if isinstance(part, str):
            current.append(part)
        elif part[0] in ("define", "block", "template", "break", "continue"):
            raise NotRenderable(part[0])
        elif part[0] in ("else", "end") and not opened:
            raise ValueError(f"{part[0]} without if, with or range")
        elif part == ["end"]:
            current = opened.pop()[1]
        elif part == ["else"]:
            current = opened[-1][0].otherwise
        elif part[0] == "else" and part[1] in _BLOCKS:
            opened[-1][0].otherwise.append(chained := _Action(part[1], part[2:]))
            opened[-1], current = (chained, opened[-1][1]), chained.body
        elif part[0] in ("else", "end"):
            raise ValueError(f"{part[1][:40]} cannot follow {part[0]}")
        elif part[0] in _BLOCKS:
            current.append(action := _Action(part[0], part[1:]))
            opened.append((action, current))
            current = action.body
        else:
            current.append(_Action("", part))
    if opened:
        raise ValueError(f"{opened[-1][0].keyword} has no end")
    return top


def _items(value: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(value, Mapping):
        return sorted(value.items())
    if isinstance(value, list | tuple) or type(value) is int:
        return enumerate(loop_range(value) if isinstance(value, int) else value)
    raise ValueError("range takes a list, a map or a number")


def _operand(token: str, dot: Any, variables: _Variables) -> Any:
    if token.startswith("`"):
        return token[1:-1]
    root, *path = token.split(".") if token != "." else [""]
    if root and root not in variables:
        return _literal(token)
    value = variables[root][0] if root else dot
    for name in path:
        if not isinstance(value, Mapping) or name not in value:
            known = list(value) if isinstance(value, Mapping) else []
            hint = suggestion(name, known) or (f"; there are {', '.join(known)}" if known else "")
            raise ValueError(f"{token[:80]} has no field {name[:40]}{hint}")
        value = value[name]
    return value


def _literal(token: str) -> Any:
    try:
        value = None if token == "nil" else json.loads(token, strict=False)
    except ValueError:
        raise ValueError(f"{token[:40]} is not known") from None
    if isinstance(value, str) and re.search("[\0\ud800-\udfff]", value):
        raise ValueError("a string holds NUL, or half a surrogate pair")
    return value


def _index(value: Any, *keys: Any) -> Any:
    for key in keys:
        value = value.get(key, "") if isinstance(value, Mapping) else value[key]
    return value


def _print(*items: Any) -> str:
    spaced = [n > 0 and not isinstance(item, str) and not isinstance(items[n - 1], str) for n, item in enumerate(items)]
    return "".join(" " * space + show(item) for space, item in zip(spaced, items, strict=True))


_BUILT_IN: Functions = {
    "and": lambda *items: next((item for item in items if not item), items[-1]),
    "or": lambda *items: next((item for item in items if item), items[-1]),
    "not": operator.not_,
    "eq": lambda value, *others: value in others,
    **{name: getattr(operator, name) for name in ("ne", "lt", "le", "gt", "ge")},
    "len": len,
    "index": _index,
    "print": _print,
    "println": lambda *items: " ".join(map(show, items)) + "\n",
}
