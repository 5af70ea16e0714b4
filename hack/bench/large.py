"""A leader and a standby on a cluster at Kubernetes' own limit, with running pods of a realistic size."""

import signal
import time
from contextlib import suppress
from typing import NamedTuple

import etcd
import orjson
import realistic
from copies import Original
from stage import NAMESPACE, Stage, fresh_stage, in_parallel, peak_megabytes

from stowage.controller.process import LEASE_NAME
from stowage.errors import StowageError
from stowage.kube.client import STRATEGIC_PATCH, ApiError
from stowage.kube.resources import DEPLOYMENTS, JOBS, LEASES, NAMESPACES, NODES, PODS
from stowage.model.times import format_time
from stowage.sandbox.control_plane import API_SERVER, CONTROLLER_MANAGER, ETCD, SERVICE_ACCOUNTS
from stowage.sandbox.processes import Process

PODS_EACH = 100
_TEAMS = [f"team-{number:02}" for number in range(50)]
_ORIGINAL = "team-zz", "shop-zzzzz"
_ETCD_FLAGS = ["--quota-backend-bytes=8000000000", "--snapshot-count=50"]
_API_SERVER_FLAGS = [
    "--watch-cache-sizes=pods#0",  # It would hold every pod twice, which takes 9 GB.
    "--etcd-compaction-interval=0",  # Without that cache, a compaction would end a quiet watch.
    "--feature-gates=APIResponseCompression=false",  # It is reached over loopback.
]
_API_SERVER_ENVIRONMENT = {"GOMEMLIMIT": "7GiB"}  # Go would let the heap grow to twice what is in use.
_PATIENCE = 900  # Seconds.


class Figures(NamedTuple):
    pod_bytes: int  # As JSON.
    start_seconds: float  # Until both replicas have their caches.
    burst_rate: float  # Pods a second.
    takeover_seconds: float  # From SIGTERM until the standby has bound a new job's pod.
    review_seconds: float  # From SIGTERM until it has evaluated every workload.
    leader_megabytes: float
    standby_megabytes: float
    all_megabytes: float  # The peaks of both, etcd and the API server, added up.


def run(nodes, workloads, burst, say):
    """`burst` more workloads are placed on top of the others. `say` reports on the steps."""
    with fresh_stage(0) as empty:
        plane, began = empty.plane, time.monotonic()
        pod_bytes = _fill(empty, nodes, workloads)
        say(f"filled the cluster in {time.monotonic() - began:.0f} s")
        stage, began = Stage(plane, 0), time.monotonic()
        replicas = [stage.operator(name) for name in ("first", "second")]
        for replica in replicas:
            replica.start()
        for replica in replicas:
            replica.wait_until(lambda each=replica: "standing for election" in each.log.read_text(), _PATIENCE)
        start_seconds = time.monotonic() - began
        leader, standby = _in_order(replicas)
        _wait_for_review(leader, workloads, placements=0)

        stage.wait_until_quiet()
        jobs = [realistic.job(f"burst-{number}", PODS_EACH) for number in range(burst)]
        burst_rate = burst * PODS_EACH / stage.seconds_to_bind(burst * PODS_EACH, stage.create_all(JOBS, jobs))
        stage.wait_until_quiet()
        leader_megabytes, began = peak_megabytes(leader), time.monotonic()
        takeover_seconds = _hand_over(stage, leader)
        _wait_for_review(standby, workloads + burst, placements=1)
        review_seconds = time.monotonic() - began

        _check_count(stage, (workloads + burst) * PODS_EACH + 1)
        peaks = leader_megabytes, peak_megabytes(standby)
        everything = sum(peaks) + sum(peak_megabytes(plane.processes[name]) for name in (ETCD, API_SERVER))
        return Figures(pod_bytes, start_seconds, burst_rate, takeover_seconds, review_seconds, *peaks, everything)


