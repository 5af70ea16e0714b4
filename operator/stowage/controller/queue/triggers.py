"""Queues the workloads that a change in the cluster concerns. Only `evaluate` decides what to do about it."""

from collections.abc import Callable, Iterable
from functools import partial

from stowage.api import names
from stowage.cluster.memory import Hold
from stowage.cluster.snapshot import Snapshot
from stowage.cluster.store import Change
from stowage.controller.queue.evaluations import EvaluationQueue
from stowage.controller.queue.pacing import TimeLimit, TimeLimitExceeded, paced
from stowage.controller.reconcilers.finalizers import FinalizerReconciler
from stowage.controller.reconcilers.nodes import NodeReconciler
from stowage.controller.telemetry import metrics
from stowage.model.limits import Budget, Quota
from stowage.model.node import NodeLabel
from stowage.model.pod import Pod
from stowage.model.selectors import matches
from stowage.model.workloads.revision import Revision
from stowage.model.workloads.workload import Deployment, Workload
from stowage.scheduler import dependencies, wakeups
from stowage.scheduler.blocked_index import BlockedIndex, BlockedWorkload
from stowage.scheduler.plan import Blocked, Plan
from stowage.scheduler.state.allocation import silent_majority

_CHECK_LIMIT = TimeLimit(0.1)  # For the check whether a change could help one workload.
_LOWEST_PRIORITY = 1


