"""Two copies of a pod never write to one path while it moves."""

import pytest

from tests.support.objects import node, service, template
from tests.unit.scheduler.cases import V2, record, running, warnings

HOST_PATH = {"hostPath": {"path": "/mnt/shared"}}


def mounting(source, image="app:1", **mount):
    pod = template(image, volumes=[{"name": "data", **source}])
    pod["spec"]["containers"][0]["volumeMounts"] = [{"name": "data", "mountPath": "/data", **mount}]
    return pod


def copies(world):
    return record(world, lambda: sum(pod.holds_room for pod in world.pods(ended=True)))


@pytest.mark.parametrize(
    ("pod", "order", "most"),
    [
        (mounting(HOST_PATH), None, 1),
        (mounting({"nfs": {"server": "files", "path": "/"}}), None, 1),
        (mounting({"csi": {"driver": "smb.example.com"}}), None, 1),
        (mounting({"csi": {"driver": "secrets.example.com", "readOnly": True}}), None, 2),
        (template(), "stop-first", 1),
        (template(), None, 2),
        (mounting(HOST_PATH), "start-first", 2),
        (mounting(HOST_PATH, readOnly=True), None, 2),
        (mounting({"hostPath": {"path": "/run/agent.sock", "type": "Socket"}}), None, 2),
    ],
)
def test_a_drain_stops_first_where_asked_or_where_the_pod_writes_to_a_shared_path(pod, order, most):
    world = running(service(template=pod, migrate={"order": order}))
    seen = copies(world)

    world.drain("a")
    world.settle()

    assert (max(seen), dict(world.nodes_of())) == (most, {"b": 1})


def test_so_does_an_update_that_meets_a_drain():
    world = running(service(template=mounting(HOST_PATH)))
    seen = copies(world)

    with world.operator_down():
        world.drain("a")
        world.edit(template=mounting(HOST_PATH, V2))
    world.settle()

    assert (max(seen), world.images()) == (1, {V2: 1})


def test_a_pod_that_has_nowhere_to_go_is_not_stopped_first():
    world = running(service(template=mounting(HOST_PATH)), "a")
    world.drain("a")
    world.advance(600)

    assert world.stops() == []


def test_a_move_that_a_budget_holds_up_names_the_way_out():
    world = running(service(template=mounting(HOST_PATH)))
    world.refuses_eviction = lambda pod: True
    world.drain("a")

    assert "if two copies can share it, set migrate.order: start-first" in warnings(world)


def test_a_rebalance_leaves_such_pods_and_says_why():
    world = running(service(replicas=2, template=mounting(HOST_PATH), rebalance="auto"), "a")
    world.apply(node("b"))
    world.settle()

    assert world.stops() == []
    assert "pods with a writable host path or network volume are not rebalanced" in warnings(world)
