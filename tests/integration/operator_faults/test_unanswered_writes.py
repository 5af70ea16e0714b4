"""A write with no answer keeps its room, and its end touches nothing that a later plan has reserved."""

import asyncio
import time
from types import SimpleNamespace

from stowage.controller.apply.binder import Binder
from stowage.controller.apply.direct_binding import DirectBinding
from stowage.controller.cache import Cache
from stowage.controller.reconcilers.nodes import NodeReconciler
from stowage.controller.writer import Writer
from stowage.kube.auth.credentials import Target
from stowage.kube.client import ApiError, connect
from stowage.model.scheduler_config import SchedulerConfig
from stowage.scheduler.evaluate import evaluate
from tests.faults.proxy import FaultyProxy
from tests.support.objects import service


def test_an_unanswered_write_that_has_been_resolved_leaves_a_later_reservation_alone(cluster, tmp_path):
    cluster.add_node("a")
    uid = cluster.apply(service("web"))["metadata"]["uid"]

    async def scene(proxy):
        async with connect(Target(kubeconfig=str(proxy.kubeconfig))) as client:
            cache, resolving = Cache(client, SchedulerConfig()), []
            snapshot, writer = cache.snapshot, Writer(client, cache, SimpleNamespace(leading=True), 1)
            await cache.catch_up()

            def accept():
                plan = evaluate(snapshot, snapshot.workloads[uid], time.time())
                return plan.place[0].pod, Binder(
                    writer, NodeReconciler(writer), resolving.append, plan, 0.0, DirectBinding(enabled=False)
                )

            first, binder = accept()
            proxy.cut_off = True
            [outcome] = await asyncio.gather(binder.bind_all(), return_exceptions=True)
            proxy.cut_off = False
            assert isinstance(outcome, ApiError)
            assert snapshot.pods.get(first.key) is first

            cache.release(first.key)  # As when the watch shows that the pod came and went.
            second, _ = accept()
            assert second.key == first.key
            await resolving[0]
            assert snapshot.pods.get(second.key) is second

    with FaultyProxy(cluster, tmp_path, seed=1) as proxy:
        asyncio.run(scene(proxy))
    assert cluster.pods() == []
