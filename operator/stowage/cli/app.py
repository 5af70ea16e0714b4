"""Adds two things to Typer: a command may be `async`, and it may take a group of options as one parameter."""

import asyncio
import inspect
from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any, TypeVar

import typer

Command = TypeVar("Command", bound=Callable[..., Any])


class OptionGroup:
    """A command's parameter of such a type stands for all the parameters of the type's constructor."""


class App(typer.Typer):
    """With one command, an app is that command. With several, it is a group that `summary` describes."""

    def __init__(self, summary: str | None = None) -> None:
        super().__init__(help=summary, add_completion=False)

    def command(self, name: str | None = None, **settings: Any) -> Callable[[Command], Command]:
        register = super().command(name, **settings)

        def decorate(function: Command) -> Command:
            register(_flattened(function))
            return function

        return decorate


def set_parameters(function: Callable[..., Any], parameters: Iterable[inspect.Parameter]) -> None:
    """Replace a function's signature, from which Typer reads the command's options."""
    keywords = [each.replace(kind=each.KEYWORD_ONLY) for each in parameters if each.kind is not each.VAR_KEYWORD]
    function.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    function.__annotations__ = {each.name: each.annotation for each in keywords}


def parameters_of(function: Callable[..., Any]) -> list[inspect.Parameter]:
    return list(inspect.signature(function).parameters.values())


def _flattened(function: Callable[..., Any]) -> Callable[..., Any]:
    own = parameters_of(function)
    groups = {each.name: each.annotation for each in own if OptionGroup in getattr(each.annotation, "__mro__", ())}

    @wraps(function)
    def run(**values: Any) -> Any:
        for name, group in groups.items():
            values[name] = group(**{each.name: values.pop(each.name) for each in parameters_of(group)})
        result = function(**values)
        return asyncio.run(result) if inspect.iscoroutine(result) else result

    set_parameters(run, (each for p in own for each in (parameters_of(p.annotation) if p.name in groups else [p])))
    return run
