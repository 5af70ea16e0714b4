import pytest

from stowage.cluster.memory import Admission
from stowage.model.scheduler_config import SchedulerConfig
from stowage.scheduler.evaluate import evaluate, factories_to_dry_run
from stowage.whatif import simulation
from tests.support.objects import group, job, node, node_label, service, template
from tests.support.world import World
from tests.unit.scheduler.cases import (
    V1,
    V2,
    V3,
    names_of,
    ready,
    release,
    running,
    state,
    verdict,
    web,
)


@pytest.mark.parametrize(
    "change",
    [
        {"priority": 80},
        {"update": {"maxParallel": 2, "canary": 1}},
        {"restart": {"attempts": 5}},
        {"placement": {"constraints": ["node.labels.zone!=z"]}},
        {"placement": {"preferences": [{"spread": "node.labels.zone"}]}},
    ],
)
def test_a_change_that_leaves_the_pod_alone_is_a_version_that_replaces_nothing(change):
    world = web()
    before = names_of(world)
    world.edit(**change)
    world.settle()
    assert names_of(world) == before
    assert {pod.version for pod in world.pods()} == {2}
    assert state(world) == "successful"


@pytest.mark.parametrize(
    "change",
    [
        {"replicas": 4},
        {"rebalance": "auto"},
        {"dependsOn": [{"kind": "Job", "name": "x"}]},
        {"update": {}},
        {"priority": 50},
    ],
)
def test_counts_settings_and_spelt_out_defaults_make_no_version(change):
    world = web()
    before = names_of(world)
    world.edit(**change)
    world.settle()
    assert world.status()["version"] == 1
    assert names_of(world) >= before


def test_a_new_constraint_replaces_only_the_pods_whose_node_breaks_it():
    world = web()
    world.edit(placement={"constraints": ["node.labels.zone!=a"]})
    world.settle()
    [stop] = world.stops()
    assert (stop.pod.node, stop.reason) == ("a", "its node does not meet node.labels.zone!=a")
    assert ready(world) == 3


def test_a_changed_node_label_replaces_nothing_and_is_reported():
    world = web(placement={"constraints": ["node.labels.zone!=z"]})
    world.apply(node_label("a", labels={"zone": "z"}))
    world.edit(priority=60)
    world.settle()
    assert not world.stops()
    assert world.status()["groups"][0]["misplaced"] == 1


def test_old_versions_are_pruned_but_never_the_last_stable_one():
    world = World(node("a"), scheduler_config=SchedulerConfig(kept_versions=2))
    world.apply(service(replicas=1))
    world.settle()
    for number in range(5):
        world.behave(f"bad:{number}", ready=False)
        release(world, f"bad:{number}")
        world.settle()
    assert [(r.number, r.rollout.stable) for r in world.revisions()] == [(1, True), (5, False), (6, False)]


def test_an_invalid_edit_leaves_pods_and_counts_as_they_were():
    world = web()
    world.edit(replicas=5)
    release(world, replicas=1, update={"autoPromote": True})
    world.delete_pod(world.pods()[0])
    world.settle()
    assert world.images() == {V1: 5}
    assert "spec.update.autoPromote" in world.condition("Valid")["message"]
    assert verdict(world) == ("False", "InvalidSpec")


def test_a_template_that_the_api_server_refuses_leaves_counts_and_groups_as_they_were():
    world = running(job("web", group("api", 1), group("cache", 1)))
    world.edit(groups=[group("api", 2), group("cache", 3)])
    with world.operator_down():
        world.edit(groups=[group("api", 1, template=template(V2))])
        factory = next(factories_to_dry_run(world.snapshot, world.workload()))
        world.snapshot.memory.admissions[world.workload().uid] = {
            factory.fingerprint(): Admission(refusal="no such field")
        }
    world.settle()
    assert world.images() == {V1: 5}
    assert world.condition("Valid")["message"] == "no such field"


@pytest.mark.parametrize("spec", [{"replicas": 3}, {"mode": "global"}, {"mode": "global-job"}])
@pytest.mark.parametrize("stop", [True, None])
def test_an_invalid_edit_does_not_start_a_stopped_workload(spec, stop):
    world = running(service(stop=True, **spec))
    world.edit(priority=1000, stop=stop)
    assert not world.pods()


def test_an_invalid_workload_can_be_stopped_and_started_again():
    world = web()
    world.edit(priority=1000)
    world.edit(stop=True)
    assert not world.pods()
    world.edit(stop=None)
    assert len(world.pods()) == 3


def test_an_edit_undone_after_a_cut_off_plan_still_rolls_out():
    world = web()
    release(world)
    with world.operator_down():
        release(world, V3)
        next(simulation.writes(world.snapshot, evaluate(world.snapshot, world.workload(), world.now), world.now))
        assert world.revisions()[-1].rollout.state == "cancelled"
        release(world, V2)
    world.settle()
    assert (world.images(), state(world)) == ({V2: 3}, "successful")


def test_pods_restored_without_their_owner_are_adopted_and_not_replaced():
    world = web()
    before = names_of(world)
    with world.operator_down():
        for pod in world.pods():
            simulation.change(world.snapshot, pod, owner="", controller="")
        restored = service(replicas=3, dependsOn=[{"kind": "Job", "name": "long-gone"}])
        pods = world.pods()
        world.remove("Service", "web")
        for pod in pods:
            world.snapshot.pods.put(pod)
        world.apply(restored)
    world.settle()
    assert names_of(world) == before
    assert {pod.owner for pod in world.pods()} == {world.workload().uid}
    assert verdict(world) == ("True", "Ready")


@pytest.mark.parametrize("node_name", ["b", ""])
def test_a_duplicate_from_a_late_write_is_stopped_and_the_older_pod_stays(node_name):
    world = web()
    before, first = names_of(world), world.pods()[0]
    late = first._replace(name="late", uid="late", node=node_name, ready=False, running_since=None, created=world.now)
    world.snapshot.pods.put(late)
    world.react()
    assert names_of(world) == before
    assert [stop.cause for stop in world.stops()] == ["duplicate"]


def test_scaling_down_takes_unready_pods_first():
    world = web()
    world.set_ready(sick := world.pods()[0], False)
    world.edit(replicas=2)
    assert [stop.pod.name for stop in world.stops()] == [sick.name]
