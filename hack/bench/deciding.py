"""How fast `evaluate` decides, in CPU time and without an API server.

usage: python hack/bench/deciding.py [rate] [release] [scaling] [large] [changes] [compaction]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path
from statistics import median

from offline import NOW, decide, job, node, schedule, settle_memory, template

from stowage.cluster.snapshot import Snapshot
from stowage.errors import StowageError
from stowage.scheduler.evaluate import evaluate
from stowage.whatif import simulation
from stowage.whatif.compaction import compact

RELEASE = "a412792"
ROOT = Path(__file__).parents[2]
ZONE, HOST = "topology.kubernetes.io/zone", "kubernetes.io/hostname"
SIZE = {"cpu": "16", "memory": "64Gi"}
REQUESTS = {"cpu": "100m", "memory": "64Mi"}
RULES = {
    "constraints": [
        {"attribute": "${meta.storage}", "value": "ssd"},
        {"attribute": "${meta.rack}", "operator": "regexp", "value": "^r[0-9]+$"},
    ],
    "spreads": [{"attribute": "${node.datacenter}"}],
}
REQUIRED, PREFERRED = (f"{form}DuringSchedulingIgnoredDuringExecution" for form in ("required", "preferred"))


def node_documents(nodes):
    def labels(n):
        return {ZONE: f"dc{n % 3}", "rack": f"r{n % 50}", "storage": "hdd" if n % 10 == 0 else "ssd"}

    return [node(f"node-{n:05}", SIZE, labels(n)) for n in range(nodes)]


def cluster(nodes):
    return Snapshot(node_documents(nodes))


def run_jobs(nodes, jobs, count):
    """Returns the CPU seconds of `evaluate`, once every pod is placed."""
    snapshot, seconds, placed = cluster(nodes), 0.0, 0
    settle_memory()
    for n in range(jobs):
        plan, spent = schedule(snapshot, job(f"job-{n}", count, template(f"job-{n}", REQUESTS), **RULES))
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


def against_release(nodes, jobs, count):
    """Returns the CPU seconds of `run_jobs` in this tree and in the release, each in a process of its own."""
    with tempfile.TemporaryDirectory(prefix="stowage-bench-") as folder:
        archive = output_of(["git", "archive", RELEASE, "operator", "hack/bench"], cwd=ROOT)
        output_of(["tar", "-x"], cwd=folder, input=archive)
        command = [sys.executable, "-c", f"import deciding; print(deciding.run_jobs({nodes}, {jobs}, {count}))"]
        return [
            float(output_of(command, cwd=root / "hack/bench", env=os.environ | {"PYTHONPATH": str(root / "operator")}))
            for root in (ROOT, Path(folder))
        ]


def output_of(command, **options):
    done = subprocess.run(command, capture_output=True, **options)
    if done.returncode:
        raise StowageError(f"{' '.join(command)} failed: {done.stderr.decode().strip()}")
    return done.stdout


def release():
    ours, theirs = against_release(10_000, 1000, 100)
    print(f"1,000 of 100 on 10,000 nodes: {theirs / ours:.2f} times as fast as {RELEASE} (target: 2)")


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
    for what, slower, memory in growth():
        print(f"  ten times the {what}: {slower:.1f} times the time, {memory:.1f} times the memory")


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


def changes():
    print("One pod as a new job, after a change to one node (the median of 21)")
    cases = {
        "no change": lambda n: node("node-00001", SIZE),
        "a new value of a label that no rule reads": lambda n: node("node-00001", SIZE, {"team": f"t{n}"}),
        "a new value of a label that a rule reads": lambda n: node("node-00001", SIZE, {"rack": f"r{100 + n}"}),
        "a new node": lambda n: node(f"new-{n}", SIZE),
    }
    for nodes in (1000, 10_000):
        snapshot = cluster(nodes)
        for case, (name, changed) in enumerate(cases.items()):
            times = []
            for n in range(21):
                snapshot.put(changed(n))
                times.append(schedule(snapshot, job(f"job-{case}-{n}", 1, template("one", REQUESTS), **RULES))[1])
            print(f"  {nodes:,} nodes, {name}: {1000 * median(times):.1f} ms")


def compaction():
    print("`stowage rebalance --compact` with 3,000 pods on 1,000 nodes")
    later = NOW + 60  # The rollouts have ended.
    for jobs in (100, 1):
        documents = node_documents(1000)
        snapshot = Snapshot(documents)
        for n in range(jobs):
            pods = template(f"job-{n}", {"cpu": ("500m", "1", "2", "4")[n % 4]})
            plan, _ = schedule(snapshot, job(f"job-{n}", 3000 // jobs, pods, strategy="spread", **RULES))
            for placement in plan.place:
                simulation.start(snapshot, placement.pod, NOW)
            simulation.carry_out(snapshot, evaluate(snapshot, snapshot.workloads[plan.workload.uid], later), later)
        settle_memory()
        started = time.process_time()
        spare = compact(snapshot, documents, later).spare
        print(
            f"  as {jobs} x {3000 // jobs:,}: {time.process_time() - started:.1f} s, {len(spare)} spare nodes",
            flush=True,
        )


if __name__ == "__main__":
    measures = {measure.__name__: measure for measure in (rate, release, scaling, large, changes, compaction)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("measures", nargs="*", help=f"any of {', '.join(measures)}; default: all")
    chosen = parser.parse_args().measures or measures
    if unknown := [name for name in chosen if name not in measures]:
        parser.error(f"there is no measure {unknown[0]!r}")
    for name in chosen:
        measures[name]()
