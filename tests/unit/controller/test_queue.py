import asyncio

from stowage.controller.queue.evaluations import EvaluationQueue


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
