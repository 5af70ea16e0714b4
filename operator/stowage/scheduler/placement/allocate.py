"""The third step of an evaluation: gives each wanted pod a node, a hold or a preemption, or reports it as blocked."""

from collections import Counter, deque
from dataclasses import replace
from functools import cached_property
from itertools import groupby

from stowage.cluster.memory import Hold
from stowage.cluster.node_table import Mask
from stowage.model.pod import Key, Pod
from stowage.model.shape import Shape
from stowage.model.workloads.spec import Group
from stowage.scheduler.context import Context
from stowage.scheduler.disks import node_with_disk
from stowage.scheduler.explanation import Explanation, counted
from stowage.scheduler.placement.blocked import STALE, BlockedReporter, Unplaced
from stowage.scheduler.placement.claims.sharing import Sharing
from stowage.scheduler.placement.claims.storage import Storage
from stowage.scheduler.placement.claims.volumes import Volumes, has_claims, plan_claims
from stowage.scheduler.placement.draft import Draft
from stowage.scheduler.placement.exchanges import Exchanger
from stowage.scheduler.placement.filters.eligibility import passing
from stowage.scheduler.placement.placer import Placer
from stowage.scheduler.placement.preemption import Preemptor
from stowage.scheduler.placement.quota import QuotaLeft
from stowage.scheduler.placement.result import Placements
from stowage.scheduler.placement.series import is_plain, place_series
from stowage.scheduler.plan import Order, PendingPod, Placement, PlanWarning, Stop, WantedPod

# One evaluation holds up everything else in the operator. Most placements take 0.1 ms, but those that search all
# nodes, have claims or preempt take several times that, so a plan has only this many of them.
MOST_SLOW_PLACEMENTS = 5000


def allocate(context: Context, draft: Draft, wants: list[WantedPod]) -> Placements:
    """Place the pods that can be bound now, then hold room for those that fit once other pods have gone."""
    allocator = _Allocator(context, draft)
    later = allocator.place_all_now(wants)
    if allocator.improve_spreads():
        later = [want for want in later if not allocator.place_now(want)]
    # A pod may have waited for a pod that came later in the list.
    while len(later) < len(wants):
        wants, later = (
            later,
            [want for want in later if not (allocator.depends_on_other_pods(want) and allocator.place_now(want))],
        )
    # Replacements first: the room that they give up may spare the others a wait, or a victim.
    later.sort(key=lambda want: not want.predecessors)
    unplaced = [outcome for want in later if (outcome := allocator.place_later(want))]
    allocator.result.holds, allocator.result.timers = allocator.holds(), allocator.timers()
    reporter = BlockedReporter(context, allocator.quota_left, allocator.placer_for, allocator.volumes_of)
    return reporter.report(unplaced, allocator.result) if unplaced else allocator.result


