"""The real kube-scheduler, which places and preempts on two nodes that Stowage fills too."""

import math
import random

from stowage.sandbox.control_plane import SCHEDULER
from stowage.sandbox.simulated.behavior import annotations
from tests.faults import checker
from tests.support.live.cluster import Cluster, name_of
from tests.support.objects import service, template

SHARED_NODES = ("shared-0", "shared-1")
_TAINT = {"key": "shared", "effect": "NoSchedule"}
TOLERATIONS = [_TAINT | {"operator": "Exists"}]
# Priority, CPU, and the time to terminate. On a full node, "high" preempts "low" and one pod of the backfill. That
# pod goes first, and its successor would fit in the room that it leaves, which is nominated.
_CLASSES = {"low": (10, "1", "4s"), "high": (1000, "1500m", "0s")}
BACKFILL_REPLICAS = 8


class OtherScheduler:
    def __init__(self, cluster: Cluster, pod_checker: checker.Checker, chance: random.Random) -> None:
        self._cluster, self._checker, self._random = cluster, pod_checker, chance
        self._made = 0

    def start(self) -> None:
        cluster = self._cluster
        cluster.plane.start(SCHEDULER)
        for name, (priority, _, _) in _CLASSES.items():
            head = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass"}
            cluster.create(head | {"metadata": {"name": name}, "value": priority})
        for node in SHARED_NODES:
            cluster.add_node(node, cpu="2", labels={"shared": "true"}, taints=[_TAINT], wait=False)

    def revive(self) -> None:
        """Restart it, as a kubelet would. It exits if a pod's name is reused on another node while it cannot watch."""
        plane = self._cluster.plane
        if not plane.processes[SCHEDULER].running:
            assert "Scheduler cache is corrupted" in plane.folder.log(SCHEDULER).read_text()
            plane.start(SCHEDULER)

    def add_work(self) -> None:
        """Stowage's backfill wants all of both nodes, so it takes whatever room it believes to be free."""
        for node in SHARED_NODES:
            self._add_pod("low", node)
        pods = template(cpu="500m", annotations=annotations(stop_after="1s"), tolerations=TOLERATIONS)
        placement = {"constraints": ["node.labels.shared==true"]}
        self._cluster.apply(service("backfill", BACKFILL_REPLICAS, priority=10, template=pods, placement=placement))
        self._checker.excuse("backfill", math.inf)  # Whatever needs room may preempt it.

    def step(self) -> bool:
        """A node gets a low pod, then a high one that preempts it, and then is cleared. False: all are mid-step."""
        for node in self._random.sample(SHARED_NODES, len(SHARED_NODES)):
            pods = self._cluster.list("pods", f"meant-for={node}")
            if not all(pod["spec"].get("nodeName") for pod in pods):
                continue
            live = [pod["spec"]["priorityClassName"] for pod in pods if checker.is_live(pod)]
            if live == ["low"]:
                self._add_pod("high", node)
                return True
            for pod in pods:
                self._checker.excuse(pod["metadata"]["uid"], math.inf)
                self._cluster.run(self._cluster.client.delete(self._cluster.path("pods", pod)))
            if not pods:
                self._add_pod("low", node)
            return True
        return False

    def assert_converged(self) -> None:
        pods = self._cluster.list("pods", "meant-for")
        assert [name_of(pod) for pod in pods if pod["status"]["phase"] == "Pending"] == []

    def _add_pod(self, priority_class: str, node: str) -> None:
        self._made += 1
        _, cpu, stop_after = _CLASSES[priority_class]
        self._cluster.add_pod(
            f"{priority_class}-{self._made}",
            requests={"cpu": cpu},
            labels={"meant-for": node},
            annotations=annotations(stop_after=stop_after),
            priorityClassName=priority_class,
            nodeSelector={"kubernetes.io/hostname": node},
            tolerations=TOLERATIONS,
        )
