"""Evaluates expressions. A runtime reference, such as `${meta.rack}`, is kept as that text."""

import json
import math
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from stowage.api.base import suggestion
from stowage.importers.findings import Code, Finding, InputError
from stowage.importers.nomad.hcl import values
from stowage.importers.nomad.hcl.conversions import convert
from stowage.importers.nomad.hcl.files import MissingFile
from stowage.importers.nomad.hcl.functions import Functions
from stowage.importers.nomad.hcl.tree import Expression
from stowage.importers.nomad.hcl.values import LimitExceeded, as_bool, as_number, as_text

Scope = Mapping[str, Any]
_Steps = tuple[tuple[str, Any], ...]
_Loop = tuple[str | None, str, Expression, Expression | None]

_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda left, right: left // right if left % right == 0 else left / right,
    "%": lambda left, right: abs(left) % abs(right) * int(math.copysign(1, left)),
}
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class InvalidValue(InputError):
    """An error in a value, which try() and can() catch."""


class _UnknownFunction(Exception):
    pass


class Evaluator:
    """Evaluates each kind of Expression with the method of that name, such as `_binary`."""

    def __init__(self, functions: Functions) -> None:
        self.budget = functions.budget
        self.variables: dict[str, Any] = {}
        self.locals: dict[str, Expression] = {}
        self._functions = functions
        self._known_locals: dict[str, Any] = {}
        self._open_locals: list[str] = []

    def value(self, expression: Expression, scope: Scope) -> Any:
        """Evaluate an expression, and charge the budget for the full size of its value."""
        try:
            return self._evaluate(Expression("charged", expression.place, (expression,)), scope)
        except RecursionError:
            raise expression.place.error("expressions and locals refer to each other too deeply") from None

    def _evaluate(self, expression: Expression, scope: Scope) -> Any:
        try:
            self.budget.spend()
            return getattr(self, f"_{expression.kind}")(scope, *expression.parts)
        except ValueError as error:
            code = Code.FILE if isinstance(error, MissingFile) else Code.INVALID
            raise InvalidValue(Finding(code, expression.place, str(error))) from None
        except (LimitExceeded, _UnknownFunction) as error:
            raise expression.place.error(str(error)) from None

    def _charged(self, scope: Scope, expression: Expression) -> Any:
        value = self._evaluate(expression, scope)
        self.budget.charge(value)
        return value

    def _literal(self, scope: Scope, value: Any) -> Any:
        return value

    def _group(self, scope: Scope, inner: Expression) -> Any:
        return self._evaluate(inner, scope)

    def _template(self, scope: Scope, *parts: str | Expression) -> str:
        self.budget.spend(len(parts) // 8)
        text = values.joined(part if isinstance(part, str) else as_text(self._evaluate(part, scope)) for part in parts)
        self.budget.charge(text)
        return text

    def _repeat(self, scope: Scope, loop: _Loop, body: Expression) -> str:
        return values.joined(self._evaluate(body, inner) for inner in self._scopes(scope, loop))

    def _tuple(self, scope: Scope, *items: Expression) -> list[Any]:
        return [self._evaluate(item, scope) for item in items]

    def _object(self, scope: Scope, *pairs: tuple[Expression, Expression]) -> dict[str, Any]:
        return {as_text(self._evaluate(key, scope)): self._evaluate(value, scope) for key, value in pairs}

    def _conditional(self, scope: Scope, condition: Expression, yes: Expression, no: Expression) -> Any:
        return self._evaluate(yes if self._condition(scope, condition) else no, scope)

    def _condition(self, scope: Scope, expression: Expression) -> bool:
        return as_bool(self._operand(scope, expression))

    def _operand(self, scope: Scope, expression: Expression) -> Any:
        """Evaluate an operand that must be a number or a bool, so it cannot be a runtime reference."""
        value = self._charged(scope, expression)
        if isinstance(value, _Deferred):
            raise ValueError(f"{value} is known only when the task runs, so it cannot be used in an operation")
        return value

    def _unary(self, scope: Scope, sign: str, operand: Expression) -> Any:
        return -as_number(self._operand(scope, operand)) if sign == "-" else not self._condition(scope, operand)

    def _binary(self, scope: Scope, sign: str, first: Expression, second: Expression) -> Any:
        if sign == "&&":
            return self._condition(scope, first) and self._condition(scope, second)
        if sign == "||":
            return self._condition(scope, first) or self._condition(scope, second)
        if sign in ("==", "!="):
            left, right = (values.identity(self._charged(scope, operand)) for operand in (first, second))
            return (left == right) == (sign == "==")
        numbers = [as_number(self._operand(scope, operand)) for operand in (first, second)]
        if sign in _ORDERINGS:
            return _ORDERINGS[sign](*numbers)
        if sign in "/%" and numbers[1] == 0:
            raise ValueError("division by zero")
        return as_number(_ARITHMETIC[sign](*numbers))

    def _for_list(self, scope: Scope, loop: _Loop, item: Expression) -> list[Any]:
        return [self._evaluate(item, inner) for inner in self._scopes(scope, loop)]

    def _for_map(self, scope: Scope, loop: _Loop, key: Expression, item: Expression, grouped: bool) -> dict[str, Any]:
        result: dict[str, Any] = {}
        for inner in self._scopes(scope, loop):
            name, value = as_text(self._evaluate(key, inner)), self._evaluate(item, inner)
            if grouped:
                result.setdefault(name, []).append(value)
            elif name in result:
                raise ValueError(f"two items have the key {name!r}; put ... after the value to group them")
            else:
                result[name] = value
        return result

    def _scopes(self, scope: Scope, loop: _Loop) -> Iterator[Scope]:
        key_name, value_name, source, condition = loop
        items = values.entries(self._evaluate(source, scope))
        self.budget.spend(len(items))
        for key, value in items:
            inner = {**scope, key_name or "": key, value_name: value}
            if condition is None or self._condition(inner, condition):
                yield inner

    def _call(self, scope: Scope, name: str, arguments: list[Expression], expand: bool) -> Any:
        if name in ("try", "can"):
            for argument in arguments:
                try:
                    value = self._evaluate(argument, scope)
                except InvalidValue:
                    continue
                return value if name == "try" else True
            if name == "try":
                raise ValueError("none of the arguments of try() has a value")
            return False
        if name == "convert" and len(arguments) == 2:
            return convert(self._charged(scope, arguments[0]), arguments[1])
        if name not in self._functions.table:
            raise _UnknownFunction(f"the function {name}() is not supported{suggestion(name, self._functions.table)}")
        given = [self._charged(scope, argument) for argument in arguments]
        return self._functions.call(name, given[:-1] + values.as_list(given[-1]) if expand else given)

    def _reference(self, scope: Scope, root: str, steps: _Steps) -> Any:
        if root in scope:
            return self._follow(scope, scope[root], steps)
        if root not in ("var", "local"):
            return self._deferred(scope, root, steps)
        known = self.variables if root == "var" else self.locals
        if not steps or steps[0][0] == "*":
            return self._follow(scope, {name: self._named(root, name) for name in known}, steps)
        name = as_text(self._key(scope, steps[0]))
        if name not in known:
            raise ValueError(f"{root}.{name} is not declared{suggestion(name, known)}")
        return self._follow(scope, self._named(root, name), steps[1:])

    def _named(self, root: str, name: str) -> Any:
        if root == "var":
            return self.variables[name]
        if name in self._open_locals:
            raise self.locals[name].place.error(f"locals form a cycle: {' -> '.join([*self._open_locals, name])}")
        if name not in self._known_locals:
            self._open_locals.append(name)
            try:
                self._known_locals[name] = self._evaluate(self.locals[name], {})
            finally:
                self._open_locals.pop()
        return self._known_locals[name]

    def _deferred(self, scope: Scope, root: str, steps: _Steps) -> str:
        if any(kind == "*" for kind, _ in steps):
            raise ValueError(f"{root} is not declared")
        keys = [(step[0], self._key(scope, step)) for step in steps]
        path = "".join(f".{key}" if kind == "." else f"[{json.dumps(key)}]" for kind, key in keys)
        return _Deferred(f"${{{root}{path}}}")

    def _traverse(self, scope: Scope, base: Expression, steps: _Steps) -> Any:
        return self._follow(scope, self._evaluate(base, scope), steps)

    def _key(self, scope: Scope, step: tuple[str, Any]) -> Any:
        return step[1] if step[0] == "." else self._charged(scope, step[1])

    def _follow(self, scope: Scope, value: Any, steps: _Steps) -> Any:
        self.budget.spend(len(steps))
        for step in steps:
            if step[0] == "*":
                items = value if isinstance(value, list) else [] if value is None else [value]
                self.budget.spend(len(items))
                value = [self._follow(scope, item, step[1]) for item in items]
            else:
                value = _element(value, self._key(scope, step))
        return value


class _Deferred(str):
    """A reference that is resolved only when the task runs."""


def _element(collection: Any, key: Any) -> Any:
    if isinstance(collection, dict):
        if (name := as_text(key)) not in collection:
            raise ValueError(f"the map has no key {name!r}")
        return collection[name]
    if not isinstance(collection, list) or (isinstance(key, str) and not key.isdigit()):
        raise ValueError(f"{values.kind_of(collection)} has no element {as_text(key)!r}")
    if not 0 <= (position := values.as_integer(key)) < len(collection):
        raise ValueError(f"index {position} is outside a list of {len(collection)}")
    return collection[position]