class _Allocator:
    def __init__(self, context: Context, draft: Draft) -> None:
        self._context, self._draft = context, draft
        self.result = Placements()
        self.quota_left = QuotaLeft(context.snapshot.quotas(context.workload.namespace))
        self._placer: Placer | None = None
        self._placer_key: tuple[object, ...] = ()
        self._spreads_compete = False  # In any group so far.
        self._placers = 0  # How many there have been.
        self._slow = 0
        self._time_to_keep = context.time_left() / 2  # For the rest of the evaluation.
        self._searches = 0  # For exchanges. They have a limit of their own, so that they keep no pod waiting.
        self._preemptor: Preemptor | None = None  # Made when it is first needed.
        self._held: dict[str, list[Pod]] = {}  # By node.

    @cached_property
    def _storage(self) -> Storage:
        return Storage(self._draft)

    @cached_property
    def _sharing(self) -> Sharing:
        return Sharing(self._context, self._storage)

    def is_out_of_budget(self) -> bool:
        """Whether to leave the other pods to the next evaluation."""
        return self._slow >= MOST_SLOW_PLACEMENTS or self._is_short_of_time()

    def _is_short_of_time(self) -> bool:
        return bool(self.result.place) and self._context.time_left() < self._time_to_keep

    def depends_on_other_pods(self, want: WantedPod) -> bool:
        """Whether a new pod elsewhere could make a node feasible for it."""
        shape = self._shape(want)
        return bool(shape.affinity or shape.topology_spreads)

    def place_all_now(self, wants: list[WantedPod]) -> list[WantedPod]:
        """Place the pods that can be bound now, and return the others."""
        later, waiting = [], deque(wants)
        while waiting:
            if not self.place_now(want := waiting.popleft()):
                later.append(want)
            elif waiting and is_plain(want) and not self.is_out_of_budget():
                self._place_series(want, waiting)
        return later

    def _place_series(self, first: WantedPod, waiting: deque[WantedPod]) -> None:
        """Place the plain pods that follow `first` and are like it. What they share was checked for that one."""
        factory, placer = first.factory, self.placer_for(first)
        has_storage = has_claims(first, self._shape(first)) or factory.workload.keeps_disks_of(factory.group)
        if has_storage or placer.reads_labels:
            return
        for placement in place_series(placer, self.result.place[-1], waiting, self.quota_left):
            self.result.place.append(placement)
            self._slow += placer.searches_all_nodes()
            if self.is_out_of_budget():
                break

    def place_now(self, want: WantedPod) -> bool:
        if want.order is Order.STOP_FIRST or self.is_out_of_budget():
            return False
        shape = self._shape(want)
        if self._obstacle(want, shape) or not (want.pod or self.quota_left.allows(shape)):
            return False
        placer = self.placer_for(want)
        slot_node, outgoing = self._take_out(want, placer)
        volumes = self.volumes_of(want) if has_claims(want, shape) and not placer.is_full() else None
        explanation = self._choose(want, placer, volumes)
        if explanation is None:
            self._put_back(want, placer, slot_node, outgoing)
            return False
        waits_for = f"claim {volumes.unbound[0].name} to be bound" if volumes and volumes.unbound else ""
        placement = self._add_placement(want, placer, volumes, explanation, waits_for)
        if volumes and waits_for:
            self.result.place[-1] = placement._replace(bindings=volumes.bind(placement.node), waits_for_claims=True)
            self.result.waiting.append(PendingPod(placement.want, ""))
        return True

    def improve_spreads(self) -> bool:
        """Swap placements so that lower-weight spreads are met too. Return whether any has changed."""
        placements, changed = self.result.place, False
        if not self._spreads_compete:
            return False
        movable = [position for position, placement in enumerate(placements) if _may_be_exchanged(placement)]
        # A pod that was placed by affinity or topology spread depends on where the others are.
        if not movable or any(self.depends_on_other_pods(placement.want) for placement in placements):
            return False
        for _, run in groupby(movable, lambda position: self._key_of(placements[position].want)):
            if self._is_short_of_time():
                break
            positions = list(run)
            placer = self.placer_for(placements[positions[0]].want)
            if placer.reads_labels:
                positions = [p for p in positions if placer.is_reusable_for(placements[p].pod.labels)]
            alike = [placements[position] for position in positions]
            exchanger = Exchanger(placer, alike, MOST_SLOW_PLACEMENTS - self._searches)
            exchanger.improve(until=self._is_short_of_time)
            self._searches += exchanger.searches
            for position, placement in zip(positions, alike, strict=True):
                changed |= placement is not placements[position]
                placements[position] = placement
        return changed

    def place_later(self, want: WantedPod) -> Unplaced | None:
        if self.is_out_of_budget():
            return None
        shape = self._shape(want)
        if obstacle := self._obstacle(want, shape):
            return Unplaced(want, shape, obstacle=obstacle)
        stopping = () if want.order is Order.START_FIRST else want.predecessors
        freed = [pod for pod in stopping if pod.key not in self._draft.removed]
        placer = self.placer_for(want)
        slot_node, outgoing = self._take_out(want, placer)
        for pod in freed:
            placer.account(pod, -1)
        volumes = self.volumes_of(want)
        explanation = self._choose(want, placer, volumes)
        if not (want.pod or self.quota_left.allows(shape, freed)):
            outcome = Unplaced(want, shape, over_quota=True, fits=explanation is not None)
        elif explanation:
            self._stop_predecessor(want, freed)
            waits_for = f"{freed[0].name if freed else 'other pods'} to stop"
            self._add_placement(want, placer, volumes, explanation, waits_for)
            return None
        elif self._preempt(want, placer, volumes, freed):
            return None
        else:
            outcome = Unplaced(want, shape)
        for pod in freed:
            placer.account(pod, 1)
        self._put_back(want, placer, slot_node, outgoing)
        if want.pod and want.pod.guest is not None:
            outcome = outcome._replace(variant=self._placers)  # Guests that share a placer share their rules.
        return outcome._replace(claim_problem=volumes.obstacle) if volumes else outcome

    def holds(self) -> tuple[Hold, ...]:
        leaving: dict[str, set[Key]] = {}
        for pod in self._draft.removed.values():
            leaving.setdefault(pod.node, set()).add(pod.key)
        chosen: dict[str, list[tuple[Key, str]]] = {}
        for placement in self.result.place:
            for claim, volume in placement.bindings:
                key = placement.pod.namespace, claim.name
                chosen.setdefault(placement.node, []).append((key, volume.name if volume else ""))
        holds = []
        for node, pods in sorted(self._held.items()):
            requests = Counter[str]()
            for pod in pods:
                requests.update(pod.shape.requests)
            ports = tuple(port for pod in pods for port in pod.shape.ports)
            after, volumes = frozenset(leaving.get(node, ())), tuple(chosen.get(node, ()))
            holds.append(Hold(node, dict(requests), self._draft.priority, after, ports, volumes))
        return tuple(holds)

    def timers(self) -> list[float]:
        return self._preemptor.timers if self._preemptor else []

    def placer_for(self, want: WantedPod) -> Placer:
        factory, placer, key = want.factory, self._placer, self._key_of(want)
        if not placer or key != self._placer_key or (placer.reads_labels and not placer.is_reusable_for(want.labels)):
            sample = self._pod(want, self._shape(want), "")
            placer = Placer(self._draft, factory.group, sample, self._draft.counts[factory.group.name])
            self._placer, self._placer_key, self._placers = placer, key, self._placers + 1
            self._spreads_compete |= _has_competing_spreads(factory.group)
        return placer

    def volumes_of(self, want: WantedPod) -> Volumes | None:
        shape = self._shape(want)
        if not has_claims(want, shape):
            return None
        volumes = Volumes(self._storage, plan_claims(self._storage, want), want.pod.uid if want.pod else "")
        if not (volumes.obstacle or (want.pod and want.pod.guest is not None)):
            own, claims = list(volumes.filters), [use.name for use in volumes.uses if not use.ephemeral]
            volumes.filters += self._sharing.filters(
                want.factory.group, claims, lambda: self.placer_for(want).feasible() & passing(self._draft.table, own)
            )
        return volumes

    def _key_of(self, want: WantedPod) -> tuple[object, ...]:
        return want.factory.group.name, want.factory.version, want.canary, self._shape(want)

    def _shape(self, want: WantedPod) -> Shape:
        return want.pod.shape if want.pod else self._context.shape(want.factory)

    def _obstacle(self, want: WantedPod, shape: Shape) -> str:
        """Return what keeps a pod off every node, whatever the nodes are like."""
        if not want.pod and (obstacle := self._context.obstacle(want.factory)):
            return obstacle
        return f"held by the scheduling gates {', '.join(shape.gates)}" if shape.gates else ""

    def _choose(self, want: WantedPod, placer: Placer, volumes: Volumes | None) -> Explanation | None:
        if volumes and volumes.obstacle:
            return None
        table, record = self._draft.table, want.record
        within = passing(table, volumes.filters) if volumes else None
        if node := record.node or want.prefer or node_with_disk(self._context.snapshot, want):
            reachable = node in table.row_of and (within is None or within[table.row_of[node]])
            if reachable and (explanation := placer.try_node(node)):
                return explanation._replace(note="one pod per node" if record.node else want.prefer_because)
            if record.node:
                return None
        # If it has failed everywhere, it at least leaves the node where it failed last.
        for avoided in dict.fromkeys((record.avoid, record.avoid[-1:])) if record.avoid else ():
            if explanation := placer.choose(_both(~table.only(avoided), within)):
                return explanation._replace(note=f"avoiding {', '.join(avoided)}, where it failed")
        return placer.choose(within)

    def _preempt(self, want: WantedPod, placer: Placer, volumes: Volumes | None, freed: list[Pod]) -> bool:
        if volumes and volumes.obstacle:
            return False
        table = self._draft.table
        within = passing(table, volumes.filters) if volumes else None
        if want.record.node:
            within = _both(table.only([want.record.node]), within)
        self._preemptor = self._preemptor or Preemptor(self._context, self._draft)
        if not (found := self._preemptor.make_room(placer, within)):
            return False
        option, explanation = found
        workload = self._context.workload
        reason = f"preempted by {workload.namespace}/{workload.name} (priority {self._draft.priority})"
        self.result.preempt += [Stop(victim, "preempted", reason, evict=True) for victim in option.victims]
        self._stop_predecessor(want, freed)
        leaving = counted(len(option.victims + option.leaving), "pod")
        placement = self._add_placement(want, placer, volumes, explanation, f"{leaving} to leave")
        if not freed:
            self.result.waiting.append(PendingPod(placement.want, f"preempting on {placement.node}", placement.node))
        return True

    def _stop_predecessor(self, want: WantedPod, freed: list[Pod]) -> None:
        """Stop the pod that `want` replaces. This waits until now, when the replacement is known to fit."""
        if want.stop and any(pod.key == want.stop.pod.key for pod in freed):
            self.result.stop.append(want.stop)
            if want.order is Order.START_FIRST_IF_ROOM:
                group = want.factory.group.name
                text = f"group {group}: a replacement cannot run beside its old pod, so that one stops first"
                self.result.warnings.append(PlanWarning(text, transient=True))
        for pod in freed:
            self.quota_left.charge(pod.shape, -1)

    def _add_placement(
        self, want: WantedPod, placer: Placer, volumes: Volumes | None, explanation: Explanation, waits_for: str
    ) -> Placement:
        node, shape = explanation.ranking[0].node, placer.sample.shape
        if not want.pod:
            self.quota_left.charge(shape)
        elif not self._context.snapshot.nodes[node].satisfies(want.pod.record.copied_rules):
            # The kubelet would refuse it.
            self.result.stop.append(Stop(want.pod, "stale", STALE))
            want = want.recreated()
        pod = self._pod(want, replace(shape, claims=volumes.uses) if volumes else shape, node)
        placer.add(pod, want.slot)
        self._slow += bool(volumes or self.result.preempt) or placer.searches_all_nodes()
        if waits_for:
            self._held.setdefault(node, []).append(pod)
        placement = Placement(want, pod, explanation, waits_for)
        self.result.place.append(placement)
        return placement

    def _take_out(self, want: WantedPod, placer: Placer) -> tuple[str | None, list[Pod]]:
        """Take the pods that `want` replaces out of the spreads, so that they do not influence where it goes."""
        outgoing = [pod for pod in want.predecessors if pod.key not in self._draft.outgoing]
        for pod in outgoing:
            placer.set_outgoing(pod, True)
        return placer.move_slot(want.slot, None), outgoing

    def _put_back(self, want: WantedPod, placer: Placer, slot_node: str | None, outgoing: list[Pod]) -> None:
        for pod in outgoing:
            placer.set_outgoing(pod, False)
        placer.move_slot(want.slot, slot_node)

    def _pod(self, want: WantedPod, shape: Shape, node: str) -> Pod:
        now, factory = self._context.now, want.factory
        if want.pod:
            return want.pod._replace(node=node, bound_at=now, waiting_message="")
        workload = factory.workload
        return Pod(
            workload.namespace,
            want.name,
            node=node,
            labels=want.labels,
            shape=shape,
            daemon=factory.spec.per_node,
            ours=True,
            owner=workload.uid,
            controller=workload.uid,
            record=want.record,
            created=now,
            bound_at=now,
            has_finalizer=factory.spec.to_completion,
        )


def _has_competing_spreads(group: Group) -> bool:
    return len(group.spreads) > 1 and len(group.spreads[-1].path) == 1  # Nested ones never compete.


def _may_be_exchanged(placement: Placement) -> bool:
    if not _has_competing_spreads(placement.want.factory.group):
        return False
    tied = placement.explanation.note or placement.want.record.avoid or placement.waits_for
    return not (tied or has_claims(placement.want, placement.pod.shape))


def _both(mask: Mask, other: Mask | None) -> Mask:
    return mask if other is None else mask & other
