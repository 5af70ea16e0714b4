"""Work that waits is evaluated only after a change that could end its wait."""

import asyncio
from collections import Counter

import pytest

from stowage.controller.queue import backlog
from stowage.controller.queue.evaluations import EvaluationQueue
from tests.support.objects import foreign_pod, node, service, template
from tests.support.world import World

HOST = "kubernetes.io/hostname"
DB = {"matchLabels": {"app": "db"}}


def evaluations(world):
    return Counter(plan.workload.name for _, plan in world.plans)


def placed(world):
    return any(pod.node for pod in world.pods())


def after(*names):
    return [{"kind": "Service", "name": name} for name in names]


def reasons(world, names):
    return {world.condition("Ready", name)["reason"] for name in names}


def near_db(**term):
    terms = [{"topologyKey": HOST, "labelSelector": DB, **term}]
    return template(affinity={"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}})


@pytest.mark.parametrize(
    ("term", "namespace", "app", "helps"),
    [
        ({}, "default", "db", True),
        ({}, "default", "cache", False),
        ({}, "other", "db", False),
        ({"namespaces": ["other"]}, "other", "db", True),
        ({"namespaceSelector": {}}, "other", "db", True),
        ({"namespaceSelector": {"matchLabels": {"team": "a"}}}, "other", "db", False),
    ],
)
def test_pod_affinity_waits_only_for_pods_that_its_terms_select(term, namespace, app, helps):
    world = World(node("a"), service(template=near_db(**term)))
    before = evaluations(world)
    world.apply(foreign_pod("new", "a", labels={"app": app}, namespace=namespace))
    assert (evaluations(world) != before, placed(world)) == (helps, helps)


def test_a_pod_that_gets_the_wanted_label_later_ends_the_wait():
    world = World(node("a"), foreign_pod("old", "a"), service(template=near_db()))
    world.apply(foreign_pod("old", "a", labels={"app": "db"}))
    assert placed(world)


@pytest.mark.parametrize(
    ("namespace", "app", "helps"), [("default", "db", True), ("default", "cache", False), ("other", "db", False)]
)
def test_a_topology_spread_waits_only_for_pods_that_it_counts(namespace, app, helps):
    rule = {"topologyKey": HOST, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": DB}
    spread = template(cpu="2", labels={"app": "db"}, topologySpreadConstraints=[rule])
    world = World(node("a"), node("b", cpu="1"), foreign_pod("old", "a", labels={"app": "db"}))
    world.apply(service(template=spread))
    before = evaluations(world)
    world.apply(foreign_pod("new", "b", labels={"app": app}, namespace=namespace))
    assert (evaluations(world) != before, placed(world)) == (helps, helps)


def test_a_chain_of_dependencies_costs_a_few_evaluations_for_each_link():
    world = World(node("a"))
    for number in range(1, 30):
        world.apply(service(f"s{number}", dependsOn=after(f"s{number - 1}")))
    world.apply(service("s0"))
    world.settle()
    assert world.condition("Ready", "s29")["status"] == "True"
    assert max(evaluations(world).values()) <= 10


def test_progress_of_a_dependency_that_is_not_ready_yet_wakes_nobody():
    world = World(node("a"), service("db", 1, template=template(cpu="3")), service("big", template=template(cpu="9")))
    world.apply(service(dependsOn=after("db", "big")))
    world.settle()
    before = evaluations(world)["web"]
    for name in "bcd":
        world.apply(node(name))
        world.edit("big", annotations={"stowage.dev/note": name})
    assert evaluations(world)["web"] == before


def test_a_cycle_is_reported_by_all_in_it_even_through_a_stopped_workload_and_so_is_its_end():
    world = World(node("a"), service("x", dependsOn=after("y")), service("y", dependsOn=after("z"), stop=True))
    world.apply(service("z", dependsOn=after("absent")))
    world.edit("z", dependsOn=after("x"))
    assert reasons(world, "xz") == {"DependencyCycle"}
    world.edit("z", dependsOn=after("absent"))
    assert reasons(world, "xz") == {"WaitingForDependencies"}


def test_new_work_waits_for_only_a_few_of_a_new_leaders_workloads_at_rest():
    async def order():
        queue, taken = EvaluationQueue(lambda uid: 50), []
        feeder = backlog.Backlog(queue)
        feeding = asyncio.create_task(feeder.run(map(str, range(100))))
        await queue.wakeup.wait()
        queue.add("new", "workload")
        while not feeding.done():
            if len(queue):
                taken.append(queue.take().uid)
                feeder.on_evaluated(taken[-1])
            await asyncio.sleep(0)
        return taken

    taken = asyncio.run(order())
    assert taken.index("new") <= backlog.AT_ONCE
    assert set(taken) == {"new", *map(str, range(100))}


def test_workloads_whose_evaluation_never_ends_do_not_hold_up_the_rest(monkeypatch):
    monkeypatch.setattr(backlog, "_LONGEST_WAIT", 0)
    queue = EvaluationQueue(lambda uid: 50)
    asyncio.run(backlog.Backlog(queue).run(map(str, range(100))))
    assert len(queue) == 100
