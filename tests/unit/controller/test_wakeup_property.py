"""After any change, whatever a full evaluation would now place has been woken. The operator's own triggers decide."""

import asyncio
import random
from unittest.mock import Mock

import pytest

from stowage.cluster.snapshot import Snapshot
from stowage.cluster.store import Change
from stowage.controller.queue.evaluations import EvaluationQueue
from stowage.controller.queue.triggers import Triggers
from stowage.scheduler.evaluate import evaluate
from stowage.scheduler.guests import evaluate_guests, is_guest_owner
from stowage.whatif import simulation
from tests.support.generating import APPS, random_node, random_template, random_workload
from tests.support.placing import NOW, namespace

NAMESPACES = ("default", "other")


class Operator:
    """Evaluates only what the triggers queue."""

    def __init__(self):
        self.snapshot, self._queue = Snapshot(), EvaluationQueue(lambda uid: 50)
        self._triggers = Triggers(self.snapshot, self._queue, nodes=Mock(), finalizers=Mock())

    def put(self, document):
        self._triggers.on_change(
            document["kind"], document["metadata"].get("namespace", ""), self.snapshot.put(document)
        )

    def remove(self, kind, where, name):
        self._triggers.on_change(kind, where, self.snapshot.remove(kind, where, name))

    def plan(self, uid):
        if is_guest_owner(uid):
            return evaluate_guests(self.snapshot, uid, NOW)
        return evaluate(self.snapshot, self.snapshot.workloads[uid], NOW)

    async def run_until_idle(self):
        for _ in range(500):
            await self._triggers.flush()
            if self._queue.next_priority() is None:
                return
            uid = self._queue.take().uid
            self._carry_out(self.plan(uid))
            self._queue.done(uid)
        raise AssertionError("evaluations keep causing each other")

    def _carry_out(self, plan):
        pods = self.snapshot.pods
        self._triggers.on_plan(plan)
        before = {pod.key: pod for pod in pods}
        if is_guest_owner(plan.workload.uid):
            for placement in plan.place:
                pods.put(placement.pod)
        else:
            simulation.carry_out(self.snapshot, plan, NOW)
        after = {pod.key: pod for pod in pods}
        for key in sorted(before.keys() | after.keys()):
            self._triggers.on_change("Pod", key[0], Change(before.get(key), after.get(key)))


def random_pod(rng, name, **spec):
    pod = random_template(rng, 0.3, NAMESPACES, preferences=False)
    metadata = pod["metadata"] | {"name": name, "namespace": rng.choice(["default", "default", "other"])}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod["spec"] | spec}


def change_something(rng, operator, number):
    snapshot, node = operator.snapshot, f"n{rng.randrange(4)}"
    pods = sorted(snapshot.pods, key=lambda pod: pod.key)
    what = rng.choice(["node", "workload", "guest", "guest", "stranger", "nominee", "labels", "delete", "delete"])
    if what == "node":
        operator.put(random_node(rng, node))
    elif what == "workload":
        operator.put(random_workload(rng, f"w{number}", chance=0.3, most=3))
    elif what == "guest":
        guest = random_pod(rng, f"guest-{number}", schedulerName="stowage")
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "uid": rng.choice("xy"), "controller": True}
        guest["metadata"]["ownerReferences"] = [owner]
        operator.put(guest)
    elif what == "stranger":
        operator.put(random_pod(rng, f"stranger-{rng.randrange(5)}", nodeName=node))
    elif what == "nominee":
        operator.put(random_pod(rng, f"nominee-{rng.randrange(2)}") | {"status": {"nominatedNodeName": node}})
    elif what == "labels":
        operator.put(namespace(rng.choice(NAMESPACES), {"team": rng.choice(APPS)}))
    elif pods:
        operator.remove("Pod", *rng.choice(pods).key)


@pytest.mark.parametrize("seed", [*range(30), 87, 129, 148, 178, 212, 467])
def test_after_any_change_nothing_that_could_be_placed_is_left_asleep(seed):
    async def run():
        rng, operator = random.Random(seed), Operator()
        for name in NAMESPACES:
            operator.put(namespace(name))
        for number in range(3):
            operator.put(random_node(rng, f"n{number}"))
        for number in range(30):
            change_something(rng, operator, number)
            await operator.run_until_idle()
            snapshot = operator.snapshot
            waiting = {pod.controller for pod in snapshot.pods if pod.ours and not pod.node}
            for uid in sorted(waiting):
                asleep = [placement.pod.name for placement in operator.plan(uid).place if not placement.waits_for]
                assert not asleep, f"after change {number}"

    asyncio.run(run())
