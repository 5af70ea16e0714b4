"""Feeds the operator's real `Triggers` from a snapshot that tests and simulations change in place."""

import asyncio
import atexit
from types import SimpleNamespace

from stowage.cluster.store import Change
from stowage.controller.queue.evaluations import EvaluationQueue
from stowage.controller.queue.triggers import Triggers
from stowage.controller.reconcilers.finalizers import FinalizerReconciler
from stowage.controller.reconcilers.nodes import NodeReconciler
from stowage.controller.writer import Writer

_LOOP = asyncio.new_event_loop()
atexit.register(_LOOP.close)
# Simulations change these kinds directly, so their changes are found by comparison, as after a new list.
_COMPARED = (
    "Service",
    "Job",
    "Pod",
    "ControllerRevision",
    "ResourceQuota",
    "PersistentVolumeClaim",
    "PersistentVolume",
)


def offline_writer(snapshot):
    """Return a writer with no client, for code that must decide without writing."""
    return Writer(None, SimpleNamespace(snapshot=snapshot), None, concurrency=1)


def real_triggers(snapshot):
    """Return triggers and their queue. The reconcilers that they notify never run."""
    queue, writer = EvaluationQueue(lambda uid: 50), offline_writer(snapshot)
    return Triggers(snapshot, queue, NodeReconciler(writer), FinalizerReconciler(writer)), queue


class TriggerDriver:
    """It starts as a new leader does."""

    def __init__(self, snapshot):
        self._snapshot = snapshot
        self._triggers, self._queue = real_triggers(snapshot)
        self._namespaces = set()
        self._known, self._queued = self._objects(), set(self._triggers.on_new_leader())
        self._needs_flush = True  # Running the event loop for nothing would slow every test down.

    def put(self, document):
        self._notify(document["kind"], document["metadata"].get("namespace"), self._snapshot.put(document))

    def remove(self, kind, namespace, name):
        self._notify(kind, namespace, self._snapshot.remove(kind, namespace, name))

    def on_plan(self, plan):
        self._queued.discard(plan.workload.uid)
        self._triggers.on_plan(plan)
        self._needs_flush = True

    def queued(self):
        """Report all changes since the last call, and return the UIDs that wait for an evaluation."""
        before, after = self._known, self._objects()
        self._known = after
        for key in before | after:
            old, new = before.get(key), after.get(key)
            if old is not new and (old != new or getattr(old, "status", None) != getattr(new, "status", None)):
                self._on_change(key[0], key[1], Change(old, new))
        if self._needs_flush:
            self._needs_flush = False
            _LOOP.run_until_complete(self._triggers.flush())
        while len(self._queue):
            self._queued.add(uid := self._queue.take().uid)
            self._queue.done(uid)
        return set(self._queued)

    def _notify(self, kind, namespace, change):
        if kind not in _COMPARED:
            self._on_change(kind, namespace or "default", change)

    def _on_change(self, kind, namespace, change):
        self._triggers.on_change(kind, namespace, change)
        self._needs_flush = True

    def _objects(self):
        snapshot = self._snapshot
        objects = {("Pod", *pod.key): pod for pod in snapshot.pods}
        objects |= {("PersistentVolume", "", name): volume for name, volume in snapshot.volumes.items()}
        self._namespaces |= {namespace for _, namespace, _ in objects}
        for workload in snapshot.workloads.values():
            self._namespaces.add(workload.namespace)
            objects[workload.kind, workload.namespace, workload.uid] = workload
            for revision in snapshot.revisions(workload):
                objects["ControllerRevision", workload.namespace, (workload.uid, revision.number)] = revision
        for namespace in self._namespaces:
            objects |= {("ResourceQuota", namespace, quota.name): quota for quota in snapshot.quotas(namespace)}
            claims = snapshot.claims(namespace)
            objects |= {("PersistentVolumeClaim", namespace, name): claim for name, claim in claims.items()}
        return objects
