"""Keeping one group's slots filled: the pod that an empty slot gets, and the pod that succeeds another."""

from stowage.api.units import format_duration
from stowage.model.pod import Pod
from stowage.model.record import Record
from stowage.model.shape import ClaimUse
from stowage.model.workloads.manifests import PodFactory
from stowage.model.workloads.slots import SlotId
from stowage.scheduler.plan import Event, Order, Stop, WantedPod
from stowage.scheduler.state.allocation import Allocation, State
from stowage.scheduler.state.group import Fleet
from stowage.scheduler.state.retries import retry_after
from stowage.scheduler.state.slot import Slot

_LONGEST_LOOK_AWAY = 30.0
_STATEFUL_SET_LABEL = "statefulset.kubernetes.io/pod-name"


class Filler:
    """Collects what the steps of one evaluation decide for one fleet."""

    def __init__(self, fleet: Fleet) -> None:
        self.fleet = fleet
        self._context, self._plan = fleet.context, fleet.context.plan
        self.wants: list[WantedPod] = []
        self.stopped: set[str] = set()
        self.busy: set[SlotId] = set()  # Slots that an earlier step has dealt with.
        self.spent: set[SlotId] = set()  # Their reschedule attempts are used up.
        self.held: set[SlotId] = set()  # By a lost pod that may still run, or by another writer to its claim.
        self._new_pods: dict[SlotId, int] = {}

    def stop(self, member: Allocation, cause: str, reason: str, *, evict: bool = False, successor: str = "") -> None:
        if not member.pod.deleting and member.pod.name not in self.stopped:
            self._plan.stop.append(Stop(member.pod, cause, reason, evict, successor))
            if not evict:
                self.stopped.add(member.pod.name)

    def fill_empty_seats(self) -> None:
        fleet = self.fleet
        limit = fleet.group.max_concurrent
        running = sum(seat.running is not None for seat in fleet.seats) if limit else 0
        for seat in fleet.seats:
            if seat.slot in self.busy or seat.outgoing or (seat.holder and seat.holder.state is State.LIVE):
                continue
            self.busy.add(seat.slot)
            if not limit or running + len(self.wants) < limit:
                self.fill(seat, fleet.refill, seat.holder)
            elif seat.holder:
                self.stop(seat.holder, "waiting", "maxConcurrent is reached")

    def fill(
        self,
        seat: Slot,
        factory: PodFactory,
        waiting: Allocation | None = None,
        *,
        canary: bool = False,
        old: Stop | None = None,
        order: Order = Order.EITHER,
    ) -> bool:
        """Ask for a pod in this seat, unless it is too early. `old` is the running pod that it is to succeed."""
        if (seat.members and self._held_by_lost_pod(seat)) or self._held_by_other_writer(seat, factory):
            return False
        if waiting and (waiting.record.template, waiting.record.run) != (factory.group.digest, self.fleet.run):
            self.stop(waiting, "update", "the pod template changed")
            waiting = None
        record: Record | None
        if waiting:
            name, record = waiting.pod.name, waiting.record
        else:
            name, fresh = self._next_pod(seat, factory, old)
            record = self._after_failures(seat, factory, fresh, canary) if seat.members else fresh
        if record is None:
            return False
        leaving, exclusive = self._leaving(seat, factory, canary)
        if exclusive or (old and self.fleet.is_single_writer(old.pod)):
            order = Order.INSTEAD
        elif not old:
            order = Order.EITHER
        predecessors = (old.pod, *leaving) if old else tuple(leaving)
        self.wants.append(
            WantedPod(factory, record, name, canary, waiting.pod if waiting else None, predecessors, order, old)
        )
        self._new_pods[seat.slot] = self._new_pods.get(seat.slot, 0) + (not waiting)
        return True

    def give_up(self, member: Allocation) -> None:
        """Deleting a lost pod is what ends it if its node comes back."""
        if member.pod.deleting or member.pod.name in self.stopped:
            return
        waited = format_duration(self.fleet.group.disconnect.lost_after)
        reason = f"node {member.pod.node} " + (f"has been down for {waited}" if member.node else "no longer exists")
        self.stop(member, "lost", reason)
        self._plan.events.append(Event("Lost", f"{member.pod.name} is lost: {reason}", warning=True))

    def _next_pod(self, seat: Slot, factory: PodFactory, old: Stop | None) -> tuple[str, Record]:
        fleet, group = self.fleet, factory.group
        index, node = (seat.slot, "") if isinstance(seat.slot, int) else (0, seat.slot)
        attempt = seat.next_attempt + self._new_pods.get(seat.slot, 0)
        # A pod that someone took out of the workload keeps its name.
        pods, namespace = self._context.snapshot.pods, factory.workload.namespace
        while pods.get((namespace, name := factory.pod_name(seat.slot, attempt, fleet.tick))):
            attempt += 1
        replaces = old.pod.name if old else ""
        return name, Record(group.name, index, node, group.digest, fleet.run, attempt, replaces, tick=fleet.tick)

    def _after_failures(self, seat: Slot, factory: PodFactory, record: Record, canary: bool) -> Record | None:
        """With what the slot's earlier pods hand on. None while their delay lasts, or when the attempts are spent."""
        alike = [
            member
            for member in seat.members
            if (member.record.template, member.record.run) == (record.template, record.run)
            and (member.pod.canary == canary or self.fleet.promoted)
        ]
        if not alike:
            return record
        retry = retry_after(alike[-1], factory.group.reschedule, record)
        if retry.at is not None and self._context.reached(retry.at):
            return retry.record
        if retry.spent:
            self.spent.add(seat.slot)
        return None

    def _leaving(self, seat: Slot, factory: PodFactory, canary: bool) -> tuple[list[Pod], bool]:
        """The pods on their way out of this seat, and whether the next must wait until they have gone."""
        leaving, exclusive = [], False
        for member in seat.members:
            pod = member.pod
            stopping = member.state is State.STOPPING or pod.name in self.stopped
            if not (stopping or member.state is State.FAILED) or not pod.holds_room or member.state is State.LOST:
                continue
            if self.fleet.is_single_writer(pod):
                exclusive = True
            elif pod.deleting and self._context.reached(pod.overdue_at):
                continue
            elif stopping and not canary and self.fleet.stops_before_moving(pod):
                exclusive = True
            elif stopping and factory.group.update.order == "stop-first":
                replaced = bool(member.outdated) and factory is self.fleet.factory and not (canary or pod.canary)
                exclusive |= replaced or factory.spec.per_node or factory.spec.to_completion
            leaving.append(pod)
        return leaving, exclusive

    def _held_by_lost_pod(self, seat: Slot) -> bool:
        disconnect = self.fleet.group.disconnect
        for member in seat.in_state(State.LOST):
            if self.fleet.replaces_lost(member):
                self.give_up(member)
                continue
            self.held.add(seat.slot)
            if member.node is None:
                self.give_up(member)
            why = "it has a writable claim" if disconnect.replace is None else "disconnect.replace is false"
            self._plan.warn(f"{member.pod.name} is lost, and is not replaced until it is known to be gone: {why}")
        return seat.slot in self.held

    def _held_by_other_writer(self, seat: Slot, factory: PodFactory) -> bool:
        """A slot's claims outlive their workload, so a pod of a deleted one, or of a namesake, may still have them."""
        snapshot, workload, now = self._context.snapshot, self._context.workload, self._context.now
        for claim in factory.claim_names(seat.slot):
            stored = snapshot.claims(workload.namespace).get(claim)
            if stored and stored.owner not in (None, factory.claim_owner):
                continue  # The slot is reported as blocked, since waiting will not help it.
            for pod in snapshot.pods.using_claim(workload.namespace, claim):
                is_own = (pod.owner, pod.record.group) == (workload.uid, factory.group.name)
                derives_name = pod.owner or _STATEFUL_SET_LABEL in pod.labels
                if is_own or not derives_name or ClaimUse(claim, True) not in pod.shape.claims:
                    continue
                self.held.add(seat.slot)
                self._plan.warn(f"claim {claim} is in use by {pod.name}, of another workload; it gets no second writer")
                if (other := snapshot.owner_of(pod)) and not pod.deleting:
                    self._plan.waits_on = tuple({*self._plan.waits_on, (other.kind, other.name)})
                else:  # No event tells this workload when a stranger's pod has gone.
                    waited = now - (pod.deletion_asked or now)
                    self._plan.wake(now + min(max(waited / 4, 1.0), _LONGEST_LOOK_AWAY))
                return True
        return False
