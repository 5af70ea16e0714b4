"""Reads the Kubernetes events of one object."""

from stowage.api.names import Json
from stowage.kube.client import Client
from stowage.kube.resources import EVENTS
from stowage.model.redaction import commands_of, without_values
from stowage.operations.api_errors import ignoring
from stowage.operations.views import View

_EVENTS_SHOWN = 10


class EventView(View):
    time: str
    type: str
    reason: str
    message: str


async def events_of(client: Client, document: Json) -> list[EventView]:
    """Return the latest events, oldest first. A user who may not read events gets none."""
    metadata, events = document["metadata"], []
    with ignoring(403):
        query = {"fieldSelector": f"involvedObject.uid={metadata['uid']}"}
        events = await client.items(EVENTS.path(metadata["namespace"]), query)
    events.sort(key=lambda event: (_time_of(event), event["metadata"]["name"]))
    commands = commands_of(document)
    return [_view(event, without_values(event.get("message", ""), commands)) for event in events[-_EVENTS_SHOWN:]]


def _view(event: Json, message: str) -> EventView:
    return EventView(time=_time_of(event), type=event.get("type", ""), reason=event.get("reason", ""), message=message)


def _time_of(event: Json) -> str:
    return str(event.get("lastTimestamp") or event.get("eventTime") or event["metadata"]["creationTimestamp"])
