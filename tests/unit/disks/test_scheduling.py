"""Sticky disks in the scheduler. `Disks` stands in for the writes of the operator and the agents."""

from dataclasses import replace

import pytest

from stowage.cluster.memory import Admission
from stowage.model.scheduler_config import SchedulerConfig
from stowage.model.workloads.manifests import pod_spec
from stowage.scheduler.disks import plan_disks
from stowage.scheduler.evaluate import factories_to_dry_run
from tests.support.objects import group, job, node, service, template
from tests.support.world import World

STICKY = {"size": "1Gi", "sticky": True}


class Disks:
    def __init__(self, world):
        self.sharing = []  # Pods that ran at the same time as another of their slot.
        world.watchers.append(self)

    def __call__(self, world):
        snapshot = world.snapshot
        for uid in {*snapshot.workloads, *(lease.grant.workload for lease in snapshot.disks.values())}:
            leases = [lease for lease in snapshot.disks.values() if lease.grant.workload == uid]
            plan = plan_disks(snapshot, snapshot.workloads.get(uid), leases)
            for grant in [lease.grant for lease in leases] + plan.grants:
                if pod := snapshot.pods.get((grant.namespace, grant.pod)):
                    metadata = grant.metadata() | {"namespace": "stowage-disks"}
                    snapshot.put({"kind": "Lease", "metadata": metadata, "spec": {"holderIdentity": pod.node}})
            for lease in plan.abandoned:
                snapshot.remove("Lease", "stowage-disks", lease.name)
        running = [pod for pod in snapshot.pods if pod.holds_room and snapshot.nodes[pod.node].ready]
        slots = [(pod.owner, pod.record.slot) for pod in running]
        self.sharing += [pod for pod, slot in zip(running, slots, strict=True) if slots.count(slot) > 1]


@pytest.fixture
def world():
    world = World(node("b"), node("c"), scheduler_config=SchedulerConfig(sticky_disks=True))
    disks = Disks(world)
    yield world
    assert disks.sharing == []


def start(world, replicas=3, **spec):
    """Start the workload, then add a node that every new pod would otherwise choose."""
    world.apply(service(replicas=replicas, ephemeralDisk=STICKY, **spec))
    world.settle()
    world.apply(node("a"))
    return homes(world)


def homes(world):
    return {pod.record.index: pod.node for pod in world.pods()}


def disks(world):
    return {lease.grant.slot: lease.node for lease in world.snapshot.disks.values()}


@pytest.mark.parametrize("order", ["stop-first", "start-first"])
def test_an_update_stops_each_pod_first_and_keeps_its_node(world, order):
    before = start(world, update={"order": order})

    world.edit(template=template("app:2"))
    world.settle()

    assert world.images() == {"app:2": 3}
    assert homes(world) == disks(world) == before


def test_a_canary_takes_an_old_pods_place_and_disk(world):
    before = start(world, update={"canary": 1})

    world.edit(template=template("app:2"))
    world.advance(120)

    assert world.images() == {"app:1": 2, "app:2": 1}
    assert homes(world) == before


def test_a_failed_pods_successor_returns_to_its_node(world):
    before = start(world, 1, restart={"attempts": 0})
    [failed] = world.pods()

    world.exit(failed)
    world.settle()

    assert world.pods()[0].name != failed.name
    assert homes(world) == before


def test_pods_deleted_while_no_operator_runs_and_a_stopped_workload_return_to_their_nodes(world):
    before = start(world)

    with world.operator_down():
        for pod in world.pods():
            world.delete_pod(pod)
        world.advance(120)
    world.settle()
    assert homes(world) == before

    world.edit(stop=True)
    world.settle()
    assert (homes(world), disks(world)) == ({}, before)
    world.edit(stop=False)
    assert homes(world) == before


@pytest.mark.parametrize("leave", [World.drain, World.node_down])
def test_a_pod_goes_elsewhere_when_its_node_cannot_have_it(world, leave):
    start(world, 1)

    leave(world, "b")
    world.advance(200)

    assert homes(world) == disks(world) == {0: "a"}


def test_the_size_is_reserved(world):
    world.apply(service(replicas=3, ephemeralDisk={"size": "60Gi", "sticky": True}))

    assert world.nodes_of() == {"b": 1, "c": 1, "": 1}


