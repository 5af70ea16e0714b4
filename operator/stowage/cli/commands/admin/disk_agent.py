"""`stowage disk-agent`, which the chart runs on every node when sticky disks are on."""

from pathlib import Path
from typing import Annotated

import typer

from stowage.cli.app import App
from stowage.cli.options import Cluster, parse_seconds
from stowage.controller.telemetry import logs
from stowage.errors import StowageError

app = App()


@app.command()
def disk_agent(
    cluster: Cluster,
    node: Annotated[str, typer.Option(help="This node's name.")],
    address: Annotated[str, typer.Option(help="The IP address at which other agents reach this one.")],
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port for that. 0: any free one.")] = 8443,
    folder: Annotated[Path, typer.Option(help="Where disks are kept, as the node sees it.")] = Path("/var/lib/stowage"),
    kubelet_folder: Annotated[Path, typer.Option(help="The kubelet's --root-dir.")] = Path("/var/lib/kubelet"),
    patience: Annotated[str, typer.Option(help="How long to keep asking another node for a disk's files.")] = "30s",
    check_period: Annotated[str, typer.Option(help="How often disks are measured and cleared away.")] = "10s",
    pod: Annotated[str, typer.Option(metavar="NAME/UID", help="The agent's own pod, if it runs in one.")] = "",
) -> None:
    """Serve one node's sticky disks. -n is the namespace of their Leases: the operator's --disk-namespace."""
    from stowage.disks.process import Settings, run

    name, _, uid = pod.partition("/")
    if pod and not (name and uid):
        raise StowageError(f"--pod: {pod!r} is not NAME/UID")
    periods = _seconds("--patience", patience), _seconds("--check-period", check_period)
    settings = Settings(
        node, address, port, folder.absolute(), kubelet_folder.absolute(), *periods, (name, uid) if pod else None
    )
    logs.configure("info", "json")
    cluster.call(run, settings)


def _seconds(flag: str, text: str) -> float:
    if (seconds := parse_seconds(flag, text)) <= 0:
        raise StowageError(f"{flag}: must be more than 0s")
    return seconds
