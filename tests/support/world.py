"""A cluster with a clock, and no I/O: the scheduler, an operator that carries its plans out, and kubelets.

    world = World(node("a"), node("b"))
    world.apply(service(replicas=2))     # Evaluated at once; no time passes.
    world.settle()                       # Time passes until nothing more will happen.

The operator's own `Triggers` decide which workloads and guests are evaluated, so a missed wake-up stalls here too.
Every method that changes something lets the operator react before it returns, unless `world.operator_down()` holds.
"""

import copy
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace

from stowage.api import names
from stowage.cluster.snapshot import Snapshot
from stowage.model.times import format_time
from stowage.scheduler.evaluate import evaluate
from stowage.scheduler.guests import evaluate_guests, is_guest_owner
from stowage.scheduler.status.workload import deployment_status
from stowage.whatif import simulation
from tests.support.kubelets import Kubelets
from tests.support.objects import node_label
from tests.support.triggers import TriggerDriver

START = 1_800_000_000.0  # 2027-01-15T08:00:00Z
_MOST_ROUNDS = 200


class World:
    def __init__(self, *documents, scheduler_config=None, now=START):
        self.now = now
        self.snapshot = Snapshot(scheduler_config=scheduler_config)
        self.kubelets = Kubelets(self)
        self.plans = []  # Every plan so far, as (time, plan).
        self.watchers = []  # Each is called with the world after every change.
        self.refuses_eviction = lambda pod: False  # Stands in for disruption budgets.
        self.kill_after_writes = None  # The operator is killed, and restarts, once it has made this many more.
        self.writes = 0
        self.checks_settled = True  # Each plan is compared with that of an evaluation which reads every pod.
        self._documents = {}
        self._triggers = TriggerDriver(self.snapshot)
        self._latest = {}  # The last plan, by the UID of a workload or the key of guests' owner.
        self._timers = {}
        self._refused = {}  # The pods whose eviction a budget refused.
        self._operator_runs = True
        self._created = 0
        self.apply(*documents)

    # Objects.

    def apply(self, *documents):
        for document in map(copy.deepcopy, documents):
            key = _key(document)
            if document["kind"] in ("Service", "Job"):
                self._set_metadata(document, self._documents.get(key))
            self._documents[key] = document
            self._triggers.put(document)
            if document["kind"] == "NodeLabel":
                self._note_drains()
        self.react()

    def edit(self, name="web", annotations=None, **spec):
        """Replace top-level fields of a workload's spec; None takes one out."""
        workload = self.workload(name)
        document = copy.deepcopy(self._documents[workload.kind, workload.namespace, name])
        document["spec"] = {key: value for key, value in (document["spec"] | spec).items() if value is not None}
        document["metadata"].setdefault("annotations", {}).update(annotations or {})
        self.apply(document)

    def remove(self, kind, name, namespace="default"):
        """A workload takes its pods with it, as the garbage collector would."""
        namespace = "" if kind in ("Node", "NodeLabel") else namespace
        if kind in ("Service", "Job"):
            for pod in self.snapshot.pods_of(self.snapshot.workload(kind, namespace, name)):
                simulation.release(self.snapshot, pod)
                simulation.delete(self.snapshot, pod, self.now)
        self._documents.pop((kind, namespace or "default", name), None)
        self._triggers.remove(kind, namespace, name)
        self.react()

    # Time.

    def advance(self, seconds):
        end = self.now + seconds
        while self._step(end):
            pass
        self.now = end

    def settle(self, within=7200):
        """Run until nothing more is due. It fails if something still is, that many seconds from now."""
        end = self.now + within
        while self._step(end):
            pass
        assert self._next_moment() is None, f"not at rest after {within} s"

    def run_until(self, condition, within=7200):
        """Run until the condition holds, and return the seconds that it took."""
        start = self.now
        while not condition():
            assert self._step(start + within), f"the condition did not come true within {within} s"
        return self.now - start

    # Pods.

    def behave(self, image, **behavior):
        """How pods with this image behave from now on: see `Behavior`."""
        self.kubelets.behave(image, **behavior)

    def exit(self, pod, code=1, **then):
        """Its container exits now, and its restart policy applies. `then` changes how this pod behaves afterwards."""
        self.kubelets.exit(pod, code, **then)
        self.react()

    def end(self, pod, phase="Failed", reason=""):
        """The pod ends whatever its restart policy says, as with the reason OutOfcpu or Evicted."""
        self.kubelets.end(pod, phase, reason)
        self.react()

    def set_ready(self, pod, ready):
        simulation.change(self.snapshot, pod, ready=ready, readiness_since=self.now)
        self.react()

    def delete_pod(self, pod):
        simulation.delete(self.snapshot, pod, self.now)
        self.react()

    # Nodes.

    def node_down(self, *nodes):
        for name in nodes:
            self._set_readiness(name, "Unknown")
        self.react()

    def node_up(self, *nodes):
        for name in nodes:
            self._set_readiness(name, "True")
        self.react()

    def remove_node(self, name):
        """Its pods stay for a minute, until Kubernetes collects them."""
        self.remove("Node", name)

    def drain(self, name, **drain):
        self.apply(node_label(name, availability="drain", **({"drain": drain} if drain else {})))

    def activate(self, name):
        self.apply(node_label(name, availability="active"))

    # Deployments.

    def promote(self, name="web"):
        self._set_deployment(name, promote=True)

    def approve(self, step, name="web"):
        self._set_deployment(name, approvedStep=step)

    def pause(self, name="web"):
        self._set_deployment(name, paused=True)

    def resume(self, name="web"):
        self._set_deployment(name, paused=False)

    def fail(self, name="web"):
        self._set_deployment(name, fail=True)

    # The operator.

    def wake(self, uid):
        """Queue an evaluation, as the leader does when a measurement arrives."""
        self._timers[uid] = self.now

    def restart_operator(self):
        self._restart()
        self.react()

    @contextmanager
    def operator_down(self):
        self._operator_runs = False
        yield
        self._operator_runs = True
        self.restart_operator()

    def react(self):
        """Evaluate whatever is due, highest priority first, until nothing is."""
        for _ in range(_MOST_ROUNDS):
            self.kubelets.sync()
            for watcher in self.watchers:
                watcher(self)
            if not (due := self._due()):
                return
            self._evaluate(min(due, key=self._turn))
        raise AssertionError(f"evaluations keep causing each other; the last plan: {self.plans[-1][1]}")

    # Queries.

    def workload(self, name="web"):
        return next(workload for workload in self.snapshot.workloads.values() if workload.name == name)

    def pods(self, name="web", *, image=None, group=None, ended=False):
        """Return the pods by slot. Without `ended`, leave out those that have ended or are being deleted."""
        pods = [
            pod
            for pod in self.snapshot.pods_of(self.workload(name))
            if (ended or not (pod.finished or pod.deleting))
            and image in (None, self.image(pod))
            and group in (None, pod.record.group)
        ]
        return sorted(pods, key=lambda pod: (pod.record.group, str(pod.record.node), pod.record.index, pod.created))

    def image(self, pod):
        return self.kubelets.image(pod)

    def images(self, name="web"):
        return Counter(map(self.image, self.pods(name)))

    def nodes_of(self, name="web"):
        """How many of its pods each node has; the waiting ones are under the empty name."""
        return Counter(pod.node for pod in self.pods(name))

    def status(self, name="web"):
        return self.workload(name).status

    def condition(self, kind, name="web"):
        return next((condition for condition in self.status(name)["conditions"] if condition["type"] == kind), None)

    def plan(self, name="web"):
        """Return the workload's latest plan."""
        return self._latest[self.workload(name).uid]

    def revisions(self, name="web"):
        return self.snapshot.revisions(self.workload(name))

    def deployment(self, name="web", version=None):
        """The status of the current Deployment, or of that version's."""
        revision = next(r for r in reversed(self.revisions(name)) if version in (None, r.number))
        return deployment_status(self.plan(name), revision)

    def events(self, name="web"):
        return [event for _, plan in self.plans if plan.workload.name == name for event in plan.events]

    def stops(self, name="web"):
        """Every stop and preemption of its pods that was planned, once per pod."""
        stops = (stop for _, plan in self.plans for stop in plan.stop + plan.preempt)
        return list({stop.pod.name: stop for stop in stops if stop.pod.workload_name == name}.values())

    def _step(self, end):
        moment = self._next_moment()
        if moment is None or moment > end:
            return False
        self.now = max(self.now, moment)
        self.react()
        return True

    def _next_moment(self):
        wakes = [at for uid, at in self._timers.items() if self._operator_runs and self._exists(uid)]
        return min(filter(None, [self.kubelets.next_moment(), *wakes]), default=None)

    def is_due(self, workload):
        return workload.uid in self._due()

    def _due(self):
        """Return what the triggers have queued, after adding the leader's timers and its retries of evictions."""
        if not self._operator_runs:
            return []
        queued = self._triggers.queued()
        queued.update(uid for uid, at in self._timers.items() if at is not None and at <= self.now)
        queued.update(uid for uid, pods in self._refused.items() if not all(map(self.refuses_eviction, pods)))
        return list(filter(self._exists, queued))

    def _exists(self, uid):
        return is_guest_owner(uid) or uid in self.snapshot.workloads

    def _turn(self, uid):
        """Order evaluations by priority and age. The queue's own order depends on that of sets, so it varies."""
        if (workload := self.snapshot.workloads.get(uid)) is None:
            return 0, 0, uid
        return -(workload.spec.priority if workload.spec else 50), workload.created, workload.name, uid

    def evaluate(self, uid):
        """Return the plan that a workload, or the guests of one owner, would get now. Nothing is changed."""
        if is_guest_owner(uid):
            return evaluate_guests(self.snapshot, uid, self.now)
        workload = self.snapshot.workloads[uid]
        if not (self.checks_settled and (settled := self.snapshot.settled.pop(uid, None))):
            return evaluate(self.snapshot, workload, self.now)
        of_every_pod = evaluate(self.snapshot, workload, self.now)
        self.snapshot.settled[uid] = settled
        plan = evaluate(self.snapshot, workload, self.now)
        assert vars(plan) == vars(of_every_pod), "skipping the settled slots changed the plan"
        return plan

    def _evaluate(self, uid):
        plan = self.evaluate(uid)
        assert plan.wake_at is None or plan.wake_at > self.now, "a wake-up in the past would spin the operator"
        self._triggers.on_plan(plan)
        self._latest[uid], self._timers[uid] = plan, plan.wake_at
        self.plans.append((self.now, plan))
        for _ in self._guest_writes(plan) if is_guest_owner(uid) else self._writes(plan):
            self.writes += 1
            if self.kill_after_writes is not None:
                self.kill_after_writes -= 1
                if not self.kill_after_writes:
                    self.kill_after_writes = None
                    self._restart()
                    return

    def _writes(self, plan):
        workload = plan.workload
        for want in [placement.want for placement in plan.place] + [waiting.want for waiting in plan.waiting]:
            assert want.pod or not self.snapshot.pods.get((workload.namespace, want.name)), f"{want.name} is taken"
            self.kubelets.learn(want)
        refused = [stop for stop in (*plan.stop, *plan.preempt) if stop.evict and self.refuses_eviction(stop.pod)]
        self._refused[workload.uid] = [stop.pod for stop in refused]
        allowed = {
            field: [stop for stop in getattr(plan, field) if stop not in refused] for field in ("stop", "preempt")
        }
        return simulation.writes(self.snapshot, replace(plan, **allowed), self.now)

    def _guest_writes(self, plan):
        for placement in plan.place:
            if not placement.waits_for:
                self.snapshot.pods.put(placement.pod)
                yield
        for waiting in plan.waiting:
            if waiting.message:
                simulation.change(
                    self.snapshot, waiting.want.pod, waiting_message=waiting.message, nominated=waiting.nominated
                )
                yield

    def _restart(self):
        memory = self.snapshot.memory
        for forgotten in (
            self.snapshot.settled,
            memory.holds,
            memory.short_of_quota,
            memory.measurements,
            self._latest,
            self._timers,
            self._refused,
        ):
            forgotten.clear()
        self._triggers = TriggerDriver(self.snapshot)

    def _set_metadata(self, document, before):
        """Set the UID, generation and creation time, as the API server does."""
        metadata = document["metadata"]
        metadata.setdefault("namespace", "default")
        if before is None:
            self._created += 1
            metadata.setdefault("uid", f"uid-{self._created}-{metadata['name']}")
            metadata |= {"generation": 1, "creationTimestamp": format_time(self.now)}
            return
        metadata |= {key: before["metadata"][key] for key in ("uid", "creationTimestamp")}
        metadata["generation"] = before["metadata"]["generation"] + (document["spec"] != before["spec"])
        document["status"] = self.snapshot.workloads[metadata["uid"]].status

    def _set_deployment(self, name, **asked):
        workload, version = self.workload(name), self.revisions(name)[-1].number
        document = {
            "apiVersion": names.API_VERSION,
            "kind": "Deployment",
            "metadata": {"name": workload.version_name(version), "namespace": workload.namespace},
        }
        before = self._documents.get(_key(document), {}).get("spec", {})
        self.apply(document | {"spec": {"workload": {"uid": workload.uid}, "version": version, **before, **asked}})

    def _set_readiness(self, name, status):
        document = self._documents["Node", "default", name]
        if document["status"]["conditions"][0]["status"] != status:
            document["status"]["conditions"][0] |= {"status": status, "lastTransitionTime": format_time(self.now)}
            self._triggers.put(document)
            self.kubelets.node_answers(name, status == "True")

    def _note_drains(self):
        """The operator writes on each node when its drain began."""
        for name, node in list(self.snapshot.nodes.items()):
            if bool(node.drain) != (self.snapshot.node_objects[name].drain_started is not None):
                document = self._documents["Node", "default", name]
                started = {names.DRAIN_STARTED_ANNOTATION: format_time(self.now)}
                document["metadata"]["annotations"] = started if node.drain else {}
                self._triggers.put(document)


def _key(document):
    return document["kind"], document["metadata"].get("namespace", "default"), document["metadata"]["name"]
