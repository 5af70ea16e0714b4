"""What the operator reads from the API server cannot block its event loop, or flood the server with lists."""

import asyncio

from stowage.cluster.snapshot import Snapshot
from stowage.controller.reconcilers.pod_events import PodEvents
from stowage.kube.auth.credentials import Target
from stowage.kube.client import connect
from stowage.kube.session import signed_session
from stowage.model.pod import read_pod
from stowage.tasks import Tasks
from tests.support.objects import foreign_pod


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
