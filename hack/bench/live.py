"""The measurements that need a control plane. Each starts its own, and returns figures."""

import asyncio
import itertools
import math
import signal
import time

from contenders import Stowage, bound_pod, ceiling_write
from stage import NAMESPACE, cpu_seconds, fresh_stage, in_parallel, node_name

from stowage.errors import StowageError
from stowage.kube.client import STRATEGIC_PATCH
from stowage.kube.resources import NODES, PODS
from stowage.model.times import format_time

CHURN_ROUNDS_A_SECOND = 10


def ceiling(nodes, pods):
    """Pods a second."""
    with fresh_stage(nodes) as stage:
        write = ceiling_write(stage)
        stage.seconds_to_bind(1, write(pods))  # The contenders do not pay for the API server's first pod either.
        stage.wait_until_quiet()
        seconds = stage.seconds_to_bind(pods, in_parallel(write, range(pods)))
        stage.zones(pods + 1)
        return pods / seconds


def throughput(contender, nodes, workloads, each, spread):
    """Pods a second, and the pods in each zone."""
    with fresh_stage(nodes) as stage:
        contender.start(stage)
        # Only a pod that gets bound shows that the contender has started and knows the nodes.
        apply_workloads(stage, contender, "warm-up", 1, 1)
        stage.wait_until_quiet()
        seconds = apply_workloads(stage, contender, "load", workloads, each, spread)
        zones = stage.zones(workloads * each + 1)
        if spread and max(zones) - min(zones) > 1:  # `each` divides by three, so only the first pod is odd.
            raise StowageError(f"{contender.name} did not spread the pods: the zones have {zones}")
        return workloads * each / seconds, zones


def apply_workloads(stage, contender, prefix, workloads, each, spread=False):
    """Seconds until their pods are bound."""
    documents = [contender.workload(f"{prefix}-{number}", each, spread) for number in range(workloads)]
    return stage.seconds_to_bind(workloads * each, stage.create_all(contender.resource, documents))


def blocked(nodes, workloads, seconds):
    """The operator's share of a core, its evaluations, and the writes a second that it had to look at."""
    with fresh_stage(nodes) as stage:
        stage.run(stage.create_all(PODS, [bound_pod(f"full-{n}", node_name(n), {"cpu": "9"}) for n in range(nodes)]))
        operator = Stowage.start(stage)
        tape = {"attribute": "${meta.storage}", "value": "tape"}
        reasons = itertools.cycle([{"constraints": [tape]}, {"requests": {"cpu": "8"}}, {"requests": {"cpu": "17"}}])
        documents = [Stowage.workload(f"blocked-{number}", 1, False, **next(reasons)) for number in range(workloads)]
        stage.run(stage.create_all(Stowage.resource, documents))
        operator.wait_until(lambda: operator.metric("stowage_blocked_allocations") == workloads, timeout=600)
        stage.wait_until_quiet()
        evaluations, cpu, started = (
            operator.metric("stowage_evaluations_total"),
            cpu_seconds(operator),
            time.monotonic(),
        )
        writes = stage.run(_churn(stage, seconds))
        elapsed = time.monotonic() - started
        share = (cpu_seconds(operator) - cpu) / elapsed
        stage.wait_until_quiet()
        evaluations = operator.metric("stowage_evaluations_total") - evaluations
        # An operator that had stopped listening would do best of all.
        helps = {"metadata": {"labels": {"storage": "tape"}}}
        stage.seconds_to_bind(1, stage.client.patch(NODES.path(name=node_name(0)), helps))
        return share, evaluations, writes / elapsed


async def _churn(stage, seconds):
    """Each round has two heartbeats, and someone else's pod that is created, starts and goes."""
    client, started, rounds = stage.client, time.monotonic(), math.ceil(seconds * CHURN_ROUNDS_A_SECOND)
    for number in range(rounds):
        for beat in (2 * number, 2 * number + 1):
            ready = {"type": "Ready", "lastHeartbeatTime": format_time(time.time() + beat)}
            path = NODES.path(name=node_name(beat % stage.nodes), subresource="status")
            await client.patch(path, {"status": {"conditions": [ready]}}, STRATEGIC_PATCH)
        name = f"other-{number}"
        await client.create(PODS.path(NAMESPACE), bound_pod(name, node_name(number % stage.nodes)))
        await client.patch(PODS.path(NAMESPACE, name, "status"), {"status": {"phase": "Running"}})
        await client.call("DELETE", PODS.path(NAMESPACE, name), {"gracePeriodSeconds": 0})
        await asyncio.sleep(started + (number + 1) / CHURN_ROUNDS_A_SECOND - time.monotonic())
    return 5 * rounds


def failover(nodes):
    """For SIGKILL and SIGTERM, the seconds from the signal until the standby has bound a pod."""
    with fresh_stage(nodes) as stage:
        leader, standby, figures = Stowage.start(stage), stage.operator("standby"), {}
        for ending in (signal.SIGKILL, signal.SIGTERM):
            standby.start_and_wait(leading=False)
            stage.wait_until_quiet()
            started = time.monotonic()
            leader.signal(ending)
            # Work that came sooner might be placed by the leader on its way out.
            leader.wait_until(lambda old=leader, new=standby: not old.running or new.metric("stowage_leader"))
            waited = time.monotonic() - started
            figures[ending.name] = waited + apply_workloads(stage, Stowage, ending.name.lower(), 1, 1)
            standby.wait_until(lambda new=standby: new.metric("stowage_placements_total") == 1, timeout=10)
            if standby.metric("stowage_leader") != 1:
                raise StowageError("the standby does not lead")
            leader.kill()
            leader, standby = standby, leader
        return figures
