"""Rollouts, drains and preemptions, with faults thrown in from a seed, and the checker watching throughout."""

import asyncio
import math
import random
import signal
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from stowage.kube.client import ApiError
from stowage.kube.resources import LEASES
from stowage.sandbox.control_plane import API_SERVER, CONTROLLER_MANAGER, ETCD
from stowage.sandbox.sandbox import LEASE_NAMESPACE
from stowage.sandbox.simulated.behavior import annotations
from tests.faults import checker
from tests.faults.proxy import WATCH_FAULTS, FaultyProxy
from tests.support.cluster import condition, name_of
from tests.support.objects import group, job, node_label, service, template
from tests.support.waiting import wait_for

LEASE_SECONDS = 6
_NODES = [f"node-{number}" for number in range(6)]
_CHANGING = _NODES[2:]  # The first two hold the pods that nothing may touch.
_QUICK = {"minHealthyTime": "1s"}
# A plan made just before a change may be written after it, and under faults long after.
_AFTERMATH = 60


class Storm:
    def __init__(self, cluster, start_operator, folder, seed):
        self.cluster, self._start_operator = cluster, start_operator
        self.random = random.Random(seed)
        self.proxy = FaultyProxy(cluster, folder, seed)
        self.checker = checker.Checker(node_millicores=2000, surging=("surging", "canary"))
        self.done = Counter()
        self.operators = []
        self._services = {"rolling": [4, 1], "surging": [3, 1], "canary": [3, 1]}  # Replicas and image.
        self._batches = 0
        self._draining = None
        self._exit = ExitStack()

    def __enter__(self):
        cluster = self.cluster
        self._exit.enter_context(self.proxy)
        for name in _NODES:
            cluster.add_node(name, cpu="2", labels={"calm": str(name not in _CHANGING)}, wait=False)
        cluster.wait_for_nodes()
        for name in _NODES[:2]:
            cluster.add_pod(f"foreign-{name}", name, requests={"cpu": "500m"})
        cluster.wait_for_ready_pods(None, 2)
        watching = asyncio.run_coroutine_threadsafe(self._watch(), cluster.plane.api.loop)
        self._exit.callback(watching.cancel)
        self._watching = watching
        self.operators = [
            self._start_operator(*self._flags, kubeconfig=self.proxy.kubeconfig, wait=False) for _ in range(2)
        ]
        cluster.apply(
            service("steady", 2, priority=95, placement={"constraints": ["node.labels.calm==True"]}),
            job("agent", group(template=template(labels={"per-node": "true"})), type="system", priority=95),
            service("filler", 14, priority=10, template=template(cpu="500m"), migrate=_QUICK),
        )
        self.checker.excuse("filler", math.inf)  # Whatever needs room may preempt it.
        for name in self._services:
            self._apply_service(name)
        return self

    def __exit__(self, *failure):
        self._exit.__exit__(*failure)

    @property
    def _flags(self):
        return "--lease-duration", f"{LEASE_SECONDS}s"

    @property
    def faults(self):
        return self.proxy.injected + Counter({name: self.done[name] for name in PROCESS_FAULTS + GENTLE_FAULTS[2:]})

    def blow(self, actions):
        """Each named action in turn, with a short pause between them."""
        self.proxy.rate = 0.08
        for action in actions:
            self._revive()
            if getattr(self, action)() is not False:  # False: it found nothing to act on.
                self.done[action] += 1
            time.sleep(self.random.uniform(0.2, 1.0))
            self._check()

    def settle(self):
        """Stop the faults, and wait until everything is as asked."""
        self.proxy.rate = 0.0
        self._break_watches("cut watch")
        self._undrain()
        if self.cluster.get("stsvc", "urgent"):
            self.preempt()
        wait_for(self._has_converged, "everything to converge", 150)
        self._check()
        assert not any("Traceback" in operator.log for operator in self.operators)

    def takeovers(self):
        return self._lease()["leaseTransitions"]

    def memory(self):
        """The resident megabytes of each running operator, by its process."""
        pids = [operator.process.pid for operator in self.operators if operator.running]
        return {pid: int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * 4096 / 1e6 for pid in pids}

    def _check(self):
        assert not self._watching.done(), self._watching.exception()
        assert not self.checker.violations, self.checker.violations

    def _lease(self):
        return self.cluster.run(self.cluster.client.get(LEASES.path(LEASE_NAMESPACE, "stowage")))["spec"]

    # What users do

    def roll_out(self):
        name = self.random.choice(list(self._services))
        self._services[name][1] += 1
        self._apply_service(name)

    def scale(self):
        name = self.random.choice(list(self._services))
        self._services[name][0] = self.random.randint(2, 5)
        self._apply_service(name)

    def drain(self):
        if self._draining:
            return self._undrain()
        self._draining = self.random.choice(_CHANGING)
        self.checker.excuse(self._draining, math.inf)
        return self.cluster.apply(node_label(self._draining, availability="drain", drain={"deadline": "15s"}))

    def preempt(self):
        if self.cluster.get("stsvc", "urgent"):
            self._excuse("urgent")
            self.cluster.delete("stsvc", "urgent")
        else:
            self.cluster.apply(service("urgent", 3, priority=55, template=template(cpu="1"), migrate=_QUICK))

    def run_batch(self):
        self._batches += 1
        pods = template(annotations=annotations("finish", after="2s"))
        self.cluster.apply(job(f"batch-{self._batches}", group(count=3, template=pods), type="batch"))
        if self.cluster.get("stjob", old := f"batch-{self._batches - 4}"):
            self._excuse(old)
            self.cluster.delete("stjob", old)

    # What goes wrong

    def break_watches(self):
        self._break_watches(self.random.choice(WATCH_FAULTS))

    def rotate_token(self):
        self.proxy.rotate_token()

    def delete_pod_unseen(self):
        pods = [
            pod
            for pod in self.cluster.pods()
            if checker.is_stowages(pod) and checker.label(pod, "workload") != "steady"
        ]
        if not pods:
            return False
        pod = self.random.choice(pods)
        path, uid = self.cluster.path("pods", pod), pod["metadata"]["uid"]
        self.checker.excuse(uid, math.inf)
        return bool(self._unseen(lambda: self.cluster.run(self.cluster.client.delete(path, uid=uid))))

    def recreate_workload_unseen(self):
        name = self.random.choice(list(self._services))
        self._excuse(name)
        self._unseen(lambda: (self.cluster.delete("stsvc", name), self._apply_service(name)))

    def replace_node_unseen(self):
        name = self.random.choice([name for name in _CHANGING if name != self._draining])
        self._excuse(name)
        self._unseen(lambda: self.cluster.delete("nodes", name))
        time.sleep(1)
        self.cluster.add_node(name, cpu="2", labels={"calm": "False"}, wait=False)

    def kill_leader(self):
        leader = self._leader()
        leader.kill()
        return leader.process.exit_code == -signal.SIGKILL

    def freeze_leader(self):
        process = self._leader().process
        process.signal(signal.SIGSTOP)
        time.sleep(LEASE_SECONDS + 1)
        frozen = process.running
        process.signal(signal.SIGCONT)
        wait_for(lambda: not process.running, "the thawed leader to exit", 15)
        return frozen

    def restart_api_server(self):
        self._kill(API_SERVER)
        self.cluster.plane.start(API_SERVER, CONTROLLER_MANAGER)

    def restart_etcd(self):
        self._kill(ETCD)
        self.cluster.plane.start(ETCD)
        wait_for(self._answers, "the API server to find etcd again")

    def _kill(self, component):
        self.cluster.plane.processes[component].check()
        self.cluster.plane.stop(component)
        assert self.cluster.plane.processes[component].exit_code == -signal.SIGKILL

    def _break_watches(self, fault):
        wait_for(lambda: self._revive() or self.proxy.break_watches(fault), "an operator to have a watch open")

    def _answers(self):
        try:
            return self.cluster.list("nodes")
        except ApiError:
            return False

    def _unseen(self, change):
        """The operators' watches miss the change, and can then only list anew."""
        self._break_watches("silent watch")
        result = change()
        self._break_watches("410")
        return result

    def _leader(self):
        """By the Lease, and by its own word."""

        def leads(operator):
            named = f"is starting as {self._lease()['holderIdentity']}" in operator.log
            return named and operator.metric("stowage_leader") == 1

        def find():
            self._revive()
            with suppress(ApiError):
                return next(filter(leads, self.operators), None)

        return wait_for(find, "an operator to lead")

    def _revive(self):
        for operator in self.operators:
            if not operator.running:
                if not _ended_for_a_reason(operator):
                    pytest.fail(f"{operator.name} exited with {operator.process.exit_code}: {operator.log[-3000:]}")
                operator.forget_log()
                operator.start(*self._flags, kubeconfig=self.proxy.kubeconfig, wait=False, keep_lease=True)

    def _excuse(self, *names):
        for name in names:
            self.checker.excuse(name, time.monotonic() + _AFTERMATH)

    def _undrain(self):
        if self._draining:
            self.cluster.delete("stnode", self._draining)
            self._excuse(self._draining)
            self._draining = None

    def _apply_service(self, name):
        replicas, version = self._services[name]
        update = {"rolling": {}, "surging": {"order": "start-first"}, "canary": {"canary": 1, "autoPromote": True}}[
            name
        ]
        self._excuse(name)
        self.checker.wanted_images[name] = f"app:{version}"
        pods = template(f"app:{version}", cpu="200m")
        self.cluster.apply(service(name, replicas, template=pods, update=update | _QUICK, migrate=_QUICK))

    def _has_converged(self):
        self._revive()
        pods = [pod for pod in self.cluster.pods() if checker.is_stowages(pod)]
        assert [name_of(pod) for pod in pods if "deletionTimestamp" in pod["metadata"]] == []
        running = Counter(
            (checker.label(p, "workload"), checker.image(p), checker.is_ready(p)) for p in pods if checker.is_live(p)
        )
        wanted = {(name, f"app:{version}", True): replicas for name, (replicas, version) in self._services.items()}
        filler = running.pop(("filler", "app:1", True), 0)
        assert running == wanted | {("steady", "app:1", True): 2, ("agent", "app:1", True): len(_NODES)}
        free = [
            2000
            - sum(
                checker.millicores(p)
                for p in self.cluster.pods()
                if checker.holds_room(p) and p["spec"]["nodeName"] == n
            )
            for n in _NODES
        ]
        assert filler == 14 or max(free) < 500, (filler, free)
        for workload in self.cluster.list("stsvc") + self.cluster.list("stjob"):
            goal = (
                "Complete"
                if name_of(workload).startswith("batch")
                else "Valid"
                if name_of(workload) == "filler"
                else "Ready"
            )
            assert condition(workload, goal).get("status") == "True", (name_of(workload), workload.get("status"))
        return True

    async def _watch(self):
        client, path, version = self.cluster.client, self.cluster.path("pods"), None
        while True:
            try:
                if version is None:
                    listing = await client.get(path)
                    self._catch_up({pod["metadata"]["uid"]: pod for pod in listing["items"]})
                    version = listing["metadata"]["resourceVersion"]
                async for event in client.watch(path, version, seconds=5):
                    version = event["object"]["metadata"]["resourceVersion"]
                    if event["type"] != "BOOKMARK":
                        self.checker.observe(event["object"], time.monotonic(), gone=event["type"] == "DELETED")
                        self.checker.check_room()
                self.checker.check_duplicates(time.monotonic())
            except ApiError as error:
                version = None if error.code == 410 else version
                await asyncio.sleep(0.2)

    def _catch_up(self, pods):
        for uid, pod in list(self.checker.pods.items()):
            if uid not in pods:
                self.checker.observe(pod, time.monotonic(), gone=True)
        for pod in pods.values():
            self.checker.observe(pod, time.monotonic())
        self.checker.check_room()


def _ended_for_a_reason(operator):
    """It was killed, or it gave up for want of the Lease. It has logged no fault of its own on the way."""
    code, log = operator.process.exit_code, operator.log
    return "Traceback" not in log and (code == -signal.SIGKILL or (code == 1 and "stopping: the Lease" in log))


WORK = ("roll_out", "scale", "drain", "preempt", "run_batch")
GENTLE_FAULTS = (
    "break_watches",
    "rotate_token",
    "delete_pod_unseen",
    "recreate_workload_unseen",
    "replace_node_unseen",
)
PROCESS_FAULTS = ("kill_leader", "freeze_leader", "restart_api_server", "restart_etcd")
