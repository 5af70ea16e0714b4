from collections import Counter

import pytest

from stowage.model.times import parse_time
from tests.support.objects import job, node
from tests.support.world import START, World
from tests.unit.scheduler.cases import (
    batch,
    cluster,
    reasons,
    record,
    verdict,
)


def scheduled(schedule="* * * * *", takes=5, count=None, type="batch", now=START, **periodic):
    world = World(node("a"), node("b"), now=now)
    world.behave("task:1", exits_after=takes)
    world.apply(batch(count, type=type, periodic={"schedule": schedule, **periodic}))
    return world


def states(world):
    return [run["state"] for run in world.status("task")["schedule"]["runs"]]


def times(world):
    return [run["time"] for run in world.status("task")["schedule"]["runs"]]


def test_nothing_runs_before_the_first_time_and_then_every_index_runs_each_time():
    world = scheduled("*/10 * * * *", count=2)
    assert world.condition("Ready", "task")["message"] == "the next run is at 2027-01-15T08:10:00Z"
    assert (verdict(world, name="task"), verdict(world, "Complete", "task")) == (
        ("True", "Scheduled"),
        ("False", "Scheduled"),
    )
    world.advance(1830)
    assert [pod.created - START for pod in world.kubelets.started] == [600, 600, 1200, 1200, 1800, 1800]
    assert (states(world), verdict(world, "Complete", "task")) == (["complete"] * 3, ("True", "Complete"))


def test_history_and_finished_pods_are_bounded():
    world = scheduled()
    world.advance(30 * 60 + 30)
    assert (len(world.kubelets.started), len(states(world)), len(world.pods("task", ended=True))) == (30, 10, 5)


def test_a_failed_run_is_recorded_and_the_next_one_starts_afresh():
    world = scheduled()
    world.advance(62)
    world.exit(world.pods("task")[0], 1)
    assert verdict(world, "Complete", "task") == ("False", "Failed")
    world.advance(70)
    assert states(world) == ["failed", "complete"]


def test_a_run_is_skipped_while_an_earlier_one_has_not_ended():
    world = scheduled(takes=90)
    at_once = record(world, lambda: len(world.pods("task")))
    world.advance(190)
    assert (states(world), max(at_once)) == (["complete", "skipped", "running"], 1)
    assert "RunSkipped" in reasons(world, "task")


def test_with_overlap_runs_go_side_by_side_and_each_keeps_its_own_results():
    world = scheduled(takes=150, count=2, allowOverlap=True)
    world.advance(62)
    world.exit(early := world.pods("task")[0], 0)
    world.advance(60)
    world.delete_pod(early)
    world.advance(100)
    assert states(world) == ["complete", "running", "running"]
    assert Counter(pod.record.run_id - START for pod in world.kubelets.started) == {60: 2, 120: 2, 180: 2}


def test_no_more_than_five_runs_overlap():
    world = scheduled(takes=None, allowOverlap=True)
    world.advance(3600)
    assert (len(world.pods("task")), states(world).count("running")) == (5, 5)


def test_of_the_runs_missed_while_the_operator_was_down_only_the_last_is_made_up():
    world = scheduled("@hourly")
    world.advance(3601)
    with world.operator_down():
        world.advance(5 * 3600 + 600)
    world.advance(60)
    assert (times(world), states(world)) == (["2027-01-15T09:00:00Z", "2027-01-15T14:00:00Z"], ["complete"] * 2)


def test_stop_cancels_the_run_and_what_is_missed_meanwhile_is_not_made_up():
    world = scheduled("@hourly", takes=600)
    world.advance(3700)
    world.edit("task", stop=True)
    world.advance(7200)
    world.edit("task", stop=None)
    assert (world.pods("task"), states(world)) == ([], ["cancelled"])
    assert world.status("task")["schedule"]["next"] == "2027-01-15T12:00:00Z"


@pytest.mark.parametrize(
    ("schedule", "start", "hours", "expected"),
    [
        ("30 2 * * *", "2027-03-27T12:00:00Z", 48, ["2027-03-28T01:00:00Z", "2027-03-29T00:30:00Z"]),
        ("30 2 * * *", "2027-10-30T12:00:00Z", 48, ["2027-10-31T00:30:00Z", "2027-11-01T01:30:00Z"]),
        ("30 2 * * *", "2027-10-31T01:10:00Z", 30, ["2027-11-01T01:30:00Z"]),
        ("30 * * * *", "2027-10-31T00:00:00Z", 2, ["2027-10-31T00:30:00Z", "2027-10-31T01:30:00Z"]),
    ],
)
def test_a_fixed_time_runs_once_when_the_clock_skips_or_repeats_it(schedule, start, hours, expected):
    world = scheduled(schedule, now=parse_time(start), timeZone="Europe/Berlin")
    world.advance(hours * 3600)
    assert times(world) == expected


def test_a_new_node_gets_no_past_run_and_runs_once_at_the_next_time():
    world = scheduled(type="sysbatch")
    world.advance(5 * 60 + 20)
    world.apply(node("c"))
    world.node_down("a")
    world.advance(10)
    world.node_up("a")
    world.advance(20)
    assert len(world.kubelets.started) == 10
    world.advance(30)
    assert Counter(pod.node for pod in world.kubelets.started) == {"a": 6, "b": 6, "c": 1}


def test_a_node_that_dies_during_a_run_does_not_block_the_runs_after_it():
    world = scheduled(type="sysbatch")
    world.advance(62)
    world.node_down("a")
    world.advance(130)
    assert states(world) == ["cancelled", "complete", "complete"]


@pytest.mark.parametrize(("before", "after"), [("* * * * *", "@daily"), ("* * * * *", None), (None, "@daily")])
def test_adding_changing_or_removing_a_schedule_replaces_no_pod_and_repeats_no_work(before, after):
    world = cluster()
    world.behave("task:1", exits_after=100)
    world.apply(batch(2, periodic=before and {"schedule": before}))
    world.advance(70)
    world.edit("task", periodic=after and {"schedule": after})
    world.advance(3600)
    assert (len(world.kubelets.started), world.stops("task"), world.status("task")["version"]) == (2, [], 1)
    assert verdict(world, "Complete", "task") == ("True", "Complete")


def test_an_invalid_edit_leaves_the_last_schedule_in_force():
    world = scheduled()
    world.edit("task", periodic={"schedule": "soon"})
    world.advance(130)
    assert (states(world), verdict(world, "Valid", "task")[0]) == (["complete"] * 2, "False")


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (
            {"periodic": {"schedule": "61 * * * *"}},
            "spec.periodic.schedule: '61 * * * *' is not a cron schedule: bad minute",
        ),
        ({"periodic": {"schedule": "* * * * * *"}}, "five fields"),
        ({"periodic": {"schedule": "0 0 31 2 *"}}, "bad day-of-month"),
        ({"periodic": {"schedule": "0 0 * * 1#2/2"}}, "is not a cron schedule"),
        ({"periodic": {"schedule": "@daily", "timeZone": "Europe/Berln"}}, "did you mean Europe/Berlin?"),
        ({"periodic": {"schedule": "@daily", "timeZone": "../etc/passwd"}}, "is not a time zone"),
        ({"periodic": {"schedule": "@daily"}, "type": "service"}, "spec.periodic: has no effect on a service job"),
        ({"rebalance": "auto"}, "spec.rebalance: has no effect on a batch job"),
    ],
)
def test_a_setting_that_cannot_work_is_refused_with_its_cause(spec, message):
    world = World(job(**{"type": "batch"} | spec))
    assert message in world.condition("Valid")["message"]
