"""Connects to a cluster. The HTTP client is imported late, so that commands that work on files start quickly."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from stowage.api import names
from stowage.operations.errors import InvalidInput, NotInstalled

if TYPE_CHECKING:
    from stowage.kube.client import Client


@asynccontextmanager
async def connect(kubeconfig: str | None, context: str | None, namespace: str | None = None) -> AsyncIterator["Client"]:
    """Yield a client whose `namespace` is the given one, or else the context's."""
    from stowage.kube import client as kube
    from stowage.kube.auth.credentials import Target

    check_namespace(namespace)
    async with kube.connect(Target(kubeconfig, context)) as client:
        client.namespace = namespace or client.namespace
        try:
            yield client
        except kube.ApiError as error:
            if error.code == 404:
                await require_crds(client)
            raise


def check_namespace(namespace: str | None) -> None:
    if namespace and not names.is_dns_label(namespace):
        raise InvalidInput(f"{namespace!r} is not a namespace's name: use lower-case letters, digits and dashes")


async def require_crds(client: "Client") -> None:
    if await client.find(f"/apis/{names.API_VERSION}") is None:
        raise NotInstalled
