"""The kubelets of a `World`: they start, restart and stop pods as each image's `Behavior` says."""

from dataclasses import dataclass, replace

from stowage.cluster.simulated_writes import charge_quotas
from stowage.model.workloads.manifests import pod_spec
from stowage.whatif import simulation

_COLLECTED_AFTER = 60  # Kubernetes deletes the pods of a node that no longer exists.


@dataclass(frozen=True)
class Behavior:
    starts_in: float = 1
    ready: bool = True  # False: it runs, and its readiness probe never passes.
    exits_after: float | None = None  # Counted from each start.
    exit_code: int = 0
    restarts_in: float = 10
    stops_in: float | None = 1  # None: it stays Terminating.
    exit_code_when_stopped: int = 0


@dataclass
class _Process:
    image: str
    restart_policy: str
    own: Behavior | None = None
    starts_at: float | None = None
    orphaned_at: float | None = None


class Kubelets:
    def __init__(self, world):
        self._world, self._snapshot = world, world.snapshot
        self._behaviors = {}
        self._processes = {}
        self._ready_when_last_heard = set()
        self.started = []  # Each pod, when it first ran.

    def behave(self, image, **behavior):
        self._behaviors[image] = Behavior(**behavior)

    def learn(self, want):
        if not want.pod:
            spec = pod_spec(want.factory)
            process = _Process(spec["containers"][0]["image"], spec.get("restartPolicy", "Always"))
            self._processes[want.factory.workload.namespace, want.name] = process

    def image(self, pod):
        return self._process(pod).image

    def sync(self):
        while due := [act for at, act in self._next_steps() if at <= self._world.now]:
            for act in due:
                act()

    def next_moment(self):
        return min((at for at, _ in self._next_steps()), default=None)

    def exit(self, pod, code, **then):
        pod, process, now = self._snapshot.pods.get(pod.key), self._process(pod), self._world.now
        if then:
            process.own = replace(self._behavior(pod), **then)
        if process.restart_policy == "Never" or (process.restart_policy == "OnFailure" and not code):
            self.end(pod, "Failed" if code else "Succeeded")
            return
        process.starts_at = now + self._behavior(pod).restarts_in
        self._stop_running(pod, exits=pod.exits + 1)

    def end(self, pod, phase, reason=""):
        pod = self._snapshot.pods.get(pod.key)
        charge_quotas(self._snapshot, pod, -1)
        self._stop_running(pod, phase=phase, reason=reason, finished_at=self._world.now)
        if pod.deleting and not pod.has_finalizer:
            self._snapshot.pods.remove(pod.key)

    def node_answers(self, node, answers):
        """Kubernetes marks the pods of a silent node unready. They run on."""
        for pod in list(self._snapshot.pods.on_node(node)):
            if pod.ready and not answers:
                self._ready_when_last_heard.add(pod.key)
            elif answers and pod.key in self._ready_when_last_heard:
                self._ready_when_last_heard.remove(pod.key)
            else:
                continue
            simulation.change(self._snapshot, pod, ready=answers, readiness_since=self._world.now)

    def _next_steps(self):
        steps = (self._next_step(pod) for pod in list(self._snapshot.pods) if pod.holds_room)
        return [step for step in steps if step]

    def _next_step(self, pod):
        node, process, behavior = self._snapshot.nodes.get(pod.node), self._process(pod), self._behavior(pod)
        if node is None:
            process.orphaned_at = process.orphaned_at or self._world.now
            return process.orphaned_at + _COLLECTED_AFTER, lambda: self._collect(pod)
        if not node.ready:
            return None
        if pod.deleting:
            phase = "Failed" if behavior.exit_code_when_stopped else "Succeeded"
            return behavior.stops_in is not None and (
                pod.deletion_asked + behavior.stops_in,
                lambda: self.end(pod, phase),
            )
        if not pod.ours:
            return None
        if pod.running_since is None:
            return process.starts_at or (pod.bound_at or 0) + behavior.starts_in, lambda: self._start(pod)
        if behavior.exits_after is not None:
            return pod.running_since + behavior.exits_after, lambda: self.exit(pod, behavior.exit_code)
        return None

    def _start(self, pod):
        now = self._world.now
        if pod.phase == "Pending":
            self.started.append(pod)
        readiness = {"ready": True, "readiness_since": now} if self._behavior(pod).ready else {}
        simulation.change(self._snapshot, pod, phase="Running", running_since=now, **readiness)

    def _stop_running(self, pod, **changes):
        now = self._world.now
        since = now if pod.ready else pod.readiness_since
        self._ready_when_last_heard.discard(pod.key)
        simulation.change(
            self._snapshot, pod, ready=False, readiness_since=since, running_since=None, last_exit=now, **changes
        )

    def _collect(self, pod):
        simulation.change(self._snapshot, pod, disrupted_at=self._world.now)
        simulation.delete(self._snapshot, pod, self._world.now, grace=0)
        self.end(pod, "Failed")

    def _process(self, pod):
        return self._processes.setdefault(pod.key, _Process("", "Always"))

    def _behavior(self, pod):
        process = self._process(pod)
        return process.own or self._behaviors.get(process.image) or Behavior()
