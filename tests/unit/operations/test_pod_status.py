"""`alloc`, `service ps` and the page give the state that the scheduler goes by."""

import pytest

from stowage.operations.allocations.status import tasks_of
from stowage.operations.map.cluster_map import ClusterMap
from stowage.operations.map.pod_details import explain
from stowage.scheduler.status.pods import PodStatuses
from tests.support.maps import allocation
from tests.support.objects import group, job, node, service, template
from tests.support.world import World


def states(world, **options):
    statuses = PodStatuses(world.snapshot, world.now, **options)
    return {pod.node: statuses.of(pod).state for pod in world.pods(ended=True)}


def settled(workload, nodes="abc"):
    world = World(*map(node, nodes))
    world.apply(workload)
    world.advance(60)
    return world


def test_a_pod_is_lost_when_the_scheduler_gives_it_up():
    world = settled(service(replicas=1))
    world.node_down("a")
    world.advance(29)
    assert states(world) == {"a": "running"}
    world.advance(2)
    assert (states(world)["a"], world.nodes_of()["b"]) == ("lost", 1)


@pytest.mark.parametrize(
    ("workload", "down"), [(service(mode="global"), "a"), (service(replicas=3), "ab")], ids=["per node", "most nodes"]
)
def test_a_pod_that_the_scheduler_keeps_is_not_lost(workload, down):
    world = settled(workload)
    world.node_down(*down)
    world.advance(120)
    assert not world.stops()
    assert states(world) == dict.fromkeys("abc", "running")


def test_the_version_in_force_says_when_a_pod_is_lost():
    world = settled(service(replicas=1, disconnect={"lostAfter": "1h"}))
    world.edit(priority=1000, disconnect=None)
    world.node_down("a")
    world.advance(120)
    assert states(world) == {"a": "running"}


def test_no_pod_is_lost_to_someone_who_may_not_read_nodes():
    world = settled(service(replicas=1))
    with world.operator_down():
        world.remove_node("a")
        assert (states(world), states(world, nodes_known=False)) == ({"a": "lost"}, {"a": "running"})


def test_batch_work_that_was_evicted_is_not_complete_whatever_its_exit_code():
    world = settled(job("web", group(template=template()), type="batch"))
    [pod] = world.pods()
    evicted = pod._replace(phase="Succeeded", disrupted_at=world.now, finished_at=world.now + 1)
    statuses = PodStatuses(world.snapshot, world.now + 2)
    assert (statuses.of(evicted).state, statuses.of(evicted._replace(disrupted_at=None)).state) == (
        "failed",
        "complete",
    )


def test_a_pod_that_failed_stays_failed_while_it_is_deleted():
    world = settled(service(replicas=1))
    [pod] = world.pods()
    ended = pod._replace(phase="Failed", finished_at=world.now)
    statuses = PodStatuses(world.snapshot, world.now + 9)
    for asked, state in ((world.now + 5, "failed"), (world.now - 5, "complete")):
        assert statuses.of(ended._replace(deletion_asked=asked, deletion_due=asked + 30)).state == state


def test_the_page_tells_a_lost_pod_from_another_controllers_pod_on_a_node_that_is_down():
    cluster_map = ClusterMap("test")
    for document in (node("a", ready="Unknown"), node("b"), allocation("kept", "a"), allocation("lost", "gone")):
        cluster_map.put(document)
    shown = [explain(cluster_map, cluster_map.entries["default", name], 600) for name in ("kept", "lost")]
    assert [(each["state"], each["status"], each["reason"]) for each in shown] == [
        ("unready", "running", "its node has been down for 10m"),
        ("unready", "lost", "its node is gone"),
    ]


@pytest.mark.parametrize(
    ("earlier", "last", "shown"),
    [(3, 137, (3, "Error")), (3, 0, (3, "Error")), (None, 3, (3, "Error")), (None, 137, (None, "Halted"))],
)
def test_a_task_of_a_halted_pod_shows_its_own_exit(earlier, last, shown):
    pod = allocation("p", "a")
    pod["metadata"]["annotations"] = {"stowage.dev/record": '{"failedAt": 1}'}
    before, now = (
        {} if code is None else {"terminated": {"exitCode": code, "reason": "Error"}} for code in (earlier, last)
    )
    pod["status"]["containerStatuses"] = [{"name": "app", "lastState": before, "state": now}]
    assert [(task.exit_code, task.reason) for task in tasks_of(pod)] == [shown]
