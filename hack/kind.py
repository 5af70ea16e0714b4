#!/usr/bin/env python3
"""A kind cluster with Stowage's image on it. It has its own kubeconfig, and your other clusters are left alone."""

import argparse
import os
import re
import shlex
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kindcluster import preflight
from kindcluster.cluster import OPERATOR_IMAGE, Cluster, build_images, step
from kindcluster.programs import KindError
from kindcluster.settings import VARIABLES, Settings


def up(cluster: Cluster, _: argparse.Namespace) -> int:
    """Start a cluster, install Stowage on it, and leave it running."""
    settings = Settings.read(os.environ, default_workers=0)
    with _started(cluster, settings), step("Installing the chart"):
        cluster.label_nodes()
        cluster.install_chart(settings)
    print(f"Stowage is running. To use the cluster:\n  export KUBECONFIG={shlex.quote(str(cluster.kubeconfig))}")
    return 0


def down(cluster: Cluster, _: argparse.Namespace) -> int:
    """Delete the cluster."""
    _require_own(cluster)
    cluster.delete()
    return 0


def run_once(cluster: Cluster, arguments: argparse.Namespace) -> int:
    """Start a cluster, run a command against it, and delete it. The chart is not installed."""
    settings = Settings.read(os.environ, default_workers=3)
    preflight.require(arguments.command[0])
    with _started(cluster, settings), step(f"Running {shlex.join(arguments.command)}"):
        if code := _call(cluster, settings, arguments.command):
            cluster.save_logs()
    cluster.delete()
    return code


def execute(cluster: Cluster, arguments: argparse.Namespace) -> int:
    """Run a command, such as pytest, against the cluster that is up."""
    settings = Settings.read(os.environ, default_workers=0)
    preflight.require(arguments.command[0])
    _require_own(cluster)
    return _call(cluster, settings, arguments.command)


def load(cluster: Cluster, arguments: argparse.Namespace) -> int:
    """Load an archive, as `docker save` writes it, on every node."""
    _require_own(cluster)
    cluster.load_archive(arguments.archive)
    return 0


def stop_node(cluster: Cluster, arguments: argparse.Namespace) -> int:
    """Kill every process of a node at once. Its /var is kept."""
    return _docker(cluster, "kill", arguments.node)


def start_node(cluster: Cluster, arguments: argparse.Namespace) -> int:
    """Start a stopped node again."""
    return _docker(cluster, "start", arguments.node)


def on_node(cluster: Cluster, arguments: argparse.Namespace) -> int:
    """Run a command on a node."""
    return _docker(cluster, "exec", arguments.node, *arguments.command)


_ACTIONS = {
    "up": (up, []),
    "down": (down, []),
    "run": (run_once, ["command"]),
    "exec": (execute, ["command"]),
    "load": (load, ["archive"]),
    "stop-node": (stop_node, ["node"]),
    "start-node": (start_node, ["node"]),
    "on-node": (on_node, ["node", "command"]),
}


@contextmanager
def _started(cluster: Cluster, settings: Settings) -> Iterator[None]:
    """A new cluster with the images on it. If that or the block fails, its logs are saved and it is deleted."""
    preflight.check()
    if cluster.exists():
        remedy = f"hack/kind.py --name {cluster.name} down" if cluster.is_own() else "choose another --name"
        raise KindError(f"a kind cluster named {cluster.name!r} already exists: {remedy}")
    if settings.workers or settings.config:
        for warning in preflight.inotify_warnings():
            print(f"Warning: {warning}", file=sys.stderr)
    with step("Building the images"):
        build_images(settings)
    try:
        with step("Creating the cluster"):
            cluster.create(settings)
        with step("Loading the images"):
            cluster.load_images()
        yield
    except BaseException as error:
        if isinstance(error, Exception):  # Not after Ctrl-C.
            cluster.save_logs()
        cluster.delete()
        raise


def _call(cluster: Cluster, settings: Settings, command: list[str]) -> int:
    for_tests = {
        "STOWAGE_E2E_KUBECONFIG": str(cluster.kubeconfig),
        "STOWAGE_E2E_IMAGE": OPERATOR_IMAGE,
        "STOWAGE_E2E_DRIVER": shlex.join([sys.executable, str(Path(__file__).resolve()), f"--name={cluster.name}"]),
        "STOWAGE_E2E_VALUES": str(settings.values or ""),
    }
    return subprocess.call(command, env=cluster.env | for_tests)


def _require_own(cluster: Cluster) -> None:
    preflight.require("docker", "kind")
    if not cluster.is_own():
        raise KindError(f"this script has started no cluster named {cluster.name!r}")


def _docker(cluster: Cluster, verb: str, node: str, *arguments: str) -> int:
    _require_own(cluster)
    if node not in (nodes := cluster.nodes()):
        raise KindError(f"there is no node {node!r}; the nodes are {', '.join(sorted(nodes))}")
    return subprocess.call(["docker", verb, node, *arguments])


def _parse() -> argparse.Namespace:
    variables = "\n".join(f"  {name:<28}{meaning}" for name, meaning in VARIABLES.items())
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=f"variables:\n{variables}", formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--name", help="which cluster (default: stowage, and a new name for each run)")
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    for action, (function, parameters) in _ACTIONS.items():
        subparser = actions.add_parser(action, help=function.__doc__)
        for parameter in parameters:
            subparser.add_argument(parameter, nargs=argparse.PARSER if parameter == "command" else None)
    arguments = parser.parse_args()
    if getattr(arguments, "command", [None])[0] == "--":
        del arguments.command[0]
    return arguments


def main() -> int:
    arguments = _parse()
    name = arguments.name or (f"stowage-e2e-{os.getpid()}" if arguments.action == "run" else "stowage")
    if not re.fullmatch(r"[a-z0-9][-a-z0-9]{0,39}", name):
        raise KindError(f"{name!r} cannot name a cluster: use up to 40 lower-case letters, digits and dashes")
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)  # So that the cluster is deleted, as after Ctrl-C.
    return _ACTIONS[arguments.action][0](Cluster(name), arguments)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KindError as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