def _fill(stage, nodes, workloads):
    """Lets the operator run one job, and replaces that by copies. Returns the size of one of its pods."""
    plane, client, now = stage.plane, stage.client, format_time(time.time())
    plane.stop(CONTROLLER_MANAGER)  # It has no part in this, and would hold every pod in memory too.
    stage.run(in_parallel(lambda name: _add_namespace(client, name), [*_TEAMS, _ORIGINAL[0]]))
    stage.run(in_parallel(lambda number: client.create(NODES.path(), realistic.node(number, now)), range(nodes)))
    pod_bytes = _run_original(stage, now)
    original = stage.run(Original.read(plane, _ORIGINAL[0]))
    plane.stop(API_SERVER)
    _start_again(plane, ETCD, _ETCD_FLAGS)
    names = [(_TEAMS[number % len(_TEAMS)], f"shop-{number:05}") for number in range(workloads)]
    stage.run(original.replace_by_copies(names, nodes))
    _start_again(plane, ETCD)  # It would keep its log of those writes in memory.
    _start_again(plane, API_SERVER, _API_SERVER_FLAGS, _API_SERVER_ENVIRONMENT)
    plane.processes[API_SERVER].wait_until(lambda: stage.run(_is_ready(client)), _PATIENCE)
    _check_count(stage, workloads * PODS_EACH)
    return pod_bytes


def _start_again(plane, name, flags=(), environment=None):
    old = plane.processes[name]
    old.stop()
    plane.processes[name] = Process(name, [*old.command, *flags], old.log, environment or {})
    plane.processes[name].start()
    if name == ETCD:
        plane.processes[name].wait_until(lambda: plane.api.run(etcd.answers(plane)))


async def _is_ready(client):
    with suppress(ApiError):
        async with client.stream("GET", "/readyz"):
            return True
    return False


async def _add_namespace(client, name):
    await client.create(NAMESPACES.path(), {"metadata": {"name": name}})
    await client.create(SERVICE_ACCOUNTS.path(name), {"metadata": {"name": "default"}})


def _run_original(stage, now):
    client, (namespace, name), operator = stage.client, _ORIGINAL, stage.operator("original").start_and_wait()

    def listed(kind):
        return stage.run(client.items(kind.path(namespace)))

    async def start(pod):
        path, body = PODS.path(namespace, pod["metadata"]["name"], "status"), realistic.running_status(pod, now)
        await client.call(
            "PATCH", path, {"status": body}, params={"fieldManager": "kubelet"}, content_type=STRATEGIC_PATCH
        )

    def has_succeeded():
        states = [each.get("status", {}).get("state") for each in listed(DEPLOYMENTS)]
        conditions = listed(JOBS)[0]["status"]["conditions"]
        return states == ["successful"] and ("Ready", "True") in ((c["type"], c["status"]) for c in conditions)

    stage.run(client.create(JOBS.path(namespace), realistic.job(name, PODS_EACH)))
    operator.wait_until(lambda: operator.metric("stowage_placements_total") == PODS_EACH)
    stage.run(in_parallel(start, listed(PODS)))
    operator.wait_until(has_succeeded)
    operator.stop()
    return len(orjson.dumps(listed(PODS)[0]))


def _in_order(replicas):
    """The leader, then the standby."""
    replicas[0].wait_until(lambda: any(each.metric("stowage_leader") for each in replicas))
    return sorted(replicas, key=lambda each: -each.metric("stowage_leader"))


def _wait_for_review(leader, workloads, placements):
    """Until it has evaluated every workload. It must take the copies for its own work, and leave them as they are."""

    def is_done():
        time.sleep(1)  # With this many workloads, serving the metrics is work too.
        return leader.metric("stowage_evaluations_total", trigger="leader") >= workloads

    leader.wait_until(is_done, _PATIENCE)
    if (placed := leader.metric("stowage_placements_total")) != placements:
        raise StowageError(f"{leader.name} placed {placed:,.0f} pods, and should have placed {placements}")


def _hand_over(stage, leader):
    def holder():
        return stage.run(stage.client.get(LEASES.path(NAMESPACE, LEASE_NAME)))["spec"]["holderIdentity"]

    old, began = holder(), time.monotonic()
    leader.signal(signal.SIGTERM)
    stage.plane.processes[API_SERVER].wait_until(lambda: holder() != old)  # The leader might place earlier work.
    return time.monotonic() - began + stage.seconds_to_bind(1, stage.create_all(JOBS, [realistic.job("late", 1)]))


def _check_count(stage, expected):
    page = stage.run(stage.client.call("GET", PODS.path(), params={"limit": "1"}))
    if (count := 1 + page["metadata"]["remainingItemCount"]) != expected:
        raise StowageError(f"the API server has {count:,} pods, and should have {expected:,}")
