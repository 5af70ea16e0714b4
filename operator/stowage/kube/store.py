"""Orders the updates of one kind, whether they come from a list, a watch or the reply to a write."""

from collections import OrderedDict
from typing import Protocol

from stowage.api.names import Json
from stowage.kube.client import Client
from stowage.kube.resources import Resource

Key = tuple[str, str]
_DELETIONS_REMEMBERED = 20_000


class Sink(Protocol):
    def put(self, document: Json) -> None: ...
    def remove(self, kind: str, namespace: str, name: str) -> None: ...


class Store:
    """Passes on to the sink only what is newer than what it has. What was deleted stays deleted."""

    def __init__(self, resource: Resource, sink: Sink) -> None:
        self.resource = resource
        self.synced = False
        self._sink = sink
        self._known: dict[Key, tuple[str, int]] = {}  # UID and resource version.
        self._deleted: OrderedDict[str, None] = OrderedDict()
        self._listed_at = 0

    def version_of(self, key: Key, uid: str) -> str | None:
        known = self._known.get(key)
        return str(known[1]) if known and known[0] == uid else None

    def put(self, document: Json) -> None:
        # An older object that still exists was in the last list.
        if int(document["metadata"]["resourceVersion"]) > self._listed_at:
            self._put(document)

    def delete(self, key: Key, uid: str) -> None:
        self._deleted[uid] = None
        if len(self._deleted) > _DELETIONS_REMEMBERED:
            self._deleted.popitem(last=False)
        if self.version_of(key, uid):
            del self._known[key]
            self._sink.remove(self.resource.kind, *key)

    def apply_event(self, event: Json) -> None:
        if event["type"] == "DELETED":
            self.delete(key_of(event["object"]), event["object"]["metadata"]["uid"])
        else:
            self.put(event["object"])

    async def relist(self, client: Client) -> str:
        """List the kind, apply changes and deletions, and return the version to watch from."""
        listed: set[Key] = set()
        version = 0
        async for page in client.pages(self.resource.path()):
            version = int(page["metadata"]["resourceVersion"])
            for document in page["items"]:
                listed.add(key_of(document))
                if version >= self._listed_at:
                    self._put(document)
        if version < self._listed_at:
            await self._fail_if_restored(client)
        for key, (uid, seen) in list(self._known.items()):
            if key not in listed and seen <= version:
                self.delete(key, uid)
        self._listed_at, self.synced = max(version, self._listed_at), True
        return str(version)

    async def _fail_if_restored(self, client: Client) -> None:
        """Raise if etcd was restored. One old list may just have been overtaken by another, so this lists again."""
        page = await client.call("GET", self.resource.path(), params={"limit": "1"})
        if int(page["metadata"]["resourceVersion"]) < self._listed_at:
            raise RuntimeError(f"the cluster's {self.resource.plural} went back in time, as after a restore of etcd")

    def _put(self, document: Json) -> None:
        metadata, key = document["metadata"], key_of(document)
        uid, version = metadata["uid"], int(metadata["resourceVersion"])
        known = self._known.get(key)
        if uid in self._deleted or (known and known[1] >= version):
            return
        if known and known[0] != uid:
            self.delete(key, known[0])
        self._known[key] = uid, version
        self._sink.put(document)


def key_of(document: Json) -> Key:
    return document["metadata"].get("namespace", ""), document["metadata"]["name"]
