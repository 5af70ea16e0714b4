"""The time to bind one more pod. The contenders take turns, so that a slow minute of the machine slows them alike."""

import math
import time
from collections import defaultdict
from functools import partial
from statistics import median

import offline
from contenders import Kubernetes, Stowage
from live import apply_workloads
from stage import NAMESPACE, fresh_stage, node_name

from stowage.cluster.snapshot import Snapshot
from stowage.kube.resources import PODS, REVISIONS
from stowage.model.workloads.manifests import pod_manifest
from stowage.model.workloads.revision import revision_manifest

BARE = "a bare client"
_PAUSE = 0.25  # Seconds. Long enough for the status writes that follow a pod.


def one_more_pod(nodes, pods, samples):
    """For each way to ask for a pod, and then for each contender, the median and the p99 in seconds."""
    with fresh_stage(nodes) as ours, fresh_stage(nodes) as theirs:
        contenders = (Stowage, ours), (Kubernetes, theirs)
        for contender, stage in contenders:
            contender.start(stage)
            apply_workloads(stage, contender, "load", 1, pods, spread=True)
        new = {contender.name: partial(_as_new_workload, stage, contender) for contender, stage in contenders}
        scaled = {contender.name: partial(_by_scaling_up, stage, contender, pods) for contender, stage in contenders}
        ways = {"as a new workload": new | {BARE: partial(_as_bare_calls, theirs)}, "by scaling up": scaled}
        return {way: _in_turn(measures, samples, (ours, theirs)) for way, measures in ways.items()}


def _in_turn(measures, samples, stages):
    for stage in stages:
        stage.wait_until_quiet()
    times = defaultdict(list)
    for number in range(samples):
        for name, measure in measures.items():
            times[name].append(measure(number))
            time.sleep(_PAUSE)
    return {name: (median(each), sorted(each)[math.ceil(0.99 * samples) - 1]) for name, each in times.items()}


def _as_new_workload(stage, contender, number):
    return apply_workloads(stage, contender, f"one-{number}", 1, 1)


def _by_scaling_up(stage, contender, pods, number):
    path, change = contender.resource.path(NAMESPACE, "load-0"), {"spec": {"replicas": pods + number + 1}}
    return stage.seconds_to_bind(1, stage.client.patch(path, change))


def _as_bare_calls(stage, number):
    """The calls that a new workload's first pod waits for, with every object made beforehand and no operator."""
    job, snapshot, client = Stowage.workload(f"bare-{number}", 1, False), Snapshot(), stage.client
    snapshot.put(offline.node(node_name(number % stage.nodes), {"cpu": "16", "memory": "64Gi"}))
    plan, _ = offline.decide(snapshot, job | {"metadata": job["metadata"] | {"uid": str(number)}})
    [placement], revision = plan.place, revision_manifest(plan.workload, plan.current)
    pod = pod_manifest(placement.want.factory, placement.want.name, placement.want.record, canary=False)
    bound = pod | {"spec": pod["spec"] | {"nodeName": placement.node}}

    async def calls():
        await client.create(Stowage.resource.path(NAMESPACE), job)
        await client.create(PODS.path(NAMESPACE), pod, dry_run=True)
        await client.create(REVISIONS.path(NAMESPACE), revision)
        await client.create(PODS.path(NAMESPACE), bound)

    return stage.seconds_to_bind(1, calls())
