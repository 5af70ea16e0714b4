"""What the operator reads from the API server cannot block its event loop, or flood the server with lists."""

import asyncio
from itertools import pairwise

from stowage.api.placement import comparisons
from stowage.cluster.snapshot import Snapshot
from stowage.controller.cache import Cache
from stowage.controller.reconcilers.pod_events import PodEvents
from stowage.kube.auth.credentials import Target
from stowage.kube.client import connect
from stowage.kube.resources import JOBS
from stowage.kube.session import signed_session
from stowage.model.pod import read_pod
from stowage.model.scheduler_config import SchedulerConfig
from stowage.tasks import Tasks
from tests.support.objects import foreign_pod, group, job


def test_listing_jobs_full_of_regexps_lets_other_tasks_run_after_each_regexp(cluster):
    for name in ("one", "two", "three"):
        rules = [{"attribute": "node.ip", "operator": "regexp", "value": f"listed-{name}-{n}"} for n in range(100)]
        cluster.create(job(name, group("a", constraints=rules[:50]), group("b", constraints=rules[50:])))

    async def scene():
        async with connect(Target(kubeconfig=str(cluster.kubeconfig))) as client:
            cache = Cache(client, SchedulerConfig())
            listing, compiled = asyncio.create_task(cache.catch_up((JOBS,))), []
            while not listing.done():
                compiled.append(comparisons._regexp.cache_info().misses)
                await asyncio.sleep(0)
            await listing
            assert max(after - before for before, after in pairwise(compiled)) == 1
            assert [each.problem for each in cache.snapshot.workloads.values()] == [""] * 3

    asyncio.run(scene())


def test_the_events_of_many_namespaces_with_stuck_pods_are_listed_a_few_at_a_time(cluster):
    snapshot, in_flight, counts = Snapshot(), set(), []
    for number in range(20):
        pod = read_pod(foreign_pod("stuck", "a", namespace=f"team-{number}", schedulerName="stowage"))
        snapshot.pods.put(pod._replace(uid=f"pod-{number}", owner="web", phase="Pending"))

    async def scene():
        all_sent = asyncio.Event()

        async def count(request, send):
            in_flight.add(request.url)
            counts.append(len(in_flight))
            if len(counts) == 20:
                all_sent.set()
            try:
                return await send(request)
            finally:
                in_flight.discard(request.url)

        async with connect(Target(kubeconfig=str(cluster.kubeconfig))) as client:
            await client.session.close()
            client.session = signed_session(client.credentials, count)
            await Tasks().run(all_sent.wait(), PodEvents(client, snapshot, lambda uid: None).run())

    asyncio.run(scene())
    assert max(counts) == 4
