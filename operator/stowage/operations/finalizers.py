"""Removes Stowage's finalizer from pods, for when the operator has been uninstalled."""

from collections.abc import AsyncIterator

from stowage.api.names import RESULT_FINALIZER, Json
from stowage.kube.client import STRATEGIC_PATCH, ApiError, Client
from stowage.kube.resources import PODS


async def release(client: Client, namespace: str, dry_run: bool) -> AsyncIterator[tuple[str, str]]:
    """Yield each pod that had the finalizer as NAMESPACE/NAME, with the error if it could not be removed."""
    held = [
        pod["metadata"]
        async for page in client.pages(PODS.path(namespace))
        for pod in page["items"]
        if RESULT_FINALIZER in pod["metadata"].get("finalizers", ())
    ]
    for metadata in held:
        yield f"{metadata['namespace']}/{metadata['name']}", "" if dry_run else await _release(client, metadata)


async def _release(client: Client, metadata: Json) -> str:
    """Remove only Stowage's finalizer. Returns the API server's refusal, if any."""
    patch = {"metadata": {"$deleteFromPrimitiveList/finalizers": [RESULT_FINALIZER]}}
    try:
        await client.patch(PODS.path(metadata["namespace"], metadata["name"]), patch, STRATEGIC_PATCH)
    except ApiError as error:
        if not error.refused:
            raise
        return "" if error.code == 404 else str(error)
    return ""
