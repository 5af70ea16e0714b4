import asyncio

import pytest

from stowage.api.placement import comparisons
from stowage.controller.cache import Cache
from stowage.controller.spec_pacing import SpecPacer
from stowage.model.scheduler_config import SchedulerConfig
from tests.support.objects import group, job, template


def stored(document, namespace="default"):
    metadata = {"namespace": namespace, "uid": document["metadata"]["name"], "generation": 1, "resourceVersion": "1"}
    return document | {"metadata": document["metadata"] | metadata}


def matching(name, patterns):
    rules = [{"attribute": "node.ip", "operator": "regexp", "value": pattern} for pattern in patterns]
    return job(name, group("a", constraints=rules[:60]), group("b", constraints=rules[60:]))


def with_regexps(name):
    return matching(name, [f"{name}-{number}" for number in range(20)])


def large(name):
    return job(name, group(template=template(annotations={"notes": "x" * 100_000})))


@pytest.mark.parametrize("costly", [with_regexps, large])
def test_a_backlog_of_costly_specs_does_not_hold_up_another_namespace(costly):
    async def scene():
        cache = Cache(None, SchedulerConfig())
        documents = [stored(costly(f"busy-{number}"), "busy") for number in range(10)]
        await asyncio.gather(*map(cache.put_reply, [*documents, stored(costly("calm"), "calm")]))
        return [workload.name for workload in cache.snapshot.workloads.values() if workload.spec]

    order = asyncio.run(scene())
    assert len(order) == 11
    assert order.index("calm") <= 1


def test_a_job_that_is_deleted_while_it_waits_to_be_read_stays_deleted():
    async def scene():
        cache, document = Cache(None, SchedulerConfig()), stored(with_regexps("gone"))
        events = ({"type": kind, "object": document} for kind in ("ADDED", "DELETED"))
        await asyncio.gather(*map(cache.stores["Job"].apply_event, events))
        return cache.snapshot.workloads

    assert asyncio.run(scene()) == {}


def compiled_for(document):
    before = comparisons._regexp.cache_info().misses
    asyncio.run(SpecPacer().prepare(document))
    return comparisons._regexp.cache_info().misses - before


def test_the_regexps_of_a_revision_and_of_its_failed_spec_are_compiled_once_even_if_invalid():
    data = {"spec": matching("x", ["stable"])["spec"], "revert": {"spec": matching("x", ["failed", "bad("])["spec"]}}
    revision = stored({"kind": "ControllerRevision", "metadata": {"name": "x-v2"}, "data": data})
    assert [compiled_for(revision), compiled_for(revision)] == [3, 0]


@pytest.mark.parametrize(
    "spec",
    [
        matching("x", [f"many-{number}" for number in range(101)])["spec"],
        matching("x", ["a" * 1025])["spec"],
        {"groups": [None, 3, {"constraints": "text"}], "affinities": [[]]},
        "text",
    ],
)
def test_nothing_is_compiled_that_validation_would_refuse_first(spec):
    assert compiled_for(stored(job() | {"spec": spec})) == 0
