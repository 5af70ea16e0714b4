import asyncio
from types import SimpleNamespace

from stowage.controller.cache import Cache
from stowage.controller.writer import Writer
from stowage.model.scheduler_config import SchedulerConfig


def test_slow_writes_of_one_namespace_leave_slots_to_the_others():
    async def scene():
        writer = Writer(None, Cache(None, SchedulerConfig()), SimpleNamespace(leading=True), concurrency=8)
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
