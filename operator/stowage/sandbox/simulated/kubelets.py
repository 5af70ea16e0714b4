"""Acts as the kubelet of all simulated nodes. It watches nodes and pods, and writes each status that is out of date."""

import asyncio
import logging
import math
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from ipaddress import IPv4Network

from stowage.api.names import SIMULATED_LABEL, Json
from stowage.kube.client import ApiError, Client
from stowage.kube.resources import LEASES, NODES, PODS, Resource
from stowage.sandbox.simulated import nodes, pods
from stowage.sandbox.simulated.admission import NodeUsage, Rejection
from stowage.sandbox.simulated.behavior import is_down
from stowage.tasks import Tasks

logger = logging.getLogger(__name__)

_HEARTBEAT = 10.0
_RETRY = 0.5
_Handler = Callable[[Json, bool], None]  # Takes an object, and whether it is gone.


class _WorkQueue:
    """Runs `sync` for each added key, never twice at once for one key. `sync` returns when to run it again."""

    def __init__(self, sync: Callable[[str], Awaitable[float]]) -> None:
        self._sync = sync
        self._queue: asyncio.Queue[str] = asyncio.Queue()
        self._dirty: set[str] = set()
        self._busy: set[str] = set()
        self._timers: dict[str, asyncio.TimerHandle] = {}

    def add(self, key: str) -> None:
        if timer := self._timers.pop(key, None):
            timer.cancel()
        if key not in self._dirty and key not in self._busy:
            self._queue.put_nowait(key)
        self._dirty.add(key)

    async def work(self) -> None:
        while True:
            key = await self._queue.get()
            self._dirty.remove(key)
            self._busy.add(key)
            wake = await self._attempt(key)
            self._busy.remove(key)
            if key in self._dirty:
                self._queue.put_nowait(key)
            elif wake < math.inf:
                self._timers[key] = asyncio.get_running_loop().call_later(wake - time.time(), self.add, key)

    async def _attempt(self, key: str) -> float:
        try:
            return await self._sync(key)
        except ApiError as error:
            if not error.transient and error.code not in (404, 409):
                logger.warning("the API server refused a simulated kubelet's write: %s", error)
            return time.time() + _RETRY
        except Exception:  # One odd object must not stop every node.
            logger.exception("cannot simulate %s", key)
            return math.inf


class _Addresses:
    def __init__(self, network: str) -> None:
        self.taken: set[str | None] = set()
        self._unused: Iterator[str] = map(str, IPv4Network(network).hosts())

    def take(self) -> str:
        return next(each for each in self._unused if each not in self.taken)


