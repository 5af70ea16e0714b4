"""Measures Stowage and its peers in turn, and holds the medians against the targets. See docs/performance.md."""

import argparse
import json
import math
import operator
import os
import subprocess
import sys
import tempfile
import time
import traceback
from functools import partial
from pathlib import Path
from statistics import median

import changes
import deciding
import large
import latency
import live
import offline
import packing
import repository
import rolling
from contenders import REQUESTS, Kubernetes, Stowage, time_nomad

from stowage.errors import StowageError

NOMAD_CAP_SECONDS = {"run": 25, "plan": 5}
_RELATIONS = {"at least": operator.ge, "at most": operator.le, "above": operator.gt, "under": operator.lt}


class Bench:
    """Each public method is one benchmark."""

    def __init__(self, repeats, scale, trace):
        self._repeats, self._scale, self._trace = repeats, scale, trace
        self._nodes, self._pods = self._scaled(1000, least=3), self._scaled(100) * 30
        self._shapes = [(1, self._pods), (self._scaled(100), 30)]
        self._measured = {}  # Rates by contender and load. Several benchmarks compare the same runs.
        self.missed = []

    def throughput(self):
        ceiling = median(self._repeat(lambda: live.ceiling(self._nodes, self._pods)))
        say(f"one-write ceiling: {ceiling:,.0f} pods a second")
        for shape in self._shapes:
            ours, theirs = self._rates((Stowage, Kubernetes), *shape, True)
            times, share, what = ours / theirs, 100 * ours / ceiling, describe(*shape, True)
            say(f"{what}: {times:.2f} times kube-scheduler, and {share:.0f}% of the ceiling")
            if shape == self._shapes[0] and times < 4:  # One workload may meet either target.
                self._judge(f"{what}, under 4 times kube-scheduler, of the ceiling", share, "at least", 95, "%")
            else:
                self._judge(f"{what}, against kube-scheduler", times, "at least", 4, " times")

    def latency(self):
        runs = self._repeat(lambda: latency.one_more_pod(self._nodes, self._pods, self._scaled(100)))
        for way, contenders in runs[0].items():
            p99 = {}
            for name in contenders:
                medians, tails = zip(*(run[way][name] for run in runs), strict=True)
                p99[name], each = median(tails), ", ".join(f"{1000 * tail:.0f}" for tail in tails)
                say(f"one more pod {way}, {name}: {1000 * median(medians):.1f} ms at the median; p99: {each}")
            times = p99[Stowage.name] / p99[Kubernetes.name]
            self._judge(f"p99 of one more pod {way}, against kube-scheduler", times, "at most", 1, " times")

    def rolling(self):
        surge, used = self._pods // 10, []
        for contender in (Stowage, Kubernetes):
            own, servers, seconds, extra = self._medians(
                partial(rolling.update, contender, self._nodes, self._pods, surge)
            )
            say(
                f"{' and '.join(contender.programs)}: {own:.1f} s of CPU; the API server and etcd: {servers:.1f} s; "
                f"done in {seconds:.0f} s, with at most {extra:.0f} extra pods"
            )
            used.append(own)
        what = f"CPU for a rolling update of {self._pods:,} pods, {surge} at a time, against Kubernetes'"
        self._judge(what, used[0] / used[1], "under", 1, " times")

    def nomad(self):
        for spread in (False, True):
            for shape in self._shapes:
                [ours] = self._rates([Stowage], *shape, spread)
                self._against_nomad("run", shape, spread, ours)

    def plan(self):
        ours = self._pods / median(self._repeat(lambda: deciding.run_jobs(self._nodes, 1, self._pods)))
        say(f"evaluate, with constraints and a spread: {ours:,.0f} placements a CPU-second")
        for spread in (False, True):
            self._against_nomad("plan", self._shapes[0], spread, ours)

    def deciding(self):
        nodes, jobs = self._scaled(10_000, least=10), self._scaled(1000)
        ours, theirs = self._medians(lambda: deciding.against_release(nodes, jobs, 100))
        what = f"{describe(jobs, 100, True)}, on {nodes:,} nodes"
        self._judge(what, jobs * 100 / ours, "at least", 20_000, " a CPU-second")
        self._judge(f"{what}, against {deciding.RELEASE}", theirs / ours, "at least", 2, " times")

    def changes(self):
        few, many = 100, self._scaled(10_000, least=100)
        small, large = changes.costs(few), changes.costs(many)
        for change, seconds in small.items():
            say(f"one {change}: {1000 * seconds:.2f} ms among {few} pods, {1000 * large[change]:.2f} among {many:,}")
            self._judge(f"one {change}, {many:,} pods against {few}", large[change] / seconds, "at most", 3, " times")

    def scaling(self):
        for what, slower, larger in deciding.growth(self._scaled(20)):
            self._judge(f"time with ten times the {what}", slower, "at most", 12, " times")
            self._judge(f"memory with ten times the {what}", larger, "at most", 12, " times")

    def large(self):
        nodes, workloads, burst = self._scaled(5000, least=9), self._scaled(1500), self._scaled(30)
        say(f"{nodes:,} nodes and {workloads * large.PODS_EACH:,} pods")
        got = large.run(nodes, workloads, burst, say)
        say(f"a pod is {got.pod_bytes:,} bytes of JSON; two replicas started together in {got.start_seconds:.0f} s")
        say(f"{describe(burst, large.PODS_EACH, True)}, on top: {got.burst_rate:,.0f} pods a second")
        self._judge("peak memory of the leader", got.leader_megabytes, "under", 1000, " MB")
        self._judge("peak memory of the standby", got.standby_megabytes, "under", 1000, " MB")
        self._judge("from SIGTERM until the standby has bound a pod", got.takeover_seconds, "under", 5, " s")
        say(f"from SIGTERM until it has evaluated every workload: {got.review_seconds:.0f} s")
        say(f"the peaks of both replicas, etcd and the API server add up to {got.all_megabytes:,.0f} MB")

    def blocked(self):
        workloads, seconds = self._scaled(1000, least=2), self._scaled(20, least=2)
        shares, counts, rates = zip(*self._repeat(lambda: live.blocked(self._nodes, workloads, seconds)), strict=True)
        share, evaluations, writes = median(shares), max(counts), median(rates)  # A needless evaluation is not noise.
        say(f"{workloads:,} blocked workloads, with {writes:.0f} writes a second to nodes and other pods")
        self._judge("evaluations that could not help", evaluations, "at most", 0, "")
        self._judge("CPU while blocked", 100 * share, "under", 10, "% of a core")

    def failover(self):
        runs = self._repeat(lambda: live.failover(self._nodes))
        for ending, target in (("SIGKILL", 20), ("SIGTERM", 3)):
            seconds = median(run[ending] for run in runs)
            self._judge(f"from {ending} until the standby has bound a pod", seconds, "at most", target, " s")

    def packing(self):
        if self._trace:
            unplaced, nodes = packing.pack(self._trace, self._scaled(4000))
            self._judge("pods left unplaced", unplaced, "at most", 0, "")
            self._judge("nodes in use", nodes, "at most", 520, "")
        else:
            say("not measured: it needs --trace")

    def cli(self):
        with tempfile.TemporaryDirectory(prefix="stowage-bench-") as folder:
            nodes = [offline.node(f"node-{n}", {"cpu": "4", "memory": "8Gi"}) | {"apiVersion": "v1"} for n in range(9)]
            Path(folder, "cluster").write_text(json.dumps({"kind": "List", "items": nodes}))
            Path(folder, "job").write_text(json.dumps(offline.job("web", 3, offline.template("web", REQUESTS))))
            for words, code, target in (("--help", 0, 0.3), ("plan job --cluster cluster", 2, 1)):
                seconds = median(time_command(words, code, folder) for _ in range(5 * self._repeats))
                self._judge(f"stowage {words}", seconds, "at most", target, " s")

    def assess(self):
        files = self._scaled(500)
        seconds, cpu = self._medians(lambda: repository.assess(files))
        self._judge(f"stowage assess on {files} files, with {cpu:.1f} s of CPU", seconds, "under", 10, " s")

    def _rates(self, contenders, *load):
        """The median pods a second of each. They take turns, so that a slow minute of the machine slows them alike."""
        new = [each for each in contenders if (each, load) not in self._measured]
        turns = self._repeat(lambda: [live.throughput(each, self._nodes, *load) for each in new])
        for contender, runs in zip(new, zip(*turns, strict=True), strict=True):
            rates, zones = ", ".join(f"{run[0]:,.0f}" for run in runs), "-".join(map(str, runs[-1][1]))
            say(f"{contender.name}, {describe(*load)}: {rates} pods a second (by zone: {zones})")
            self._measured[contender, load] = median(run[0] for run in runs)
        return [self._measured[each, load] for each in contenders]

    def _against_nomad(self, action, shape, spread, ours):
        runs = self._repeat(lambda: time_nomad(action, self._nodes, *shape, spread, NOMAD_CAP_SECONDS[action]))
        count, seconds = sorted(runs, key=lambda run: run[1])[len(runs) // 2]
        # A run that is cut off is credited with all the work, so the ratio is never too good.
        theirs, what = self._pods / seconds, f"nomad job {action}, {describe(*shape, spread)}"
        if cut_off := count < self._pods:
            say(f"{what}: cut off after {seconds:.0f} s, with {count:,} of {self._pods:,} placed")
        else:
            say(f"{what}: {theirs:,.0f} a second")
        self._judge(f"against {what}", ours / theirs, "above", 1, " times" + " or more" * cut_off)

    def _judge(self, what, figure, relation, target, unit):
        met = _RELATIONS[relation](figure, target)
        shown = f"{figure:,.0f}" if figure >= 100 or figure == int(figure) else f"{figure:.2f}"
        if self._scale < 1:
            say(f"{what}: {shown}{unit}")
            return
        say(f"{'met   ' if met else 'MISSED'} {what}: {shown}{unit} (target: {relation} {target:,})")
        if not met:
            self.missed.append(what)

    def _scaled(self, number, least=1):
        return max(least, round(number * self._scale))

    def _repeat(self, measure):
        return [measure() for _ in range(self._repeats)]

    def _medians(self, measure):
        return [median(figures) for figures in zip(*self._repeat(measure), strict=True)]


def say(line):
    print(f"  {line}", flush=True)


def describe(workloads, each, spread):
    return f"{workloads:,} x {each:,} pods{' with a spread' * spread}"


def time_command(words, expected, folder):
    started = time.monotonic()
    done = subprocess.run([sys.executable, "-m", "stowage", *words.split()], cwd=folder, capture_output=True, text=True)
    if done.returncode != expected:
        raise StowageError(f"stowage {words} exited with {done.returncode}: {done.stderr}")
    return time.monotonic() - started


def main():
    names = [name for name in vars(Bench) if not name.startswith("_")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=names, default=names, metavar="NAME", help=", ".join(names))
    parser.add_argument("--repeats", type=int, default=3, metavar="N", help="default: 3")
    parser.add_argument("--scale", type=float, default=1.0, metavar="F", help="multiplies the sizes; targets are for 1")
    parser.add_argument("--trace", type=Path, metavar="DIR", help="the trace that packing.py describes")
    arguments = parser.parse_args()
    if arguments.repeats < 1 or not 0 < arguments.scale < math.inf:
        parser.error("--repeats and --scale must be above 0")
    if arguments.trace and not arguments.trace.is_dir():
        parser.error(f"--trace: {arguments.trace} is not a folder")

    bench, failed = Bench(arguments.repeats, arguments.scale, arguments.trace), []
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}, scale {arguments.scale:g}", flush=True)
    for name in arguments.only:
        print(f"\n{name}", flush=True)
        started = time.monotonic()
        try:
            getattr(bench, name)()
        except Exception as error:  # The other benchmarks are still worth their figures.
            say(f"FAILED: {error if isinstance(error, StowageError) else traceback.format_exc()}")
            failed.append(name)
        say(f"(took {time.monotonic() - started:.0f} s)")
    missed = f"Targets missed: {len(bench.missed)}" if arguments.scale >= 1 else "No target applies below scale 1"
    print(f"\n{missed}. Benchmarks that failed: {', '.join(failed) or 'none'}.")
    return 1 if failed else 2 if bench.missed else 0


if __name__ == "__main__":
    sys.exit(main())
