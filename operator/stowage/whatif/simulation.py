"""Carries plans out on a private snapshot, as the operator and the kubelets would, in order to look ahead."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from stowage.api.names import Json
from stowage.cluster.simulated_writes import charge_quotas, set_claim, set_status
from stowage.cluster.snapshot import Snapshot
from stowage.model.pod import Key, Pod, read_pod
from stowage.model.shape import Shape
from stowage.model.storage import class_of, read_claim
from stowage.model.workloads.manifests import pod_manifest
from stowage.model.workloads.revision import revision_manifest
from stowage.model.workloads.routes import ROUTER_DELAY, RouteState
from stowage.scheduler.plan import ClaimChange, PendingPod, Placement, Plan, PodPatch
from stowage.scheduler.status.workload import workload_status


def carry_out(snapshot: Snapshot, plan: Plan, now: float) -> None:
    """Make a plan's writes. Stopped pods stay terminating until `finish`, and new ones pending until `start`."""
    for _ in writes(snapshot, plan, now):
        pass


def writes(snapshot: Snapshot, plan: Plan, now: float) -> Iterator[None]:
    """Make one write at each step, so that a plan can be cut off wherever the operator could be."""
    workload, pods = plan.workload, snapshot.pods
    snapshot.memory.record_plan(workload, plan.holds, plan.short_of_quota)
    for revision in plan.revisions:
        snapshot.put(revision_manifest(workload, revision))
        yield
    for pod in plan.adopt:
        change(snapshot, pod, owner=workload.uid, controller=workload.uid)
        yield
    for mark in plan.patches:
        _mark(snapshot, mark, now)
        yield
    if plan.routes:
        _follow_routes(snapshot, plan, now)
    for claim, owner in plan.adopt_claims.items():
        set_claim(snapshot, workload.namespace, claim._replace(owner=owner))
        yield
    for claim_change in plan.mark_claims:
        _change_claim(snapshot, workload.namespace, claim_change)
        yield
    for manifest in plan.claims:
        snapshot.put(manifest)
        yield
    for stop in plan.stop + plan.preempt:
        if stop.pod.has_finalizer and not stop.evict:
            change(snapshot, stop.pod, has_finalizer=False)
            yield
        delete(snapshot, stop.pod, now)
        yield
    for placement in plan.place:
        if not placement.waits_for:
            charge_quotas(snapshot, placement.pod, 0 if placement.want.pod else 1)
            pods.put(placement.pod._replace(uid=placement.pod.uid or placement.pod.name))
        _provide_volumes(snapshot, placement)
        yield
    held = {placement.pod.key: placement.pod.shape for placement in plan.place if placement.waits_for}
    for waiting in plan.waiting:
        _keep_waiting(snapshot, plan, waiting, now, held)
        yield
    for claim_change in plan.grow_claims:
        _change_claim(snapshot, workload.namespace, claim_change)
        yield
    set_status(snapshot, workload, {**workload.status, **workload_status(plan, now)})
    yield
    for pod in plan.release:
        release(snapshot, pod)
        yield
    for pod in plan.discard:
        pods.remove(pod.key)
        yield
    for revision in plan.prune:
        snapshot.remove("ControllerRevision", workload.namespace, workload.version_name(revision.number))
        yield


def delete(snapshot: Snapshot, pod: Pod, now: float, grace: float = 30.0) -> None:
    """Begin a deletion. A pod that does not run is gone at once, unless its finalizer keeps it."""
    current = snapshot.pods.get(pod.key)
    if current is None or current.deleting:
        return
    change(snapshot, pod, deletion_asked=now, deletion_due=now + grace * current.holds_room)
    if not current.holds_room and not current.has_finalizer:
        finish(snapshot, current)


def release(snapshot: Snapshot, pod: Pod) -> None:
    change(snapshot, pod, has_finalizer=False)
    if (current := snapshot.pods.get(pod.key)) and current.deleting and not current.holds_room:
        finish(snapshot, current)


def start(snapshot: Snapshot, pod: Pod, now: float) -> None:
    if current := snapshot.pods.get(pod.key):
        snapshot.pods.put(started(current, now))


def started(pod: Pod, now: float) -> Pod:
    return pod._replace(phase="Running", ready=True, readiness_since=now, running_since=now)


