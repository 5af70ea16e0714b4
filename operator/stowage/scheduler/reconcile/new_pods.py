"""Asks for new pods: for empty slots here, and on behalf of the steps that replace or move a pod."""

from math import inf

from stowage.model.pod import Pod
from stowage.model.record import Record
from stowage.model.shape import ClaimUse
from stowage.model.workloads.manifests import PodFactory
from stowage.scheduler.plan import Order, PlanWarning, Stop, WantedPod
from stowage.scheduler.reconcile.changes import Changes
from stowage.scheduler.reconcile.claims import may_share
from stowage.scheduler.reconcile.shared_claims import wait_for_sharers
from stowage.scheduler.reconcile.stops import delete_lost_pod
from stowage.scheduler.state.allocation import Allocation, State
from stowage.scheduler.state.group import GroupState
from stowage.scheduler.state.retries import Retry, retry_after
from stowage.scheduler.state.slot import Slot

_LONGEST_POLL = 30.0
_STATEFUL_SET_LABEL = "statefulset.kubernetes.io/pod-name"


def fill_empty_slots(group: GroupState, earlier: Changes) -> Changes:
    changes, limit = Changes(), group.spec.max_concurrent
    busy = sum(slot.running is not None for slot in group.slots) + len(earlier.wants) if limit else 0
    with_new_canary = {want.slot for want in earlier.wants if not want.pod}
    for slot in group.slots:
        if slot.id in earlier.handled or slot.previous or (slot.current and slot.current.state is State.LIVE):
            continue
        changes.handled.add(slot.id)
        skip, factory = int(slot.id in with_new_canary), group.factory_for(slot)
        if limit and busy + len(changes.wants) >= limit:
            if slot.current:
                changes.add_stop(slot.current, "waiting", "maxConcurrent is reached")
        elif slot.allocations or factory.group.claim_templates:
            changes += request_pod(group, slot, factory, earlier, slot.current, skip_attempts=skip)
        else:  # Nothing can hold this slot back. Large workloads start with thousands of these.
            name, record = _next_pod(group, slot, factory, skip, "")
            changes.wants.append(WantedPod(factory, record, name, order=Order.START_FIRST_IF_ROOM))
    return changes


def request_pod(
    group: GroupState,
    slot: Slot,
    factory: PodFactory,
    earlier: Changes,
    waiting: Allocation | None = None,
    *,
    canary: bool = False,
    old: Stop | None = None,
    order: Order = Order.START_FIRST_IF_ROOM,
    skip_attempts: int = 0,
) -> Changes:
    """Ask for a pod in this slot, unless the slot must wait.

    `waiting` is a pod that exists and needs only a node. `old` stops the running pod that the new one replaces.
    """
    changes = _check_lost_pods(group, slot, earlier)
    if not changes.waiting_slots:
        changes += _check_other_writers(group, slot, factory)
        changes += wait_for_sharers(group, slot, factory)
    if changes.waiting_slots:
        return changes
    made_from = factory.group.name, factory.group.digest, group.run
    if waiting and (waiting.record.group, waiting.record.template, waiting.record.run) != made_from:
        changes.add_stop(waiting, "update", "the pod template changed")
        waiting = None
    if waiting:
        name, record = waiting.pod.name, waiting.record
    else:
        name, record = _next_pod(group, slot, factory, skip_attempts, old.pod.name if old else "")
        retry = _retry(group, slot, factory, record, canary)
        if (due := inf if retry.at is None else retry.at) > group.context.now:
            changes.timers.append(due)
            changes.exhausted.update([slot.id] if retry.exhausted else [])
            return changes
        record = retry.record
    leaving = _leaving_pods(group, slot, earlier)
    changes.timers += [a.pod.overdue_at for a in leaving if a.pod.deleting and not group.is_single_writer(a.pod)]
    if any(_must_be_gone_first(group, each, factory, canary, earlier) for each in leaving):
        order = Order.STOP_FIRST
    elif not old:
        order = Order.START_FIRST_IF_ROOM
    elif group.is_single_writer(old.pod):
        order = Order.STOP_FIRST
    predecessors = (*([old.pod] if old else []), *(allocation.pod for allocation in leaving))
    pod = waiting.pod if waiting else None
    changes.wants.append(WantedPod(factory, record, name, canary, pod, predecessors, order, old))
    return changes


