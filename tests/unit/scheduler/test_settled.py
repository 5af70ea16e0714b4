"""An evaluation reads only the slots that changed, and gives the plan of one that reads them all.

`World` compares the two plans at every evaluation.
"""

import random
from collections import Counter
from dataclasses import replace

import pytest

from stowage.api import names
from stowage.model.workloads.revision import revision_manifest
from stowage.scheduler.state import workload as state
from stowage.whatif import simulation
from tests.support.objects import group, job, node, node_label, template
from tests.support.world import World

NODES = [f"n{number}" for number in range(6)]
BEHAVIORS = {
    "good": {},
    "slow": {"starts_in": 25, "stops_in": 20},
    "stuck": {"starts_in": 1e6},
    "unready": {"ready": False},
    "crashing": {"exits_after": 15, "exit_code": 1},
}


class Story:
    """A random job, and random things that happen to it. Each public method is one of them."""

    def __init__(self, seed):
        self._random = random.Random(seed)
        self._pick = pick = self._random.choice
        self._per_node, self._releases = pick([False, False, True]), 0
        self._images, self._counts = {"a": "app:0", "b": "other:0"}, {"a": pick([1, 7, 12]), "b": 3}
        self._fields = {
            "update": {
                "maxParallel": pick([0, 1, 1, 3]),
                "order": pick(["stop-first", "start-first"]),
                "delay": pick(["0s", "0s", "20s"]),
                "healthCheck": pick(["checks", "checks", "task_states"]),
                "minHealthyTime": pick(["0s", "10s"]),
                "healthyDeadline": "1m",
                "maxFailureRatio": pick([0, 0, 0.5]),
                "autoRevert": pick([True, False]),
                **pick([{}, {}, {"canary": 2, "autoPromote": True}, {"canary": 1, "by": "${meta.zone}"}]),
            },
            "restart": pick([{}, {"mode": "delay"}]),
        }
        if not self._per_node:
            self._fields["migrate"] = {"maxParallel": pick([1, 3]), "minHealthyTime": pick(["0s", "30s"])}
        self._spec = {"type": "system"} if self._per_node else {"spreads": [{"attribute": "${meta.zone}"}]}
        self._spec["constraints"] = [{"attribute": "${meta.disk}", "operator": "!=", "value": "bad"}]
        self.world = World(*(node(name, cpu="700m", labels={"zone": "xy"[n % 2]}) for n, name in enumerate(NODES)))
        self._apply()
        self._older = []  # Revisions as they were stored earlier.

    def tell(self, length):
        happenings = [name for name in vars(Story) if not name.startswith("_") and name != "tell"] + ["wait"] * 6
        for _ in range(length):
            self._older.append(self.world.revisions()[-1])
            getattr(self, self._pick(happenings))()
            self.world.evaluate(self.world.workload().uid)  # As if for a trigger that changes nothing.

    def wait(self):
        self.world.advance(self._pick([1, 5, 13, 40, 200]))

    def wait_unseen(self):
        self.world.now += self._pick([-3, 20, 100])

    def release(self):
        self._releases += 1
        kind = self._pick(["good", *BEHAVIORS])
        self.world.behave(image := f"app:{kind}-{self._releases}", **BEHAVIORS[kind])
        self._images[min(self._images)] = image
        self._apply()

    def edit(self):
        rule = {"attribute": "${meta.disk}", "operator": "!=", "value": self._pick(["bad", "slow"])}
        self._spec |= self._pick([{"priority": self._pick([50, 51])}, {"constraints": [rule]}])
        if self._random.random() < 0.2:  # The second group gets another name.
            old = max(self._images)
            self._images[f"{old}b"], self._counts[f"{old}b"] = self._images.pop(old), self._counts.pop(old)
        self._apply()

    def scale(self):
        self._counts["a"] = max(0, self._counts["a"] + self._pick([-4, -1, 1, 1, 5]))
        self._apply()

    def steer(self):
        getattr(self.world, self._pick(["promote", "promote", "pause", "resume", "resume", "fail"]))()

    def lose_pod(self):
        if (pod := self._pod()) and pod.running_since and self.world.snapshot.nodes[pod.node].ready:
            getattr(self.world, self._pick(["end", "exit", "delete_pod"]))(pod)

    def change_readiness(self):
        if (pod := self._pod()) and pod.running_since:
            self.world.set_ready(pod, not pod.ready)

    def tamper_with_pod(self):
        if pod := self._pod():
            labels = {key: value for key, value in pod.labels.items() if key != names.GROUP_LABEL}
            change = self._pick([{"labels": labels}, {"owner": "", "controller": ""}, {"failure": "no such image"}])
            simulation.change(self.world.snapshot, pod, **change)
            self.world.react()

    def write_late(self):
        """A second pod for a slot arrives, as from a leader that has been replaced."""
        if (pod := self._pod()) and pod.node:
            name = f"{pod.name}-{len(self._older)}"
            self.world.snapshot.pods.put(pod._replace(name=name, uid=name, created=self.world.now))
            self.world.react()

    def store_earlier_progress(self):
        current, earlier = self.world.revisions()[-1], self._pick(self._older)
        if earlier.number == current.number and current.rollout.active:
            rollout = replace(current.rollout, healthy_slots=self._pick([earlier.rollout.healthy_slots, {"a": "0-3"}]))
            self.world.snapshot.put(revision_manifest(self.world.workload(), replace(current, rollout=rollout)))

    def report_start_failure(self):
        if pod := self._pod():
            self.world.snapshot.memory.start_failures[pod.uid] = "a Secret is missing"
            self.world.snapshot.reopen_slot(pod)

    def change_node(self):
        getattr(self.world, self._pick(["node_down", "node_up", "node_up", "drain", "activate"]))(self._pick(NODES))

    def label_node(self):
        self.world.apply(node_label(self._pick(NODES), labels={"disk": self._pick(["bad", "slow", "good"])}))

    def taint_node(self):
        taints = self._pick([[], [], [{"key": "repair", "effect": "NoSchedule"}]])
        self.world.apply(node(self._pick(NODES), cpu="700m", labels={"zone": self._pick("xy")}, taints=taints))

    def add_urgent_work(self):
        self.world.apply(job("urgent", group(count=self._pick([0, 2]), template=template(cpu="500m")), priority=90))

    def add_node(self):
        self.world.apply(node(f"m{len(self._older)}", labels={"zone": "x"}))

    def kill_operator_soon(self):
        self.world.kill_after_writes = self._pick([1, 2, 4])

    def _pod(self):
        return self._pick(self.world.pods() or [None])

    def _apply(self):
        groups = (
            group(name, None if self._per_node else self._counts[name], template=template(image), **self._fields)
            for name, image in self._images.items()
        )
        self.world.apply(job("web", *groups, **self._spec))


