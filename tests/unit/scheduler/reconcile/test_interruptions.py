"""The operator may be killed after any one of its writes. That must change nothing in how a story ends."""

from collections import Counter
from itertools import count

import pytest

from stowage.api import names
from tests.support.objects import node, service
from tests.unit.scheduler.cases import V2, batch, cluster, ready, record, release, running, web


def rolling(order):
    def story(world):
        release(world, update={"order": order})

    return web, story


def blue_green(world):
    release(world, update={"canary": 3})
    world.settle()
    world.promote()


def per_node_canary(world):
    release(world, update={"canary": 1, "autoPromote": True})


def revert(world):
    world.behave(V2, exits_after=3, exit_code=1)
    release(world, update={"autoRevert": True})


def rebalance(world):
    world.apply(node("b"))
    world.edit(annotations={names.REBALANCE_ANNOTATION: "now"})


def batch_with_retries(world):
    world.behave("task:1", exits_after=5)
    world.behave("task:2", exits_after=5, exit_code=1)
    world.apply(batch(3))
    world.settle()
    world.apply(batch(2, "task:2", reschedule={"attempts": 1}))


def schedule(world):
    world.behave("task:1", exits_after=70)
    world.apply(batch(2, periodic={"schedule": "* * * * *", "allowOverlap": True}))
    world.advance(200)
    world.edit("task", periodic=None)


STORIES = {
    "stop-first": rolling("stop-first"),
    "start-first": rolling("start-first"),
    "blue/green": (web, blue_green),
    "per-node canary": (lambda: running(service(mode="global")), per_node_canary),
    "revert": (web, revert),
    "drain": (lambda: web(4), lambda world: world.drain("a")),
    "lost node": (web, lambda world: world.node_down("a")),
    "rebalance": (lambda: web(4, "a"), rebalance),
    "batch": (cluster, batch_with_retries),
    "schedule": (cluster, schedule),
}


def ending(begin, story, kill_after):
    world = begin()
    serving = record(world, lambda: ready(world)) if world.snapshot.workloads else [0]
    world.kill_after_writes = kill_after
    story(world)
    world.settle()
    [workload] = world.snapshot.workloads.values()
    outcome = {
        "started": Counter((world.image(pod), pod.record.slot, pod.record.run_id) for pod in world.kubelets.started),
        "left": Counter(
            (world.image(p), p.phase, p.canary, p.has_finalizer) for p in world.pods(workload.name, ended=True)
        ),
        "spread": sorted(world.nodes_of(workload.name).values()),
        "versions": [(r.rollout.state, r.rollout.stable) for r in world.revisions(workload.name)],
        "status": workload.status,
        "fewest ready": min(serving),
    }
    return outcome, world.kill_after_writes is None


@pytest.mark.parametrize("name", STORIES)
def test_killing_the_operator_after_any_write_does_not_change_the_outcome(name):
    expected, _ = ending(*STORIES[name], None)
    for writes in count(1):
        outcome, was_killed = ending(*STORIES[name], writes)
        assert outcome == expected, f"killed after {writes} writes"
        if not was_killed:
            break
    assert writes > 5
