"""Two clients that run the commands' own operations: as a dry run, and only on the state that was planned on."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

from stowage.api.names import Json
from stowage.kube.client import MERGE_PATCH, ApiError, Client
from stowage.operations.errors import Changed, Refused

_ATTEMPTS = 10


class Pin(NamedTuple):
    """The parts of an object that a plan rests on. The rest of it, such as counts in its status, may change."""

    title: str
    path: str
    read: Callable[[Json], object]
    seen: Json | None  # None if the object did not exist.

    @classmethod
    def of(cls, title: str, path: str, seen: Json | None, read: Callable[[Json], object]) -> Self:
        return cls(title, path, lambda document: (document["metadata"]["uid"], read(document)), seen)

    async def check(self, client: Client) -> Json | None:
        """Return the object as it is now, or raise if those parts have changed."""
        current = await client.find(self.path)
        if (current and self.read(current)) != (self.seen and self.read(self.seen)):
            what = "has changed since the plan was made; plan again" if current else "has been deleted"
            raise Changed(f"{self.title} {what}")
        return current


class ScopedClient(Client):
    """Shares another client's connections and credentials, and has a namespace of its own."""

    def __init__(self, client: Client, namespace: str) -> None:
        vars(self).update(vars(client), namespace=namespace)


class DryRunClient(ScopedClient):
    """Has the API server check each write, and store none. `written` holds what it would have stored."""

    def __init__(self, client: Client, namespace: str) -> None:
        super().__init__(client, namespace)
        self.written: list[Json] = []

    async def create(self, path: str, body: Json, *, dry_run: bool = False) -> Json:
        self.written.append(await super().create(path, body, dry_run=True))
        return self.written[-1]

    async def patch(self, path: str, body: Any, content_type: str = MERGE_PATCH, *, dry_run: bool = False) -> Json:
        self.written.append(await super().patch(path, body, content_type, dry_run=True))
        return self.written[-1]

    async def call(self, method: str, path: str, body: Any = None, **options: Any) -> Json:
        if _is_write(method, options):
            raise RuntimeError(f"a dry run cannot {method} {path}")
        return await super().call(method, path, body, **options)


class PinnedClient(ScopedClient):
    """Makes the first patch of a pinned object fail, in the API server, if the object has left its pinned state."""

    def __init__(self, client: Client, namespace: str, pins: Sequence[Pin]) -> None:
        super().__init__(client, namespace)
        self._pins = {pin.path: pin for pin in pins}
        self.has_written = False

    async def call(self, method: str, path: str, body: Any = None, **options: Any) -> Json:
        answer = await super().call(method, path, body, **options)
        self.has_written |= _is_write(method, options)
        return answer

    async def patch(self, path: str, body: Any, content_type: str = MERGE_PATCH, *, dry_run: bool = False) -> Json:
        if (pin := self._pins.get(path)) is None:
            return await super().patch(path, body, content_type, dry_run=dry_run)
        for _ in range(_ATTEMPTS):
            current = await pin.check(self)
            try:
                stored = await super().patch(path, _only_on(current, body), content_type, dry_run=dry_run)
            except ApiError as error:
                if error.code != 409:  # Most often the operator has written the status.
                    raise
            else:
                if not dry_run:
                    del self._pins[path]
                return stored
        raise Refused(f"something else keeps changing {pin.title}; try again")


def _is_write(method: str, options: Json) -> bool:
    return method != "GET" and "dryRun" not in (options.get("params") or ())


def _only_on(current: Json | None, patch: Any) -> Any:
    version = current and current["metadata"]["resourceVersion"]
    if isinstance(patch, list):
        return [{"op": "replace", "path": "/metadata/resourceVersion", "value": version}, *patch]
    return patch | {"metadata": patch.get("metadata", {}) | {"resourceVersion": version}}
