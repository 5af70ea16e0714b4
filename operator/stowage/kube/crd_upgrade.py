"""Applies CRDs, but never an older revision: its schema would prune the fields that newer objects have stored."""

import asyncio
from typing import NamedTuple

from stowage.api.crds import REVISION_ANNOTATION
from stowage.api.names import Json
from stowage.errors import StowageError
from stowage.kube.client import ApiError, Client
from stowage.kube.resources import CRDS

_ATTEMPTS = 5
_ESTABLISH_TIMEOUT = 60.0


class Outcome(NamedTuple):
    name: str
    found: int | None
    ours: int

    @property
    def applied(self) -> bool:
        return self.found is None or self.found < self.ours

    def __str__(self) -> str:
        if self.found is None:
            return f"{self.name}: created at revision {self.ours}"
        if self.applied:
            return f"{self.name}: upgraded from revision {self.found} to {self.ours}"
        if self.found > self.ours:
            return f"{self.name}: kept revision {self.found}, which is newer than this release's {self.ours}"
        return f"{self.name}: unchanged at revision {self.ours}"


async def upgrade(client: Client, manifest: Json) -> Outcome:
    """Create or upgrade a CRD, and wait until the API server serves its kind."""
    for attempts_left in reversed(range(_ATTEMPTS)):
        try:
            outcome = await _apply_if_newer(client, manifest)
            break
        except ApiError as error:
            if error.code != 409 or not attempts_left:
                raise
    await _wait_until_established(client, outcome.name)
    return outcome


async def _apply_if_newer(client: Client, manifest: Json) -> Outcome:
    """Write the CRD unless the stored one is as new. A write that races with another fails with 409."""
    name = manifest["metadata"]["name"]
    stored = await client.find(CRDS.path(name=name))
    if stored and "deletionTimestamp" in stored["metadata"]:
        raise StowageError(f"the CRD {name} is being deleted; try again once it is gone")
    outcome = Outcome(name, _revision(stored) if stored else None, _revision(manifest))
    if stored is None:
        await client.create(CRDS.path(), manifest)
    elif outcome.applied:
        metadata = {**manifest["metadata"], "resourceVersion": stored["metadata"]["resourceVersion"]}
        await client.apply(CRDS.path(name=name), {**manifest, "metadata": metadata})
    return outcome


def _revision(crd: Json) -> int:
    text = crd["metadata"].get("annotations", {}).get(REVISION_ANNOTATION, "0")
    if not (text.isascii() and text.isdigit()):
        raise StowageError(f"the CRD {crd['metadata']['name']} has {REVISION_ANNOTATION}={text!r}, which is no number")
    return int(text)


async def _wait_until_established(client: Client, name: str) -> None:
    conditions: list[Json] = []
    try:
        async with asyncio.timeout(_ESTABLISH_TIMEOUT):
            while True:
                conditions = (await client.get(CRDS.path(name=name))).get("status", {}).get("conditions") or []
                if any(each["type"] == "Established" and each["status"] == "True" for each in conditions):
                    return
                await asyncio.sleep(0.1)
    except TimeoutError:
        causes = "; ".join(each.get("message", "") for each in conditions if each["status"] != "True")
        raise StowageError(f"the API server does not serve {name}: {causes or 'it gives no reason'}") from None