def _next_pod(group: GroupState, slot: Slot, factory: PodFactory, skip: int, replaces: str) -> tuple[str, Record]:
    """Return the name and the record of the slot's next pod. `skip` counts the attempts that this plan has taken."""
    index, node = (slot.id, "") if isinstance(slot.id, int) else (0, slot.id)
    attempt, spec = slot.next_attempt + skip, factory.group
    # A pod that someone took out of the workload keeps its name.
    pods, namespace = group.context.snapshot.pods, factory.workload.namespace
    while pods.get((namespace, name := factory.pod_name(slot.id, attempt, group.run_id))):
        attempt += 1
    return name, Record(spec.name, index, node, spec.digest, group.run, attempt, replaces, run_id=group.run_id)


def _retry(group: GroupState, slot: Slot, factory: PodFactory, record: Record, canary: bool) -> Retry:
    """Apply the reschedule policy to the slot's last pod of the same template and track."""
    alike = [
        each
        for each in slot.allocations
        if (each.record.template, each.record.run) == (record.template, record.run)
        and (each.pod.canary == canary or group.promoted)
    ]
    return retry_after(alike[-1], factory.group.reschedule, record) if alike else Retry(0.0, record)


def _is_stopping(allocation: Allocation, earlier: Changes) -> bool:
    return allocation.state is State.STOPPING or allocation.pod.name in earlier.deleted


def _leaving_pods(group: GroupState, slot: Slot, earlier: Changes) -> list[Allocation]:
    """Return the slot's pods that are on their way out. One that is overdue is not waited for, unless it writes."""
    return [
        each
        for each in slot.allocations
        if (_is_stopping(each, earlier) or each.state is State.FAILED)
        and each.pod.holds_room
        and each.state is not State.LOST
        and (group.is_single_writer(each.pod) or not _is_overdue(each.pod, group.context.now))
    ]


def _is_overdue(pod: Pod, now: float) -> bool:
    return pod.deleting and pod.overdue_at <= now


def _must_be_gone_first(
    group: GroupState, leaving: Allocation, factory: PodFactory, canary: bool, earlier: Changes
) -> bool:
    if group.is_single_writer(leaving.pod):
        return True
    if not _is_stopping(leaving, earlier):
        return False
    if not canary and group.why_stop_first(leaving.pod):
        return True
    is_update = bool(leaving.outdated) and factory is group.factory and not (canary or leaving.pod.canary)
    stop_first = factory.group.update.order == "stop-first"
    return stop_first and (is_update or factory.spec.per_node or factory.spec.to_completion)


def _check_lost_pods(group: GroupState, slot: Slot, earlier: Changes) -> Changes:
    """Delete the slot's lost pods, or hold the slot if a second copy could do harm."""
    changes = Changes()
    for lost in slot.in_state(State.LOST):
        replaced = group.replaces_lost(lost)
        if (replaced or lost.node is None) and lost.pod.name not in earlier.deleted:
            changes += delete_lost_pod(group, lost)
        if not replaced:
            changes.waiting_slots.add(slot.id)
            why = "it has a writable claim" if group.spec.disconnect.replace is None else "disconnect.replace is false"
            text = f"{lost.pod.name} is lost, and is not replaced until it is known to be gone: {why}"
            changes.warnings.append(PlanWarning(text))
    return changes


def _check_other_writers(group: GroupState, slot: Slot, factory: PodFactory) -> Changes:
    """Hold the slot while another workload's pod writes to its claim. Claims outlive the workloads that made them."""
    snapshot, workload, now = group.context.snapshot, group.context.workload, group.context.now
    for use in factory.slot_claims(slot.id):
        stored = snapshot.claims(workload.namespace).get(claim := use.name)
        if stored and use.is_own and stored.owner not in (None, factory.claim_owner):
            continue  # The slot is reported as blocked, since waiting will not help it.
        for pod in snapshot.pods.using_claim(workload.namespace, claim):
            is_own = (pod.owner, pod.record.group) == (workload.uid, factory.group.name)
            has_claim_template = pod.owner or _STATEFUL_SET_LABEL in pod.labels
            if is_own or not has_claim_template or ClaimUse(claim, True) not in pod.shape.claims:
                continue
            if may_share(group.context, use, pod):
                continue
            warning = PlanWarning(
                f"claim {claim} is in use by {pod.name}, of another workload; it gets no second writer"
            )
            if (other := snapshot.owner_of(pod)) and not pod.deleting:
                return Changes(waiting_slots={slot.id}, warnings=[warning], waits_on={(other.kind, other.name)})
            # No event tells this workload when that pod has gone, so it polls.
            poll = min(max((now - (pod.deletion_asked or now)) / 4, 1.0), _LONGEST_POLL)
            return Changes(waiting_slots={slot.id}, warnings=[warning], timers=[now + poll])
    return Changes()
