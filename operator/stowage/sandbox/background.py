"""Starts, inspects and stops a sandbox that runs in the background."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from stowage.api.names import SIMULATED_LABEL, Json
from stowage.errors import StowageError
from stowage.kube.client import ApiError
from stowage.kube.resources import NODES
from stowage.sandbox import packages
from stowage.sandbox.connection import Connection
from stowage.sandbox.folder import Folder
from stowage.sandbox.sandbox import Options
from stowage.sandbox.simulated.conditions import is_true

READY = "ready"
_TIMEOUT = 10.0


def default_folder() -> Path:
    return packages.user_folder("XDG_STATE_HOME", ".local/state") / "sandbox"


def up(folder: Folder, options: Options) -> None:
    """Start a sandbox in the background, and wait until it is ready."""
    if folder.owner():
        raise StowageError(f"a sandbox is already running in {folder.path}; see `stowage sandbox status` or `down`")
    packages.require_extra()
    packages.fetch(*packages.CONTROL_PLANE)  # Fetch in the foreground, where the progress shows.
    arguments = [str(folder.path), json.dumps(asdict(options))]
    supervisor = subprocess.Popen(
        [sys.executable, "-P", "-m", "stowage.sandbox.supervisor", *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        cwd="/",
        start_new_session=True,
    )
    assert supervisor.stdout
    try:
        with supervisor.stdout:
            output = supervisor.stdout.read().strip()
        if READY not in output.splitlines():
            raise StowageError(output or "the sandbox was stopped while it started")
    except BaseException:
        supervisor.terminate()
        supervisor.wait()
        raise


def down(folder: Folder) -> bool:
    """Stop the sandbox, or return False if there is none. Only the supervisor is signalled; its children follow."""
    if not folder.used:
        return False
    for number in (signal.SIGTERM, signal.SIGKILL):
        if owner := folder.owner():
            with suppress(ProcessLookupError):
                os.kill(owner, number)
                os.kill(owner, signal.SIGCONT)
        deadline = time.monotonic() + _TIMEOUT
        while folder.owner() and time.monotonic() < deadline:
            time.sleep(0.05)
    if folder.used:
        folder.claim()
        folder.release()
    return True


def status(folder: Folder) -> Json:
    """Describe the sandbox. Its `state` is down, starting, running, degraded or crashed."""
    found: Json = {"state": "down", "dir": str(folder.path), "components": [], "nodes": []}
    if not (owner := folder.owner()):
        return {**found, "state": "crashed"} if folder.used else found
    try:
        found |= json.loads(folder.report.read_text())
    except FileNotFoundError:
        return {**found, "state": "starting", "pid": owner}
    found |= {"pid": owner, "kubeconfig": str(folder.kubeconfig), "kubectl": str(folder.kubectl)}
    try:
        with Connection(folder.kubeconfig) as api:
            found["nodes"] = [_node(node) for node in api.run(api.client.items(NODES.path()))]
    except ApiError as error:
        return {**found, "state": "degraded", "error": str(error)}
    return {**found, "state": "running" if all(each["pid"] for each in found["components"]) else "degraded"}


def _node(node: Json) -> Json:
    labels = node["metadata"].get("labels", {})
    return {
        "name": node["metadata"]["name"],
        "simulated": labels.get(SIMULATED_LABEL) == "true",
        "ready": is_true(node["status"], "Ready"),
        **{key: labels.get(key, "") for key in ("datacenter", "rack", "storage")},
    }
