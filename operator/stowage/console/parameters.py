"""Reads the parameters of a request's address."""

from collections.abc import Sequence

from aiohttp import web

from stowage.operations.errors import InvalidInput

_LONGEST_QUERY = 200


def number(request: web.Request, name: str, default: int, most: int = 1_000_000) -> int:
    given = request.query.get(name) or str(default)
    if not (given.isascii() and given.isdigit() and len(given) < 10 and int(given) <= most):
        raise InvalidInput(f"{name} must be a whole number from 0 to {most}")
    return int(given)


def choice(request: web.Request, name: str, choices: Sequence[str]) -> str:
    if (given := request.query.get(name, "")) and given not in choices:
        raise InvalidInput(f"{name} must be one of {', '.join(choices)}")
    return given


def search_text(request: web.Request) -> str:
    if len(given := request.query.get("q", "")) > _LONGEST_QUERY:
        raise InvalidInput(f"a search has at most {_LONGEST_QUERY} characters")
    return given
