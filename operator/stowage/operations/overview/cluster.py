"""Holds the watched objects behind the console, and remembers the answers that are costly to work out again."""

from collections.abc import Iterator
from typing import Any

import orjson

from stowage.api.names import Json
from stowage.cluster.store import Change
from stowage.model.pod import Key, Pod
from stowage.model.times import format_time
from stowage.model.workloads.workload import Workload
from stowage.operations.errors import NotFound
from stowage.operations.lookup import condition_of, is_observed
from stowage.operations.map.cluster_map import ClusterMap
from stowage.operations.workloads.status import WorkloadSummary, summarize
from stowage.scheduler.status.pods import PodStatus, depends_on_workload

KINDS = {"job": "Job", "service": "Service"}


def workload_id(namespace: str, kind: str, name: str) -> str:
    return f"{namespace}/{kind.lower()}/{name}"


class Overview(ClusterMap):
    """A map that also keeps the documents of workloads, Deployments and pods."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.documents: dict[str, Json] = {}  # Of the workloads that are shown, by ID.
        self.deployment_documents: dict[Key, Json] = {}
        self._pod_documents: dict[Key, bytes] = {}  # As text they take a fifth of the memory.
        self._summaries: dict[str, WorkloadSummary] = {}
        self._pod_statuses: dict[Key, PodStatus] = {}

    def put(self, document: Json) -> Change:
        change = super().put(document)
        kind, metadata = document["kind"], document["metadata"]
        key = metadata.get("namespace", "default"), metadata["name"]
        self._forget(kind, key, change)
        if kind not in ("Pod", "Deployment", *KINDS.values()) or not self.shows(key[0]):
            return change
        # A snapshot that was written by hand may lack what the API server always sets.
        defaults = {"namespace": key[0], "uid": change.new.uid, "generation": 1}
        metadata = defaults | {"creationTimestamp": format_time(self.now())} | metadata
        if kind == "Pod":
            metadata.pop("managedFields", None)
            self._pod_documents[key] = orjson.dumps(document | {"metadata": metadata})
        elif kind == "Deployment":
            self.deployment_documents[key] = document | {"metadata": metadata}
        else:
            self.documents[workload_id(key[0], kind, key[1])] = {"spec": {}, **document, "metadata": metadata}
        return change

    def remove(self, kind: str, namespace: str, name: str) -> Change:
        change = super().remove(kind, namespace, name)
        self._forget(kind, (namespace, name), change)
        return change

    def check(self) -> None:
        super().check()
        for identifier in self.documents:
            self.summary(identifier)

    def find(self, identifier: str) -> tuple[Json, Workload]:
        """Return a workload by its ID, as stored and as parsed."""
        if document := self.documents.get(identifier):
            metadata = document["metadata"]
            if workload := self.workload(document["kind"], metadata["namespace"], metadata["name"]):
                return document, workload
        raise NotFound(f"there is no workload {identifier}")

    def current_deployment(self, workload: Json) -> Json | None:
        name = (workload.get("status") or {}).get("deployment", "")
        return self.deployment_documents.get((workload["metadata"]["namespace"], name))

    def pod_document(self, key: Key) -> Json:
        document: Json = orjson.loads(self._pod_documents[key])
        return document

    def summary(self, identifier: str) -> WorkloadSummary:
        if summary := self._summaries.get(identifier):
            return summary
        document = self.documents[identifier]
        summary = summarize(document, self.current_deployment(document), self.now())
        # Any other workload may come to need attention just because time passes.
        if is_observed(document) and condition_of(document, "Ready").get("status") == "True":
            self._summaries[identifier] = summary
        return summary

    def pod_statuses(self, workload: Workload) -> Iterator[tuple[Pod, PodStatus]]:
        statuses = self.statuses(self.now())
        for pod in self.pods_of(workload):
            if (status := self._pod_statuses.get(pod.key)) is None:
                status = statuses.of(pod)
                if pod.owner and not (depends_on_workload(pod, self) or pod.deleting):
                    self._pod_statuses[pod.key] = status
            yield pod, status

    def _forget(self, kind: str, key: Key, change: Change) -> None:
        if kind == "Pod":
            self._pod_documents.pop(key, None)
            self._pod_statuses.pop(key, None)
        elif kind == "Node" and change.old != change.new:
            self._pod_statuses.clear()
        elif kind == "Deployment":
            self.deployment_documents.pop(key, None)
            if owner := self.workloads.get(getattr(change.new or change.old, "owner", "")):
                self._summaries.pop(workload_id(owner.namespace, owner.kind, owner.name), None)
        elif kind in KINDS.values():
            self.documents.pop(identifier := workload_id(key[0], kind, key[1]), None)
            self._summaries.pop(identifier, None)