def finish(snapshot: Snapshot, pod: Pod) -> None:
    """Complete a deletion."""
    snapshot.pods.remove(pod.key)
    if not pod.finished:
        charge_quotas(snapshot, pod, -1)


def change(snapshot: Snapshot, pod: Pod, **changes: Any) -> None:
    if current := snapshot.pods.get(pod.key):
        snapshot.pods.put(current._replace(**changes))


def _mark(snapshot: Snapshot, mark: PodPatch, now: float) -> None:
    if (pod := snapshot.pods.get(mark.pod.key)) is None:
        return
    labels = {key: value for key, value in {**pod.labels, **(mark.labels or {})}.items() if value is not None}
    change(snapshot, pod, labels=labels, record=mark.record or pod.record)
    if mark.halt and not pod.finished:
        charge_quotas(snapshot, pod, -1)
        ended: Json = {"phase": "Failed", "reason": "DeadlineExceeded", "finished_at": now}
        change(snapshot, pod, ready=False, running_since=None, **ended)


def _follow_routes(snapshot: Snapshot, plan: Plan, now: float) -> None:
    """Assume that a gateway takes each weight."""
    states = snapshot.memory.routes.setdefault(plan.workload.uid, {})
    for route in plan.routes or ():
        if route.group not in states or states[route.group][:2] != (route.version, route.weight):
            states[route.group] = RouteState(route.version, route.weight, now + ROUTER_DELAY)


def _keep_waiting(snapshot: Snapshot, plan: Plan, waiting: PendingPod, now: float, held: dict[Key, Shape]) -> None:
    want = waiting.want
    pod = want.pod or read_pod(pod_manifest(want.factory, want.name, want.record, want.canary))
    if not want.pod:
        shape = held.get(pod.key) or _blocked_shape(plan, pod)
        pod = pod._replace(created=now, shape=replace(shape, claims=pod.shape.claims))
        charge_quotas(snapshot, pod, 1)
        snapshot.pods.put(pod)
    change(snapshot, pod, waiting_message=waiting.message, nominated=waiting.nominated)


def _blocked_shape(plan: Plan, pod: Pod) -> Shape:
    shapes = [blocked.shape for blocked in plan.blocked if blocked.group == pod.record.group]
    return shapes[-1] if shapes else pod.shape


def _change_claim(snapshot: Snapshot, namespace: str, change: ClaimChange) -> None:
    claim = snapshot.claims(namespace)[change.claim.name]
    metadata = {"name": claim.name, "annotations": change.annotations}
    new = read_claim({"metadata": metadata, "spec": {"resources": {"requests": {"storage": change.size or 0}}}})
    fields = {key: getattr(new, key) or getattr(claim, key) for key in ("size", "given_name", "used_as")}
    set_claim(snapshot, namespace, claim._replace(**fields))


def _provide_volumes(snapshot: Snapshot, placement: Placement) -> None:
    """Bind each claim that the pod waits for to its chosen volume, or to a new one that only its node can reach."""
    if not placement.waits_for_claims:
        return
    pod, namespace = placement.pod, placement.pod.namespace
    chosen = {claim.name: volume and volume.name for claim, volume in placement.bindings}
    for use in placement.pod.shape.claims:
        claim = snapshot.claims(namespace).get(use.name)
        if claim and claim.bound:
            continue
        volume = chosen.get(use.name) or (claim and claim.volume) or f"new-{namespace}-{use.name}"
        if volume not in snapshot.volumes:
            here = [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [placement.node]}]}]
            spec: Json = {"nodeAffinity": {"required": {"nodeSelectorTerms": here}}} if use.name in chosen else {}
            storage_class = class_of(claim, snapshot.storage_classes)[1] if claim else None
            spec["csi"] = {"driver": storage_class.driver if storage_class else ""}  # It counts towards attach limits.
            snapshot.put({"kind": "PersistentVolume", "metadata": {"name": volume}, "spec": spec})
        if claim is None:  # An ephemeral volume's.
            claim = read_claim({"metadata": {"name": use.name}, "spec": {}})._replace(controller=pod.uid or pod.name)
        set_claim(snapshot, namespace, claim._replace(volume=volume, bound=True))
