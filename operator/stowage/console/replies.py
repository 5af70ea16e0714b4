"""Writes answers as JSON or as server-sent events, and gives each kind of error its status and code."""

from typing import Any

import orjson
from aiohttp import web
from aiohttp.typedefs import Handler

from stowage.api.names import Json
from stowage.errors import StowageError
from stowage.kube.client import ApiError
from stowage.operations.errors import Changed, Forbidden, NotFound, Refused, Unfinished


class ReadOnly(StowageError):
    def __init__(self) -> None:
        super().__init__("the console is read-only; to make changes, start `stowage ui` with --allow-changes")


_STATUSES = {
    "invalid": 400,
    "read-only": 403,
    "forbidden": 403,
    "not-found": 404,
    "refused": 409,
    "changed": 409,
    "unfinished": 409,
    "unavailable": 502,
}
_CODES = (
    (ReadOnly, "read-only"),
    (Forbidden, "forbidden"),
    (NotFound, "not-found"),
    (Changed, "changed"),
    (Refused, "refused"),
    (Unfinished, "unfinished"),
)
_API_CODES = {401: "forbidden", 403: "forbidden", 404: "not-found", 429: "unavailable"}


def problem_of(error: StowageError) -> Json:
    if isinstance(error, ApiError):
        code = _API_CODES.get(error.code, "refused" if error.refused else "unavailable")
    else:
        code = next((code for kind, code in _CODES if isinstance(error, kind)), "invalid")
    return {"error": str(error), "code": code}


def json_reply(answer: Json, status: int = 200) -> web.Response:
    return web.Response(body=orjson.dumps(answer), status=status, content_type="application/json")


@web.middleware
async def errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except StowageError as error:
        problem = problem_of(error)
        return json_reply(problem, _STATUSES[problem["code"]])


class EventStream(web.StreamResponse):
    def __init__(self) -> None:
        super().__init__(headers={"Content-Type": "text/event-stream"})

    async def send(self, event: str, data: Any) -> None:
        """Send one event. JSON has no line breaks, so no text can end it or start another."""
        await self.write(b"event: %b\ndata: %b\n\n" % (event.encode(), orjson.dumps(data)))
