"""What `evaluate` decides, as data. Other code carries it out."""

from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from stowage.api.names import Json
from stowage.cluster.snapshot import Hold
from stowage.model.pod import Pod
from stowage.model.record import Record
from stowage.model.selectors import Labels
from stowage.model.shape import Shape
from stowage.model.storage import Claim, Volume
from stowage.model.workloads.manifests import PodFactory
from stowage.model.workloads.naming import ClaimOwner
from stowage.model.workloads.revision import Revision
from stowage.model.workloads.runs import ScheduleStatus
from stowage.model.workloads.slots import SlotId
from stowage.model.workloads.workload import Deployment, Results, Workload
from stowage.scheduler.explanation import Explanation, Rejection


class Order(Enum):
    """How a new pod may relate to those that it succeeds."""

    BESIDE = "beside"
    INSTEAD = "instead"  # Only once they are gone.
    EITHER = "either"  # Beside them if there is room, else instead.


class Stop(NamedTuple):
    pod: Pod
    cause: str  # One of a few words, for metrics and programs.
    reason: str
    evict: bool = False  # Disruption budgets may refuse it.
    successor: str = ""  # A pod that must take its traffic first.


class WantedPod(NamedTuple):
    """A pod that should exist and have a node."""

    factory: PodFactory
    record: Record
    name: str
    canary: bool = False
    pod: Pod | None = None  # Set when it exists already, and waits.
    predecessors: tuple[Pod, ...] = ()
    order: Order = Order.BESIDE
    stop: Stop | None = None  # Due if it can only run instead of a pod that still runs.
    prefer: str = ""  # A node to take if it is feasible.
    prefer_because: str = "its disk is on this node"

    @property
    def slot(self) -> SlotId:
        return self.record.slot

    @property
    def labels(self) -> Labels:
        return self.pod.labels if self.pod else self.factory.labels(self.record.index, self.canary)

    def anew(self) -> "WantedPod":
        """For a waiting pod that must make way for another."""
        record = self.record._replace(attempt=self.record.attempt + 1, carried=())
        name = self.factory.pod_name(record.slot, record.attempt, record.tick)
        return self._replace(pod=None, record=record, name=name)


class ClaimBinding(NamedTuple):
    claim: Claim
    volume: Volume | None  # None: provision one for the node.


class Placement(NamedTuple):
    want: WantedPod
    pod: Pod  # As it will be: the reservation.
    explanation: Explanation
    waits_for: str = ""  # If set, the room is only held, and a later evaluation binds the pod.
    bindings: tuple[ClaimBinding, ...] = ()

    @property
    def node(self) -> str:
        return self.pod.node


class Waiting(NamedTuple):
    """A pod to create or keep without a node."""

    want: WantedPod
    message: str  # Empty when it is not short of a node, so that autoscalers add none.
    nominated: str = ""


class PodPatch(NamedTuple):
    """A change to a pod that leaves it in place."""

    pod: Pod
    labels: dict[str, str] | None = None
    record: Record | None = None
    halt: bool = False  # End its containers, and keep it for its logs.


class Blocked(NamedTuple):
    group: str
    count: int  # type: ignore[assignment]
    message: str
    rejections: tuple[Rejection, ...]
    factory: PodFactory
    shape: Shape
    codes: frozenset[str]  # Of the rejections. Every change in the cluster is held against these.
    labels: Labels = {}  # Of the first of its pods.


class Event(NamedTuple):
    reason: str
    message: str
    warning: bool = False


class GroupReport(NamedTuple):
    name: str
    desired: int
    pods: int
    placed: int
    ready: int
    updated: int
    misplaced: int
    failed: int
    completed: int
    results: Results | None
    overlapping: tuple[Results, ...] = ()  # Of a schedule's earlier runs that have not ended.


class Wait(NamedTuple):
    """Why the spec that was applied has not started yet."""

    reason: str
    message: str


class RolloutCounts(NamedTuple):
    name: str
    desired: int
    canaries: int
    placed: int
    healthy: int
    unhealthy: int


@dataclass
class Plan:
    """Its writes are listed in the order in which they must be made."""

    workload: Workload
    revisions: list[Revision] = field(default_factory=list)  # New or changed.
    adopt: list[Pod] = field(default_factory=list)
    patches: list[PodPatch] = field(default_factory=list)
    adopt_claims: dict[Claim, ClaimOwner] = field(default_factory=dict)
    claims: list[Json] = field(default_factory=list)
    stop: list[Stop] = field(default_factory=list)
    preempt: list[Stop] = field(default_factory=list)
    place: list[Placement] = field(default_factory=list)
    waiting: list[Waiting] = field(default_factory=list)
    # Only once the status, with its results, is stored.
    release: list[Pod] = field(default_factory=list)  # From their finalizer.
    discard: list[Pod] = field(default_factory=list)  # Ended pods that need not be kept.
    prune: list[Revision] = field(default_factory=list)
    stale_deployments: list[Deployment] = field(default_factory=list)  # Their revision has been deleted.

    # What other workloads must respect until this one's next plan.
    holds: tuple[Hold, ...] = ()
    short_of_quota: bool = False

    problem: str = ""  # Why the spec is not valid.
    stopped: bool = False  # By the spec in force, which is not the workload's while that is invalid.
    wait: Wait | None = None
    current: Revision | None = None  # None until there has been a valid spec with nothing to wait for.
    calendar: ScheduleStatus | None = None
    rebalanced: str = ""  # The token of the last rebalance that was asked for and is done.
    blocked: list[Blocked] = field(default_factory=list)
    groups: list[GroupReport] = field(default_factory=list)
    rollout_counts: list[RolloutCounts] = field(default_factory=list)
    failed_counts: dict[int, list[RolloutCounts]] = field(default_factory=dict)  # Of a version reverted just now.
    rollout_message: str = ""
    cause: str = ""  # One pod that is down, and why.
    awaits_person: bool = False  # The canaries are healthy, and only a promotion is lacking.
    warnings: list[str] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)

    # When to evaluate again, besides on a change to the workload, its pods, their nodes or its versions.
    wake_at: float | None = None
    watches_nodes: bool = False  # On a change to any node.
    waits_on: tuple[tuple[str, str], ...] = ()  # On a change to one of these kinds and names, or to its status.

    def wake(self, time: float) -> None:
        self.wake_at = time if self.wake_at is None else min(self.wake_at, time)

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)
