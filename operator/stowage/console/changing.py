"""The two routes that make a change: one plans it, and the other confirms the plan."""

import asyncio
from typing import Any

import orjson
from aiohttp import web

from stowage.console.replies import ReadOnly, json_reply
from stowage.operations.actions.plans import Plans
from stowage.operations.actions.requests import read_request
from stowage.operations.errors import InvalidInput
from stowage.operations.operator_state import OperatorMonitor


class ChangingRoutes:
    def __init__(self, plans: Plans, operator: OperatorMonitor) -> None:
        self._plans, self._operator = plans, operator

    def routes(self, base: str) -> list[web.RouteDef]:
        return [web.post(f"{base}api/plans", self._plan), web.post(f"{base}api/plans/{{id}}", self._confirm)]

    async def _plan(self, request: web.Request) -> web.Response:
        plan = await self._plans.plan(read_request(await _body(request)))
        if self._operator.state.state == "stopped":
            plan.warnings.insert(0, "the operator is not running, so nothing happens until it is")
        return json_reply(plan.model_dump())

    async def _confirm(self, request: web.Request) -> web.Response:
        if await _body(request) != {}:
            raise InvalidInput("a plan is confirmed as it is, with an empty object")
        # A revert takes several writes, and a tab that closes must not stop it halfway.
        outcome = await asyncio.shield(self._plans.confirm(request.match_info["id"]))
        return json_reply(outcome.model_dump())


def read_only_routes(base: str) -> list[web.RouteDef]:
    async def refuse(request: web.Request) -> web.Response:
        raise ReadOnly

    return [web.post(f"{base}api/plans{{rest:.*}}", refuse)]


async def _body(request: web.Request) -> Any:
    # A form on another site cannot send this type.
    if request.content_type != "application/json":
        raise InvalidInput("the request must have the type application/json")
    try:
        return orjson.loads(await request.read())
    except web.HTTPRequestEntityTooLarge:
        raise InvalidInput("the request is too large") from None
    except orjson.JSONDecodeError as error:
        raise InvalidInput(f"the request is not JSON: {error}") from None
