"""Answers a request with a view: once, or as a stream of what changes in it."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from math import inf

from aiohttp import web

from stowage.api.names import Json
from stowage.console.replies import EventStream, json_reply, problem_of
from stowage.errors import StowageError
from stowage.kube.resources import PODS
from stowage.model.times import format_time
from stowage.operations.operator_state import OperatorMonitor, unknown
from stowage.operations.overview.cluster import Overview
from stowage.operations.overview.listing import count_attention
from stowage.tasks import Tasks, Work

Describe = Callable[[], Awaitable[Json]]
Difference = Callable[[Json, Json], Json]

_FRAME_SECONDS = 0.5
_HEARTBEAT_SECONDS = 1.0
_SECONDS_FOR_ALL_TO_STOP = 20.0  # When the connection hangs, the watches notice it one after another.
_REFRESH_SECONDS = 2.0  # Some texts depend on the time, and events are not watched.
_REST_PER_SECOND_SPENT = 4  # A costly view is sent less often, so that the watches keep up.


def changed_keys(sent: Json, view: Json) -> Json:
    return {key: value for key, value in view.items() if key not in sent or sent[key] != value}


def changed_nodes(sent: Json, view: Json) -> Json:
    """Return what changed in the map. `nodes` holds only the nodes that changed, and `order` the names of all."""
    before, changes = {node["name"]: node for node in sent.get("nodes", ())}, changed_keys(sent, view)
    if "nodes" in changes:
        changes["nodes"] = [node for node in view["nodes"] if before.get(node["name"]) != node]
    order = [node["name"] for node in view["nodes"]]
    return changes if sent and order == list(before) else changes | {"order": order}


class Streams:
    def __init__(self, overview: Overview, operator: OperatorMonitor | None, allow_changes: bool) -> None:
        self._overview, self._operator, self._allow_changes = overview, operator, allow_changes

    def status(self) -> Json:
        """Say how far the views can be trusted."""
        overview = self._overview
        operator = self._operator.state if self._operator else unknown("this is a snapshot")
        # If pods keep arriving, the cause is more likely a missing right to watch, so the kinds are named.
        is_lasting = time.time() - (overview.stale_since or inf) > _SECONDS_FOR_ALL_TO_STOP
        stopped = overview.stale_warnings() if is_lasting and PODS.plural not in overview.stale else []
        return {
            "source": overview.source,
            "namespace": overview.namespace or None,
            "snapshot": overview.taken_at is not None,
            "takenAt": overview.taken_at and format_time(overview.taken_at),
            "allowChanges": self._allow_changes,
            "now": format_time(time.time()),
            "live": overview.taken_at is None and not overview.stale,
            "staleSince": overview.stale_since and format_time(overview.stale_since),
            "operator": operator.model_dump(),
            "warnings": overview.warnings() + stopped,
            "attention": count_attention(overview),
        }

    async def answer(
        self, request: web.Request, describe: Describe, difference: Difference = changed_keys
    ) -> web.StreamResponse:
        if "text/event-stream" not in request.headers.get("Accept", ""):
            return json_reply(await describe())
        return await self.stream(request, lambda stream: self._send_views(stream, describe, difference))

    async def stream(self, request: web.Request, send: Callable[[EventStream], Work]) -> EventStream:
        """Run `send` beside the heartbeat, until it returns or the browser goes."""
        stream = EventStream()
        await stream.prepare(request)
        with suppress(ConnectionError):
            await stream.send("status", self.status())
            await Tasks().run(send(stream), self._send_statuses(stream))
        return stream

    async def _send_statuses(self, stream: EventStream) -> None:
        while True:
            await asyncio.sleep(_HEARTBEAT_SECONDS)
            await stream.send("status", self.status())

    async def _send_views(self, stream: EventStream, describe: Describe, difference: Difference) -> None:
        sent: Json | None = None
        problem, seen, due = None, -1, 0.0
        while True:
            spent = 0.0
            if self._overview.changes != seen or time.monotonic() >= due:
                seen, started = self._overview.changes, time.thread_time()
                try:
                    view = await describe()
                except StowageError as error:
                    if problem != (problem := problem_of(error)):
                        await stream.send("problem", problem)
                    sent = None
                else:
                    if changes := difference(sent or {}, view):
                        await stream.send("view", changes)
                    sent, problem = view, None
                spent, due = time.thread_time() - started, time.monotonic() + _REFRESH_SECONDS
            await asyncio.sleep(max(_FRAME_SECONDS, _REST_PER_SECOND_SPENT * spent))
