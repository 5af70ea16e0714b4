"""Pods as the API server really shows them, where the simulated world sets their fields directly."""

import pytest

from stowage.model.times import format_time
from stowage.model.workloads.manifests import pod_manifest
from stowage.scheduler.evaluate import evaluate
from tests.support.world import START
from tests.unit.scheduler.cases import batch, cluster

RUNNING = {"running": {"startedAt": format_time(START + 1)}}


def exited(code, at=10):
    return {"terminated": {"exitCode": code, "finishedAt": format_time(START + at)}}


def deleted(at, grace):
    return {"deletionTimestamp": format_time(START + at + grace), "deletionGracePeriodSeconds": grace}


def report(phase, state, metadata=None, conditions=(), **container):
    status = {"phase": phase, "conditions": list(conditions), "containerStatuses": [{"state": state, **container}]}
    return metadata or {}, status


def plan_after(*reports, **fields):
    world = cluster()
    world.apply(batch(1, **fields))
    [placement] = world.plans[0][1].place
    want = placement.want
    for metadata, status in reports:
        pod = pod_manifest(want.factory, want.name, want.record, False)
        pod["spec"]["nodeName"] = placement.node
        world.snapshot.put(pod | {"metadata": pod["metadata"] | metadata, "status": status})
    return evaluate(world.snapshot, world.workload("task"), START + 20)


EVICTED = [{"type": "DisruptionTarget", "status": "True", "lastTransitionTime": format_time(START + 5)}]
ENDINGS = {
    "finished": ([report("Succeeded", exited(0))], 1),
    "deleted in the second it finished": ([report("Succeeded", exited(0), deleted(10, 0))], 1),
    "finished in the second it was told to stop": ([report("Succeeded", exited(0), deleted(10, 30))], 0),
    "evicted, then deleted by the kubelet": ([report("Succeeded", exited(0), deleted(12, 0), EVICTED)], 0),
    "told to stop, then deleted by the kubelet": (
        [report("Running", RUNNING, deleted(5, 30)), report("Succeeded", exited(0), deleted(12, 0))],
        0,
    ),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_exit_code_0_is_a_success_only_if_the_pod_was_not_told_to_stop(ending):
    reports, completed = ENDINGS[ending]
    plan = plan_after(*reports)
    assert (plan.groups[0].completed, len(plan.place), len(plan.release)) == (completed, 1 - completed, 1)


@pytest.mark.parametrize(
    ("state", "halted"),
    [(RUNNING, False), (exited(1), True), ({"waiting": {"reason": "CrashLoopBackOff"}}, True)],
)
def test_an_exit_counts_before_the_kubelet_has_made_its_restart(state, halted):
    [mark] = plan_after(report("Running", state, restartCount=1, lastState=exited(1)), restart={"attempts": 1}).patches
    assert (mark.halt, mark.pod.last_exit) == (halted, START + 10)


@pytest.mark.parametrize(
    ("status", "failed"),
    [
        (report("Failed", exited(137))[1], 1),
        (report("Failed", exited(0))[1], 1),
        (report("Failed", {"terminated": {"exitCode": 137, "reason": "ContainerStatusUnknown"}})[1], 1),
        (report("Failed", exited(137), conditions=EVICTED)[1], 0),
        ({"phase": "Failed"}, 0),
    ],
    ids=["killed", "exits with 0", "container removed", "node short of room", "never admitted"],
)
def test_an_eviction_by_the_kubelet_is_a_failure_only_if_the_pod_broke_its_own_storage_limit(status, failed):
    assert plan_after(({}, status | {"reason": "Evicted"})).groups[0].failed == failed
