"""Times a real Nomad server with nodes that have no client, for `make bench`. It prints its figures as JSON."""

import json
import socket
import sys
import time
import urllib.request
import uuid
from concurrent.futures import ThreadPoolExecutor

import msgpack
from nomad_comparison import server

from stowage.errors import StowageError
from stowage.sandbox import packages
from stowage.sandbox.processes import LOOPBACK

_RPC_PORT = 4647
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def measure(action, nodes, jobs, each, spread, cap):
    """`action` is run or plan. Returns the allocations that were committed or planned, and the seconds that took.

    It gives up after `cap` seconds.
    """
    with server.running(server.isolate()):
        _register(nodes)
        if (ready := sum(node["Status"] == "ready" for node in _call("nodes"))) != nodes:
            raise StowageError(f"{ready} of {nodes} nodes are ready")
        if _run([_job("warm-up", 1, False)], 60)[0] != 1:
            raise StowageError(f"it places nothing: {_call('evaluations')[0]}")
        documents = [_job(f"load-{number}", each, spread) for number in range(jobs)]
        return {"run": _run, "plan": _plan}[action](documents, cap)


def _call(path, body=None, timeout=120):
    data = body and json.dumps(body).encode()
    with _DIRECT.open(f"http://{LOOPBACK}:{server.HTTP_PORT}/v1/{path}", data, timeout) as reply:
        return json.load(reply)


def _register(nodes):
    with socket.create_connection((LOOPBACK, _RPC_PORT)) as connection:
        connection.sendall(b"\x01")
        replies = msgpack.Unpacker(connection.makefile("rb", buffering=0), raw=True, strict_map_key=False)
        for number in range(nodes):
            header = {"ServiceMethod": "Node.Register", "Seq": number}
            connection.sendall(msgpack.packb(header) + msgpack.packb({"Region": "global", "Node": _node(number)}))
            error, _ = replies.unpack()[b"Error"], replies.unpack()
            if error:
                raise StowageError(f"a node was refused: {error.decode()}")


def _node(number):
    return {
        "ID": str(uuid.uuid4()),
        "SecretID": str(uuid.uuid4()),
        "Name": f"node-{number:05}",
        "Datacenter": f"dc{number % 3}",
        "NodePool": "default",
        "Status": "ready",
        "SchedulingEligibility": "eligible",
        "Attributes": {"kernel.name": "linux", "nomad.version": packages.VERSIONS["nomad"], "driver.docker": "1"},
        "Drivers": {"docker": {"Detected": True, "Healthy": True}},
        "NodeResources": {
            "Cpu": {"CpuShares": 16_000, "TotalCpuCores": 16, "ReservableCpuCores": list(range(16))},
            "Memory": {"MemoryMB": 65_536},
            "Disk": {"DiskMB": 1_000_000},
            "Networks": [{"Mode": "host", "Device": "lo", "CIDR": f"{LOOPBACK}/32", "IP": LOOPBACK, "MBits": 1000}],
        },
    }


def _job(name, count, spread):
    task = {"Name": "app", "Driver": "docker", "Config": {"image": "app"}, "Resources": {"CPU": 100, "MemoryMB": 64}}
    return {
        "ID": name,
        "Type": "service",
        "Datacenters": ["*"],
        "Spreads": [{"Attribute": "${node.datacenter}", "Weight": 50}] if spread else [],
        "TaskGroups": [{"Name": "app", "Count": count, "Tasks": [task]}],
    }


def _run(jobs, cap):
    def committed():
        return sum(group["Starting"] for job in _call("jobs") for group in job["JobSummary"]["Summary"].values())

    before, wanted, started = committed(), sum(job["TaskGroups"][0]["Count"] for job in jobs), time.monotonic()
    with ThreadPoolExecutor(32) as pool:
        list(pool.map(lambda job: _call("jobs", {"Job": job}), jobs))
    while (count := committed() - before) < wanted and time.monotonic() - started < cap:
        time.sleep(0.05)
    seconds = time.monotonic() - started
    if count >= wanted and (listed := len(_call("allocations?task_states=false")) - before) != wanted:
        raise StowageError(f"{listed} allocations exist, and there should be {wanted}")
    return count, seconds


def _plan(jobs, cap):
    [job], started = jobs, time.monotonic()
    try:
        reply = _call(f"job/{job['ID']}/plan", {"Job": job}, timeout=cap)
    except TimeoutError:
        return 0, cap
    if reply["FailedTGAllocs"]:
        raise StowageError(f"the plan leaves work unplaced: {reply['FailedTGAllocs']}")
    return reply["Annotations"]["DesiredTGUpdates"]["app"]["Place"], time.monotonic() - started


if __name__ == "__main__":
    try:
        print(json.dumps(measure(*json.loads(sys.argv[1]))))
    except StowageError as problem:
        sys.exit(str(problem))