class Triggers:
    def __init__(
        self, snapshot: Snapshot, queue: EvaluationQueue, nodes: NodeReconciler, finalizers: FinalizerReconciler
    ) -> None:
        self._snapshot, self._queue, self._nodes, self._finalizers = snapshot, queue, nodes, finalizers
        self._blocked = BlockedIndex()
        self._holds: dict[str, tuple[Hold, ...]] = {}  # The snapshot forgets a deleted workload's before `on_change`.
        self._node_watchers: set[str] = set()
        self._waiting_on: dict[str, set[tuple[str, str, str]]] = {}  # Kind, namespace and name of each dependency.
        self._silent: frozenset[str] = frozenset()
        # Gathered until `flush`, since changes come in bursts and checking them takes a table of all nodes.
        self._changed_nodes: set[str] = set()
        self._freed: list[tuple[str, Pod | None]] = []
        self._arrived = wakeups.ArrivedPods(snapshot)

    def blocked_pods(self) -> int:
        return sum(item.count for _, blocked in self._blocked.all() for item in blocked)

    def on_new_leader(self) -> list[str]:
        """Queue all unfinished work. Return the workloads at rest, which need an evaluation too, but no prompt one."""
        self._nodes.sync_soon(self._snapshot.nodes)
        self._update_silent_nodes()
        self._finalizers.check_all()
        at_rest = []
        for workload in sorted(self._snapshot.workloads.values(), key=lambda each: each.created):
            if _is_at_rest(self._snapshot, workload):
                at_rest.append(workload)
            else:
                self._queue.add(workload.uid, "leader")
        for pod in self._snapshot.pods:
            if pod.diverted:
                self._finalizers.check(pod)
            if pod.guest is not None and not pod.node:
                self._queue.add(pod.controller, "leader")
        return [workload.uid for workload in sorted(at_rest, key=lambda each: _is_true(each, "Ready"))]

    def on_plan(self, plan: Plan) -> None:
        """Record what the plan asks others to respect, and wake those whom an earlier plan held back."""
        snapshot, workload = self._snapshot, plan.workload
        held, was_short = self._holds.pop(workload.uid, ()), workload.uid in snapshot.memory.short_of_quota
        if plan.holds:
            self._holds[workload.uid] = plan.holds
        snapshot.memory.record_plan(workload, plan.holds, plan.short_of_quota)
        self._forget(workload.uid)
        if plan.watches_nodes:
            self._node_watchers.add(workload.uid)
        if plan.waits_on:
            self._waiting_on[workload.uid] = {(kind, workload.namespace, name) for kind, name in plan.waits_on}
        if was_short != plan.short_of_quota:
            self._wake_namespace(workload.namespace, "quota")
        if plan.blocked:
            self._blocked.add(workload.uid, plan.blocked)
        self._end_holds(held, plan.holds)

    def _end_holds(self, before: tuple[Hold, ...], after: tuple[Hold, ...] = ()) -> None:
        self._freed += [(hold.node, None) for hold in before if hold not in after]
        kept = {(hold.node, choice) for hold in after for choice in hold.volumes}
        if any((hold.node, choice) not in kept for hold in before for choice in hold.volumes):
            self._on_storage("")

    def _forget(self, uid: str) -> None:
        self._blocked.discard(uid)
        self._node_watchers.discard(uid)
        self._waiting_on.pop(uid, None)

    def on_change(self, kind: str, namespace: str, change: Change) -> None:
        old, new = change
        if kind in ("Service", "Job"):
            self.on_workload(old, new)
        elif old == new:
            return
        elif kind == "Pod":
            self._on_pod(old, new)
        elif kind == "Node":
            self._changed_nodes.add((new or old).name)
        elif kind == "NodeLabel":
            self.on_node_label(old, new)
        elif kind == "Deployment":
            self.on_deployment(old, new)
        elif kind == "ControllerRevision":
            self._queue.add((new or old).owner, "retry")  # Nearly always the echo of our own write.
        elif kind == "ResourceQuota":
            if old and (not new or _allows_more(old, new)):
                self._wake_namespace(namespace, "quota")
        elif kind == "LimitRange":
            for uid in self._workloads_in(namespace):
                self._snapshot.memory.admissions.pop(uid, None)
                self._queue.add(uid, "quota")
        elif kind == "CSIStorageCapacity":
            self._on_storage("")  # It lives in the driver's namespace, and serves all.
        elif kind == "VolumeAttachment":
            if old:
                self._on_storage("")
        elif kind == "PodDisruptionBudget":
            self._on_budget(namespace, old, new)
        elif kind == "Namespace":
            if old and new:
                self._wake(wakeups.topology_could_help, "capacity")
                self._wake_namespace(new.get("kubernetes.io/metadata.name", ""), "capacity")
        else:
            self._on_storage(namespace)
        self._queue.wakeup.set()

    def on_workload(self, old: Workload | None, new: Workload | None) -> None:
        """Evaluate a changed Service or Job, and those that depend on it or could now preempt it."""
        if new and old != new:
            self._queue.add(new.uid, "workload")
        elif new and new.status.get("observedGeneration") != new.generation:
            self._queue.add(new.uid, "retry")  # Its status was overwritten.
        if old and (not new or new.deleting):
            self._finalizers.check_all()
        if old and not new:
            self._queue.add(old.uid, "workload")
            self._end_holds(self._holds.pop(old.uid, ()))
            was_blocked = old.uid in self._blocked
            self._forget(old.uid)
            if was_blocked:
                self._wake_namespace(old.namespace, "quota")
            self._queue.wakeup.set()
        self._wake_dependents(old, new)
        if old and new and old.spec and new.spec and (priority := new.spec.priority) < old.spec.priority:
            self._wake(lambda blocked: wakeups.preemption_could_help(self._snapshot, blocked, priority), "capacity")

    def _wake_dependents(self, old: Workload | None, new: Workload | None) -> None:
        snapshot, changed = self._snapshot, new or old
        if changed is None:
            return
        for uid, awaited in self._waiting_on.items():
            if uid != changed.uid and (changed.kind, changed.namespace, changed.name) in awaited:
                waiter = snapshot.workloads.get(uid)
                if waiter and dependencies.could_change_wait(snapshot, waiter, old, new):
                    self._queue.add(uid, "dependency")
        for waiter in dependencies.on_new_cycle(snapshot, old, new) if new else ():
            self._queue.add(waiter.uid, "dependency")

    def on_node_label(self, old: NodeLabel | None, new: NodeLabel | None) -> None:
        """Mark the covered nodes as changed. `flush` then updates them, and evaluates the workloads concerned."""
        self._changed_nodes |= self._snapshot.nodes_covered(old, new)
        self._nodes.refresh_statuses()

    def on_deployment(self, old: Deployment | None, new: Deployment | None) -> None:
        """Evaluate the Deployment's workload, unless the Deployment is new and asks for nothing."""
        if (changed := new or old) and (
            old or changed.paused or changed.promote or changed.fail or changed.approved_step
        ):
            self._queue.add(changed.owner, "deployment")

    async def flush(self) -> None:
        """Act on the node and pod changes gathered since the last call."""
        snapshot = self._snapshot
        nodes, freed, self._changed_nodes, self._freed = self._changed_nodes, self._freed, set(), []
        if nodes:
            self._on_nodes(nodes)
            changed = wakeups.ChangedNodes(snapshot.nodes[name] for name in nodes if name in snapshot.nodes)
            await self._wake_paced(
                self._blocked.all(), lambda b: wakeups.topology_could_help(b) or changed.could_help(b), "node"
            )
        if any(pod for _, pod in freed):
            self._wake_holders_on({node for node, _ in freed}, "capacity")
        if freed and self._blocked:
            rooms = [wakeups.FreedRoom(snapshot, snapshot.nodes[n], pod) for n, pod in freed if n in snapshot.nodes]
            needs = [need async for need in paced(self._blocked.needs()) if any(room.may_meet(need) for room in rooms)]
            concerned = self._blocked.concerned_by(rooms, needs)
            await self._wake_paced(concerned, lambda b: any(room.could_help(b) for room in rooms), "capacity")
        if arrived := self._arrived:
            self._arrived = wakeups.ArrivedPods(snapshot)
            await self._wake_paced(self._blocked.dependent_on_other_pods(), arrived.could_help, "pod")

    def _on_budget(self, namespace: str, old: Budget | None, new: Budget | None) -> None:
        if not (old and new and old.terms == new.terms):
            for uid in self._workloads_in(namespace):
                self._queue.add(uid, "quota")
        relaxed = old and new and (new.allowed > old.allowed or new.unready_evictable > old.unready_evictable)
        if old and (not new or relaxed or new.selector != old.selector):
            self._wake_preemptors()

    def _workloads_in(self, namespace: str) -> list[str]:
        return [uid for uid, workload in self._snapshot.workloads.items() if workload.namespace == namespace]

    def _wake_preemptors(self) -> None:
        self._wake(lambda blocked: wakeups.preemption_could_help(self._snapshot, blocked, _LOWEST_PRIORITY), "capacity")

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        for pod in filter(None, (old, new)):
            if pod.owner:
                self._queue.add(pod.owner, "pod")
            elif pod.guest is not None:
                if not pod.node or pod.controller in self._blocked:
                    self._queue.add(pod.controller, "pod")
            elif pod.ours and (workload := self._adopting_workload(pod)):
                self._queue.add(workload.uid, "pod")
            for claim_owner in self._snapshot.claim_owners(pod):  # It warns of another pod that writes to its claim.
                self._queue.add(claim_owner.uid, "pod")
            for uid in self._snapshot.claim_sharers(pod):  # They may have to move with it.
                self._queue.add(uid, "pod")
        if new and (new.diverted or (new.has_finalizer and new.deleting)):
            self._finalizers.check(new)
        if old and new and old.ready and not (new.ready or new.deleting or new.finished):
            budgets = self._snapshot.budgets(new.namespace)
            if any(budget.unready_evictable and matches(budget.selector, new.labels) for budget in budgets):
                self._wake_preemptors()
        # Evaluations count another scheduler's pod on the node that it is nominated for, like a reservation (no UID).
        old, new = (pod._replace(node=pod.nominated, uid="") if pod and pod.is_nominated else pod for pod in (old, new))
        if old and old.holds_room:
            left = not new or not new.holds_room or new.node != old.node
            if left or _as_others_see(new) != _as_others_see(old):
                self._freed.append((old.node, old))
            if left and (node := self._snapshot.nodes.get(old.node)) and node.drain:
                self._nodes.refresh_statuses()
                self._wake_owners_on(old.node, only_per_node=True)
        was_there = old and new and old.holds_room and old.uid and old.labels == new.labels
        if new and new.holds_room and not was_there and self._blocked:
            self._arrived.add(new)

    def _adopting_workload(self, pod: Pod) -> Workload | None:
        kind = pod.labels.get(names.KIND_LABEL, "")
        return self._snapshot.workload(kind, pod.namespace, pod.workload_name) if kind in ("Service", "Job") else None

    def _on_nodes(self, changed: set[str]) -> None:
        snapshot = self._snapshot
        self._nodes.sync_soon(changed)
        for uid in snapshot.workloads if self._update_silent_nodes() else self._node_watchers:
            self._queue.add(uid, "node")
        for name in changed:
            self._wake_owners_on(name)
        self._wake_holders_on(changed, "node")

    def _update_silent_nodes(self) -> bool:
        """Note which nodes are held back from being lost, and return whether that has changed."""
        before, self._silent = self._silent, silent_majority(self._snapshot.table)
        metrics.LOST_NODE_HOLD.set(bool(self._silent))
        return self._silent != before

    def _wake_holders_on(self, nodes: set[str], trigger: str) -> None:
        for uid, holds in self._snapshot.memory.holds.items():
            if any(hold.node in nodes for hold in holds):
                self._queue.add(uid, trigger)

    def _on_storage(self, namespace: str) -> None:
        """Wake the workloads that wait for storage. `namespace` is empty for volumes, classes and attach limits."""
        self._wake(
            lambda b: namespace in ("", b.factory.workload.namespace) and wakeups.storage_could_help(b), "storage"
        )
        for uid in self._snapshot.memory.holds:
            workload = self._snapshot.workloads.get(uid)
            if workload is None or namespace in ("", workload.namespace):
                self._queue.add(uid, "storage")

    def _wake_owners_on(self, node: str, only_per_node: bool = False) -> None:
        for pod in self._snapshot.pods.on_node(node):
            if pod.owner and (pod.daemon or not only_per_node):
                self._queue.add(pod.owner, "node")

    def _wake_namespace(self, namespace: str, trigger: str) -> None:
        self._wake(lambda blocked: blocked.factory.workload.namespace == namespace, trigger)

    def _wake(self, could_help: Callable[[Blocked], bool], trigger: str) -> None:
        for uid, blocked in self._blocked.all():
            if any(map(could_help, blocked)):
                self._queue.add(uid, trigger)

    async def _wake_paced(
        self, among: Iterable[BlockedWorkload], could_help: Callable[[Blocked], bool], trigger: str
    ) -> None:
        """Work like `_wake`, but with breaks and a time limit, for checks whose cost grows with a burst's size."""
        async for uid, blocked in paced(among):
            try:
                helps = _CHECK_LIMIT.run(partial(any, map(could_help, blocked)))
            except TimeLimitExceeded:
                helps = True
            if helps:
                self._queue.add(uid, trigger)