class Kubelets:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._nodes: dict[str, Json] = {}
        self._pods: dict[str, Json] = {}  # By UID, as are the rejections.
        self._rejections: dict[str, Rejection] = {}
        self._pods_on: defaultdict[str, dict[str, Json]] = defaultdict(dict)
        self._usage: defaultdict[str, NodeUsage] = defaultdict(NodeUsage)
        self._node_addresses = _Addresses("198.18.0.0/15")
        self._pod_addresses = _Addresses("10.128.0.0/9")
        # Separate queues, so that a flood of pods delays no heartbeat.
        self._node_work = _WorkQueue(self._sync_node)
        self._heartbeats = _WorkQueue(self._renew_lease)
        self._pod_work = _WorkQueue(self._sync_pod)

    async def run(self) -> None:
        """Run until cancelled, also across restarts of the API server."""
        queues = (self._node_work, 4), (self._heartbeats, 4), (self._pod_work, 16)
        await Tasks().run(
            self._watch(NODES, {"labelSelector": f"{SIMULATED_LABEL}=true"}, self._nodes, self._on_node),
            self._watch(PODS, {"fieldSelector": "spec.nodeName!="}, self._pods, self._on_pod),
            *(queue.work() for queue, workers in queues for _ in range(workers)),
        )

    async def _watch(self, resource: Resource, selector: dict[str, str], known: Json, handle: _Handler) -> None:
        while True:
            try:
                pages = [page async for page in self._client.pages(resource.path(), selector)]
                listed = {item["metadata"]["uid"]: item for page in pages for item in page["items"]}
                for old in [each for each in known.values() if each["metadata"]["uid"] not in listed]:
                    handle(old, True)
                for item in sorted(listed.values(), key=_started_first):
                    handle(item, False)
                version = pages[-1]["metadata"]["resourceVersion"]
                while True:
                    async for event in self._client.watch(resource.path(), version, selector):
                        version = event["object"]["metadata"]["resourceVersion"]
                        if event["type"] != "BOOKMARK":
                            handle(event["object"], event["type"] == "DELETED")
            except ApiError:
                await asyncio.sleep(_RETRY)

    def _on_node(self, node: Json, gone: bool) -> None:
        name = node["metadata"]["name"]
        old = self._nodes.pop(name, None)
        if gone:
            return
        self._nodes[name] = node
        self._node_addresses.taken.add(nodes.address(node))
        self._node_work.add(name)
        if old is None or (is_down(old), _is_up(old)) != (is_down(node), _is_up(node)):
            self._heartbeats.add(name)
            for pod in sorted(self._pods_on[name].values(), key=_started_first):
                self._on_pod(pod, False)

    def _on_pod(self, pod: Json, gone: bool) -> None:
        uid, host = pod["metadata"]["uid"], pod["spec"]["nodeName"]
        if gone or pods.is_finished(pod):
            self._usage[host].release(uid)
            self._rejections.pop(uid, None)
        if gone:
            self._pods.pop(uid, None)
            self._pods_on[host].pop(uid, None)
            self._pod_addresses.taken.discard(pod["status"].get("podIP"))
            return
        self._pods[uid] = self._pods_on[host][uid] = pod
        self._pod_addresses.taken.add(pod["status"].get("podIP"))
        if not (node := self._nodes.get(host)):
            return
        # Admit here, in event order, so that of two competing pods the one bound first wins.
        undecided = _is_up(node) and not pods.is_finished(pod) and uid not in self._rejections
        if undecided and (rejection := self._usage[host].admit(pod, node["status"]["allocatable"])):
            self._rejections[uid] = rejection
        self._pod_work.add(uid)

    async def _sync_node(self, name: str) -> float:
        if node := self._nodes.get(name):
            ip = nodes.address(node) or self._node_addresses.take()
            await self._write_status(NODES, node, nodes.report(node, time.time(), ip))
        return math.inf

    async def _renew_lease(self, name: str) -> float:
        node = self._nodes.get(name)
        if not node or not _is_up(node):
            return math.inf
        await self._client.apply(LEASES.path(nodes.LEASE_NAMESPACE, name), nodes.lease(node, time.time()))
        return time.time() + _HEARTBEAT

    async def _sync_pod(self, uid: str) -> float:
        pod = self._pods.get(uid)
        if not pod or not (node := self._nodes.get(pod["spec"]["nodeName"])):
            return math.inf
        metadata, now, host_ip = pod["metadata"], time.time(), nodes.address(node)
        if not _is_up(node) or not host_ip:
            step = pods.unreachable(pod, now)
        elif pods.is_finished(pod):
            if metadata.get("deletionGracePeriodSeconds"):
                options = {"gracePeriodSeconds": 0, "preconditions": {"uid": uid}}
                await self._client.call("DELETE", PODS.path(metadata["namespace"], metadata["name"]), options)
            return math.inf
        elif uid in self._rejections:
            step = pods.rejected(pod, self._rejections[uid], now)
        else:
            pod_ip = host_ip if pod["spec"].get("hostNetwork") else pod["status"].get("podIP")
            step = pods.advance(pod, now, host_ip=host_ip, pod_ip=pod_ip or self._pod_addresses.take())
        await self._write_status(PODS, pod, step.status)
        return step.wake

    async def _write_status(self, resource: Resource, seen: Json, status: Json) -> None:
        """Write a status if the object is unchanged. The watch then delivers the result, which starts the next step."""
        if status == seen["status"]:
            return
        metadata = seen["metadata"]
        identity = {key: metadata[key] for key in ("uid", "resourceVersion")}
        patch = {"metadata": identity, "status": {**dict.fromkeys(seen["status"]), **status}}
        await self._client.patch(resource.path(metadata.get("namespace", ""), metadata["name"], "status"), patch)


def _is_up(node: Json) -> bool:
    """Whether a node is up. A new one is once its first status has given it an address and capacity."""
    return not is_down(node) and nodes.address(node) is not None and "pods" in node["status"].get("allocatable", {})


def _started_first(item: Json) -> tuple[bool, str]:
    return "startTime" not in item["status"], item["metadata"]["creationTimestamp"]
