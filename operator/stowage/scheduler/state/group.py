"""The state of one group: its pods, sorted into the slots that it should have."""

from dataclasses import dataclass, field
from functools import cached_property
from math import inf
from typing import NamedTuple

from stowage.cluster.settled import SettledSlots
from stowage.model.pod import Pod
from stowage.model.workloads.manifests import PodFactory
from stowage.model.workloads.policies import Step
from stowage.model.workloads.revision import Rollout, StepState
from stowage.model.workloads.slots import SlotId, node_token
from stowage.model.workloads.spec import Group, Spec
from stowage.model.workloads.workload import Results
from stowage.scheduler.context import Context
from stowage.scheduler.state.allocation import Allocation, State
from stowage.scheduler.state.slot import Slot


class Zone(NamedTuple):
    """How far a rollout with `update.by` has come."""

    opened: tuple[str, ...]  # The values that new pods may go to. The last is being updated.
    slots: frozenset[SlotId]  # The slots that get the new version.


@dataclass
class GroupState:
    context: Context
    rollout: Rollout
    factory: PodFactory  # Makes pods of the current version.
    empty_slot_factory: PodFactory  # Makes pods for empty slots: of the old version, until the new one is promoted.
    allocations: list[Allocation]
    run_id: int = 0  # Which run of a schedule this is.
    # The slots to keep filled. Settled ones need nothing done, so they are only counted, and are in no list here.
    settled: SettledSlots = field(default_factory=SettledSlots)
    slots: list[Slot] = field(default_factory=list)
    ineligible: list[Slot] = field(default_factory=list)  # Per-node slots with a pod, on nodes that take no new one.
    unwanted: list[Slot] = field(default_factory=list)
    # Until promotion, per-node work may have nodes that only one of its two versions runs on.
    only_old: set[SlotId] = field(default_factory=set)
    only_new: set[SlotId] = field(default_factory=set)
    only_canary: set[SlotId] = field(default_factory=set)  # Nodes that have only a canary, and take no new pod.
    zone: Zone | None = None
    over_limit: int = 0  # How many nodes get no slot because the workload has as many pods as it may.
    # The rest is for work that runs to completion. Slots that are done are counted here, and are not in `slots`.
    results: Results | None = None
    completed: int = 0
    failed: int = 0

    @property
    def name(self) -> str:
        return self.factory.group.name

    @property
    def names(self) -> set[str]:
        """The names that its new pods may have. Until a rename is promoted, empty slots keep the old one."""
        return {self.name, self.empty_slot_factory.group.name}

    @property
    def spec(self) -> Group:
        return self.factory.group

    @property
    def workload_spec(self) -> Spec:
        return self.factory.spec

    @property
    def slot_count(self) -> int:
        return len(self.slots) + len(self.settled)

    @property
    def desired(self) -> int:
        return self.slot_count + len(self.ineligible) + self.completed + self.failed

    @property
    def expects_pods(self) -> bool:
        """Whether it has slots, or may have them once the workload is no longer stopped."""
        return bool(self.slot_count) or self.context.stopped

    @cached_property
    def run(self) -> str:
        return run_of(self.factory, self.run_id)

    @property
    def promoted(self) -> bool:
        return self.rollout.promotes(self.factory.group.name)

    @property
    def rolling(self) -> bool:
        """Whether old pods may be replaced now. That includes old pods which turn up after the rollout has ended."""
        return self.promoted and self.rollout.state in ("running", "successful", "none")

    @property
    def canaries(self) -> int:
        return 0 if self.promoted else self.canaries_of_step

    @property
    def canaries_of_step(self) -> int:
        """How many canaries the rollout wants at this step, or wanted before its promotion."""
        if self.name not in self.rollout.canary_groups:
            return 0
        wanted = self.spec.update.canaries_at(self.rollout.steps.get(self.name, StepState()).number, self.slot_count)
        if self.promoted and (zones := self.rollout.zones.get(self.spec.update.by)):
            settled = sum(count for node, count in self.settled.on_node.items() if self._zone(node) == zones[0])
            return min(wanted, settled + sum(self.zone_of(slot) == zones[0] for slot in self.slots))
        return min(wanted, len(self.zone.slots - self.only_old) if self.zone else self.slot_count - len(self.only_old))

    @property
    def step(self) -> Step | None:
        """The step that the group is at. After promotion, there is none."""
        state = None if self.promoted else self.rollout.steps.get(self.name)
        return self.spec.update.steps[state.number - 1] if state else None

    def is_reached(self, slot: Slot) -> bool:
        """Whether `update.by` lets this slot have the new version yet."""
        return self.zone is None or slot.id in self.zone.slots

    def factory_for(self, slot: Slot) -> PodFactory:
        """Return the version that fills this slot, or moves its pod."""
        return self.factory if self.zone and self.promoted and slot.id in self.zone.slots else self.empty_slot_factory

    def zone_of(self, slot: Slot) -> str | None:
        """Return the value of `update.by` where the slot is: empty if its node has none, None if it has no node."""
        return self._zone(slot.id if isinstance(slot.id, str) else slot.running.pod.node if slot.running else "")

    def _zone(self, name: str) -> str | None:
        node = self.context.snapshot.nodes.get(name)
        return node.attribute(self.spec.update.by) or "" if node else None

    def awaits_update(self, slot: Slot) -> bool:
        """Whether the slot has an old pod, or is a node that an old pod waits for."""
        return slot.has_old_pod or bool(isinstance(slot.id, str) and slot.current and slot.current.outdated)

    @cached_property
    def previously_blocked(self) -> int:
        """How many pods fitted nowhere in the last evaluation."""
        statuses = self.context.workload.status.get("groups") or ()
        return sum(status.get("blocked", 0) for status in statuses if status.get("name") == self.name)

    @property
    def slots_hold_data(self) -> bool:
        return bool(self.spec.claim_templates) or self.context.workload.keeps_disks_of(self.spec)

    def stored_id(self, slot_id: SlotId) -> SlotId:
        """Return the form in which a slot is stored in revisions and statuses."""
        return slot_id if isinstance(slot_id, int) else node_token(self.context.snapshot.nodes[slot_id].uid)

    def healthy_at(self, allocation: Allocation | None) -> float:
        """Return when the pod counts as healthy for the rollout. It is infinite if the pod is not ready."""
        update = self.factory.group.update
        return allocation.healthy_at(update.health_check, update.min_healthy_time) if allocation else inf

    def is_healthy(self, allocation: Allocation | None) -> bool:
        return self.healthy_at(allocation) <= self.context.now

    def why_stop_first(self, pod: Pod) -> str:
        """Name what keeps a pod from running beside its copy on another node, if anything does."""
        if self.is_single_writer(pod):
            return "a sticky disk" if pod.shape.disk else "a single-writer claim"
        if order := self.spec.migrate.order:
            return "migrate.order stop-first" if order == "stop-first" else ""
        shared = self.spec.writes_to_shared_path or self.empty_slot_factory.group.writes_to_shared_path
        return "a writable host path or network volume" if shared else ""

    def replaces_lost(self, allocation: Allocation) -> bool:
        """Whether to replace a lost pod, which may still run. By default it is replaced unless it writes to a claim."""
        replace = self.spec.disconnect.replace
        return not any(use.writable for use in allocation.pod.shape.claims) if replace is None else replace

    def silent_node_of(self, slot: Slot) -> str:
        """Name the node that does not answer, if this slot can only wait for it."""
        if running := slot.running:
            return running.pod.node if running.unreachable else ""
        unreachable = (allocation for allocation in slot.allocations if allocation.unreachable)
        return next((a.pod.node for a in unreachable if a.state is not State.LOST or not self.replaces_lost(a)), "")

    def is_single_writer(self, pod: Pod) -> bool:
        """Whether the pod writes to a claim or a sticky disk that a second pod must not write to."""
        if pod.shape.disk or not pod.shape.claims:
            return bool(pod.shape.disk)
        claims, own = self.context.snapshot.claims(pod.namespace), bool(self.spec.claim_templates)
        return any(
            use.writable and (own or use.name not in claims or "ReadWriteMany" not in claims[use.name].modes)
            for use in pod.shape.claims
        )


def run_of(factory: PodFactory, run_id: int) -> str:
    """Return the key under which results are stored. They hold for one template and one run of a schedule."""
    if not factory.spec.to_completion:
        return ""
    return f"{factory.group.digest}-{run_id}" if run_id else factory.group.digest