def _as_others_see(pod: Pod | None) -> object:
    return pod and (pod.shape.requests, pod.labels, pod.deleting)


def _is_at_rest(snapshot: Snapshot, workload: Workload) -> bool:
    """Whether the workload still has all its pods placed. It will ask for no room, so others can go first."""
    status, pods, revisions = workload.status, snapshot.pods_of(workload), snapshot.revisions(workload)
    if not revisions or _may_want_more_pods(revisions[-1], pods):
        return False
    was_placed = status.get("observedGeneration") == workload.generation and _is_true(workload, "Placed")
    has_them = len(pods) == sum(group.get("placed", 0) for group in status.get("groups") or ())
    nodes = (snapshot.nodes.get(pod.node) if pod.holds_room and not pod.deleting else None for pod in pods)
    return was_placed and has_them and all(node and node.ready and node.available for node in nodes)


def _may_want_more_pods(current: Revision, pods: list[Pod]) -> bool:
    """Whether a new node, a run that is due or the next step of a rollout may need a pod that no status shows yet."""
    has_old_pods = any(pod.version != current.number for pod in pods)
    return current.spec.per_node or current.settings.schedule is not None or has_old_pods


def _is_true(workload: Workload, condition: str) -> bool:
    conditions = workload.status.get("conditions") or ()
    return any((each.get("type"), each.get("status")) == (condition, "True") for each in conditions)


def _allows_more(old: Quota, new: Quota) -> bool:
    return old.scopes != new.scopes or any(
        key not in new.hard or new.hard[key] - new.used.get(key, 0) > hard - old.used.get(key, 0)
        for key, hard in old.hard.items()
    )
