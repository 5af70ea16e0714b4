"""Replies that the API server gives when two deletions of a pod race."""

import asyncio

from stowage.controller.cache import Cache
from stowage.model.scheduler_config import SchedulerConfig
from tests.support.objects import foreign_pod


def test_a_reply_without_a_resource_version_changes_nothing_in_the_cache():
    cache, pod = Cache(None, SchedulerConfig()), foreign_pod("web", "a")
    pod["metadata"]["uid"] = "uid"
    asyncio.run(cache.put_reply(pod))
    assert list(cache.snapshot.pods) == []
    pod["metadata"]["resourceVersion"] = "1"
    asyncio.run(cache.put_reply(pod))
    assert [each.name for each in cache.snapshot.pods] == ["web"]
