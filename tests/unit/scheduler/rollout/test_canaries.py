from collections import Counter

from tests.support.objects import group, job, node, service, template
from tests.unit.scheduler.cases import (
    V1,
    V2,
    V3,
    claim,
    cluster,
    mounting,
    names_of,
    record,
    release,
    running,
    state,
    verdict,
    web,
    with_claims,
)


def test_a_canary_runs_beside_the_old_fleet_until_a_person_promotes_it():
    world = web(update={"canary": 1})
    release(world)
    world.advance(86400)
    assert (world.images(), verdict(world)) == ({V1: 3, V2: 1}, ("False", "AwaitingPromotion"))
    [canary] = world.pods(image=V2)
    assert canary.canary
    world.promote()
    world.settle()
    assert (world.images(), state(world)) == ({V2: 3}, "successful")
    assert canary.name in names_of(world)
    assert not any(pod.canary for pod in world.pods())


def test_auto_promote_waits_for_all_canaries():
    world = web(update={"canary": 2, "autoPromote": True})
    release(world)
    world.advance(2)
    world.set_ready(slow := world.pods(image=V2)[0], False)
    world.advance(60)
    assert world.images() == {V1: 3, V2: 2}
    world.set_ready(slow, True)
    world.settle()
    assert world.images() == {V2: 3}


def test_blue_green_keeps_the_stable_track_on_the_old_version_and_never_empty():
    world = web(update={"canary": 3})
    tracks = record(world, lambda: Counter(world.image(p) for p in world.pods() if p.ready and not p.canary))
    release(world)
    world.settle()
    assert all(track == {V1: 3} for track in tracks)
    plans = len(world.plans)
    world.promote()
    switch = world.plans[plans][1]
    assert (len(switch.revisions), len(switch.patches), len(switch.stop)) == (1, 3, 3)
    assert {stop.successor for stop in switch.stop} == names_of(world)
    assert min(track.total() for track in tracks) == 3


def test_an_old_pod_lost_during_a_canary_comes_back_as_the_old_version_under_its_rules():
    world = web(update={"canary": 1}, placement={"constraints": ["node.labels.zone==a"]})
    release(world, placement={"constraints": ["node.labels.zone==b"]})
    world.settle()
    for pod in world.pods(image=V1):
        world.delete_pod(pod)
        world.settle()
        assert Counter((world.image(p), p.node) for p in world.pods()) == {(V1, "a"): 3, (V2, "b"): 1}


def test_scaling_up_during_a_canary_adds_old_pods():
    world = web(update={"canary": 1})
    release(world)
    world.edit(replicas=6)
    assert world.images() == {V1: 6, V2: 1}


def test_a_canary_that_was_healthy_and_then_crash_loops_cannot_be_promoted_and_fails_at_its_deadline():
    world = web(update={"canary": 2, "delay": "30s"}, restart={"mode": "delay"})
    release(world)
    world.advance(20)
    world.exit(world.pods(image=V2)[0], exits_after=1, exit_code=1, ready=False)
    world.promote()
    assert (world.deployment()["healthy"], world.deployment()["desired"]) == (1, 2)
    assert world.deployment()["message"] == "promotion refused: only 1 of 2 canaries healthy"
    assert world.run_until(lambda: state(world) == "failed") == 300
    assert world.images() == {V1: 3}


def test_a_refused_promotion_takes_effect_when_the_canary_recovers():
    world = web(update={"canary": 2, "delay": "30s"})
    release(world)
    world.advance(20)
    world.exit(world.pods(image=V2)[0])
    world.promote()
    assert world.images() == {V1: 3, V2: 2}
    world.settle()
    assert (world.images(), state(world)) == ({V2: 3}, "successful")


def test_the_progress_deadline_stands_still_while_waiting_for_a_person():
    def groups(fast, slow):
        return [group("fast", 2, template=template(fast)), group("slow", 2, template=template(slow))]

    world = running(job("web", *groups(V1, V1), update={"canary": 1, "progressDeadline": "60s"}))
    world.behave(V3, starts_in=40)
    world.edit(groups=groups(V2, V3))
    world.run_until(lambda: world.deployment()["healthy"] == 2)
    world.advance(120)
    world.promote()
    world.settle()
    assert (state(world), world.images()) == ("successful", {V2: 2, V3: 2})


