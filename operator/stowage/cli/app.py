"""Extends Typer: a command may be `async`, and it may take a group of options as one parameter."""

import asyncio
from collections.abc import Callable, Iterable
from functools import wraps
from inspect import Parameter, Signature, iscoroutine, signature
from typing import Any, TypeVar

import typer

Command = TypeVar("Command", bound=Callable[..., Any])


class OptionGroup:
    """A parameter of this type stands for the parameters of its constructor, which are listed after the others."""


class App(typer.Typer):
    """An app with a `summary` is a group of commands. An app without one is its only command."""

    def __init__(self, summary: str | None = None) -> None:
        super().__init__(help=summary, add_completion=False)
        if summary:
            self.callback()(lambda: None)  # Typer makes a group of a single command only if it has a callback.

    def command(
        self, name: str | None = None, aliases: Iterable[str] = (), flags: Iterable[Parameter] = (), **settings: Any
    ) -> Callable[[Command], Command]:
        """Register a command. Help omits its `aliases`. `flags` are generated options, which go to its `**flags`."""
        register = super().command

        def decorate(function: Command) -> Command:
            flattened = _flattened(function, flags)
            for alias in aliases:
                register(alias, hidden=True, **settings)(flattened)
            register(name, **settings)(flattened)
            return function

        return decorate


def _flattened(function: Callable[..., Any], flags: Iterable[Parameter]) -> Callable[..., Any]:
    """Wrap a command in a plain function with one parameter per option, which is what Typer reads."""
    own = [each for each in signature(function).parameters.values() if each.kind is not Parameter.VAR_KEYWORD]
    groups = {each.name: each.annotation for each in own if OptionGroup in getattr(each.annotation, "__mro__", ())}

    @wraps(function)
    def run(**values: Any) -> Any:
        for name, group in groups.items():
            values[name] = group(**{key: values.pop(key) for key in signature(group).parameters})
        result = function(**values)
        return asyncio.run(result) if iscoroutine(result) else result

    shared = [each for group in groups.values() for each in signature(group).parameters.values()]
    flat = [each.replace(kind=Parameter.KEYWORD_ONLY) for each in (*own, *shared, *flags) if each.name not in groups]
    run.__signature__ = Signature(flat)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in flat}
    return run
