"""Reads and writes the keys of a benchmark's own etcd, over gRPC. Its JSON gateway takes seven times as long."""

import ssl
from dataclasses import dataclass, field
from typing import Annotated

from grpclib.client import Channel, UnaryUnaryMethod
from grpclib.exceptions import GRPCError, StreamTerminatedError
from pure_protobuf.annotations import Field
from pure_protobuf.message import BaseMessage

from stowage.disks.csi import Codec
from stowage.sandbox.processes import LOOPBACK


@dataclass
class _DeleteRequest(BaseMessage):
    key: Annotated[bytes, Field(1)]
    prev_kv: Annotated[bool, Field(3)] = True


@dataclass
class _KeyValue(BaseMessage):
    value: Annotated[bytes, Field(5)] = b""


@dataclass
class _DeleteResponse(BaseMessage):
    prev_kvs: Annotated[list[_KeyValue], Field(3)] = field(default_factory=list)


@dataclass
class _PutRequest(BaseMessage):
    key: Annotated[bytes, Field(1)]
    value: Annotated[bytes, Field(2)]


@dataclass
class _RequestOp(BaseMessage):
    request_put: Annotated[_PutRequest, Field(2)]


@dataclass
class _TxnRequest(BaseMessage):
    success: Annotated[list[_RequestOp], Field(2)]


@dataclass
class _TxnResponse(BaseMessage):
    succeeded: Annotated[bool, Field(2)] = False


def connect(plane):
    """A channel, to be used with `async with`."""
    keys = plane.folder.keys
    context = ssl.create_default_context(cafile=keys / "etcd-ca.crt")
    context.load_cert_chain(keys / "etcd.crt", keys / "etcd.key")
    context.set_alpn_protocols(["h2"])
    return Channel(LOOPBACK, plane.etcd_port, ssl=context, codec=Codec())


async def answers(plane):
    try:
        async with connect(plane) as channel:
            await put_all(channel, [])
    except (OSError, GRPCError, StreamTerminatedError):
        return False
    return True


async def take(channel, key):
    """Deletes a key, and returns its value."""
    delete = UnaryUnaryMethod(channel, "/etcdserverpb.KV/DeleteRange", _DeleteRequest, _DeleteResponse)
    [deleted] = (await delete(_DeleteRequest(key))).prev_kvs
    return deleted.value


async def put_all(channel, pairs):
    """Writes keys and their values in one transaction, of which etcd allows 128 and 1.5 MB."""
    transact = UnaryUnaryMethod(channel, "/etcdserverpb.KV/Txn", _TxnRequest, _TxnResponse)
    await transact(_TxnRequest([_RequestOp(_PutRequest(key, value)) for key, value in pairs]))
