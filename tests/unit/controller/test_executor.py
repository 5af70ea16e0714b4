"""Which writes a plan comes to, in which order, and what is reported of them. Nothing here is sent."""

from dataclasses import replace

import pytest

from stowage.cluster.snapshot import Snapshot
from stowage.controller.apply.events import Events, status_events
from stowage.controller.apply.executor import PlanExecutor
from stowage.controller.apply.reporter import Outcome, next_status, status_patch, with_evaluation
from stowage.scheduler.plan import Event, Plan, PodPatch, Stop
from tests.support.objects import node, service, template
from tests.support.triggers import offline_writer
from tests.support.world import World


def first_plan(**spec):
    return World(node("a"), service(**spec)).plans[0][1]


def executor(plan, snapshot=None):
    writer = offline_writer(snapshot or Snapshot())
    return PlanExecutor(writer, binder=None, traffic=None, routes=None, events=None, spawn=None, plan=plan)


def names(steps):
    return [step.name for step in steps if step.items]


def items(steps, name):
    return [item for step in steps if step.name == name for item in step.items]


def test_claims_come_before_stops_and_stops_before_the_pods_that_take_their_room():
    placed = first_plan()
    pod = placed.place[0].pod._replace(uid="old")
    plan = Plan(
        placed.workload,
        adopt=[pod],
        patches=[PodPatch(pod, labels={"track": "stable"})],
        adopt_claims={"claim": "owner"},
        claims=[{"kind": "PersistentVolumeClaim"}],
        stop=[Stop(pod, "updated", "", successor="new"), Stop(pod, "scaled", "")],
        place=[placed.place[0]._replace(bindings=("binding",))],
        waiting=["waiting"],
    )
    assert names(executor(plan).pod_steps()) == [
        "adopt pod",
        "patch pod",
        "adopt claim",
        "create claim",
        "stop pod",
        "hand over traffic",
        "create and bind pods",
        "keep pod pending",
        "bind claim",
    ]


def test_victims_are_stopped_with_the_plans_own_pods_but_a_reservation_is_never_written_to():
    placed = first_plan()
    reserved = placed.place[0].pod._replace(uid="")
    own, victim = (Stop(reserved._replace(uid=uid), "", "") for uid in ("own", "victim"))
    plan = Plan(placed.workload, stop=[own, Stop(reserved, "", "")], preempt=[victim], patches=[PodPatch(reserved)])
    steps = executor(plan).pod_steps()
    assert names(steps) == ["stop pod"]
    assert items(steps, "stop pod") == [[own, victim]]


def test_a_workload_is_confirmed_before_anything_is_made_for_it_unless_it_was_just_edited():
    plan, versions = first_plan(), ["record old version", "store revision", "sync guard budget"]
    assert names(executor(plan).version_steps(edited=False)) == ["confirm workload", *versions]
    assert names(executor(plan).version_steps(edited=True)) == versions
    assert "confirm workload" not in names(executor(Plan(plan.workload)).version_steps(edited=False))
    changed = Plan(plan.workload, revisions=[replace(plan.current, uid="stored")])
    assert "confirm workload" not in names(executor(changed).version_steps(edited=False))
    assert "confirm workload" in names(executor(Plan(plan.workload, adopt=["pod"])).version_steps(edited=True))


def test_revisions_are_stored_one_at_a_time_and_a_finalizer_goes_before_its_pod():
    first = first_plan()
    failed, revert = (replace(first.current, number=number) for number in (2, 3))
    plan = Plan(first.workload, revisions=[failed, revert], release=["pod"], discard=["pod"], prune=["old"])
    steps = executor(plan).version_steps(edited=True)
    assert [step.items for step in steps if step.name == "store revision"] == [[failed], [revert]]
    assert names(executor(plan).cleanup_steps()) == ["remove finalizer", "delete pod", "prune revision"]


@pytest.mark.parametrize(
    ("edit", "comes_first"),
    [
        ({"replicas": 3}, False),
        ({"replicas": 1}, True),
        ({"replicas": 3, "rebalance": "auto"}, True),
        ({"replicas": 3, "template": template("app:2"), "update": {"order": "start-first"}}, True),
    ],
)
def test_a_revision_is_stored_before_the_pods_unless_it_only_gets_a_higher_count(edit, comes_first):
    world = World(node("a"), service(replicas=2))
    world.settle()
    with world.operator_down():
        world.edit(**edit)
        plan = world.evaluate(world.workload().uid)
        first = items(executor(plan, world.snapshot).version_steps(edited=True), "store revision")
    assert len(plan.revisions) == 1
    assert first == (plan.revisions if comes_first else [])


def test_a_promotion_is_stored_before_the_pods_that_it_allows():
    world = World(node("a"), service(replicas=2, update={"canary": 1, "order": "start-first"}))
    world.settle()
    world.edit(template=template("app:2"))
    world.settle()
    with world.operator_down():
        world.promote()
        plan = world.evaluate(world.workload().uid)
        first = items(executor(replace(plan, stop=[]), world.snapshot).version_steps(edited=True), "store revision")
    assert [revision.rollout.promoted for revision in first] == [True]


@pytest.mark.parametrize(
    ("how", "placed"),
    [
        ({}, ("True", "Placed")),
        ({"pending": True}, ("False", "Placing")),
        ({"rejected": 1}, ("False", "Placing")),
        ({"error": "refused"}, ("False", "Failed")),
    ],
)
def test_placed_is_true_only_once_every_placement_is_written(how, placed):
    conditions = next_status(first_plan(), Outcome("workload", 1.0, **how), {})["conditions"]
    assert [(each["status"], each["reason"]) for each in conditions if each["type"] == "Placed"] == [placed]


def test_a_status_patch_has_only_the_changes_and_removes_what_is_gone():
    before = {"ready": 1, "version": 2, "warnings": ["old"], "schedule": {"next": "03:00", "last": "02:00"}}
    after = {"ready": 2, "version": 2, "schedule": {"last": "03:00"}}
    assert status_patch(before, after) == {"ready": 2, "warnings": None, "schedule": {"next": None, "last": "03:00"}}
    assert status_patch(after, after) == {}


def test_an_evaluation_that_finds_the_same_obstacle_writes_nothing_and_posts_nothing():
    plan = first_plan(template=template(cpu="9"))
    first = next_status(plan, Outcome("workload", 1.0), {})
    second = first | {"evaluations": with_evaluation(plan, Outcome("node", 2.0), first)}
    assert [event.reason for event in status_events({}, first, plan)] == ["Blocked"]
    assert (status_patch(first, second), status_events(first, second, plan)) == ({}, [])


def test_the_history_keeps_ten_evaluations_and_a_finished_one_replaces_its_pending_entry():
    plan, status = first_plan(), {}
    for now in range(12):
        for pending in (True, False):
            status = {
                "evaluations": with_evaluation(plan, Outcome("pod", now, placed=now + 1, pending=pending), status)
            }
    assert [(each["state"], each["placed"]) for each in status["evaluations"]] == [
        ("complete", n) for n in range(3, 13)
    ]


def test_routine_events_leave_half_of_the_burst_to_the_others_and_the_burst_refills():
    events, routine, revert = Events(None), Event("Evaluated", ""), Event("Reverted", "")
    assert len(events.rate_limit("web", [routine] * 30, now=0)) == 10
    assert events.rate_limit("web", [routine] + [revert] * 30, now=0) == [revert] * 10
    assert len(events.rate_limit("other", [routine], now=0)) == 1
    assert len(events.rate_limit("web", [revert] * 30, now=30)) == 3
