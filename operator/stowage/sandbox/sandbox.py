"""Starts a whole sandbox: a control plane, simulated nodes and the operator."""

import asyncio
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from stowage.kube.client import Client
from stowage.kube.resources import LEASES, NAMESPACES, NODES
from stowage.sandbox.control_plane import CONTROLLER_MANAGER, ControlPlane
from stowage.sandbox.processes import Process
from stowage.sandbox.simulated.kubelets import Kubelets
from stowage.sandbox.simulated.nodes import is_schedulable, sample_nodes

OPERATOR = "operator"
LEASE_NAMESPACE = "stowage-system"


@dataclass(frozen=True)
class Options:
    nodes: int = 9
    operator: bool = True
    kube_scheduler: bool = False
    operator_flags: Sequence[str] = ()


@contextmanager
def sandbox(options: Options | None = None, folder: Path | None = None) -> Iterator[ControlPlane]:
    """Start a sandbox and wait until it is ready. It uses a temporary folder unless one is given.

    Leaving the block in any way, Ctrl-C included, ends its processes and removes its files.
    """
    options = options or Options()
    with ExitStack() as stack:
        folder = folder or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="stowage-sandbox-")))
        plane = stack.enter_context(ControlPlane(folder, scheduler=options.kube_scheduler))
        run, client = plane.api.run, plane.api.client
        asyncio.run_coroutine_threadsafe(Kubelets(client).run(), plane.api.loop)
        run(client.create(NAMESPACES.path(), {"metadata": {"name": LEASE_NAMESPACE}}))
        for node in sample_nodes(options.nodes):
            run(client.create(NODES.path(), node))
        controllers = plane.processes[CONTROLLER_MANAGER]
        controllers.wait_until(lambda: all(map(is_schedulable, run(client.items(NODES.path())))))
        if options.operator:
            operator = plane.processes[OPERATOR] = _operator(plane, options.operator_flags)
            operator.start()
            operator.wait_until(lambda: run(_has_leader(client)))
        yield plane


def _operator(plane: ControlPlane, flags: Sequence[str]) -> Process:
    # Its HTTP port is off, since any local user could read it.
    command = [sys.executable, "-m", "stowage", "operator", "--kubeconfig", str(plane.kubeconfig), "--http-port", "0"]
    command += ["--lease-namespace", LEASE_NAMESPACE, *flags]
    env = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    return Process(OPERATOR, command, plane.folder.log(OPERATOR), {**env, "KUBECONFIG": str(plane.kubeconfig)})


async def _has_leader(client: Client) -> bool:
    return any(lease["spec"].get("holderIdentity") for lease in await client.items(LEASES.path(LEASE_NAMESPACE)))
