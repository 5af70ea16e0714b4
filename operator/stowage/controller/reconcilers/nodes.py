"""Applies NodeLabels to Nodes (labels, the taint and a drain's start time), and writes each NodeLabel's status."""

import asyncio
import logging
import time
from collections.abc import Iterable

import orjson

from stowage.api import names
from stowage.api.names import Json
from stowage.cluster.snapshot import Snapshot
from stowage.controller.writer import Writer
from stowage.kube.client import ApiError
from stowage.kube.resources import NODE_LABELS, NODES
from stowage.model.node import Node, NodeLabel, NodeObject
from stowage.model.times import format_time
from stowage.scheduler.explanation import counted
from stowage.scheduler.status.workload import Condition, conditions

log = logging.getLogger(__name__)
_TAINT = {"key": names.UNAVAILABLE_TAINT, "effect": "NoSchedule"}
_RETRY = 2.0
_RETRY_REFUSED = 30.0
States = dict[str, Condition]  # By the condition's type.


class NodeReconciler:
    def __init__(self, writer: Writer) -> None:
        self._writer, self._snapshot = writer, writer.cache.snapshot
        self._unsynced: set[str] = set()
        self._retries: dict[str, asyncio.TimerHandle] = {}  # By node, as is the next.
        self._refusals: dict[str, str] = {}
        self._wakeup = asyncio.Event()

    def sync_soon(self, nodes: Iterable[str]) -> None:
        self._unsynced.update(nodes)
        self._wakeup.set()

    def refresh_statuses(self) -> None:
        self._wakeup.set()

    async def run(self) -> None:
        while True:
            await self._wakeup.wait()
            self._wakeup.clear()
            nodes, self._unsynced = self._unsynced, set()
            await self._writer.each(sorted(nodes), self._try_to_sync)
            await self._writer.each(list(self._snapshot.node_labels.values()), self._report)
            await asyncio.sleep(0.2)

    async def sync(self, name: str) -> None:
        """Update one Node. The binder calls this too, as the kubelet checks a pod's selector against the Node."""
        for attempts_left in reversed(range(4)):
            if name not in self._snapshot.nodes or _is_synced(self._snapshot, name):
                return
            # Taints can only be written whole, so the write starts from the newest Node and names its version.
            document = await self._writer.cache.refresh(NODES, ("", name), self._snapshot.nodes[name].uid)
            if document is None or name not in self._snapshot.nodes:
                return
            change = node_patch(document, self._snapshot.node_objects[name], self._snapshot.nodes[name], time.time())
            try:
                await self._writer.patch(NODES.path(name=name), change)
            except ApiError as error:
                if not error.outdated or not attempts_left:
                    raise

    async def _try_to_sync(self, name: str) -> None:
        if retry := self._retries.pop(name, None):
            retry.cancel()
        try:
            await self.sync(name)
            self._refusals.pop(name, None)
        except ApiError as error:
            log.warning("updating node %s: %s", name, error)
            delay = _RETRY
            if not error.transient and not error.outdated:
                self._refusals[name], delay = f"node {name} cannot be updated: {error}", _RETRY_REFUSED
            self._retries[name] = asyncio.get_running_loop().call_later(delay, self.sync_soon, [name])

    async def _report(self, node_label: NodeLabel) -> None:
        status = node_label_status(self._snapshot, node_label, self._refusals, time.time())
        if any(node_label.status.get(field) != value for field, value in status.items()):
            path = NODE_LABELS.path(name=node_label.name, subresource="status")
            try:
                await self._writer.patch(path, {"status": status})
            except ApiError as error:
                if error.code != 404:
                    log.warning("reporting on NodeLabel %s: %s", node_label.name, error)
                    asyncio.get_running_loop().call_later(_RETRY, self.refresh_statuses)


def node_label_status(snapshot: Snapshot, node_label: NodeLabel, refusals: dict[str, str], now: float) -> Json:
    covered = snapshot.nodes_covered(node_label)
    problem, remaining = node_label.problem, None
    states = {"Valid": Condition(False, "InvalidSpec", problem) if problem else Condition(True, "Valid")}
    if not problem and (refused := covered & refusals.keys()):
        states["Valid"] = Condition(False, "Refused", refusals[min(refused)])
    if node_label.availability == "drain":
        remaining = sum(_pods_to_drain(snapshot, snapshot.nodes[name]) for name in covered)
        message = f"{counted(remaining, 'pod')} to go"
        states["Drained"] = Condition(False, "Draining", message) if remaining else Condition(True, "Drained")
    states |= _kstatus(snapshot, node_label, covered, states)
    return {
        "observedGeneration": node_label.generation,
        "nodes": len(covered),
        "remaining": remaining,
        "conditions": conditions(states, node_label.status, node_label.generation, now),
    }


def _kstatus(snapshot: Snapshot, node_label: NodeLabel, covered: set[str], states: States) -> States:
    """Return `Stalled` or `Reconciling`, as Helm and Flux read them. Each is listed only while it is true."""
    if not states["Valid"].holds:
        return {"Stalled": states["Valid"]._replace(holds=True)}
    if (drained := states.get("Drained")) and not drained.holds:
        return {"Reconciling": drained._replace(holds=True)}
    # The nodes are compared only until this generation has reached them all, as there may be thousands.
    status = node_label.status
    was_reconciling = any(condition["type"] == "Reconciling" for condition in status.get("conditions") or ())
    settled = status.get("observedGeneration") == node_label.generation and not was_reconciling
    if settled or all(_is_synced(snapshot, name) for name in covered):
        return {}
    return {"Reconciling": Condition(True, "Updating", "its nodes are being updated")}


def _pods_to_drain(snapshot: Snapshot, node: Node) -> int:
    """Count the pods that must still leave the node. Terminating pods count until they are gone."""
    if node.drain is None:
        return 0
    pods = snapshot.pods.on_node(node.name)
    return sum(bool(pod.owner) and not (pod.daemon and node.drain.ignore_system) for pod in pods)


def _mirrored(actual: NodeObject, wanted: Node) -> dict[str, str | None]:
    own = actual.own_labels
    return {key: own.get(key) for key, value in wanted.labels.items() if own.get(key) != value}


def _is_synced(snapshot: Snapshot, name: str) -> bool:
    actual, wanted = snapshot.node_objects[name], snapshot.nodes[name]
    tainted = any(taint.key == names.UNAVAILABLE_TAINT for taint in actual.taints)
    return (
        actual.labels == wanted.labels
        and tainted == (wanted.availability != "active")
        and (actual.drain_started is None) == (wanted.drain is None)
        and (not actual.mirrored or actual.mirrored == _mirrored(actual, wanted))
    )


def node_patch(document: Json, actual: NodeObject, wanted: Node, now: float) -> Json:
    mirrored = _mirrored(actual, wanted)
    keys = {*actual.labels, *wanted.labels}
    taints = [taint for taint in document["spec"].get("taints") or () if taint["key"] != names.UNAVAILABLE_TAINT]
    metadata = {
        "resourceVersion": document["metadata"]["resourceVersion"],
        "labels": {key: wanted.labels.get(key) for key in keys if actual.labels.get(key) != wanted.labels.get(key)},
        "annotations": {
            names.MIRRORED_ANNOTATION: orjson.dumps(mirrored).decode() if mirrored else None,
            names.DRAIN_STARTED_ANNOTATION: format_time(actual.drain_started or now) if wanted.drain else None,
        },
    }
    return {"metadata": metadata, "spec": {"taints": taints + [_TAINT] * (wanted.availability != "active") or None}}
