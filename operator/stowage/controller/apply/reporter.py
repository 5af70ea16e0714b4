"""Telling the cluster how a workload stands: its status, its Deployments and events. Only changes are written."""

import logging
import time
from contextlib import suppress
from functools import partial

from stowage.api import names
from stowage.api.names import Json
from stowage.controller.apply.executor import Outdated
from stowage.controller.apply.history import Outcome, with_evaluation
from stowage.controller.queue.set_aside import TOO_COSTLY
from stowage.controller.telemetry import logs, metrics
from stowage.controller.writer import Writer
from stowage.kube.client import ApiError
from stowage.kube.resources import DEPLOYMENTS, EVENTS, WORKLOADS
from stowage.model.times import format_time
from stowage.model.workloads.revision import Revision
from stowage.model.workloads.spec import digest_of
from stowage.model.workloads.workload import Workload
from stowage.scheduler.plan import Event, Plan
from stowage.scheduler.status.workload import Condition, conditions, deployment_status, workload_status

log = logging.getLogger(__name__)

_EVENT_BURST = 20
_SECONDS_PER_EVENT = 10.0
_LONGEST_EVENT = 1000


class Reporter:
    def __init__(self, writer: Writer) -> None:
        self._within, self._client, self._cache = writer.within, writer.client, writer.cache
        self._event_debt: dict[str, float] = {}  # Per workload: when its whole burst is available again.

    def forget(self, uid: str) -> None:
        self._event_debt.pop(uid, None)

    async def write_status(self, plan: Plan, outcome: Outcome) -> list[Event]:
        """Returns the events that the change of status stands for."""
        planned, writer = plan.workload, self._within(plan.workload.namespace)
        resource, key = WORKLOADS[planned.kind], (planned.namespace, planned.name)
        for _ in range(5):
            workload = self._cache.snapshot.workloads.get(planned.uid)
            if workload is None:
                raise Outdated
            before = workload.status
            status: Json = workload_status(plan, outcome.time) | {"evaluations": with_evaluation(plan, outcome, before)}
            if outcome.error or outcome.pending or outcome.unfinished:
                status = _without_unwritten(status, outcome)
            changes: Json = {field: value for field, value in status.items() if before.get(field) != value}
            changes |= dict.fromkeys(before.keys() - status.keys())
            if changes.get("schedule"):  # A merge patch would keep the keys that it no longer has.
                changes["schedule"] = dict.fromkeys(before.get("schedule") or ()) | changes["schedule"]
            if not changes:
                return []
            # With the version, a deposed leader's late write cannot erase results recorded since.
            version = self._cache.stores[planned.kind].version_of(key, planned.uid)
            body = {"metadata": {"resourceVersion": version}, "status": changes}
            try:
                await writer.write(partial(self._client.patch, resource.path(*key, "status"), body))
                return _events_of(before, status, plan)
            except ApiError as error:
                if error.code not in (404, 409):
                    raise
                await self._cache.refresh(resource, key, planned.uid)
        raise Outdated

    async def write_failure(self, workload: Workload, outcome: Outcome) -> None:
        """For an evaluation that got as far as no status of its own. Best effort: the rest of the status stands."""
        before = workload.status.get("evaluations") or []
        evaluations = with_evaluation(Plan(workload), outcome, {"evaluations": before})
        if before and before[-1]["message"] == evaluations[-1]["message"]:
            return
        await self._try_to_write(workload, {"evaluations": evaluations})
        await self.post(workload, [Event("EvaluationFailed", outcome.error, warning=True)])

    async def write_set_aside(self, workload: Workload, outcome: Outcome) -> None:
        """Say in the conditions that the workload is too costly to evaluate. Each later try writes it again."""
        before, unmet = workload.status, Condition(False, TOO_COSTLY, outcome.error)
        verdicts = {"Placed": unmet, "Ready": unmet, "Stalled": unmet._replace(holds=True)}
        kept = [each for each in before.get("conditions") or () if each["type"] not in (*verdicts, "Reconciling")]
        status = {
            "observedGeneration": workload.generation,
            "conditions": kept + conditions(verdicts, before, workload.generation, outcome.time),
            "evaluations": with_evaluation(Plan(workload), outcome, before),
        }
        if any(before.get(field) != value for field, value in status.items()):
            await self._try_to_write(workload, status)
            await self.post(workload, [Event(TOO_COSTLY, outcome.error, warning=True)])

    async def _try_to_write(self, workload: Workload, status: Json) -> None:
        version = self._cache.stores[workload.kind].version_of((workload.namespace, workload.name), workload.uid)
        body = {"metadata": {"resourceVersion": version}, "status": status}
        path = WORKLOADS[workload.kind].path(workload.namespace, workload.name, "status")
        with suppress(ApiError):
            await self._within(workload.namespace).write(partial(self._client.patch, path, body))

    async def write_deployments(self, plan: Plan) -> None:
        workload, snapshot = plan.workload, self._cache.snapshot
        for revision in snapshot.revisions(workload):
            if revision.rollout.state == "none":
                continue
            is_current = plan.current is not None and revision.number == plan.current.number
            if not snapshot.deployment(workload, revision.number) and (is_current or revision in plan.revisions):
                await self._create_deployment(workload, revision)
            if deployment := snapshot.deployment(workload, revision.number):
                status = deployment_status(plan, revision)
                ended = not revision.rollout.active and deployment.status.get("state") == status["state"]
                if not ended and any(deployment.status.get(field) != value for field, value in status.items()):
                    path = DEPLOYMENTS.path(workload.namespace, deployment.name, "status")
                    await self._within(workload.namespace).write(partial(self._client.patch, path, {"status": status}))
                    if not revision.rollout.active and deployment.status.get("state") != status["state"]:
                        metrics.DEPLOYMENTS.labels(status["state"]).inc()

    async def record_outgoing_version(self, plan: Plan) -> None:
        """Its Deployment is missing if a leader died before making it, and none is made once it is superseded."""
        workload, snapshot = plan.workload, self._cache.snapshot
        if any(not revision.uid for revision in plan.revisions):
            for revision in snapshot.revisions(workload)[-1:]:
                if revision.rollout.state != "none" and not snapshot.deployment(workload, revision.number):
                    await self._create_deployment(workload, revision)

    async def post(self, workload: Workload, events: list[Event]) -> None:
        """Best effort, and at a bounded rate. The log has them all."""
        for event in events:
            logs.decision(event.message, workload, event=event.reason)
        now = time.monotonic()
        allowed = []
        for event in sorted(events, key=lambda event: event.reason in ("Lost", "PodFailed")):
            debt = max(self._event_debt.get(workload.uid, now), now) + _SECONDS_PER_EVENT
            # Routine events may use only half of the burst, so that they never crowd out a failure or a revert.
            routine = event.reason in ("Evaluated", "Lost", "PodFailed", "Blocked")
            if debt - now <= _EVENT_BURST * _SECONDS_PER_EVENT / (2 if routine else 1):
                self._event_debt[workload.uid] = debt
                allowed.append(_event_manifest(workload, event))
        writer = self._within(workload.namespace)
        try:
            for manifest in allowed:
                await writer.once(partial(self._client.create, EVENTS.path(workload.namespace), manifest))
        except ApiError as error:
            log.debug("posting an event: %s", error)

    async def _create_deployment(self, workload: Workload, revision: Revision) -> None:
        name, rollout = workload.version_name(revision.number), revision.rollout
        manifest = {
            "apiVersion": names.API_VERSION,
            "kind": "Deployment",
            "metadata": {
                "name": name,
                "labels": workload.selector | {names.VERSION_LABEL: str(revision.number)},
                "ownerReferences": [workload.owner_reference],
            },
            "spec": {
                "workload": {"kind": workload.kind, "name": workload.name, "uid": workload.uid},
                "version": revision.number,
                "paused": rollout.paused_by_hand,
                "promote": rollout.promoted and bool(rollout.canary_groups),
                "fail": rollout.by_hand,
            },
        }
        writer = self._within(workload.namespace)
        try:
            await writer.write(lambda: self._client.create(DEPLOYMENTS.path(workload.namespace), manifest))
        except ApiError as error:
            if error.code != 409 or not await self._cache.refresh(DEPLOYMENTS, (workload.namespace, name)):
                raise


