"""After any change, whatever a full evaluation would now place has been woken. The operator's own triggers decide."""

import random

import pytest

from tests.support.generating import APPS, random_node, random_template, random_workload
from tests.support.placing import NOW, namespace
from tests.support.world import World

NAMESPACES = ("default", "other")


def random_pod(rng, name, **spec):
    pod = random_template(rng, 0.3, NAMESPACES, preferences=False)
    metadata = pod["metadata"] | {"name": name, "namespace": rng.choice(["default", "default", "other"])}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod["spec"] | spec}


def change_something(rng, world, number):
    snapshot, node = world.snapshot, f"n{rng.randrange(4)}"
    pods = sorted(snapshot.pods, key=lambda pod: pod.key)
    what = rng.choice(["node", "workload", "guest", "guest", "foreign", "nominee", "labels", "delete", "delete"])
    if what == "node":
        world.apply(random_node(rng, node))
    elif what == "workload":
        world.apply(random_workload(rng, f"w{number}", chance=0.3, most=3))
    elif what == "guest":
        guest = random_pod(rng, f"guest-{number}", schedulerName="stowage")
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "uid": rng.choice("xy"), "controller": True}
        guest["metadata"]["ownerReferences"] = [owner]
        world.apply(guest)
    elif what == "foreign":
        world.apply(random_pod(rng, f"foreign-{rng.randrange(5)}", nodeName=node))
    elif what == "nominee":
        world.apply(random_pod(rng, f"nominee-{rng.randrange(2)}") | {"status": {"nominatedNodeName": node}})
    elif what == "labels":
        world.apply(namespace(rng.choice(NAMESPACES), {"team": rng.choice(APPS)}))
    elif pods:
        pod = rng.choice(pods)
        world.remove("Pod", pod.name, pod.namespace)


@pytest.mark.parametrize("seed", [*range(30), 87, 129, 148, 178, 212, 467])
def test_after_any_change_nothing_that_could_be_placed_is_left_asleep(seed):
    rng = random.Random(seed)
    world = World(*map(namespace, NAMESPACES), *(random_node(rng, f"n{number}") for number in range(3)), now=NOW)
    for number in range(30):
        change_something(rng, world, number)
        waiting = {pod.controller for pod in world.snapshot.pods if pod.ours and not pod.node}
        for uid in sorted(waiting):
            asleep = [placement.pod.name for placement in world.evaluate(uid).place if not placement.waits_for]
            assert not asleep, f"after change {number}"
