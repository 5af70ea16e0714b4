"""How fast `evaluate` decides, in CPU time and without an API server.

usage: python hack/bench/deciding.py [rate] [scaling] [large]
"""

import argparse
import tracemalloc

from offline import decide, job, node, schedule, settle_memory, template

from stowage.cluster.snapshot import Snapshot
from stowage.errors import StowageError

ZONE, HOST = "topology.kubernetes.io/zone", "kubernetes.io/hostname"
REQUESTS = {"cpu": "100m", "memory": "64Mi"}
REQUIRED, PREFERRED = (f"{form}DuringSchedulingIgnoredDuringExecution" for form in ("required", "preferred"))


def cluster(nodes):
    def labels(n):
        return {ZONE: f"dc{n % 3}", "rack": f"r{n % 50}", "storage": "hdd" if n % 10 == 0 else "ssd"}

    return Snapshot(node(f"node-{n:05}", {"cpu": "16", "memory": "64Gi"}, labels(n)) for n in range(nodes))


def run_jobs(nodes, jobs, count):
    """Returns the CPU seconds of `evaluate`, once every pod is placed."""
    snapshot, seconds, placed = cluster(nodes), 0.0, 0
    rules = {
        "constraints": [
            {"attribute": "${meta.storage}", "value": "ssd"},
            {"attribute": "${meta.rack}", "operator": "regexp", "value": "^r[0-9]+$"},
        ],
        "spreads": [{"attribute": "${node.datacenter}"}],
    }
    settle_memory()
    for n in range(jobs):
        plan, spent = schedule(snapshot, job(f"job-{n}", count, template(f"job-{n}", REQUESTS), **rules))
        seconds, placed = seconds + spent, placed + len(plan.place)
    if placed != jobs * count:
        raise StowageError(f"only {placed} of {jobs * count} pods were placed")
    return seconds


def rate():
    print("Jobs with two constraints and a spread (target: 20,000 a CPU-second on 10,000 nodes)")
    for nodes, jobs, count in ((10_000, 1000, 100), (1000, 1, 3000)):
        each = run_jobs(nodes, jobs, count) / (jobs * count)
        print(
            f"  {jobs:,} of {count:,} on {nodes:,} nodes: {1 / each:,.0f} placements a second, {each * 1e6:.0f} µs each"
        )


def growth(jobs=20):
    """What is made ten times as large, and the factors by which the time and the memory grow."""

    def measure(*size):
        seconds = min(run_jobs(*size) for _ in range(3))
        tracemalloc.start()
        run_jobs(*size)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return seconds, peak

    nodes = 50 * jobs
    base = measure(nodes, jobs, 100)
    print(f"  {jobs} x 100 pods on {nodes:,} nodes: {base[0]:.2f} s, {base[1] / 1e6:.0f} MB", flush=True)
    larger = {"jobs": (nodes, 10 * jobs, 100), "pods a job": (nodes, jobs, 1000), "nodes": (10 * nodes, jobs, 100)}
    for what, size in larger.items():
        seconds, peak = measure(*size)
        yield what, seconds / base[0], peak / base[1]


def scaling():
    print("Ten times the pods, or the nodes (target: at most 12 times the time and the memory)")
    for what, time, memory in growth():
        print(f"  ten times the {what}: {time:.1f} times the time, {memory:.1f} times the memory")


def large_cases(count):
    """For each case, the workloads to apply in turn. The last is the one that is measured."""
    own = {"labelSelector": {"matchLabels": {"app": "big"}}}

    def big(pod=None, requests=REQUESTS, count=count, **spec):
        return job("big", count, template("big", requests, **(pod or {})), **spec)

    def skew(key, action):
        return {"topologySpreadConstraints": [{"topologyKey": key, "maxSkew": 1, "whenUnsatisfiable": action, **own}]}

    def affinity(kind, form, key):
        term = {"topologyKey": key, **own}
        return {"affinity": {kind: {form: [term if form == REQUIRED else {"weight": 1, "podAffinityTerm": term}]}}}

    by_host = [{"attribute": "${node.datacenter}"}, {"attribute": "${node.unique.name}"}]
    cap = {"operator": "distinct_property", "attribute": "${node.unique.name}", "value": "4"}
    claim = {"metadata": {"name": "data"}, "spec": {"resources": {"requests": {"storage": "1Gi"}}}}
    storage_class = {
        "kind": "StorageClass",
        "metadata": {"name": "disks", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
        "provisioner": "disks.example.com",
        "volumeBindingMode": "WaitForFirstConsumer",
    }
    quarter = {"cpu": "4"}
    return {
        "no rules": [big()],
        "four per node": [big(constraints=[cap])],
        "spread by datacenter and host": [big(spreads=by_host)],
        "required topology spread by host": [big(skew(HOST, "DoNotSchedule"))],
        "preferred topology spread by zone": [big(skew(ZONE, "ScheduleAnyway"))],
        "required pod affinity by zone": [big(affinity("podAffinity", REQUIRED, ZONE))],
        "required anti-affinity by host": [big(affinity("podAntiAffinity", REQUIRED, HOST))],
        "preferred anti-affinity by host": [big(affinity("podAntiAffinity", PREFERRED, HOST))],
        "a claim each": [storage_class, big(group={"volumeClaimTemplates": [claim]})],
        "all blocked": [big(requests={"cpu": "17"})],
        "all by preemption": [job("low", count, template("low", quarter), priority=10), big(requests=quarter)],
        "scaled down to one": [big(spreads=by_host), big(spreads=by_host, count=1)],
    }


def large(only=""):
    print("One evaluation of 20,000 pods on 5,000 nodes (what is neither placed nor blocked is left to the next)")
    for name, (*before, measured) in large_cases(20_000).items():
        if only not in name:
            continue
        snapshot = cluster(5000)
        for document in before:
            snapshot.put(document)
            while document["kind"] == "Job" and schedule(snapshot, document)[0].place:
                pass
        settle_memory()
        plan, seconds = decide(snapshot, measured)
        outcome = f"{len(plan.place):,} placed, {sum(blocked.count for blocked in plan.blocked):,} blocked"
        print(f"  {name}: {seconds:.1f} s ({outcome}, {len(plan.stop + plan.preempt):,} stopped)", flush=True)


if __name__ == "__main__":
    measures = {measure.__name__: measure for measure in (rate, scaling, large)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("measures", nargs="*", help=f"any of {', '.join(measures)}; default: all")
    chosen = parser.parse_args().measures or measures
    if unknown := [name for name in chosen if name not in measures]:
        parser.error(f"there is no measure {unknown[0]!r}")
    for name in chosen:
        measures[name]()