def test_scaling_down_removes_the_highest_indexes_and_gives_up_their_disks(world):
    before = start(world)

    world.edit(replicas=1)
    world.settle()

    assert homes(world) == disks(world) == {0: before[0]}


@pytest.mark.parametrize(
    "change", [lambda world: world.remove("Service", "web"), lambda world: world.edit(ephemeralDisk={"size": "1Gi"})]
)
def test_disks_are_given_up_with_their_workload_or_their_stickiness(world, change):
    assert len(start(world)) == len(disks(world)) == 3

    change(world)
    world.settle()

    assert disks(world) == {}


def test_a_spec_that_is_not_valid_gives_up_no_disk(world):
    before = start(world)

    world.edit(stop=True, placement={"constraints": ["nonsense"]})
    world.settle()

    assert (homes(world), disks(world)) == ({}, before)


def test_a_system_job_has_a_disk_on_each_node(world):
    world.apply(job("web", group(ephemeralDisk=STICKY), type="system"))

    assert disks(world) == {"b": "b", "c": "c"}


def test_a_lease_in_a_workloads_namespace_is_ignored(world):
    before = start(world, 1)
    [lease] = world.snapshot.disks.values()
    metadata = lease.grant.metadata() | {"namespace": "default"}
    world.apply({"kind": "Lease", "metadata": metadata, "spec": {"holderIdentity": "c"}})

    world.delete_pod(world.pods()[0])
    world.settle()

    assert homes(world) == before == {0: "b"}


def look_alike(world, **changes):
    """Make a pod by hand, like the workload's own but for a slot that has no disk."""
    [pod] = world.pods()
    world.snapshot.pods.put(pod._replace(name="by-hand", uid="by-hand", record=pod.record._replace(index=1), **changes))
    return plan_disks(world.snapshot, world.workload(), world.snapshot.disks.values()).grants


def test_no_disk_is_granted_across_namespaces_or_without_reserved_room(world):
    start(world, 1)
    [pod] = world.pods()

    assert look_alike(world, namespace="other") == []
    assert look_alike(world, shape=replace(pod.shape, requests={"pods": 1})) == []
    world.snapshot.pods.remove(("default", "by-hand"))
    assert [grant.pod for grant in look_alike(world)] == ["by-hand"]


def test_pods_from_before_the_option_was_on_stay_and_are_reported(world):
    start(world, 1)
    [pod] = world.pods()

    world.snapshot.pods.put(pod._replace(shape=replace(pod.shape, disk=None)))
    world.react()

    assert [each.name for each in world.pods()] == [pod.name]
    assert "from before sticky disks were turned on" in world.status()["warnings"][0]


def test_with_the_option_off_the_disk_is_an_empty_dir_and_the_status_says_so():
    world = World(node("a"), service(replicas=1, ephemeralDisk=STICKY))

    [placement] = world.plans[0][1].place
    assert pod_spec(placement.want.factory)["volumes"] == [{"name": "ephemeral-disk", "emptyDir": {"sizeLimit": "1Gi"}}]
    assert "sticky disks are turned off" in world.status()["warnings"][0]


def test_a_version_that_drops_the_disk_gives_it_up_only_once_it_is_stable(world):
    before = start(world, 1, update={"autoRevert": True})
    kept = []
    world.watchers.append(lambda _: kept.append(disks(world)))

    world.behave("app:2", ready=False)
    world.edit(template=template("app:2"), ephemeralDisk=None)
    world.settle()

    assert (world.images(), homes(world)) == ({"app:1": 1}, before)
    assert all(each == before for each in kept)


def test_counts_in_a_spec_that_the_api_server_refuses_give_up_no_disk(world):
    before = start(world)
    world.edit(stop=True)
    world.settle()

    with world.operator_down():
        world.edit(replicas=1, template=template("app:2"))
        factory = next(factories_to_dry_run(world.snapshot, world.workload()))
        world.snapshot.memory.admissions[world.workload().uid] = {factory.fingerprint(): Admission(refusal="forbidden")}

    assert world.condition("Valid")["status"] == "False"
    assert disks(world) == before
