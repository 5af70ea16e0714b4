"""Tells simulated pods and nodes what to do. It refuses to touch real ones."""

import asyncio
from pathlib import Path

import yaml

from stowage.api.names import SIMULATED_LABEL, Json
from stowage.errors import StowageError
from stowage.kube.client import Client
from stowage.kube.resources import NODES, PODS
from stowage.sandbox.control_plane import CONTEXT
from stowage.sandbox.simulated import behavior
from stowage.sandbox.simulated.conditions import condition
from stowage.sandbox.simulated.pods import is_finished

_TIMEOUT = 30


def is_sandbox_kubeconfig(path: Path) -> bool:
    try:
        config = yaml.safe_load(path.read_bytes())
    except (OSError, yaml.YAMLError):
        return False
    return isinstance(config, dict) and config.get("current-context") == CONTEXT


async def tell_pod(client: Client, namespace: str, name: str, what: str, *, exit_code: int | None = None) -> None:
    path = PODS.path(namespace, name)
    if not name or not (pod := await client.find(path)):
        raise StowageError(f"no pod {name!r} in namespace {namespace!r}")
    if not (host := pod["spec"].get("nodeName")):
        raise StowageError(f"pod {name} is not on a node yet")
    if is_finished(pod):
        raise StowageError(f"pod {name} has already ended as {pod['status']['phase']}")
    if behavior.is_down(await _simulated_node(client, host)):
        raise StowageError(f"pod {name} is on the simulated node {host}, which is down")
    await client.patch(path, behavior.pod_patch(what, exit_code=exit_code))


async def tell_node(client: Client, name: str, *, down: bool) -> None:
    """Take a simulated node down or bring it up, and wait until its Ready condition shows that."""
    await _simulated_node(client, name)
    node = await client.patch(NODES.path(name=name), behavior.node_patch(down=down))
    try:
        async with asyncio.timeout(_TIMEOUT):
            while condition(node["status"], "Ready").get("status") != ("Unknown" if down else "True"):
                await asyncio.sleep(0.05)
                node = await client.get(NODES.path(name=name))
    except TimeoutError:
        raise StowageError(f"node {name} did not react in {_TIMEOUT} s; is this cluster a sandbox?") from None


async def _simulated_node(client: Client, name: str) -> Json:
    if not name or not (node := await client.find(NODES.path(name=name))):
        raise StowageError(f"no node {name!r}; see `stowage sandbox status`")
    if node["metadata"].get("labels", {}).get(SIMULATED_LABEL) != "true":
        raise StowageError(f"node {name} is not simulated: it lacks the label {SIMULATED_LABEL}=true")
    return node
