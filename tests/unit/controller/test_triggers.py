import asyncio

import pytest

from stowage.controller.queue import pacing
from stowage.whatif import simulation
from tests.support.objects import foreign_pod, job, node, service, template
from tests.support.placing import cluster, run
from tests.support.triggers import real_triggers
from tests.support.world import World


def in_turn(snapshot, queue):
    return [snapshot.workloads[queue.take().uid].name for _ in range(len(queue))]


@pytest.mark.parametrize(("lost_a_pod", "order", "at_rest"), [(False, ["late"], ["web"]), (True, ["web", "late"], [])])
def test_a_new_leader_takes_unfinished_work_first_and_of_that_the_oldest(lost_a_pod, order, at_rest):
    world = World(node("a", cpu="4"))
    for name in ("web", "late"):
        world.apply(service(name, template=template(cpu="3")))
        world.advance(60)
    snapshot = world.snapshot
    if lost_a_pod:
        simulation.finish(snapshot, next(pod for pod in snapshot.pods if pod.workload_name == "web"))
    triggers, queue = real_triggers(snapshot)
    assert [snapshot.workloads[uid].name for uid in triggers.on_new_leader()] == at_rest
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


@pytest.mark.parametrize(
    "spec",
    [
        {"type": "system"},
        {"type": "batch", "periodic": {"schedule": "0 9 * * *"}},
        {"dependsOn": [{"kind": "Job", "name": "db"}]},
    ],
    ids=["a node may have joined", "a run may be due", "its wait may be over"],
)
def test_a_new_leader_does_not_put_off_work_that_may_need_room_although_no_pod_is_missing(spec):
    world = World(node("a"), job("web", **spec))
    world.advance(60)
    assert world.condition("Valid")["status"] == "True"
    triggers, queue = real_triggers(world.snapshot)
    assert triggers.on_new_leader() == []
    assert in_turn(world.snapshot, queue) == ["web"]


def test_a_new_leader_does_not_put_off_a_rollout_that_may_have_preempted_for_its_next_pod():
    world = World(node("a"), service(replicas=2, update={"delay": "10m"}))
    world.settle()
    world.edit(template=template("app:2"))
    world.advance(60)
    assert world.images() == {"app:1": 1, "app:2": 1}
    triggers, queue = real_triggers(world.snapshot)
    assert triggers.on_new_leader() == []
    assert in_turn(world.snapshot, queue) == ["web"]
