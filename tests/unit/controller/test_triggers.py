import asyncio

import pytest

from stowage.controller.queue import pacing
from stowage.whatif import simulation
from tests.support.objects import foreign_pod, node, service, template
from tests.support.placing import cluster, run
from tests.support.triggers import real_triggers
from tests.support.world import World


def in_turn(snapshot, queue):
    return [snapshot.workloads[queue.take().uid].name for _ in range(len(queue))]


@pytest.mark.parametrize(("lost_a_pod", "order", "settled"), [(False, ["late"], ["web"]), (True, ["web", "late"], [])])
def test_a_new_leader_takes_unfinished_work_first_and_of_that_the_oldest(lost_a_pod, order, settled):
    world = World(node("a", cpu="4"))
    for name in ("web", "late"):
        world.apply(service(name, template=template(cpu="3")))
        world.advance(60)
    snapshot = world.snapshot
    if lost_a_pod:
        simulation.finish(snapshot, next(pod for pod in snapshot.pods if pod.workload_name == "web"))
    triggers, queue = real_triggers(snapshot)
    assert [snapshot.workloads[uid].name for uid in triggers.on_new_leader()] == settled
    assert in_turn(snapshot, queue) == order


@pytest.mark.parametrize("kind", ["Pod", "Node"])
def test_checking_a_burst_lets_other_tasks_run_and_still_wakes_all_that_it_could_help(kind, monkeypatch):
    monkeypatch.setattr(pacing, "_LONG", -1)
    snapshot = cluster(node("a", cpu="4"), foreign_pod("other", "a", cpu="4"))
    triggers, queue = real_triggers(snapshot)
    for name, cpu in (("one", "1"), ("huge", "9"), ("two", "2")):
        triggers.on_plan(run(snapshot, service(name, template=template(cpu=cpu))))
    change = snapshot.remove("Pod", "default", "other") if kind == "Pod" else snapshot.put(node("b", cpu="4"))
    triggers.on_change(kind, "default", change)

    async def woken_meanwhile():
        flush = asyncio.create_task(triggers.flush())
        while not len(queue) and not flush.done():
            await asyncio.sleep(0)
        meanwhile = len(queue)
        await flush
        return meanwhile

    assert asyncio.run(woken_meanwhile()) == 1
    assert in_turn(snapshot, queue) == ["one", "two"]
