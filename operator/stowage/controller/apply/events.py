"""Posts Kubernetes events about workloads, at a bounded rate. An event may be lost; the log has them all."""

import logging
import time
from functools import partial

from stowage.api import names
from stowage.api.names import Json
from stowage.controller.telemetry import logs
from stowage.controller.writer import Writer
from stowage.kube.client import ApiError
from stowage.kube.resources import EVENTS
from stowage.model.times import format_time
from stowage.model.workloads.spec import digest_of
from stowage.model.workloads.workload import Workload
from stowage.scheduler.plan import Event, Plan

log = logging.getLogger(__name__)

_BURST = 20
_SECONDS_PER_EVENT = 10.0
_LONGEST_MESSAGE = 1000
_REPORTED_CONDITIONS = (("Valid", "InvalidSpec"), ("Complete", "Complete"), ("Complete", "Failed"))


class Events:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._refilled_at: dict[str, float] = {}  # By workload: when its whole burst is available again.

    def forget(self, uid: str) -> None:
        self._refilled_at.pop(uid, None)

    async def post(self, workload: Workload, events: list[Event]) -> None:
        for event in events:
            logs.decision(event.message, workload, event=event.reason)
        manifests = [_manifest(workload, event) for event in self.rate_limit(workload.uid, events, time.monotonic())]
        writer = self._writer.for_namespace(workload.namespace)
        try:
            for manifest in manifests:
                await writer.write_once(partial(writer.client.create, EVENTS.path(workload.namespace), manifest))
        except ApiError as error:
            log.debug("posting an event: %s", error)

    def rate_limit(self, uid: str, events: list[Event], now: float) -> list[Event]:
        """Return the events that the workload may post now, and count them."""
        allowed = []
        for event in sorted(events, key=lambda event: event.reason in ("Lost", "PodFailed")):
            refilled_at = max(self._refilled_at.get(uid, now), now) + _SECONDS_PER_EVENT
            # Routine events may use only half of the burst, so that they never displace a failure or a revert.
            routine = event.reason in ("Evaluated", "Lost", "PodFailed", "Blocked")
            if refilled_at - now <= _BURST * _SECONDS_PER_EVENT / (2 if routine else 1):
                self._refilled_at[uid] = refilled_at
                allowed.append(event)
        return allowed


def status_events(before: Json, after: Json, plan: Plan) -> list[Event]:
    events = []
    last = after["evaluations"][-1]
    if after["evaluations"] != before.get("evaluations") and last["state"] != "pending":
        if last["state"] == "blocked":
            events.append(Event("Blocked", last["message"], warning=True))
        elif last["state"] == "failed" and not plan.problem:
            events.append(Event("EvaluationFailed", last["message"], warning=True))
        elif last["placed"] or last["stopped"]:
            events.append(Event("Evaluated", last["message"]))
    known = {(each["type"], each["reason"], each["message"]) for each in before.get("conditions") or ()}
    for condition in after["conditions"]:
        kind, reason, message = key = condition["type"], condition["reason"], condition["message"]
        if key not in known and (kind, reason) in _REPORTED_CONDITIONS:
            events.append(Event(reason, message, warning=reason != "Complete"))
    added = [warning for warning in after.get("warnings") or () if warning not in (before.get("warnings") or ())]
    return events + [Event("Warning", warning, warning=True) for warning in added[:3]]


def _manifest(workload: Workload, event: Event) -> Json:
    now = time.time()
    subject = {key: workload.owner_reference[key] for key in ("apiVersion", "kind", "name", "uid")}
    return {
        "metadata": {"name": f"{workload.name}.{time.time_ns():x}{digest_of(event.message, 4)}"},
        "involvedObject": subject | {"namespace": workload.namespace},
        "type": "Warning" if event.warning else "Normal",
        "reason": event.reason,
        "message": event.message[:_LONGEST_MESSAGE],
        "source": {"component": names.SCHEDULER_NAME},
        "firstTimestamp": format_time(now),
        "lastTimestamp": format_time(now),
        "count": 1,
    }
