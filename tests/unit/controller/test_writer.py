import asyncio
from collections import Counter
from types import SimpleNamespace

import pytest

from stowage.controller.cache import Cache
from stowage.controller.writer import Writer
from stowage.model.scheduler_config import SchedulerConfig


def offline(concurrency):
    return Writer(None, Cache(None, SchedulerConfig()), SimpleNamespace(leading=True), concurrency)


def test_slow_writes_of_one_namespace_leave_slots_to_the_others():
    async def scene():
        writer = offline(concurrency=8)
        answered, sent = asyncio.Event(), []

        async def call(namespace):
            sent.append(namespace)
            await answered.wait()

        namespaces = ["slow"] * 20 + ["other"] * 2
        writes = asyncio.gather(
            *(writer.for_namespace(name).write_once(lambda name=name: call(name)) for name in namespaces)
        )
        await asyncio.sleep(0)
        assert sent == ["slow"] * 7 + ["other"]
        answered.set()
        await writes
        assert len(sent) == len(namespaces)

    asyncio.run(scene())


def test_a_burst_of_plans_shares_a_bounded_number_of_workers_and_the_last_plan_gets_all_slots():
    async def scene():
        writer, running, done = offline(concurrency=4), Counter(), []

        async def act(plan):
            running[plan] += 1
            await asyncio.sleep(0)
            done.append((plan, running[plan], running.total()))
            running[plan] -= 1

        sizes = [20] * 99 + [200]
        await asyncio.gather(*(writer.each([plan] * size, act) for plan, size in enumerate(sizes)))
        assert Counter(plan for plan, _, _ in done) == dict(enumerate(sizes))
        assert max(total for _, _, total in done) < 2 * len(sizes)
        assert max(own for plan, own, _ in done if plan == 99) == 4

    asyncio.run(scene())


def test_the_first_error_ends_a_batch_once_the_running_actions_are_done():
    async def scene():
        done = []

        async def act(number):
            for _ in range(1 + 3 * number):
                await asyncio.sleep(0)
            done.append(1 / number)

        with pytest.raises(ZeroDivisionError):
            await offline(concurrency=2).each(range(10), act)
        assert done == [1]

    asyncio.run(scene())


def test_the_wait_for_a_backlog_ends_with_it_or_at_its_limit_and_concerns_one_namespace():
    async def scene():
        writer, answered = offline(concurrency=2), asyncio.Event()
        busy = writer.for_namespace("busy")

        async def call():
            await answered.wait()

        writes = asyncio.gather(*(busy.write_once(call) for _ in range(5)))
        waiting = asyncio.create_task(busy.wait_for_backlog(60))
        await asyncio.sleep(0)
        await writer.for_namespace("other").wait_for_backlog(60)
        await busy.wait_for_backlog(0.001)
        assert not waiting.done()
        answered.set()
        await asyncio.wait_for(asyncio.gather(writes, waiting), 30)

    asyncio.run(scene())