def _without_unwritten(status: Json, outcome: Outcome) -> Json:
    """The plan's status takes its placements as made. `Placed` must not say so before they are."""
    reason, message = (
        ("Failed", outcome.error[:2000]) if outcome.error else ("Placing", "the plan is being carried out")
    )
    unsure = {"status": "False", "reason": reason, "message": message}
    conditions = [c | unsure if c["type"] == "Placed" and c["status"] == "True" else c for c in status["conditions"]]
    return status | {"conditions": conditions}


def _events_of(before: Json, after: Json, plan: Plan) -> list[Event]:
    events = []
    last = after["evaluations"][-1]
    if after["evaluations"] != before.get("evaluations") and last["state"] != "pending":
        if last["state"] == "blocked":
            events.append(Event("Blocked", last["message"], warning=True))
        elif last["state"] == "failed" and not plan.problem:
            events.append(Event("EvaluationFailed", last["message"], warning=True))
        elif last["placed"] or last["stopped"]:
            events.append(Event("Evaluated", last["message"]))
    said = {
        (condition["type"], condition["reason"], condition["message"]) for condition in before.get("conditions") or ()
    }
    for condition in after["conditions"]:
        kind, reason, message = key = condition["type"], condition["reason"], condition["message"]
        if key not in said and (kind, reason) in (
            ("Valid", "InvalidSpec"),
            ("Complete", "Complete"),
            ("Complete", "Failed"),
        ):
            events.append(Event(reason, message, warning=reason != "Complete"))
    news = [warning for warning in after.get("warnings") or () if warning not in (before.get("warnings") or ())]
    return events + [Event("Warning", warning, warning=True) for warning in news[:3]]


def _event_manifest(workload: Workload, event: Event) -> Json:
    now = time.time()
    subject = {key: workload.owner_reference[key] for key in ("apiVersion", "kind", "name", "uid")}
    return {
        "metadata": {"name": f"{workload.name}.{time.time_ns():x}{digest_of(event.message, 4)}"},
        "involvedObject": subject | {"namespace": workload.namespace},
        "type": "Warning" if event.warning else "Normal",
        "reason": event.reason,
        "message": event.message[:_LONGEST_EVENT],
        "source": {"component": names.SCHEDULER_NAME},
        "firstTimestamp": format_time(now),
        "lastTimestamp": format_time(now),
        "count": 1,
    }