@pytest.fixture
def pods_read(monkeypatch):
    """The names of the pods that evaluations classify."""
    read, classify = [], state.classify

    def recording(context, spec, group, pod):
        read.append(pod.name)
        return classify(context, spec, group, pod)

    monkeypatch.setattr(state, "classify", recording)
    return read


def test_skipping_settled_slots_never_changes_a_plan():
    skipped = Counter()

    def count(world):
        for settled in world.snapshot.settled.values():
            for slots in settled.groups.values():
                skipped.update(healthy=len(slots.healthy), starting=len(slots.starting), old=len(slots.old))

    for seed in range(12):
        story = Story(seed)
        story.world.watchers.append(count)
        story.tell(40)
    assert min(skipped[standing] for standing in ("healthy", "starting", "old")) > 500


def large(kind="service", count=40, **update):
    world = World(*(node(f"n{number:02}") for number in range(count)))
    world.behave("stuck:1", starts_in=1e6)
    world.apply(job("web", group(count=count if kind == "service" else None, update=update), type=kind))
    world.settle()
    world.checks_settled = False
    return world


def most_read_at_once(world, pods_read, happening):
    counts = []

    def count(_):
        counts.append(len(pods_read))
        pods_read.clear()

    pods_read.clear()
    world.watchers.append(count)
    happening()
    return max(counts)


def edit_group(world, **fields):
    [stored] = world.workload().spec.source["groups"]
    counted = {"count": world.workload().counts["app"]} if world.workload().spec.type == "service" else {}
    world.edit(groups=[stored | counted | fields])


@pytest.mark.parametrize("kind", ["service", "system"])
def test_replacing_one_pod_reads_only_its_slot(kind, pods_read):
    world = large(kind)
    world.delete_pod(world.pods()[7])

    assert most_read_at_once(world, pods_read, world.settle) <= 2
    assert world.status()["ready"] == 40


def test_one_more_pod_reads_no_other_even_while_none_has_started(pods_read):
    world = large()
    edit_group(world, template=template("stuck:1"), update={"maxParallel": 0})
    world.advance(5)

    assert most_read_at_once(world, pods_read, lambda: edit_group(world, count=41)) == 1
    assert world.status()["groups"][0]["placed"] == 41


@pytest.mark.parametrize("kind", ["service", "system"])
def test_a_rolling_update_reads_only_the_slots_in_its_window_and_the_next(kind, pods_read):
    world = large(kind, maxParallel=2)
    edit_group(world, template=template("app:2"))

    assert most_read_at_once(world, pods_read, lambda: world.run_until(lambda: world.images()["app:2"] > 35)) <= 8


def test_an_interrupted_evaluation_leaves_nothing_half_done(monkeypatch):
    world = large()
    with monkeypatch.context() as patched:
        patched.setattr(state, "classify", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            world.delete_pod(world.pods()[0])

    assert not world.snapshot.settled
    world.settle()
    assert world.status()["ready"] == 40


def test_a_deleted_workload_takes_its_settled_slots_with_it():
    world = large(count=3)
    assert world.snapshot.settled
    world.remove("Job", "web")
    assert not world.snapshot.settled
