"""Reads pods, whoever schedules them, because all of them use room on nodes."""

import sys
from dataclasses import replace
from typing import NamedTuple

import orjson

from stowage.api import names
from stowage.api.names import Json
from stowage.api.pod_annotations import dynamic_ports
from stowage.model.failures import read_failure
from stowage.model.record import Record, decode_record
from stowage.model.selectors import Labels, Selector
from stowage.model.service_checks import ServiceChecks, read_service_checks
from stowage.model.shape import Shape
from stowage.model.shared_shapes import shared_shape
from stowage.model.times import parse_time
from stowage.model.workloads.dynamic_ports import without_ports
from stowage.model.workloads.naming import pod_suffix

Key = tuple[str, str]  # Namespace and name.
_NO_RECORD = Record()
_MAX_WAIT_FOR_EXIT = 300.0
_EXIT_SLACK = 15.0


class Pod(NamedTuple):
    namespace: str
    name: str
    uid: str = ""  # Empty while the pod is only a reservation.
    node: str = ""
    labels: Labels = {}
    shape: Shape = Shape()
    phase: str = "Pending"
    daemon: bool = False  # It runs on every node: a DaemonSet's pod, a static pod or a per-node pod.
    deletion_due: float | None = None  # When its grace period ends.
    deletion_asked: float | None = None
    diverted: bool = False  # Made for a workload, and given to another scheduler by admission.

    # The rest is read only from pods that Stowage schedules.
    ours: bool = False
    owner: str = ""  # The UID of its Service or Job.
    controller: str = ""  # The UID of whatever controls it.
    # For another controller's pod: its placement annotation, which may be empty. `controller` is then NAMESPACE/UID.
    guest: str | None = None
    record: Record = _NO_RECORD
    dynamic_ports: tuple[int, ...] = ()  # Host ports that were chosen for this pod. They are not in its shape.
    created: float = 0.0
    bound_at: float | None = None
    ready: bool = False
    readiness_since: float | None = None
    checks: ServiceChecks | None = None  # Set if each of its services has checks of its own.
    running_since: float | None = None  # When the last of its containers started, if all run.
    exits: int = 0  # The highest number of exits among its containers.
    last_exit: float | None = None  # When any of its containers last exited, whether or not it was restarted.
    finished_at: float | None = None
    disrupted_at: float | None = None  # When it was evicted, preempted or shut down with its node.
    reason: str = ""
    failure: str = ""  # Why its containers are down, as far as its status says.
    annotation_bytes: int = 0  # The size of its annotations. It is read only while the pod has no node.
    waiting_message: str = ""
    nominated: str = ""  # Also read from other schedulers' pods, while they have no node.
    has_finalizer: bool = False  # The finalizer keeps it until its result is recorded.

    @property
    def key(self) -> Key:
        return self.namespace, self.name

    @property
    def refused_by_node(self) -> bool:
        """Whether it failed because its node would not run it."""
        return self.reason.startswith(("OutOf", "Node", "UnexpectedAdmission"))

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def deleting(self) -> bool:
        return self.deletion_due is not None

    @property
    def serves(self) -> bool:
        """Whether it is ready, or else passes the checks of some of its services."""
        return self.ready or (self.checks is not None and self.checks.some_pass)

    @property
    def holds_room(self) -> bool:
        return bool(self.node) and not self.finished

    @property
    def is_nominated(self) -> bool:
        """Whether another scheduler has made room for it on the `nominated` node, and has yet to bind it."""
        return bool(self.nominated) and not (self.ours or self.node or self.deleting or self.finished)

    @property
    def overdue_at(self) -> float:
        """The time at which to stop waiting for this pod's deletion."""
        return min(self.deletion_due or 0.0, (self.deletion_asked or 0.0) + _MAX_WAIT_FOR_EXIT) + _EXIT_SLACK

    @property
    def version(self) -> int:
        return _whole_number(self.labels.get(names.VERSION_LABEL, ""))

    @property
    def canary(self) -> bool:
        return self.labels.get(names.TRACK_LABEL) == "canary"

    @property
    def workload_name(self) -> str:
        return self.labels.get(names.WORKLOAD_LABEL, "")


