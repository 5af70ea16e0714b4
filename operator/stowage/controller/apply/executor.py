"""Carrying out one plan, in an order that is safe to be cut off at any point."""

import time
from functools import partial

from stowage.api import names
from stowage.api.names import Json
from stowage.controller.apply import claims, pods
from stowage.controller.apply.binder import Binder
from stowage.controller.apply.handover import handed_over
from stowage.controller.telemetry import logs, metrics
from stowage.controller.writer import Writer, is_budget_refusal
from stowage.kube.client import ApiError
from stowage.kube.resources import DEPLOYMENTS, REVISIONS, WORKLOADS
from stowage.model.storage import Claim
from stowage.model.workloads.revision import Revision, revision_manifest
from stowage.scheduler.plan import ClaimBinding, Placement, Plan, Stop, Waiting


class Outdated(Exception):
    """The plan was made from a state that has changed since. The cache has the new one."""


class PlanExecutor:
    def __init__(self, writer: Writer, binder: Binder, plan: Plan) -> None:
        self._writer, self._client, self._cache = writer.within(plan.workload.namespace), writer.client, writer.cache
        self._binder, self._plan, self._workload = binder, plan, plan.workload
        self.stopped = 0
        self.put_off: list[str] = []  # Why some of the plan must be tried again.

    async def confirm_workload(self) -> None:
        """News of a workload's deletion may come after news of its pods', which would then be made again."""
        workload = self._workload
        await self._cache.refresh(WORKLOADS[workload.kind], (workload.namespace, workload.name), workload.uid)
        latest = self._cache.snapshot.workloads.get(workload.uid)
        if latest is None or latest.deleting:
            raise Outdated

    async def store_versions(self) -> None:
        for revision in self._plan.revisions:
            await self._store(revision)

    async def change_pods(self) -> None:
        plan, writer = self._plan, self._writer
        await writer.each(plan.adopt, lambda pod: pods.adopt(writer, pod, self._workload))
        await writer.each((mark for mark in plan.patches if mark.pod.uid), lambda mark: pods.mark(writer, mark))
        await writer.each(plan.adopt_claims, self._adopt_claim)
        await writer.each(plan.claims, self._create_claim)
        stops = [stop for stop in plan.stop + plan.preempt if stop.pod.uid]
        await writer.each((stop for stop in stops if not stop.successor), self._stop)
        await self._hand_over([stop for stop in stops if stop.successor])
        await self._binder.bind_all()
        await writer.each(plan.waiting, self._keep_waiting)
        await writer.each([(p, binding) for p in plan.place for binding in p.bindings], self._bind_claim)

    async def _hand_over(self, stops: list[Stop]) -> None:
        ready = await handed_over(self._client, self._cache.snapshot, stops)
        await self._writer.each(ready, self._stop)
        if len(ready) < len(stops):
            self.put_off.append("old pods stay until their successors are endpoints of the same Services")
            # The plan counted on these stops when it let the next replacements start.
            self._binder.abandon(lambda placement: placement.want.stop is not None)

    async def clear_away(self) -> None:
        """Only once the status holds the results of these pods."""
        plan, writer, workload = self._plan, self._writer, self._workload
        await writer.each(plan.release, lambda pod: pods.release(writer, pod))
        await writer.each(plan.discard, lambda pod: pods.delete(writer, pod))
        for revision in plan.prune:
            key = workload.namespace, workload.version_name(revision.number)
            for resource in (DEPLOYMENTS, REVISIONS):
                await writer.write(partial(self._client.delete, resource.path(*key)))
            self._cache.stores[REVISIONS.kind].delete(key, revision.uid)
        for stale in plan.stale_deployments:
            await writer.write(
                partial(self._client.delete, DEPLOYMENTS.path(stale.namespace, stale.name), uid=stale.uid)
            )
            self._cache.stores[DEPLOYMENTS.kind].delete((stale.namespace, stale.name), stale.uid)

    async def _store(self, revision: Revision) -> None:
        manifest = revision_manifest(self._workload, revision)
        namespace, name = self._workload.namespace, manifest["metadata"]["name"]
        try:
            if revision.uid:
                annotations = {names.ROLLOUT_ANNOTATION: revision.rollout.encode()}
                change = {"metadata": {"annotations": annotations, "resourceVersion": revision.resource_version}}
                await self._writer.write(lambda: self._client.patch(REVISIONS.path(namespace, name), change))
            else:
                await self._writer.write(lambda: self._client.create(REVISIONS.path(namespace), manifest))
        except ApiError as error:
            if error.code not in (404, 409):
                raise
            known = self._cache.snapshot.revisions(self._workload)
            await self._cache.refresh(REVISIONS, (namespace, name), revision.uid)
            if not revision.uid and all(
                r.number != revision.number for r in self._cache.snapshot.revisions(self._workload) + known
            ):
                raise
            raise Outdated from error

    async def _stop(self, stop: Stop) -> None:
        pod = stop.pod
        if not stop.evict:
            # Without the finalizer, an exit code of 0 on being told to stop is never taken for a success.
            if pod.has_finalizer:
                await pods.release(self._writer, pod)
            await pods.delete(self._writer, pod)
        else:
            try:
                await pods.evict(self._writer, pod)
            except ApiError as error:
                if not is_budget_refusal(error):
                    raise
                self.put_off.append("a disruption budget does not allow an eviction yet")
                return
        self.stopped += 1
        metrics.STOPS.labels(stop.cause).inc()
        facts = {"pod": f"{pod.namespace}/{pod.name}" if stop.cause == "preempted" else pod.name, "node": pod.node}
        logs.decision("stopped", self._workload, **facts, cause=stop.cause, reason=stop.reason)

    async def _keep_waiting(self, waiting: Waiting) -> None:
        pod = waiting.want.pod or await self._binder.create(waiting.want)
        if (
            waiting.message
            and not pod.node
            and (pod.waiting_message, pod.nominated) != (waiting.message, waiting.nominated)
        ):
            await pods.say_why_waiting(self._writer, pod, waiting.message, waiting.nominated, time.time())

    async def _adopt_claim(self, claim: Claim) -> None:
        if not await claims.adopt(self._writer, self._workload.namespace, claim, self._plan.adopt_claims[claim]):
            raise Outdated

    async def _create_claim(self, manifest: Json) -> None:
        if not await claims.create(self._writer, self._workload.namespace, manifest):
            raise Outdated

    async def _bind_claim(self, item: tuple[Placement, ClaimBinding]) -> None:
        placement, binding = item
        await claims.bind(self._writer, self._workload.namespace, binding, placement.node)
