"""Tells from its Lease whether the operator runs."""

import asyncio
import time
from typing import Literal

from stowage.api import names
from stowage.api.names import Json
from stowage.kube.client import ApiError, Client
from stowage.kube.resources import LEASES
from stowage.model.times import format_time, parse_time
from stowage.operations.api_errors import ignoring
from stowage.operations.views import View

_USUAL_NAMESPACE = "stowage-system"
_POLL_SECONDS = 2.0
_POLL_SECONDS_WITHOUT_RIGHTS = 60.0  # Each refusal is a line in the cluster's audit log.
_TIMEOUT = 4.0
_CLOCK_SKEW = 60.0
_CONSEQUENCE = "so nothing is scheduled, and statuses may be out of date"


class OperatorState(View):
    state: Literal["running", "stopped", "unknown"]
    since: str | None = None
    message: str = ""


def unknown(why: str) -> OperatorState:
    return OperatorState(state="unknown", message=f"{why}, so it is not known whether the operator runs")


_NO_RIGHTS = unknown("you may not list its Lease")


def judge_lease(lease: Json, renewed: float, now: float) -> OperatorState:
    """Say what a Lease shows that was last renewed at the time `renewed`."""
    spec = lease.get("spec") or {}
    if spec.get("holderIdentity") and now - renewed <= spec.get("leaseDurationSeconds", 0):
        return OperatorState(state="running")
    what = "stopped renewing its Lease" if spec.get("holderIdentity") else "was stopped"
    return OperatorState(state="stopped", since=format_time(renewed), message=f"the operator {what}, {_CONSEQUENCE}")


class OperatorMonitor:
    """Reads the Lease again and again. Once it has seen a renewal, it goes by its own clock and not the operator's."""

    def __init__(self, client: Client) -> None:
        self.state = unknown("its Lease has not been read yet")
        self._client = client
        self._namespace = ""  # Where a running operator has its Lease.
        self._renew_time: float | None = None
        self._renewed = 0.0

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS_WITHOUT_RIGHTS if self.state is _NO_RIGHTS else _POLL_SECONDS)
            await self.check()

    async def check(self, allowed_skew: float = 0.0) -> OperatorState:
        try:
            self.state = await self._read(allowed_skew)
        except ApiError as error:
            self.state = unknown(f"its Lease cannot be read ({error})")
        return self.state

    async def _read(self, allowed_skew: float) -> OperatorState:
        leases, everywhere = await self._leases()
        self._namespace = ""
        if not leases and everywhere:
            return OperatorState(state="stopped", message=f"no operator holds a Lease, {_CONSEQUENCE}")
        if not leases:
            return _NO_RIGHTS
        lease, now = max(leases, key=_renew_time), time.time()
        if _renew_time(lease) != self._renew_time:
            is_first = self._renew_time is None or self.state.state == "unknown"
            self._renew_time = _renew_time(lease)
            self._renewed = min(self._renew_time, now) if is_first else now
        state = judge_lease(lease, self._renewed, now - allowed_skew)
        self._namespace = lease["metadata"]["namespace"] if state.state == "running" else ""
        return state

    async def _leases(self) -> tuple[list[Json], bool]:
        """Return the Leases of the first place that has any, and whether all namespaces were looked at."""
        query = {"labelSelector": f"{names.LEASE_LABEL}=leader"}
        for namespace in dict.fromkeys((self._namespace, "", _USUAL_NAMESPACE, self._client.namespace)):
            with ignoring(403):
                page = await self._client.call("GET", LEASES.path(namespace), params=query, timeout=_TIMEOUT)
                if (leases := page.get("items") or []) or not namespace:
                    return leases, not namespace
        return [], False


async def read_operator_state(client: Client) -> OperatorState:
    """Read the Lease once. That compares two machines' clocks, so a Lease that has only just expired passes."""
    return await OperatorMonitor(client).check(_CLOCK_SKEW)


def _renew_time(lease: Json) -> float:
    return parse_time((lease.get("spec") or {}).get("renewTime")) or 0.0
