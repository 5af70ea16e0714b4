"""Allocates a plan's placements: reserves their room, checks each again, and creates or binds its pod on its node."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace

from stowage.api import names
from stowage.api.names import Json
from stowage.cluster.memory import Admission
from stowage.controller.apply import pods
from stowage.controller.apply.direct_binding import DirectBinding
from stowage.controller.apply.manifests import PodManifests, factory_key
from stowage.controller.reconcilers.nodes import NodeReconciler
from stowage.controller.telemetry import logs, metrics
from stowage.controller.writer import Writer
from stowage.errors import StowageError
from stowage.kube.admission import forbidden_change, is_over_quota, outage, refusal
from stowage.kube.client import ApiError
from stowage.kube.resources import PODS
from stowage.model.pod import Pod, read_pod
from stowage.scheduler.guests import is_guest_owner
from stowage.scheduler.plan import Placement, Plan, WantedPod
from stowage.scheduler.task_templates import can_be_made_again
from stowage.tasks import Spawn

_TRIAL_FROM = 8  # Like pods in a plan. For fewer, waiting for the first one costs more than the Bindings of the rest.
# The API server gives up on a request after a minute. A pod that is absent later than that will not appear.
_LONGEST_REQUEST = 65.0


class Refused(StowageError):
    """The API server refused to create a pod. The snapshot has the cause, so the next plan can report it."""


class Binder:
    """Binds one plan. The constructor reserves the room, so that no other evaluation can take it first."""

    def __init__(
        self, writer: Writer, nodes: NodeReconciler, spawn: Spawn, plan: Plan, queued_at: float, direct: DirectBinding
    ) -> None:
        self._writer = writer.for_namespace(plan.workload.namespace)
        self._cache, self._snapshot = writer.cache, writer.cache.snapshot
        self._node_reconciler, self._spawn, self._workload, self._queued_at = nodes, spawn, plan.workload, queued_at
        self._direct, self._direct_allowed = direct, direct.enabled
        self._unwritten = {placement.pod.key: placement for placement in plan.place if not placement.waits_for}
        self._manifests = PodManifests(self._snapshot, self._unwritten.values(), self._refuse_template)
        self.placed = 0
        self.rejected = 0
        for placement in self._unwritten.values():
            self._snapshot.pods.reserve(placement.pod)

    async def bind_all(self) -> None:
        by_factory: dict[tuple[str, int], list[Placement]] = {}
        for placement in self._unwritten.values():
            by_factory.setdefault(factory_key(placement), []).append(placement)
        await self._writer.each(by_factory.values(), self._bind_group)

    def abandon(self, which: Callable[[Placement], bool] = lambda _: True) -> None:
        """Release the reservations of placements for which nothing has been sent."""
        for placement in list(filter(which, self._unwritten.values())):
            del self._unwritten[placement.pod.key]
            self._release(placement)

    async def create(self, want: WantedPod, manifest: Json | None = None) -> Pod:
        """Create a pod. This is safe to repeat: a pod that already has the name was made by an earlier try."""
        manifest = manifest or self._manifests.unbound(want)
        namespace = self._workload.namespace
        try:
            document = await self._writer.create(PODS.path(namespace), manifest)
            change = forbidden_change(manifest, document)
        except ApiError as error:
            # At a quota's limit, a name that is taken answers 403 and not 409.
            if error.transient or not (found := await self._cache.refresh(PODS, (namespace, want.name))):
                raise self._explain_error(error, want, direct="nodeName" in manifest["spec"]) from error
            document = found
            # An earlier try may have been relabelled or bound since, but no pod's scheduler ever changes.
            owners = [owner["uid"] for owner in document["metadata"].get("ownerReferences") or ()]
            diverted = self._workload.uid in owners and document["spec"].get("schedulerName") != names.SCHEDULER_NAME
            change = forbidden_change(manifest, document) if diverted else ""
        if change:
            # The workload cannot find a pod that admission changed like this, so each plan would add another.
            refused = self._refuse_template(want, f"{want.factory.group.path}.template: {change}")
            self._distrust_admission()
            await self._take_back(read_pod(document))
            raise refused
        stored = self._snapshot.pods.observed((namespace, want.name))
        pod = stored if stored and stored.uid == document["metadata"]["uid"] else read_pod(document)
        if pod.owner != self._workload.uid:
            raise Refused(f"the name {want.name} is taken by a pod that this workload does not own")
        return pod

    async def _has_other_hostname(self, pod: Pod, placement: Placement) -> bool:
        """Whether a pod that has waited lacks the hostname that depends on its node. A hostname cannot be changed."""
        hostname = self._manifests.hostname(placement.want, placement.node)
        if not hostname or not can_be_made_again(placement.want, self._snapshot):
            return False
        found = await self._cache.refresh(PODS, pod.key, pod.uid)
        return bool(found and not found["spec"].get("nodeName") and found["spec"].get("hostname") != hostname)

    def _refuse(self, want: WantedPod, admission: Admission) -> Refused:
        self._cache.put_admission(want.factory, admission)
        return Refused(admission.refusal or admission.outage)

    def _refuse_template(self, want: WantedPod, reason: str) -> Refused:
        return self._refuse(want, Admission(refusal=reason))

    def _explain_error(self, error: ApiError, want: WantedPod, direct: bool) -> StowageError:
        if error.transient or error.code == 409 or (direct and not is_over_quota(error)):
            return error
        if is_over_quota(error):
            return Refused(f"over quota: {str(error).partition('forbidden: ')[2]}")
        if error.webhook_failed:
            return self._refuse(want, Admission(outage=outage(error)))
        return self._refuse_template(want, refusal(error, f"{want.factory.group.path}.template"))

    async def _bind_group(self, placements: list[Placement]) -> None:
        # A pod that is taken back may have started, and work that runs to completion should not start twice.
        direct = self._direct.is_safe_in(self._workload.namespace) and not placements[0].want.factory.spec.to_completion
        first = next((each for each in placements if not each.want.pod), None)
        if first and (direct or (self._direct_allowed and len(placements) >= _TRIAL_FROM)):
            # The others wait, so that a change in admission since the dry run has at most this pod taken back.
            direct, placements = await self._place(first, direct), [each for each in placements if each is not first]
        await self._writer.each(placements, lambda placement: self._place(placement, direct and self._direct_allowed))

    async def _place(self, placement: Placement, direct: bool) -> bool:
        """Check one placement again and write it. With `direct`, the pod is created with its node, in one write."""
        shape = placement.pod.shape
        if shape.node_selector or shape.node_terms or placement.want.record.copied_rules:
            await self._node_reconciler.sync(placement.node)
        del self._unwritten[placement.pod.key]
        if not self._is_still_valid(placement):
            return self._reject(placement, "the node or the workload has changed")
        try:
            return await self._write(placement, direct)
        except Exception as error:
            if isinstance(error, ApiError) and error.transient:
                self._spawn(self._resolve_unanswered(placement, direct))
            else:
                self._release(placement)
            raise

    def _is_reserved(self, placement: Placement) -> bool:
        return self._snapshot.pods.get(placement.pod.key) is placement.pod

    def _release(self, placement: Placement) -> None:
        """End this placement's reservation, but not one that a later plan has made for a pod of the same name."""
        if self._is_reserved(placement):
            self._cache.release(placement.pod.key)

    def _is_still_valid(self, placement: Placement) -> bool:
        node, used = self._snapshot.nodes.get(placement.node), self._snapshot.pods.used.get(placement.node, {})
        if node is None or node != self._manifests.nodes[placement.node] or self._is_superseded():
            return False
        nominated = [pod.shape.requests for pod in self._snapshot.pods.nominees() if pod.nominated == node.name]
        return all(
            sum(amounts.get(resource, 0) for amounts in (used, *nominated)) <= node.allocatable.get(resource, 0)
            for resource in placement.pod.shape.requests
        )

    def _is_superseded(self) -> bool:
        """Whether an edit voids the plan. Higher counts do not, or under a busy autoscaler no plan would finish."""
        if is_guest_owner(self._workload.uid):
            return False
        planned, latest = self._workload, self._snapshot.workloads.get(self._workload.uid)
        if latest is None or latest.deleting or latest.stop:
            return True
        return latest.spec != planned.spec or any(latest.counts[name] < n for name, n in planned.counts.items())

    async def _write(self, placement: Placement, direct: bool) -> bool:
        want, pod = placement.want, placement.want.pod
        annotations = self._manifests.annotations(placement)
        if pod and await self._has_other_hostname(pod, placement):
            await self._take_back(pod)
            return self._reject(placement, "the pod needs the hostname that goes with its node")
        if pod is None:
            pod = await (self._create_bound(placement, annotations) if direct else self._create_for(placement))
            if pod.shape != placement.pod.shape:
                admitted = replace(pod.shape, claims=placement.pod.shape.claims)
                self._cache.put_admission(want.factory, Admission(admitted))
                self._distrust_admission()
                if pod.node and (pod.phase == "Pending" or pod.refused_by_node):
                    await self._take_back(pod)
                return self._reject(placement, "admission changed the pod")
        if pod.node or pod.deleting:
            self._release(placement)
        elif not await self._bind(pod, placement, annotations):
            return self._reject(placement, "the pod has changed")
        if not want.pod:  # This follows the Binding, which admission may refuse too.
            self._direct.record(self._workload.namespace, as_planned=True)
        if pod.node == placement.node or not (pod.node or pod.deleting):
            self._record_placement(placement)
        return True

    async def _create_for(self, placement: Placement) -> Pod:
        return await self.create(placement.want, self._manifests.unbound(placement.want, placement.node))

    async def _create_bound(self, placement: Placement, annotations: dict[str, str]) -> Pod:
        try:
            return await self.create(placement.want, self._manifests.bound(placement, annotations))
        except ApiError as error:
            if error.transient:
                raise
        pod = await self._create_for(placement)  # A policy may forbid nodeName and still allow a Binding.
        self._distrust_admission()
        return pod

    def _distrust_admission(self) -> None:
        self._direct_allowed = False
        self._direct.record(self._workload.namespace, as_planned=False)

    async def _take_back(self, pod: Pod) -> None:
        """Delete a pod that must not run, so that it counts neither as a success nor as a failure."""
        if pod.has_finalizer:
            await pods.remove_finalizer(self._writer, pod)
        await pods.delete(self._writer, pod)

    async def _bind(self, pod: Pod, placement: Placement, annotations: dict[str, str]) -> bool:
        """Post the Binding, and return whether the pod is on its node. The reservation lasts until the cache agrees."""
        node, metadata = placement.node, {"name": pod.name, "uid": pod.uid, "annotations": annotations}
        binding = {"metadata": metadata, "target": {"kind": "Node", "name": node}}
        try:
            await self._writer.create(PODS.path(*pod.key, "binding"), binding)
        except ApiError as error:
            if not (error.outdated or error.transient):
                self._distrust_admission()  # A pod that is created with its node would get past this refusal.
            if not error.outdated:
                raise
            found = await self._cache.refresh(PODS, pod.key, pod.uid)
            return bool(found and found["metadata"]["uid"] == pod.uid and found["spec"].get("nodeName") == node)
        if self._snapshot.pods.observed(pod.key) is None:
            self._release(placement)  # It has been deleted already.
        return True

    async def _resolve_unanswered(self, placement: Placement, direct: bool) -> None:
        """Keep the room reserved until it is known whether a write that got no answer has landed."""
        key, last_sent = placement.pod.key, time.monotonic()
        while True:
            await asyncio.sleep(1)
            if not self._is_reserved(placement):
                return
            try:
                if self._is_still_valid(placement):
                    last_sent = time.monotonic()
                    await self._write(placement, direct)
                    return
                found = await self._cache.refresh(PODS, key)
                if not self._is_reserved(placement):
                    return
                if found and not found["spec"].get("nodeName") and not is_guest_owner(self._workload.uid):
                    await pods.delete(self._writer, read_pod(found))  # No late Binding can land on it then.
                if time.monotonic() > last_sent + _LONGEST_REQUEST:
                    break
            except (ApiError, Refused) as error:
                if isinstance(error, Refused) or not error.transient:
                    break
        self._release(placement)

    def _reject(self, placement: Placement, reason: str) -> bool:
        self._release(placement)
        self.rejected += 1
        metrics.PLAN_REJECTIONS.inc()
        logs.decision("placement rejected", self._workload, pod=placement.pod.name, node=placement.node, reason=reason)
        return False

    def _record_placement(self, placement: Placement) -> None:
        waited = placement.want.pod
        self.placed += 1
        metrics.PLACEMENTS.inc()
        metrics.SUBMIT_TO_BOUND.observe(time.time() - waited.created if waited else time.monotonic() - self._queued_at)
        logs.decision("placed", self._workload, pod=placement.pod.name, node=placement.node)
