"""Serves the kubelet's gRPC calls: plugin registration, and the part of CSI that inline volumes need.

The messages hold only the fields that are used here, under the numbers that the two protocols give them.
"""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from grpclib.const import Cardinality, Handler, Status
from grpclib.encoding.base import CodecBase
from grpclib.exceptions import GRPCError
from grpclib.server import Server, Stream
from pure_protobuf.annotations import Field
from pure_protobuf.message import BaseMessage

from stowage import __version__
from stowage.api.names import DISK_DRIVER
from stowage.disks.agent import Agent
from stowage.errors import StowageError

log = logging.getLogger(__name__)

# The kubelet sets this after the pod's own volume attributes, so a pod cannot choose it.
POD_UID = "csi.storage.k8s.io/pod.uid"
# With this capability the kubelet leaves fsGroup to the driver. Its own walk would stop at the link that we publish.
VOLUME_MOUNT_GROUP = 6


@dataclass
class Empty(BaseMessage):
    pass


@dataclass
class PluginInfo(BaseMessage):
    type: Annotated[str, Field(1)] = ""
    name: Annotated[str, Field(2)] = ""
    endpoint: Annotated[str, Field(3)] = ""
    supported_version: Annotated[str, Field(4)] = ""


@dataclass
class RegistrationStatus(BaseMessage):
    registered: Annotated[bool, Field(1)] = False
    error: Annotated[str, Field(2)] = ""


@dataclass
class DriverInfo(BaseMessage):
    name: Annotated[str, Field(1)] = ""
    version: Annotated[str, Field(2)] = ""


@dataclass
class NodeInfo(BaseMessage):
    node_id: Annotated[str, Field(1)] = ""


@dataclass
class Rpc(BaseMessage):
    type: Annotated[int, Field(1)] = 0


@dataclass
class NodeCapability(BaseMessage):
    rpc: Annotated[Rpc, Field(1)] = field(default_factory=Rpc)


@dataclass
class NodeCapabilities(BaseMessage):
    capabilities: Annotated[list[NodeCapability], Field(1)] = field(default_factory=list)


@dataclass
class MountVolume(BaseMessage):
    volume_mount_group: Annotated[str, Field(3)] = ""


@dataclass
class VolumeCapability(BaseMessage):
    mount: Annotated[MountVolume, Field(2)] = field(default_factory=MountVolume)


@dataclass
class Entry(BaseMessage):
    key: Annotated[str, Field(1)] = ""
    value: Annotated[str, Field(2)] = ""


@dataclass
class PublishRequest(BaseMessage):
    target_path: Annotated[str, Field(4)] = ""
    volume_context: Annotated[list[Entry], Field(8)] = field(default_factory=list)
    volume_capability: Annotated[VolumeCapability, Field(5)] = field(default_factory=VolumeCapability)


@dataclass
class UnpublishRequest(BaseMessage):
    target_path: Annotated[str, Field(2)] = ""


class Codec(CodecBase):
    __content_subtype__ = "proto"

    def encode(self, message: Any, message_type: Any) -> bytes:
        return bytes(message)

    def decode(self, data: bytes, message_type: Any) -> Any:
        return message_type.loads(data)


def socket_paths(kubelet_folder: Path) -> tuple[Path, Path]:
    """Return the driver's socket, and the registration socket through which the kubelet discovers it."""
    driver = kubelet_folder / "plugins" / DISK_DRIVER / "csi.sock"
    return driver, kubelet_folder / "plugins_registry" / f"{DISK_DRIVER}-reg.sock"


@asynccontextmanager
async def serve(
    kubelet_folder: Path, node: str, agent: Agent, on_refusal: Callable[[str], None]
) -> AsyncIterator[None]:
    async def publish(request: PublishRequest) -> None:
        context = {entry.key: entry.value for entry in request.volume_context}
        if POD_UID not in context:
            raise StowageError(f"the kubelet did not name the pod: is the CSIDriver {DISK_DRIVER} installed?")
        group = request.volume_capability.mount.volume_mount_group
        await agent.publish(context[POD_UID], Path(request.target_path), int(group) if group else None)

    async def unpublish(request: UnpublishRequest) -> None:
        await agent.unpublish(Path(request.target_path))

    async def registered(status: RegistrationStatus) -> None:
        if status.registered:
            log.info("registered with the kubelet")
        else:
            on_refusal(status.error)

    driver_path, registration_path = socket_paths(kubelet_folder)
    driver = {
        "/csi.v1.Identity/GetPluginInfo": _method(reply=DriverInfo(DISK_DRIVER, __version__)),
        "/csi.v1.Identity/GetPluginCapabilities": _method(),
        "/csi.v1.Identity/Probe": _method(),
        "/csi.v1.Node/NodeGetInfo": _method(reply=NodeInfo(node)),
        "/csi.v1.Node/NodeGetCapabilities": _method(reply=NodeCapabilities([NodeCapability(Rpc(VOLUME_MOUNT_GROUP))])),
        "/csi.v1.Node/NodePublishVolume": _method(PublishRequest, publish),
        "/csi.v1.Node/NodeUnpublishVolume": _method(UnpublishRequest, unpublish),
    }
    plugin = PluginInfo("CSIPlugin", DISK_DRIVER, str(driver_path), "1.0.0")
    registration = {
        "/pluginregistration.Registration/GetInfo": _method(reply=plugin),
        "/pluginregistration.Registration/NotifyRegistrationStatus": _method(RegistrationStatus, registered),
    }
    async with AsyncExitStack() as stack:
        for path, methods in ((driver_path, driver), (registration_path, registration)):
            server = Server([_Service(methods)], codec=Codec())
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            await server.start(path=str(path))
            path.chmod(0o600)
            stack.callback(server.close)
            stack.callback(path.unlink, missing_ok=True)
        yield


@dataclass
class _Service:
    methods: dict[str, Handler]

    def __mapping__(self) -> dict[str, Handler]:
        return self.methods


def _method(
    request_type: type = Empty, act: Callable[[Any], Awaitable[None]] | None = None, reply: BaseMessage | None = None
) -> Handler:
    reply = reply or Empty()

    async def handle(stream: Stream[Any, Any]) -> None:
        try:
            request = await stream.recv_message()
            if act:
                await act(request)
        except (StowageError, OSError) as error:
            # The kubelet puts the message in an event on the pod, and tries again.
            log.warning("%s", error)
            raise GRPCError(Status.FAILED_PRECONDITION, str(error)) from error
        await stream.send_message(reply)

    return Handler(handle, Cardinality.UNARY_UNARY, request_type, type(reply))
