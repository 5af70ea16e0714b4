"""Removing what a test made, so that the next one finds the control plane as it began."""

import asyncio

from stowage.api.names import API_VERSION
from stowage.kube.client import ApiError
from stowage.kube.resources import CLAIMS, CRDS, NAMESPACES, NODES, PODS
from tests.support.live.cluster import served_kinds
from tests.support.live.waiting import wait_for

# In this order: first what could refuse the other deletions.
_CLUSTER_KINDS = (
    "ValidatingWebhookConfiguration",
    "MutatingWebhookConfiguration",
    "ValidatingAdmissionPolicyBinding",
    "ValidatingAdmissionPolicy",
    "NodeLabel",
    "PersistentVolume",
    "StorageClass",
    "CSINode",
    "CSIDriver",
    "VolumeAttachment",
    "PriorityClass",
    "RuntimeClass",
    "ClusterRoleBinding",
    "ClusterRole",
)


class Sweeper:
    def __init__(self, plane):
        self._run, self._client = plane.api.run, plane.api.client
        served = served_kinds(plane)
        by_kind = {each.kind: each for each in served}
        self._shared = [*(by_kind[kind] for kind in _CLUSTER_KINDS if kind in by_kind), CRDS]
        self._workloads = [each for each in served if each.api_version == API_VERSION and each.namespaced]
        self._original = set()
        self._original = {(kind, name) for kind in (*self._shared, NAMESPACES) for _, name in self._new(kind)}

    def sweep(self):
        for kind in self._shared:
            self._remove(kind)
        # A terminating namespace admits no new pod, and its controller removes what no other test can see.
        for (_, name), namespace in self._new(NAMESPACES).items():
            if namespace["status"]["phase"] == "Active":
                self._run(self._client.delete(NAMESPACES.path(name=name)))
        kinds = (*self._workloads, PODS, CLAIMS, NODES)
        wait_for(lambda: not sum(map(self._remove, kinds)), "the test's objects to go")

    def _new(self, kind):
        found = self._run(self._client.items(kind.path()))
        named = {(each["metadata"].get("namespace", ""), each["metadata"]["name"]): each for each in found}
        return {key: each for key, each in named.items() if (kind, key[1]) not in self._original}

    def _remove(self, kind):
        found = self._new(kind)
        self._run(self._remove_all(kind, found))
        return len(found)

    async def _remove_all(self, kind, found):
        slots = asyncio.Semaphore(16)

        async def remove(path, metadata):
            try:
                async with slots:
                    await self._client.call("DELETE", path, {"gracePeriodSeconds": 0})
                    if metadata.get("finalizers"):
                        await self._client.patch(path, {"metadata": {"finalizers": None}})
            except ApiError as error:
                if error.code not in (404, 409):
                    raise

        await asyncio.gather(*(remove(kind.path(*key), each["metadata"]) for key, each in found.items()))
