"""Fills a benchmark's etcd with copies of one job, its revision, its Deployment and its pods, as they are stored.

Pods are stored as protobuf, which gives each text's length. So a copy's names are exactly as long as the original's.
"""

import uuid

import etcd
import orjson
from stage import node_name

from stowage.errors import StowageError
from stowage.kube.resources import DEPLOYMENTS, JOBS, PODS, REVISIONS
from stowage.model.pod import read_pod
from stowage.model.workloads.manifests import PodFactory
from stowage.model.workloads.workload import read_workload

_FOLDERS = {
    JOBS: "stowage.dev/jobs",
    DEPLOYMENTS: "stowage.dev/deployments",
    REVISIONS: "controllerrevisions",
    PODS: "pods",
}


class Original:
    """The only job of a namespace, with all that it owns. `read` needs the API server, which must then be stopped."""

    def __init__(self, plane, documents):
        self._plane, self._documents = plane, documents
        self._job = documents[JOBS][0]
        self._workload = read_workload(self._job)
        self._pods = {each["metadata"]["name"]: read_pod(each) for each in documents[PODS]}

    @classmethod
    async def read(cls, plane, namespace):
        return cls(plane, {kind: await plane.api.client.items(kind.path(namespace)) for kind in _FOLDERS})

    async def replace_by_copies(self, names, nodes):
        """`names` has the namespace and name of each copy. Their pods are dealt out to the nodes in turn."""
        async with etcd.connect(self._plane) as channel:
            stored = [(metadata, key, await etcd.take(channel, key)) for metadata, key in self._keys()]
            for number, (namespace, name) in enumerate(names):
                await etcd.put_all(channel, self._copies(stored, namespace, name, number * len(self._pods), nodes))

    def _keys(self):
        for kind, folder in _FOLDERS.items():
            for metadata in (document["metadata"] for document in self._documents[kind]):
                yield metadata, f"/registry/{folder}/{metadata['namespace']}/{metadata['name']}".encode()

    def _copies(self, stored, namespace, name, first_node, nodes):
        old = self._workload
        spec = orjson.loads(orjson.dumps(self._job["spec"]).replace(old.name.encode(), name.encode()))
        metadata = {"namespace": namespace, "name": name, "uid": str(uuid.uuid4())}
        new = read_workload({"kind": old.kind, "metadata": metadata, "spec": spec})
        factory = PodFactory(new, new.spec, new.spec.groups[0], 1)
        common = {
            old.version_name(1): new.version_name(1),
            old.name: name,
            old.namespace: namespace,
            old.uid: new.uid,
            old.spec.groups[0].digest: factory.group.digest,
        }
        for metadata, key, value in stored:
            own = {} if metadata["uid"] == old.uid else {metadata["uid"]: str(uuid.uuid4())}
            if pod := self._pods.get(metadata["name"]):
                own[pod.name] = factory.pod_name(pod.record.slot, pod.record.attempt)
                own[pod.node] = node_name((first_node + pod.record.index) % nodes)
            yield _renamed(key, own | common), _renamed(value, own | common)


def _renamed(stored, names):
    for old, new in names.items():
        if len(old) != len(new):
            raise StowageError(f"{new} cannot take the place of {old}, which has another length")
        stored = stored.replace(old.encode(), new.encode())
    return stored
