from stowage.model.workloads.manifests import pod_spec
from tests.support.objects import group, job, node, service
from tests.unit.scheduler.cases import (
    V1,
    V2,
    claim,
    cluster,
    reasons,
    record,
    release,
    state,
    warnings,
    web,
    with_claims,
)


def test_pods_of_a_node_that_is_down_are_replaced_after_lost_after_and_leave_no_duplicate():
    world = web(disconnect={"lostAfter": "45s"})
    world.node_down("a")
    assert world.status()["ready"] == 2
    assert world.run_until(lambda: "a" not in world.nodes_of()) == 45
    world.node_up("a")
    world.settle()
    assert ([pod.record.index for pod in world.pods(ended=True)], reasons(world).count("Lost")) == ([0, 1, 2], 1)


def test_a_node_that_returns_in_time_keeps_its_pods():
    world = web()
    world.node_down("a")
    world.advance(29)
    world.node_up("a")
    world.settle()
    assert not world.stops()


def test_pods_of_a_deleted_node_are_replaced_at_once():
    world = web()
    world.remove_node("a")
    assert (len(world.pods()), world.nodes_of()["a"]) == (3, 0)


def test_when_most_nodes_fall_silent_nothing_is_replaced_and_rollouts_pause():
    world = web(5, "abcde")
    release(world)
    world.advance(2)
    world.node_down("a", "b", "c")
    world.settle()
    assert (len(world.stops()), state(world)) == (1, "paused")
    assert world.deployment()["pausedByOperator"]
    assert "3 nodes fell silent at once" in warnings(world)
    world.node_up("a", "b", "c")
    world.settle()
    assert (state(world), warnings(world)) == ("successful", "")


def test_one_more_node_falling_silent_later_does_not_end_the_hold():
    world = web(5, "abcde")
    world.node_down("a", "b", "c")
    world.advance(600)
    world.node_down("d")
    world.settle()
    assert not world.stops()


def test_nodes_that_return_one_by_one_after_an_outage_keep_their_pods():
    world = web(5, "abcde")
    world.node_down("a", "b", "c", "d")
    world.advance(600)
    for name in "abc":
        world.node_up(name)
        world.advance(10)
    assert not world.stops()
    world.settle()
    assert [stop.pod.node for stop in world.stops()] == ["d"]


def test_nodes_that_die_one_after_another_are_lost_like_any_other():
    world = web()
    for name in "ab":
        world.node_down(name)
        world.advance(600)
    assert world.nodes_of() == {"c": 3}


def test_nodes_marked_out_of_service_do_not_count_as_silent():
    world = web()
    world.node_down("a", "b")
    taint = {"key": "node.kubernetes.io/out-of-service", "effect": "NoExecute"}
    world.apply(node("a", ready="Unknown", since=world.now, taints=[taint]))
    world.settle()
    assert world.nodes_of() == {"c": 3}


def stateful(**spec):
    world = cluster()
    world.apply(service(replicas=3, **with_claims(world), **spec))
    world.settle()
    return world


def test_a_lost_pod_with_a_writable_claim_is_replaced_only_once_it_is_gone():
    world = stateful()
    world.node_down("a")
    world.advance(3600)
    assert world.nodes_of() == {"a": 1, "b": 1, "c": 1}
    assert "not replaced until it is known to be gone" in warnings(world)
    world.remove_node("a")
    assert world.run_until(lambda: len(world.pods()) == 3) == 60


def test_disconnect_replace_overrides_that_either_way():
    eager, patient = stateful(disconnect={"replace": True}), web(disconnect={"replace": False})
    for world in (eager, patient):
        world.node_down("a")
        world.settle()
    assert (eager.nodes_of()["a"], patient.nodes_of()["a"], len(patient.pods())) == (0, 1, 3)


def test_a_held_slot_is_not_escaped_through_an_index_that_was_scaled_away():
    world = web(disconnect={"replace": False})
    world.behave(V1, stops_in=600)
    world.set_ready(world.pods()[0], False)
    world.edit(replicas=2)
    world.node_down("c")
    world.advance(60)
    assert world.nodes_of() == {"b": 1, "c": 1}


def test_each_index_keeps_its_claim_through_updates_and_drains_with_never_two_writers():
    world = stateful(update={"order": "start-first"})
    world.behave(V1, stops_in=900)
    claims = [f"data-web-{index}" for index in range(3)]
    writers = record(world, lambda: max(len(world.snapshot.pods.using_claim("default", name)) for name in claims))
    world.drain("a")
    assert "StoppedFirst" in reasons(world)
    world.settle()
    release(world, update={"order": "start-first", "progressDeadline": "1h"})
    world.settle()
    assert [pod.shape.claims[0].name for pod in world.pods()] == claims
    assert (max(writers), world.images(), world.nodes_of()["a"]) == (1, {V2: 3}, 0)


def test_each_index_gets_a_claim_that_outlives_it_and_a_stable_hostname():
    world = cluster()
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    world.apply(service(replicas=2, volumeClaimTemplates=[{"metadata": {"name": "data"}, "spec": spec}]))
    first = world.plans[0][1]
    assert [(c["metadata"]["name"], "ownerReferences" in c["metadata"]) for c in first.claims] == [
        ("data-web-0", False),
        ("data-web-1", False),
    ]
    specs = [pod_spec(waiting.want.factory, waiting.want.slot) for waiting in first.waiting]
    assert [(spec["hostname"], spec["subdomain"]) for spec in specs] == [("web-0", "web"), ("web-1", "web")]


def test_a_workload_that_is_created_again_waits_for_the_last_writer_of_each_claim():
    world = cluster("a")
    world.behave("app:1", stops_in=25)
    world.apply(document := service(replicas=1, **with_claims(world)))
    world.settle()
    users = record(world, lambda: len(world.snapshot.pods.using_claim("default", "data-web-0")))
    world.remove("Service", "web")
    world.apply(document)
    assert "data-web-0 is in use by web-" in warnings(world)
    assert 25 <= world.run_until(lambda: world.pods()) <= 35
    assert max(users) == 1


def test_two_workloads_whose_claims_have_one_name_do_not_both_write_to_it():
    world = cluster("a")
    claims = with_claims(world)
    world.apply(*claim("data-web-db-0"), service("web-db", 1, **claims), job("web", group("db", 1, **claims)))
    world.settle()
    [writer] = world.snapshot.pods.using_claim("default", "data-web-db-0")
    other = next(w for w in world.snapshot.workloads.values() if w.uid != writer.owner)
    assert "claim data-web-db-0 belongs to" in world.condition("Placed", other.name)["message"]
    world.edit(writer.workload_name, stop=True)
    world.settle()
    assert not world.snapshot.pods.using_claim("default", "data-web-db-0")
