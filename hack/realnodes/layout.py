"""Addresses and paths. Every cluster has the same ones, as each has its own network and its own /run."""

import json
import subprocess
from pathlib import Path

NODES = {"node-1": 1, "node-2": 2, "node-3": 3}

BRIDGE = "cluster0"
CONTROL_PLANE_IP = "10.200.0.1"
SERVICE_RANGE = "10.96.0.0/16"
POD_RANGE = "10.244.0.0/16"

STATE = Path("/run/cluster")
LOGS = STATE / "logs"
KUBECONFIG = STATE / "admin.kubeconfig"


def nodes_in_use() -> list[str]:
    """Those that were ever started, and so have a disk."""
    return [node for node in NODES if (STATE / node).is_dir()]


def node_ip(node):
    return f"10.200.0.{10 + NODES[node]}"


def pod_range(node):
    return f"10.244.{NODES[node]}.0/24"


def write_json(path, document):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document, indent=2))


def start_daemon(name, command):
    """Start a process that outlives this one, and ends with its machine."""
    LOGS.mkdir(parents=True, exist_ok=True)
    with (LOGS / f"{name}.log").open("a") as log:
        words = [str(word) for word in command]
        subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd="/", start_new_session=True)
