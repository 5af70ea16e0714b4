"""A rolling update, and the CPU time that it takes. One stand-in for the kubelets serves both contenders."""

import asyncio
import time
from collections import Counter

from stage import IN_FLIGHT, NAMESPACE, STALL_SECONDS, cpu_seconds, fresh_stage

from stowage.errors import StowageError
from stowage.kube.resources import PODS
from stowage.sandbox.control_plane import API_SERVER, ETCD
from stowage.sandbox.simulated.pods import advance

_SERVERS = (API_SERVER, ETCD)


class Kubelets:
    """Makes each bound pod ready at once, and ends each deletion at once: one call for either."""

    def __init__(self, stage):
        self.live = set()  # The names of the pods that are not being deleted.
        self.most_live = 0
        self.last_news = time.monotonic()
        self._stage, self._due = stage, asyncio.Queue()
        self._work = asyncio.run_coroutine_threadsafe(self._run(), stage.plane.api.loop)
        stage.on_pod = self._on_pod

    def check(self):
        self._stage.check_watch()
        if self._work.done():
            raise StowageError(f"the stand-in for the kubelets failed: {self._work.exception()}")
        if time.monotonic() > self.last_news + STALL_SECONDS:
            raise StowageError(f"the rollout has made no progress for {STALL_SECONDS} s")

    def _on_pod(self, event, pod):
        name, self.last_news = pod["metadata"]["name"], time.monotonic()
        if event == "ADDED":
            self.live.add(name)
            self.most_live = max(self.most_live, len(self.live))
            self._due.put_nowait(pod)
        elif "deletionTimestamp" in pod["metadata"] and name in self.live:
            self.live.remove(name)
            self._due.put_nowait(pod)

    async def _run(self):
        await asyncio.gather(*(self._serve() for _ in range(IN_FLIGHT)))

    async def _serve(self):
        client = self._stage.client
        while pod := await self._due.get():
            name = pod["metadata"]["name"]
            if "deletionTimestamp" in pod["metadata"]:
                await client.call("DELETE", PODS.path(NAMESPACE, name), {"gracePeriodSeconds": 0})
            else:
                status = advance(pod, time.time(), host_ip="198.18.0.1", pod_ip="10.128.0.1").status
                await client.patch(PODS.path(NAMESPACE, name, "status"), {"status": status})


def update(contender, nodes, pods, surge):
    """The CPU seconds of the contender and of the API server with etcd, the seconds, and the most extra pods."""
    with fresh_stage(nodes, controllers=contender.rollout_controllers) as stage:
        contender.start(stage)
        kubelets, processes = Kubelets(stage), stage.plane.processes

        def roll_out(image):
            resource, document = contender.rollout("load", pods, surge, image)
            path, started = resource.path(NAMESPACE, "load"), time.monotonic()
            stage.run(stage.client.apply(path, document))
            while not (len(stage.bound) == pods and contender.has_rolled_out(stage.run(stage.client.get(path)))):
                kubelets.check()
                time.sleep(0.25)
            seconds = time.monotonic() - started
            stage.wait_until_quiet()
            return seconds

        def used():
            return [sum(cpu_seconds(processes[name]) for name in names) for names in (contender.programs, _SERVERS)]

        roll_out("app:1")
        before = used()
        seconds = roll_out("app:2")
        own, servers = (after - earlier for after, earlier in zip(used(), before, strict=True))
        listed = stage.run(stage.client.items(PODS.path(NAMESPACE)))
        found = Counter((pod["spec"]["containers"][0]["image"], pod["status"]["phase"]) for pod in listed)
        if found != {("app:2", "Running"): pods}:
            raise StowageError(f"{contender.name} has not replaced every pod: {dict(found)}")
        return own, servers, seconds, kubelets.most_live - pods
