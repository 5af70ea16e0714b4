"""Plans an action with a dry run, keeps the plan, and runs it once it is confirmed."""

import asyncio
import secrets
import shlex
import time
from collections.abc import Sequence

from stowage.api.names import Json
from stowage.cluster.snapshot import Snapshot
from stowage.errors import StowageError
from stowage.kube.client import ApiError, Client
from stowage.operations.actions import nodes, rollouts, workloads
from stowage.operations.actions.action import Action
from stowage.operations.actions.clients import DryRunClient, PinnedClient, ScopedClient
from stowage.operations.actions.forecasts import (
    Forecast,
    Move,
    PodCounts,
    forecast_drain,
    forecast_workload,
    private_copy,
)
from stowage.operations.actions.requests import Drain, NodeRequest, Request, Revert, Scale, Steer, Undrain
from stowage.operations.errors import NotFound, Refused, Unfinished
from stowage.operations.lookup import workload_path
from stowage.operations.manifests.diff import Difference, differences
from stowage.operations.manifests.merging import is_workload
from stowage.operations.overview.cluster import Overview
from stowage.operations.planning.dry_runs import admit_all, without_admission
from stowage.operations.views import View
from stowage.operations.workloads.changes import effect_of
from stowage.whatif.preview import assume_history

_LIFETIME = 600.0
_PLANS_KEPT = 100
_MOVES_SHOWN = 50
_PROBE_SECONDS = 3.0


class PlanView(View):
    id: str
    action: str
    title: str
    command: str
    effects: list[str]
    changes: list[Difference]
    pods: PodCounts | None
    moves: list[Move]
    warnings: list[str]


class Outcome(View):
    message: str
    warnings: list[str]


class Plans:
    def __init__(self, overview: Overview, client: Client, cluster_flags: Sequence[str] = ()) -> None:
        """`cluster_flags` make a command reach the cluster that `client` does."""
        self._overview, self._client, self._cluster_flags = overview, client, cluster_flags
        self._planned: dict[str, tuple[float, Action]] = {}  # Each with the time at which it was made, oldest first.
        self._forecasting = asyncio.Lock()

    async def plan(self, request: Request) -> PlanView:
        """Say what an action would do. The API server checks the write and the user's rights, and stores nothing."""
        await self._require_connection()
        action, warnings = await self._prepare(request), list[str]()
        dry_run = DryRunClient(self._client, action.namespace)
        await (action.trial or action.run)(dry_run, warnings.append)
        after = dry_run.written[-1] if dry_run.written else None
        before = action.pins[0].seen or (after and {**after, "spec": {}})
        if not (before and after and (changes := differences(before, after))):
            raise Refused(f"there is nothing to change in {action.pins[0].title}")
        if is_workload(after) and not isinstance(request, Steer):
            warnings += effect_of(before, after, stopping=request.action == "stop").warnings
        forecast = await self._forecast(request, action, after)
        plan_id = secrets.token_urlsafe(16)
        self._planned = dict([*self._planned.items(), (plan_id, (time.monotonic(), action))][-_PLANS_KEPT:])
        return PlanView(
            id=plan_id,
            action=request.action,
            title=action.title,
            command=" ".join([action.command, *map(shlex.quote, self._cluster_flags)]),
            effects=[*action.effects, *forecast.effects],
            changes=changes,
            pods=forecast.pods,
            moves=forecast.moves[:_MOVES_SHOWN],
            warnings=list(dict.fromkeys([*action.warnings, *warnings, *forecast.warnings])),
        )

    async def confirm(self, plan_id: str) -> Outcome:
        """Run a plan, at most once, if what it rests on has not changed."""
        await self._require_connection()
        planned = self._planned.pop(plan_id, None)
        if planned is None or time.monotonic() - planned[0] > _LIFETIME:
            raise NotFound("this plan has run already, or is too old; plan again")
        action, warnings = planned[1], list[str]()
        for pin in action.pins:
            await pin.check(self._client)
        client = PinnedClient(self._client, action.namespace, action.pins)
        try:
            await action.run(client, warnings.append)
        except StowageError as error:
            if client.has_written:
                raise Unfinished(str(error)) from None
            if not isinstance(error, ApiError) or error.refused:
                raise
            raise ApiError(error.code, f"{error}; the change may or may not have been stored") from None
        return Outcome(message=action.done, warnings=warnings)

    async def _require_connection(self) -> None:
        """Fail soon if the connection hangs, and before a write whose outcome nobody could tell."""
        if self._overview.stale:
            await self._client.call("GET", "/version", timeout=_PROBE_SECONDS)

    async def _prepare(self, request: Request) -> Action:
        if isinstance(request, NodeRequest):
            if request.node not in self._overview.node_names():
                raise NotFound(f"there is no node {request.node}")
            return await nodes.drain_or_undrain(self._client, request)
        workload = await self._client.get(workload_path(self._overview.find(request.workload)[0]))
        client = ScopedClient(self._client, workload["metadata"]["namespace"])
        if isinstance(request, Steer):
            return await rollouts.steer(client, workload, request)
        if isinstance(request, Revert):
            return await workloads.revert(client, workload, request)
        if isinstance(request, Scale):
            return workloads.scale(workload, request)
        return workloads.stop_or_start(workload, request)

    async def _forecast(self, request: Request, action: Action, after: Json) -> Forecast:
        """Try the change on a copy of the watched objects. That runs in a thread, so that the pages stay live."""
        overview = self._overview
        if isinstance(request, Undrain) or request.action == "pause":
            return Forecast(None, [], [])
        if not overview.nodes_known:
            return Forecast(None, [], ["you may not list nodes, so nothing can be said about placement"])
        warnings = overview.stale_warnings()
        if overview.unread:
            warnings.append(f"you may not list all {', '.join(overview.unread)}; the operator may decide otherwise")
        async with self._forecasting:
            snapshot = private_copy(overview)
            for document in filter(None, (pin.seen for pin in action.pins)):  # They may be newer than the watches.
                snapshot.put(document)
            if isinstance(request, Drain):
                snapshot.put(after)
                forecast = await asyncio.to_thread(forecast_drain, snapshot, request.node, time.time())
            else:
                uid = after["metadata"]["uid"] if is_workload(after) else after["spec"]["workload"]["uid"]
                warnings += await self._put_change(snapshot, uid, after)
                forecast = await asyncio.to_thread(forecast_workload, snapshot, snapshot.workloads[uid], time.time())
        return forecast._replace(warnings=warnings + forecast.warnings)

    async def _put_change(self, snapshot: Snapshot, uid: str, after: Json) -> list[str]:
        """Put a changed workload or Deployment into the snapshot, with dry runs of its pods. Return warnings."""
        warnings = []
        if not assume_history(snapshot, snapshot.workloads[uid]):
            warnings.append("its versions (ControllerRevisions) are missing, so the plan is a guess")
        snapshot.put(after)
        workload = snapshot.workloads[uid]
        if not workload.stop and (reason := await admit_all(self._client, snapshot, workload)):
            warnings.append(without_admission(reason))
        return warnings