def test_a_new_count_image_and_canary_in_one_edit_leave_each_index_once():
    world = web()
    release(world, replicas=7, update={"canary": 2})
    world.settle()
    world.promote()
    world.settle()
    assert [pod.record.index for pod in world.pods()] == list(range(7))
    assert world.images() == {V2: 7}


def test_a_newer_version_replaces_the_canary_and_leaves_the_old_fleet():
    world = web(update={"canary": 1})
    before = names_of(world)
    release(world)
    world.settle()
    release(world, V3)
    world.settle()
    assert (world.images(), names_of(world, image=V1)) == ({V1: 3, V3: 1}, before)


def test_a_canary_on_a_lost_node_is_replaced_and_does_not_fail_the_deployment():
    world = web(1, update={"canary": 1})
    release(world)
    world.settle()
    world.node_down(world.pods(image=V2)[0].node)
    world.promote()
    world.advance(20)
    assert world.deployment()["awaitingPromotion"]
    world.settle()
    assert (state(world), world.images()) == ("successful", {V2: 1})


def test_a_group_that_an_unpromoted_version_removes_is_kept_up_until_promotion():
    world = running(job("web", group("api", 1), group("cache", 2), update={"canary": 1}))
    world.edit(groups=[group("api", 1, template=template(V2))])
    world.delete_pod(world.pods(group="cache")[0])
    world.drain("a")
    world.settle()
    assert [pod.node != "a" for pod in world.pods(group="cache")] == [True, True]
    world.promote()
    assert not world.pods(group="cache")


def test_a_canary_of_stateful_work_takes_one_index_and_its_claim():
    world = cluster()
    world.apply(service(replicas=3, update={"canary": 1}, **with_claims(world)))
    world.settle()
    users = record(world, lambda: len(world.snapshot.pods.using_claim("default", "data-web-0")))
    release(world)
    world.settle()
    assert (world.images(), max(users)) == ({V1: 2, V2: 1}, 1)


def test_a_canary_that_shares_a_single_writer_claim_takes_the_place_of_only_one_pod():
    world = cluster("a")
    world.apply(*claim("shared"), service(replicas=3, update={"canary": 1}, template=mounting("shared")))
    world.settle()
    world.edit(template=mounting("shared", V2))
    world.settle()
    assert (world.images(), len(world.stops())) == ({V1: 2, V2: 1}, 1)


def test_healthy_canaries_ask_for_promotion_although_some_replicas_have_no_room():
    world = running(service(replicas=4, update={"canary": 1}, template=template(V1, cpu="3")))
    release(world)
    world.settle()
    assert (verdict(world), verdict(world, "Placed")) == (("False", "AwaitingPromotion"), ("False", "Blocked"))
    world.pause()
    assert verdict(world) == ("False", "Paused")


def stateful_with_a_canary():
    """All on the node a, which is then drained."""
    world = cluster("a")
    world.apply(service(replicas=3, update={"canary": 1}, **with_claims(world)))
    world.settle()
    release(world)
    world.settle()
    world.apply(node("b"))
    return world


def test_a_canary_that_holds_a_slot_leaves_a_draining_node_at_the_pace_of_migrate():
    world = stateful_with_a_canary()
    serving = record(world, lambda: sum(pod.ready for pod in world.pods()))
    world.drain("a")
    world.settle()
    assert (min(serving), world.nodes_of(), world.images()) == (2, {"b": 3}, {V1: 2, V2: 1})


def test_a_disruption_budget_holds_a_canary_on_a_draining_node_until_the_deadline():
    world = stateful_with_a_canary()
    world.refuses_eviction = lambda pod: pod.canary
    world.drain("a", deadline="10m")
    assert world.run_until(lambda: "a" not in world.nodes_of()) == 600
