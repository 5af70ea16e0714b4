"""What one evaluation costs after one pod has changed, by the size of the workload. It needs no API server.

usage: python hack/bench/changes.py
"""

import time
from statistics import median

from deciding import REQUESTS, cluster
from offline import NOW, job, settle_memory, template

from stowage.errors import StowageError
from stowage.scheduler.evaluate import evaluate
from stowage.scheduler.status.workload import workload_status
from stowage.whatif import simulation

NODES, SAMPLES = 1000, 40


class Workload:
    """A service with a spread, whose pods are all healthy. Each public method is one change, and returns its cost."""

    def __init__(self, pods, keeps_slots):
        self._snapshot, self._now, self._keeps_slots = cluster(NODES), NOW, keeps_slots
        self._pods, self._image = pods, "app:1"
        self._apply()
        while not self._snapshot.revisions(self._workload) or self._rollout().active:
            self._start_and_wait(self._evaluate()[0])
        self._evaluate()

    def turns_unready(self):
        pod = next(iter(self._snapshot.pods_of(self._workload)))
        simulation.change(self._snapshot, pod, ready=False)
        plan, seconds = self._evaluate()
        _expect(plan.groups[0].ready == self._pods - 1, "the pod was not counted as unready")
        simulation.change(self._snapshot, pod, ready=True)
        self._evaluate()
        return seconds

    def is_deleted(self):
        simulation.finish(self._snapshot, self._snapshot.pods_of(self._workload)[self._pods // 2])
        plan, seconds = self._evaluate()
        _expect(len(plan.place) == 1, "the pod was not replaced")
        self._start_and_wait(plan)
        self._evaluate()
        return seconds

    def turns_healthy_in_a_rollout(self):
        if self._image == "app:1":
            self._update_half()
        plan, seconds = self._evaluate()
        _expect(len(plan.stop) == 1 and self._rollout().active, "the next pod was not replaced")
        self._replace(plan)
        return seconds

    def _replace(self, plan):
        self._start_and_wait(plan)
        self._start_and_wait(self._evaluate()[0])

    def _update_half(self):
        """Start a rollout, and replace half of the pods by hand, which is quicker than one at a time."""
        self._image = "app:2"
        self._apply()
        old = self._snapshot.pods_of(self._workload)
        for pod in old[: self._pods // 2]:
            simulation.finish(self._snapshot, pod)
        while not (plan := self._evaluate()[0]).stop:
            self._start_and_wait(plan)
        self._replace(plan)

    def _apply(self):
        pod_template = template("big", REQUESTS)
        pod_template["spec"]["containers"][0]["image"] = self._image
        document = job("big", self._pods, pod_template, spreads=[{"attribute": "${node.datacenter}"}])
        self._uid = self._snapshot.put(document).new.uid

    @property
    def _workload(self):
        return self._snapshot.workloads[self._uid]

    def _rollout(self):
        return self._snapshot.revisions(self._workload)[-1].rollout

    def _evaluate(self):
        if not self._keeps_slots:
            self._snapshot.settled.clear()
        started = time.process_time()
        plan = evaluate(self._snapshot, self._workload, self._now)
        workload_status(plan, self._now)
        seconds = time.process_time() - started
        simulation.carry_out(self._snapshot, plan, self._now)
        return plan, seconds

    def _start_and_wait(self, plan):
        for stop in plan.stop:
            simulation.finish(self._snapshot, stop.pod)
        for placement in plan.place:
            if not placement.waits_for:
                simulation.start(self._snapshot, placement.pod, self._now)
        self._now += 15


def _expect(holds, otherwise):
    if not holds:
        raise StowageError(otherwise)


def costs(pods, keeps_slots=True, samples=SAMPLES):
    """Returns the median CPU seconds of an evaluation after each kind of change."""
    workload = Workload(pods, keeps_slots)
    settle_memory()
    changes = (name for name in vars(Workload) if not name.startswith("_"))
    return {name.replace("_", " "): median(getattr(workload, name)() for _ in range(samples)) for name in changes}


if __name__ == "__main__":
    for size in (100, 10_000):
        for change, seconds in costs(size).items():
            print(f"{size:,} pods, one {change}: {1000 * seconds:.2f} ms")
