"""One group's pods, sorted into the slots that the group should have."""

from dataclasses import dataclass, field
from functools import cached_property

from stowage.model.pod import Pod
from stowage.model.workloads.manifests import PodFactory
from stowage.model.workloads.revision import Rollout
from stowage.model.workloads.slots import SlotId, node_token
from stowage.model.workloads.spec import Group, Spec
from stowage.model.workloads.workload import Results
from stowage.scheduler.context import Context
from stowage.scheduler.state.allocation import Allocation, State
from stowage.scheduler.state.slot import Slot


@dataclass
class Fleet:
    context: Context
    rollout: Rollout
    factory: PodFactory  # Of the current version.
    refill: PodFactory  # What an empty slot gets: the old version, until the new one is promoted.
    members: list[Allocation]
    tick: int = 0  # Which run of a schedule this is.
    seats: list[Slot] = field(default_factory=list)  # The slots to keep filled.
    parked: list[Slot] = field(default_factory=list)  # Per-node pods on a node that takes no new ones.
    unwanted: list[Slot] = field(default_factory=list)
    # Until promotion, per-node work may have nodes that only one of its two versions runs on.
    only_old: set[SlotId] = field(default_factory=set)
    only_new: set[SlotId] = field(default_factory=set)
    closed: set[SlotId] = field(default_factory=set)  # Nodes that take no new pod, and have only a canary.
    over_limit: int = 0  # Nodes that get no slot, as the workload has as many as it may.
    # Of work that runs to completion. Slots that are done have no seat.
    results: Results | None = None
    completed: int = 0
    failed: int = 0

    @property
    def group(self) -> Group:
        return self.factory.group

    @property
    def spec(self) -> Spec:
        return self.factory.spec

    @property
    def desired(self) -> int:
        return len(self.seats) + len(self.parked) + self.completed + self.failed

    @property
    def run(self) -> str:
        return run_of(self.factory, self.tick)

    @property
    def promoted(self) -> bool:
        return self.rollout.promotes(self.group.name)

    @property
    def rolling(self) -> bool:
        """Old pods may be replaced. Those that turn up after the rollout has ended are, too."""
        return self.promoted and self.rollout.state in ("running", "successful", "none")

    @property
    def canaries(self) -> int:
        return 0 if self.promoted else min(self.group.update.canary, len(self.seats) - len(self.only_old))

    @cached_property
    def known_blocked(self) -> int:
        """How many pods fitted nowhere in the last evaluation."""
        statuses = self.context.workload.status.get("groups") or ()
        return sum(status.get("blocked", 0) for status in statuses if status.get("name") == self.group.name)

    def token(self, slot: SlotId) -> SlotId:
        """How a slot is written in stored sets."""
        return slot if isinstance(slot, int) else node_token(self.context.snapshot.nodes[slot].uid)

    def is_healthy(self, member: Allocation | None, extra: float = 0.0) -> bool:
        update = self.group.update
        at = member.healthy_at(update.health_check, update.min_healthy_time) if member else None
        return at is not None and self.context.reached(at + extra)

    @property
    def slots_hold_data(self) -> bool:
        return bool(self.group.claim_templates) or self.context.workload.keeps_disks_of(self.group)

    def stops_before_moving(self, pod: Pod) -> str:
        """Name what keeps a pod from running beside its copy on another node, if anything does."""
        if self.is_single_writer(pod):
            return "a sticky disk" if pod.shape.disk else "a single-writer claim"
        if order := self.group.migrate.order:
            return "migrate.order stop-first" if order == "stop-first" else ""
        shared = self.group.writes_to_shared_path or self.refill.group.writes_to_shared_path
        return "a writable host path or NFS volume" if shared else ""

    def replaces_lost(self, member: Allocation) -> bool:
        """A lost pod may still run. It is replaced only if a second copy can do no harm, or the spec says so."""
        replace = self.group.disconnect.replace
        return not any(use.writable for use in member.pod.shape.claims) if replace is None else replace

    def silent_node_of(self, seat: Slot) -> str:
        """Name the node that does not answer, if this slot can only wait for it."""
        if running := seat.running:
            return running.pod.node if running.cut_off else ""
        cut_off = (member for member in seat.members if member.cut_off)
        return next((m.pod.node for m in cut_off if m.state is not State.LOST or not self.replaces_lost(m)), "")

    def is_single_writer(self, pod: Pod) -> bool:
        """It writes to a claim or a sticky disk that a second pod must not, or could not, write to."""
        if pod.shape.disk or not pod.shape.claims:
            return bool(pod.shape.disk)
        claims, own = self.context.snapshot.claims(pod.namespace), bool(self.group.claim_templates)
        return any(
            use.writable and (own or use.name not in claims or "ReadWriteMany" not in claims[use.name].modes)
            for use in pod.shape.claims
        )


def run_of(factory: PodFactory, tick: int) -> str:
    """Results hold for one template and one run of a schedule."""
    if not factory.spec.to_completion:
        return ""
    return f"{factory.group.digest}-{tick}" if tick else factory.group.digest
