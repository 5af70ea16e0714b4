"""The routes that only read."""

from contextlib import closing
from functools import cache

from aiohttp import web

from stowage.api.names import Json
from stowage.console.parameters import choice, number, search_text
from stowage.console.replies import EventStream, problem_of
from stowage.console.streams import Streams, changed_nodes
from stowage.errors import StowageError
from stowage.kube.client import Client
from stowage.kube.pod_events import is_starting
from stowage.operations.allocations.actions import LogOptions, container_of
from stowage.operations.allocations.log_lines import follow_lines
from stowage.operations.errors import Refused
from stowage.operations.overview import details, listing
from stowage.operations.overview.cluster import Overview
from stowage.operations.overview.events import RecentEvents
from stowage.operations.overview.workload import ALLOCATION_STATUSES, Selection, WorkloadPage

_BLOCKED_PODS_SHOWN = 100


class ReadingRoutes:
    def __init__(self, overview: Overview, client: Client | None, streams: Streams) -> None:
        self._overview, self._client, self._streams = overview, client, streams

    def routes(self, base: str) -> list[web.RouteDef]:
        handlers = {
            "api/status": self._status,
            "api/search": self._search,
            "api/workloads": self._workloads,
            "api/workloads/{id:[^/]+/[^/]+/[^/]+}": self._workload,
            "api/allocations/{namespace}/{name}": self._allocation,
            "api/allocations/{namespace}/{name}/log": self._log,
            "api/map": self._map,
            "api/nodes/{name}": self._node,
        }
        return [web.get(base + path, handler, allow_head=False) for path, handler in handlers.items()]

    async def _status(self, request: web.Request) -> web.StreamResponse:
        async def describe() -> Json:
            return self._streams.status()

        return await self._streams.answer(request, describe)

    async def _search(self, request: web.Request) -> web.StreamResponse:
        async def describe() -> Json:
            return listing.search(self._overview, search_text(request))

        return await self._streams.answer(request, describe)

    async def _workloads(self, request: web.Request) -> web.StreamResponse:
        async def describe() -> Json:
            offset, limit = number(request, "offset", 0), number(request, "limit", 200, 1000)
            return listing.list_workloads(self._overview, search_text(request), offset, limit)

        return await self._streams.answer(request, describe)

    async def _workload(self, request: web.Request) -> web.StreamResponse:
        identifier = request.match_info["id"]

        @cache
        def page() -> WorkloadPage:
            offset, limit = number(request, "offset", 0), number(request, "limit", 50, 500)
            status, group = choice(request, "status", ALLOCATION_STATUSES), request.query.get("group", "")
            return WorkloadPage(
                self._overview, identifier, Selection(offset, limit, status, group, search_text(request))
            )

        async def describe() -> Json:
            await recent.refresh(self._overview.find(identifier)[0])
            return page().describe() | {"events": recent.events}

        with closing(RecentEvents(self._client)) as recent:
            return await self._streams.answer(request, describe)

    async def _allocation(self, request: web.Request) -> web.StreamResponse:
        async def describe() -> Json:
            found = details.find_allocation(self._overview, **request.match_info)
            await recent.refresh(found.document, is_starting(found.pod))
            found = details.find_allocation(self._overview, **request.match_info)  # It may have changed meanwhile.
            cause = recent.start_failure if is_starting(found.pod) else ""
            return details.describe_allocation(self._overview, found, cause) | {"events": recent.events}

        with closing(RecentEvents(self._client)) as recent:
            return await self._streams.answer(request, describe)

    async def _log(self, request: web.Request) -> web.StreamResponse:
        async def send(stream: EventStream) -> None:
            try:
                await self._send_log(request, stream)
            except StowageError as error:
                await stream.send("problem", problem_of(error))

        return await self._streams.stream(request, send)

    async def _send_log(self, request: web.Request, stream: EventStream) -> None:
        if self._client is None:
            raise Refused("a snapshot has no logs")
        previous = choice(request, "previous", ("true", "false")) == "true"
        options = LogOptions(follow=not previous, previous=previous, tail=number(request, "tail", 500, 5000))
        found = details.find_allocation(self._overview, **request.match_info)
        container = container_of(found, request.query.get("task") or None, running=False)
        await follow_lines(self._client, container, options, lambda lines: stream.send("lines", {"lines": lines}))
        await stream.send("end", {"message": "the log has ended"})

    async def _map(self, request: web.Request) -> web.StreamResponse:
        async def describe() -> Json:
            view = self._overview.view()
            return view | {"blocked": [each | {"pods": each["pods"][:_BLOCKED_PODS_SHOWN]} for each in view["blocked"]]}

        return await self._streams.answer(request, describe, changed_nodes)

    async def _node(self, request: web.Request) -> web.StreamResponse:
        async def describe() -> Json:
            return details.describe_node(self._overview, request.match_info["name"])

        return await self._streams.answer(request, describe)
