"""Clusters and jobs for the benchmarks that need no API server."""

import gc
import time

from stowage.api.names import API_VERSION
from stowage.controller.process import GC_THRESHOLDS
from stowage.errors import StowageError
from stowage.scheduler.evaluate import evaluate
from stowage.whatif import simulation

NOW = 1_800_000_000.0
MOST_PODS = 110  # On a node.


def node(name, size, labels=None):
    size = {"pods": str(MOST_PODS), **size}
    return {
        "kind": "Node",
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name, **(labels or {})}},
        "status": {"capacity": size, "allocatable": size, "conditions": [{"type": "Ready", "status": "True"}]},
    }


def template(name, requests, **spec):
    container = {"name": "app", "image": "app", "resources": {"requests": requests}}
    return {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container], **spec}}


def job(name, count, pod_template, group=None, **spec):
    groups = [{"name": "app", "count": count, "template": pod_template, **(group or {})}]
    return {"apiVersion": API_VERSION, "kind": "Job", "metadata": {"name": name}, "spec": {"groups": groups, **spec}}


def decide(snapshot, document):
    """Applies a workload. Returns its plan, and the CPU seconds of `evaluate` alone."""
    workload = snapshot.put(document).new
    if workload.problem:
        raise StowageError(workload.problem)
    started = time.process_time()
    plan = evaluate(snapshot, workload, NOW)
    return plan, time.process_time() - started


def schedule(snapshot, document):
    """Like `decide`, and carries the plan out."""
    plan, seconds = decide(snapshot, document)
    simulation.carry_out(snapshot, plan, NOW)
    return plan, seconds


def settle_memory():
    """Sets the collector as the operator does, and keeps it from charging for what was built before."""
    gc.set_threshold(*GC_THRESHOLDS)
    gc.collect()
    gc.freeze()
