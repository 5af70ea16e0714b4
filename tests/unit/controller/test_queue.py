import asyncio
from types import SimpleNamespace

from stowage.controller.queue.evaluations import EvaluationQueue
from stowage.controller.queue.failures import Failures
from tests.support.triggers import offline_writer


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


def test_of_work_that_arrives_together_the_highest_priority_goes_first():
    clock = Clock()
    queue = EvaluationQueue(int, clock)
    for uid in ("50", "1", "51", "100"):
        queue.add(uid, "leader")
        clock.now += 0.001
    assert queue.next_priority() == 100
    assert [queue.take().uid for _ in range(4)] == ["100", "51", "50", "1"]


def test_busy_work_of_the_highest_priority_holds_up_the_lowest_for_ten_seconds_at_most():
    clock = Clock()
    queue = EvaluationQueue(int, clock)
    queue.add("1", "workload")
    queue.add("100", "workload")
    while (request := queue.take()).uid == "100":
        assert clock.now < 10
        clock.now += 0.5
        queue.add(request.uid, "workload")
        queue.done(request.uid)
    assert clock.now == 10


def is_offered_after_cooldown(trigger, *, others=()):
    async def run():
        queue = EvaluationQueue(int)
        queue.add("1", "leader")
        queue.take()
        queue.cool_down("1", 3600, if_edited=0)
        for uid in others:
            queue.add(uid, "pod")
        queue.add("1", trigger)
        # Timers fire in order, so by this one a cooldown that was cut short is over.
        later = asyncio.Event()
        asyncio.get_running_loop().call_later(0.001, later.set)
        await later.wait()
        offered = []
        while queue.next_priority() is not None:
            offered.append(queue.take().uid)
        return "1" in offered

    return asyncio.run(run())


def test_an_edit_cuts_a_cooldown_short_only_while_no_other_work_waits():
    assert is_offered_after_cooldown("workload")
    assert not is_offered_after_cooldown("pod")
    assert not is_offered_after_cooldown("workload", others=["2"])


def test_changes_during_an_evaluation_lead_to_one_more_and_only_after_it():
    queue = EvaluationQueue(int)
    queue.add("1", "leader")
    queue.take()
    for trigger in ("pod", "node", "pod"):
        queue.add("1", trigger)
    assert queue.next_priority() is None
    queue.done("1")
    request = queue.take()
    assert (request.triggers, request.trigger, len(queue)) == ({"pod", "node"}, "node", 0)


def test_a_request_that_is_put_back_keeps_its_place_and_gains_the_newer_triggers():
    clock = Clock()
    queue = EvaluationQueue(lambda uid: 50, clock)
    queue.add("first", "pod")
    request = queue.take()
    clock.now = 1
    queue.add("second", "pod")
    queue.add("first", "workload")
    queue.put_back(request)
    assert queue.take() == ("first", {"pod", "workload"}, 0)


def test_a_timer_replaces_or_cancels_the_earlier_one_of_the_same_trigger():
    async def run():
        queue = EvaluationQueue(int)
        for uid, delay in (("1", 3600), ("2", None)):
            queue.add_later(uid, "timer", 0)
            queue.add_later(uid, "timer", delay)
        queue.add_later("3", "retry", 0.001)
        queue.add_later("3", "timer", None)
        await queue.wakeup.wait()
        return [queue.take().uid for _ in range(len(queue))]

    assert asyncio.run(run()) == ["3"]


def test_errors_and_overruns_back_off_to_a_limit_and_an_edit_ends_being_set_aside():
    failures, workload = Failures(offline_writer(None), None, None, None), SimpleNamespace(generation=1)
    assert [failures.back_off("web") for _ in range(8)] == [0.5, 1, 2, 4, 8, 16, 30, 30]
    assert [failures.set_aside("web", workload) for _ in range(8)] == [0, 30, 60, 120, 240, 480, 600, 600]
    assert failures.is_set_aside("web", workload)
    assert not failures.is_set_aside("web", SimpleNamespace(generation=2))
