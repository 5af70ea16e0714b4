import asyncio
import contextlib
import itertools

import pytest

from stowage.controller.queue.evaluations import EvaluationQueue
from stowage.controller.queue.pacing import TimeLimit, TimeLimitExceeded


def test_a_computation_that_never_ends_is_interrupted_even_if_it_swallows_errors():
    def spin():
        for _ in itertools.count():
            with contextlib.suppress(Exception):
                sum(range(100))

    limit = TimeLimit(0.02)
    with pytest.raises(TimeLimitExceeded):
        limit.run(spin)
    assert 0 < limit.run(limit.left) <= 0.02


def test_a_namespace_that_took_long_waits_as_long_while_the_others_go_first():
    async def run():
        queue = EvaluationQueue(lambda uid: 100 if uid.startswith("busy") else 1, lambda: 0.0, lambda uid: uid[:4])
        for uid in ("busy-1", "busy-2", "calm-1"):
            queue.add(uid, "workload")
        queue.charge("busy", 0.3)
        queue.charge("calm", 0.01)
        order = []
        while len(queue):
            queue.wakeup.clear()
            if queue.next_priority() is None:
                await queue.wakeup.wait()
            else:
                order.append(queue.take().uid)
        return order

    assert asyncio.run(run()) == ["calm-1", "busy-1", "busy-2"]
