"""Stateful workloads, applied at once in two namespaces, that want more local volumes than there are."""

import math
import random
from collections import Counter

from stowage.api.names import Json
from tests.faults import checker
from tests.support.live.cluster import Cluster, name_of
from tests.support.objects import group, job, service, template
from tests.support.placing import claim_template, storage_class, volume

STORAGE_NODES = ("storage-0", "storage-1")
VOLUME_FAULTS = ("volumes run out", "claim names collide")
_TAINT = {"key": "storage", "effect": "NoSchedule"}
_VOLUMES = 4


def is_stateful(name: str) -> bool:
    return name.startswith("db")


class StatefulWork:
    """Each round has its own names, storage class and volumes. `injected` counts the conflicts that came about."""

    def __init__(self, cluster: Cluster, pod_checker: checker.Checker, chance: random.Random) -> None:
        self.injected: Counter[str] = Counter()
        self._cluster, self._checker, self._random = cluster, pod_checker, chance
        self._round = 0
        self._has_volumes = True
        self._workloads: list[Json] = []
        self._stopped: Json | None = None

    def start(self) -> None:
        self._other_namespace = self._cluster.add_namespace("other")
        for node in STORAGE_NODES:
            self._cluster.add_node(node, cpu="2", taints=[_TAINT], wait=False)

    def step(self) -> bool:
        """Begins a round, or stops the workload that got the colliding name. False: the last step is unfinished.

        In every other round the volumes come in a step of their own, which wakes all the waiting workloads at once.
        """
        if not self._has_volumes:
            if len({(c["metadata"]["namespace"], checker.label(c, "workload")) for c in self._claims()}) < 2:
                return False
            self._add_volumes()
        elif self._round and self._unfinished():
            return False
        elif self._round and not self._stopped:
            self._stop_owner()
        else:
            self._begin_round()
        return True

    def assert_converged(self) -> None:
        if not self._has_volumes:
            self._add_volumes()
        assert not (self._round and self._unfinished()), self._unfinished()
        assert {name_of(each) for each in self._pods() if checker.label(each, "workload") not in self._names} == set()

    @property
    def _class(self) -> str:
        return f"local-{self._round}"

    @property
    def _names(self) -> tuple[str, str]:
        """Both of these workloads derive the claim names `data-dbN-main-INDEX`."""
        return f"db{self._round}-main", f"db{self._round}"

    def _begin_round(self) -> None:
        cluster = self._cluster
        self._clear()
        self._round += 1
        cluster.create(storage_class(self._class))
        self._has_volumes = False
        if self._round % 2 == 0:
            self._add_volumes()
        fields = {
            "template": template(tolerations=[_TAINT | {"operator": "Exists"}]),
            "volumeClaimTemplates": [claim_template(storageClassName=self._class)],
        }
        service_name, job_name = self._names
        elsewhere = service(service_name, 3, **fields)
        elsewhere["metadata"]["namespace"] = self._other_namespace
        manifests = [service(service_name, 2, **fields), job(job_name, group("main", 2, **fields)), elsewhere]
        for name in self._names:
            self._checker.allow_invalid(cluster.namespace, name, math.inf)
        self._workloads, self._stopped = cluster.apply(self._random.sample(manifests, len(manifests))), None

    def _add_volumes(self) -> None:
        for number in range(_VOLUMES):
            manifest = volume(f"{self._class}-{number}", STORAGE_NODES[number % 2], storageClassName=self._class)
            del manifest["spec"]["csi"]
            manifest["spec"]["local"] = {"path": f"/mnt/{name_of(manifest)}"}
            self._cluster.create(manifest)
        self._has_volumes = True

    def _stop_owner(self) -> None:
        """With that workload's pods gone, nothing but the operator's care keeps the other off its claims."""
        # The other namespace has fewer replicas than there are volumes, so one of the two has a pod.
        running = self._cluster.list("pods", f"stowage.dev/workload in ({','.join(self._names)})")
        owners = {checker.label(pod, "workload") for pod in running if checker.is_live(pod)}
        here = [each for each in self._workloads if each["metadata"]["namespace"] == self._cluster.namespace]
        if owner := next((each for each in here if name_of(each) in owners), None):
            self._checker.excuse(name_of(owner), math.inf)
            self._stopped = self._cluster.patch(_kind(owner), owner, {"spec": {"stop": True}})
            self.injected.update(VOLUME_FAULTS)  # Every volume is bound, and more are wanted.

    def _clear(self) -> None:
        cluster = self._cluster
        for workload in self._workloads:
            self._checker.excuse(name_of(workload), math.inf)
            cluster.delete(_kind(workload), workload, namespace=workload["metadata"]["namespace"])
        for kind in ("pvc", "pv", "storageclasses"):
            for each in cluster.list(kind, namespace=""):
                path = cluster.path(kind, each, namespace=each["metadata"].get("namespace"))
                cluster.run(cluster.client.delete(path))

    def _claims(self) -> list[Json]:
        return [c for c in self._cluster.list("pvc", namespace="") if c["spec"]["storageClassName"] == self._class]

    def _pods(self) -> list[Json]:
        pods = self._cluster.list("pods", "stowage.dev/workload", namespace="")
        return [pod for pod in pods if is_stateful(checker.label(pod, "workload"))]

    def _unfinished(self) -> str:
        """Says what is lacking until every volume is bound, and serves a ready pod unless its workload is stopped."""
        bound = [claim for claim in self._claims() if claim["status"]["phase"] == "Bound"]
        if len(bound) < _VOLUMES:
            return f"only {len(bound)} of the {_VOLUMES} volumes of {self._class} are bound"
        pods = self._pods()
        if self._stopped and any(_is_of(self._stopped, pod) and checker.holds_room(pod) for pod in pods):
            return f"{name_of(self._stopped)} has not stopped"
        served = {key for pod in pods if checker.is_live(pod) and checker.is_ready(pod) for key in checker.claims(pod)}
        idle = [
            name_of(claim)
            for claim in bound
            if checker.key(claim) not in served and not (self._stopped and _is_of(self._stopped, claim))
        ]
        return f"no ready pod mounts {', '.join(idle)}" if idle else ""


def _kind(workload: Json) -> str:
    return {"Service": "stsvc", "Job": "stjob"}[workload["kind"]]


def _is_of(workload: Json, thing: Json) -> bool:
    return checker.key(workload) == (thing["metadata"]["namespace"], checker.label(thing, "workload"))
