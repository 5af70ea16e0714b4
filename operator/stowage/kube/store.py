"""Orders the updates of one kind, whether they come from a list, a watch or the reply to a write."""

import sys
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from typing import Protocol

from stowage.api.names import Json
from stowage.kube.client import Client
from stowage.kube.resources import Resource

Key = tuple[str, str]
Prepare = Callable[[Json], Awaitable[None]]  # Awaited before a new document goes to the sink.
_DELETIONS_REMEMBERED = 20_000


class Sink(Protocol):
    def put(self, document: Json) -> object: ...
    def remove(self, kind: str, namespace: str, name: str) -> object: ...


class Store:
    """Passes on to the sink only what is newer than what it has. What was deleted stays deleted."""

    def __init__(self, resource: Resource, sink: Sink, prepare: Prepare | None = None) -> None:
        self.resource = resource
        self.synced = False
        self.complete_at = 0  # Every change up to this resource version has reached the sink.
        self._sink, self._prepare = sink, prepare
        self._known: dict[Key, tuple[str, int]] = {}  # UID and resource version.
        self._deleted: OrderedDict[str, None] = OrderedDict()
        self._listed_at = 0

    @property
    def size(self) -> int:
        return len(self._known)

    def version_of(self, key: Key, uid: str) -> str | None:
        known = self._known.get(key)
        return str(known[1]) if known and known[0] == uid else None

    async def put(self, document: Json, list_version: int = 0) -> None:
        if self._prepare and self._is_new(document, list_version):
            await self._prepare(document)
        if self._is_new(document, list_version):
            key, uid = key_of(document), document["metadata"]["uid"]
            if (known := self._known.get(key)) and known[0] != uid:
                self.delete(key, known[0])
            self._known[key] = uid, version_in(document)
            self._sink.put(document)

    def delete(self, key: Key, uid: str) -> None:
        self._deleted[uid] = None
        if len(self._deleted) > _DELETIONS_REMEMBERED:
            self._deleted.popitem(last=False)
        if self.version_of(key, uid):
            del self._known[key]
            self._sink.remove(self.resource.kind, *key)

    async def apply_event(self, event: Json) -> None:
        if event["type"] == "DELETED":
            self.delete(key_of(event["object"]), event["object"]["metadata"]["uid"])
        else:
            await self.put(event["object"])

    async def apply_next(self, event: Json) -> None:
        """Apply an event of a watch that began no later than `complete_at`, and that has skipped none."""
        if event["type"] != "BOOKMARK":
            await self.apply_event(event)
        self.complete_at = max(self.complete_at, version_in(event["object"]))

    async def relist(self, client: Client) -> str:
        """List the kind, apply changes and deletions, and return the version to watch from."""
        listed: set[Key] = set()
        version = 0
        async for page in client.pages(self.resource.path()):
            version = version_in(page)
            for document in page["items"]:
                listed.add(key_of(document))
                await self.put(document, version)
            page["items"].clear()  # Or it would stay in memory while the next page is read.
        if version < self._listed_at:
            await self._fail_if_restored(client)
        for key, (uid, seen) in list(self._known.items()):
            if key not in listed and seen <= version:
                self.delete(key, uid)
        self._listed_at, self.synced = max(version, self._listed_at), True
        self.complete_at = max(self.complete_at, version)
        return str(version)

    async def _fail_if_restored(self, client: Client) -> None:
        """Raise if etcd was restored. One old list may just have been overtaken by another, so this lists again."""
        page = await client.call("GET", self.resource.path(), params={"limit": "1"})
        if version_in(page) < self._listed_at:
            raise RuntimeError(f"the cluster's {self.resource.plural} went back in time, as after a restore of etcd")

    def _is_new(self, document: Json, list_version: int) -> bool:
        version, known = version_in(document), self._known.get(key_of(document))
        # An object that is older than the last list, and still exists, was in that list.
        is_recent = version > self._listed_at or list_version >= self._listed_at
        return is_recent and document["metadata"]["uid"] not in self._deleted and not (known and known[1] >= version)


def version_in(document: Json) -> int:
    return int(document["metadata"]["resourceVersion"])


def key_of(document: Json) -> Key:
    return sys.intern(document["metadata"].get("namespace", "")), document["metadata"]["name"]
