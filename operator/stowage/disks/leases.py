"""Makes all of an agent's API calls: for the Leases in its own namespace, and for events on pods."""

import logging
import time
from typing import NamedTuple

from stowage.api.names import DISK_DRIVER, Json
from stowage.kube.client import ApiError, Client
from stowage.kube.resources import EVENTS, LEASES
from stowage.model.disks import POD_LABEL, DiskLease, Grant, read_disk_lease
from stowage.model.times import format_time
from stowage.model.workloads.spec import digest_of

log = logging.getLogger(__name__)

_ADDRESS, _CERTIFICATE = f"{DISK_DRIVER}/address", f"{DISK_DRIVER}/certificate"


class Peer(NamedTuple):
    address: str  # With the port.
    certificate: str


class Leases:
    def __init__(self, client: Client, node: str) -> None:
        self._client, self._namespace, self._node = client, client.namespace, node

    async def granted_to(self, pod_uid: str) -> DiskLease | None:
        found = await self._client.items(LEASES.path(self._namespace), {"labelSelector": f"{POD_LABEL}={pod_uid}"})
        return next(filter(None, map(read_disk_lease, found)), None)

    async def find(self, disk: str) -> DiskLease | None:
        document = await self._client.find(LEASES.path(self._namespace, disk))
        return read_disk_lease(document) if document else None

    async def update(self, lease: DiskLease, annotations: dict[str, str | None], *, take: bool = False) -> DiskLease:
        """Patch a Lease's annotations, and with `take` its holder. This fails if it has changed since it was read."""
        body: Json = {"metadata": {"resourceVersion": lease.resource_version, "annotations": annotations}}
        if take:
            body["spec"] = {"holderIdentity": self._node}
        updated = read_disk_lease(await self._client.patch(LEASES.path(self._namespace, lease.name), body))
        assert updated
        return updated

    async def announce(self, peer: Peer, pod: tuple[str, str] | None) -> None:
        """Publish this agent's address in a Lease. Its pod (name and UID) owns that, so a removed node leaves none."""
        name = _agent_name(self._node)
        owners = [{"apiVersion": "v1", "kind": "Pod", "name": pod[0], "uid": pod[1]}] if pod else []
        annotations = {_ADDRESS: peer.address, _CERTIFICATE: peer.certificate}
        metadata = {"name": name, "annotations": annotations, "ownerReferences": owners}
        lease = {"apiVersion": LEASES.api_version, "kind": LEASES.kind, "metadata": metadata}
        await self._client.apply(LEASES.path(self._namespace, name), lease | {"spec": {"holderIdentity": self._node}})

    async def peer(self, node: str) -> Peer | None:
        document = await self._client.find(LEASES.path(self._namespace, _agent_name(node)))
        annotations = (document["metadata"].get("annotations") or {}) if document else {}
        address, certificate = annotations.get(_ADDRESS), annotations.get(_CERTIFICATE)
        return None if address is None or certificate is None else Peer(address, certificate)

    async def post_event(self, grant: Grant, reason: str, message: str, *, warning: bool) -> None:
        log.log(logging.WARNING if warning else logging.INFO, "%s/%s: %s", grant.namespace, grant.pod, message)
        now = format_time(time.time())
        pod = {"apiVersion": "v1", "kind": "Pod", "namespace": grant.namespace, "name": grant.pod, "uid": grant.pod_uid}
        event = {
            "metadata": {"name": f"{grant.pod}.{time.time_ns():x}"},
            "involvedObject": pod,
            "type": "Warning" if warning else "Normal",
            "reason": reason,
            "message": message,
            "source": {"component": DISK_DRIVER, "host": self._node},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        try:
            await self._client.create(EVENTS.path(grant.namespace), event)
        except ApiError as error:
            log.warning("posting an event: %s", error)


def _agent_name(node: str) -> str:
    return f"agent-{digest_of(node, 32)}"
