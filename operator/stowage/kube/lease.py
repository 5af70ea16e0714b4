"""Leader election on a Lease, by compare-and-swap. No two clocks are ever compared."""

import asyncio
import logging
import math
import time
from contextlib import suppress
from datetime import UTC, datetime

from stowage.api.names import Json
from stowage.errors import StowageError
from stowage.kube.client import ApiError, Client
from stowage.kube.resources import LEASES

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.5
# A leader stops this far into its Lease, which leaves the rest for its last writes to land.
_TRUSTED_SHARE = 2 / 3


class LeadershipLost(StowageError):
    """This process no longer holds the Lease, and must stop writing."""


class Election:
    def __init__(self, client: Client, metadata: Json, identity: str, duration: float) -> None:
        """`metadata` names the Lease, and holds the labels and annotations that a leader puts on it."""
        self._client, self._metadata, self._identity, self._duration = client, metadata, identity, duration
        self._path = LEASES.path(metadata["namespace"], metadata["name"])
        self._timeout = max(duration / 5, 1.0)
        self._lease: Json | None = None
        self._leads_until = 0.0
        self._seen: Json = {}  # The Lease's spec when it was last read.
        self._unchanged_since = 0.0

    @property
    def leading(self) -> bool:
        """Whether this process leads. It is read from the clock, so that a frozen process knows as soon as it runs."""
        return time.monotonic() < self._leads_until

    async def released_version(self) -> str:
        """Return the Lease's resource version if its last holder has released it, and otherwise an empty string.

        The wait for a dead holder counts from this call.
        """
        with suppress(ApiError):
            lease = await self._read()
            if lease and not lease.get("spec", {}).get("holderIdentity"):
                return str(lease["metadata"]["resourceVersion"])
        return ""

    async def acquire(self) -> str:
        """Wait until this process leads, and return the resource version of the Lease that it took over.

        A holder is dead when its Lease has not changed for its whole duration.
        """
        taken_over = ""
        while not self.leading:
            try:
                self._lease = await self._read()
                spec = self._seen
                expired = time.monotonic() - self._unchanged_since > spec.get("leaseDurationSeconds", 0)
                if expired or spec.get("holderIdentity") in (None, "", self._identity):
                    taken_over = self._lease["metadata"]["resourceVersion"] if self._lease else ""
                    await self._write(acquireTime=_now(), leaseTransitions=spec.get("leaseTransitions", -1) + 1)
                    continue
            except ApiError as error:
                if error.code in (403, 404):
                    raise StowageError(f"cannot hold a Lease in {self._metadata['namespace']}: {error}") from error
                log.warning("election: %s", error)
            await asyncio.sleep(_POLL_SECONDS)
        return taken_over

    async def keep_renewing(self) -> None:
        """Renew the Lease until that fails for too long, then raise LeadershipLost."""
        pause = self._duration / 7
        while True:
            await asyncio.sleep(min(pause, max(0.0, self._leads_until - time.monotonic())))
            if not self.leading:
                raise LeadershipLost("the Lease could not be renewed in time")
            try:
                await self._renew()
                pause = self._duration / 7
            except ApiError as error:
                log.warning("renewing the Lease: %s", error)
                pause = _POLL_SECONDS / 2

    async def release(self) -> None:
        """Give up the Lease, so that a standby can take over at once."""
        if not self.leading:
            return
        self._leads_until = 0.0
        with suppress(ApiError):
            lease = await self._read()
            if lease and lease["spec"].get("holderIdentity") == self._identity:
                lease["spec"]["holderIdentity"] = ""
                await self._client.call("PUT", self._path, lease, timeout=self._timeout)

    async def _renew(self) -> None:
        try:
            await self._write()
        except ApiError as error:
            if not error.outdated:
                raise
            # Perhaps only the reply to the last renewal was lost.
            self._lease = await self._read()
            if not self._lease or self._lease["spec"].get("holderIdentity") != self._identity:
                self._leads_until = 0.0
                raise LeadershipLost("the Lease was deleted, or another process holds it") from None
            await self._write()

    async def _read(self) -> Json | None:
        lease = await self._client.find(self._path, timeout=self._timeout)
        if (spec := lease.get("spec", {}) if lease else {}) != self._seen:
            self._seen, self._unchanged_since = spec, time.monotonic()
        return lease

    async def _write(self, **changes: object) -> None:
        sent, lease = time.monotonic(), self._lease or {"metadata": {}}
        seconds = math.ceil(self._duration)
        held = {"holderIdentity": self._identity, "leaseDurationSeconds": seconds, "renewTime": _now()}
        body = {"metadata": lease["metadata"] | self._metadata, "spec": lease.get("spec", {}) | held | changes}
        method, path = ("PUT", self._path) if self._lease else ("POST", LEASES.path(self._metadata["namespace"]))
        self._lease = await self._client.call(method, path, body, timeout=self._timeout)
        self._leads_until = sent + self._duration * _TRUSTED_SHARE


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