def read_pod(document: Json) -> Pod:
    metadata, spec, status = document["metadata"], document["spec"], document.get("status") or {}
    namespace = sys.intern(metadata.get("namespace", "default"))
    controller: Json = next((ref for ref in metadata.get("ownerReferences") or () if ref.get("controller")), {})
    due = parse_time(metadata.get("deletionTimestamp"))
    shape = shared_shape(spec, status, namespace, metadata["name"])
    labels = {sys.intern(key): sys.intern(value) for key, value in (metadata.get("labels") or {}).items()}
    own: Json = {"daemon": controller.get("kind") in ("DaemonSet", "Node")}
    if not spec.get("nodeName"):
        own["nominated"] = status.get("nominatedNodeName", "")
    if spec.get("schedulerName") == names.SCHEDULER_NAME:
        record = _record(metadata, labels)
        shape = without_copied_rules(shape, record.copied_rules)
        controller_uid = sys.intern(controller.get("uid", ""))
        own = _read_progress(status, restarts_asked(metadata)) | {
            "ours": True,
            "failure": read_failure(status, spec, halted=bool(record.failed_at)),
            "daemon": own["daemon"] or bool(record.node),
            "owner": controller_uid if controller.get("apiVersion", "").startswith(f"{names.GROUP}/") else "",
            "controller": controller_uid,
            "record": record,
            "created": parse_time(metadata.get("creationTimestamp")) or 0.0,
            "has_finalizer": names.RESULT_FINALIZER in (metadata.get("finalizers") or ()),
        }
        annotations = metadata.get("annotations") or {}
        own["checks"] = read_service_checks(annotations, spec, status)
        if own["owner"] and spec.get("hostNetwork"):
            own["dynamic_ports"] = tuple(dynamic_ports(annotations).values())
            shape = without_ports(shape, own["dynamic_ports"])
        if not spec.get("nodeName"):
            own["annotation_bytes"] = annotation_bytes(annotations)
        if not own["owner"] and names.RECORD_ANNOTATION not in annotations:
            # The namespace is included, so that a forged owner reference cannot reach into another one.
            owner_key = f"{namespace}/{controller.get('uid') or metadata.get('uid') or metadata['name']}"
            own |= {"controller": sys.intern(owner_key), "guest": annotations.get(names.PLACEMENT_ANNOTATION, "")}
    elif controller.get("apiVersion", "").startswith(f"{names.GROUP}/"):
        # A copy of one of our pods has its record too, but not the name that follows from the record.
        record, version = _record(metadata, labels), _whole_number(labels.get(names.VERSION_LABEL, ""))
        suffix = pod_suffix(controller["uid"], record.group, record.slot, version, record.attempt, record.run_id)
        own["diverted"] = metadata["name"].endswith(f"-{suffix}")
    return Pod(
        namespace=namespace,
        name=metadata["name"],
        uid=metadata.get("uid") or metadata["name"],
        node=sys.intern(spec.get("nodeName") or ""),
        labels=labels,
        shape=shape,
        phase=sys.intern(status.get("phase") or "Pending"),
        deletion_due=due,
        deletion_asked=None if due is None else due - metadata.get("deletionGracePeriodSeconds", 0),
        **own,
    )


def annotation_bytes(annotations: Labels) -> int:
    return sum(len(key) + len(value.encode()) for key, value in annotations.items())


def with_first_deletion(pod: Pod, before: Pod | None) -> Pod:
    """Keep a pod's first deletion time. The kubelet's last delete moves it past the exit, which hides the stop."""
    if before and before.uid == pod.uid and before.deleting and pod.finished:
        return pod._replace(deletion_asked=before.deletion_asked, deletion_due=before.deletion_due)
    return pod


def without_copied_rules(shape: Shape, copied_rules: Selector) -> Shape:
    """Remove the constraints that were copied into the node affinity for autoscalers. Stowage uses the originals."""
    if not copied_rules:
        return shape

    def own_part(term: Selector) -> Selector:
        rest = list(term)
        for requirement in copied_rules:
            if requirement in rest:
                del rest[len(rest) - 1 - rest[::-1].index(requirement)]
        return tuple(rest)

    return replace(shape, node_terms=tuple(filter(None, map(own_part, shape.node_terms))))


def _record(metadata: Json, labels: Labels) -> Record:
    stored = decode_record((metadata.get("annotations") or {}).get(names.RECORD_ANNOTATION, ""))
    return stored or Record(labels.get(names.GROUP_LABEL, ""), _whole_number(labels.get(names.INDEX_LABEL, "")))


def _whole_number(text: str) -> int:
    return int(text) if text.isascii() and text.isdigit() and len(text) < 10 else 0


def restarts_asked(metadata: Json) -> dict[str, int]:
    """Return how often each container was restarted on request. Those exits are no failures."""
    if not (text := (metadata.get("annotations") or {}).get(names.RESTARTS_ASKED_ANNOTATION)):
        return {}
    try:
        asked = orjson.loads(text)
        return {name: count for name, count in asked.items() if isinstance(count, int) and count > 0}
    except (ValueError, AttributeError):
        return {}


def _read_progress(status: Json, asked: dict[str, int]) -> Json:
    conditions = {condition["type"]: condition for condition in status.get("conditions") or ()}

    def since(kind: str) -> float | None:
        condition = conditions.get(kind, {})
        return parse_time(condition.get("lastTransitionTime")) if condition.get("status") == "True" else None

    containers = status.get("containerStatuses") or ()
    starts = [_time_of(container, "running", "startedAt") for container in containers]
    ends = [_time_of(container, "terminated", "finishedAt") for container in containers]
    earlier_ends = [_time_of(container, "terminated", "finishedAt", "lastState") for container in containers]
    ready, scheduled = conditions.get("Ready", {}), conditions.get("PodScheduled", {})
    every = (*containers, *(status.get("initContainerStatuses") or ()))
    return {
        "bound_at": since("PodScheduled"),
        "ready": ready.get("status") == "True",
        "readiness_since": parse_time(ready.get("lastTransitionTime")),
        "running_since": max(starts) if starts and all(starts) else None,
        "exits": max([0, *(_exits(each) - asked.get(each.get("name", ""), 0) for each in every)]),
        "last_exit": max(ends + earlier_ends, default=0.0) or None,
        "finished_at": max(ends, default=0.0) or None,
        "disrupted_at": since("DisruptionTarget"),
        "reason": status.get("reason", ""),
        "waiting_message": scheduled.get("message", "") if scheduled.get("status") == "False" else "",
        "nominated": status.get("nominatedNodeName", ""),
    }


def _time_of(container: Json, state: str, moment: str, which: str = "state") -> float:
    states = container.get(which)
    return (states and states.get(state) and parse_time(states[state].get(moment))) or 0.0


def _exits(container: Json) -> int:
    """Count a container's exits. Its restart count alone lags, as a restart may come minutes after the exit."""
    state = container.get("state") or {}
    down = (state.get("terminated") or {}).get("exitCode") or (
        (state.get("waiting") or {}).get("reason") == "CrashLoopBackOff"
    )
    return int(container.get("restartCount", 0)) + bool(down)
