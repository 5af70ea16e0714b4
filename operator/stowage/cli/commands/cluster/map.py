"""`stowage map` and `stowage ui`, which show the same map in a terminal and in a browser."""

import asyncio
import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.live import Live
from rich.text import Text

from stowage.api.names import Json
from stowage.cli.app import App
from stowage.cli.options import Cluster, Output
from stowage.cli.render.map import ASCII, BLOCKS, Glyphs, fitted, map_lines
from stowage.cli.render.text import print_json, say, warn
from stowage.errors import StowageError
from stowage.kube.client import Client
from stowage.kube.resources import SNAPSHOT_KINDS
from stowage.operations.connection import check_namespace
from stowage.operations.map.cluster_map import ClusterMap
from stowage.operations.map.loading import Map, MapLoader, empty_map, map_of_file, read_scheduler_config, views

app, ui_app = App(), App()

MapSnapshot = Annotated[
    Path | None, typer.Option("--cluster", metavar="SNAPSHOT", help="Draw a snapshot file instead of a cluster.")
]
RackLabel = Annotated[str, typer.Option("--rack-label", metavar="KEY", help="The node label that names a rack.")]
OnlyNamespace = Annotated[
    str | None, typer.Option("--namespace", "-n", metavar="NAME", help="Show only its pods.", rich_help_panel="Cluster")
]


@dataclass
class MapCluster(Cluster):
    namespace: OnlyNamespace = None

    def flags(self) -> list[str]:
        """Return the flags that chose the cluster."""
        given = {"--kubeconfig": self.kubeconfig, "--context": self.context}
        return [word for flag, value in given.items() if value for word in (flag, str(value))]

    def read_file(self, kind: type[Map], path: Path, rack_label: str) -> Map:
        check_namespace(self.namespace)
        warn(*self.offline_warnings())
        return map_of_file(kind, path, rack_label, self.namespace)


@app.command("map")
def draw(
    cluster: MapCluster,
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Follow changes until Ctrl-C.")] = False,
    compact: Annotated[bool, typer.Option("--compact", help="One line per rack, for large clusters.")] = False,
    rack_label: RackLabel = "rack",
    snapshot: MapSnapshot = None,
    output: Output = "text",
) -> None:
    """Draw the nodes by datacenter and rack, with how full each is and whose pods it holds."""
    as_json = output == "json"
    if snapshot and watch:
        raise StowageError("a snapshot does not change; leave out --watch or --cluster")
    if compact and as_json:
        raise StowageError("--compact is a form of the text; leave it out with -o json")

    async def draw_live(client: Client) -> None:
        cluster_map = empty_map(ClusterMap, client, rack_label, cluster.namespace)
        if watch:
            await MapLoader(client, cluster_map).follow(lambda: _follow(cluster_map, compact, as_json))
        else:
            await MapLoader(client, cluster_map).load()
            _print(cluster_map.view(), compact, as_json)

    if snapshot:
        _print(cluster.read_file(ClusterMap, snapshot, rack_label).view(), compact, as_json)
    else:
        cluster.call(draw_live)


@ui_app.command()
def ui(
    cluster: MapCluster,
    port: Annotated[int, typer.Option("--port", min=0, max=65535, help="On 127.0.0.1; 0 is any that is free.")] = 0,
    rack_label: RackLabel = "rack",
    snapshot: MapSnapshot = None,
    allow_changes: Annotated[
        bool, typer.Option("--allow-changes", help="Let the page steer rollouts, scale, stop and drain, as you.")
    ] = False,
) -> None:
    """Serve the console: workloads, rollouts, logs and the map, in a browser."""
    from stowage.console.server import serving  # `stowage map` need not import a web server and the scheduler.
    from stowage.operations.overview.cluster import Overview

    if snapshot and allow_changes:
        raise StowageError("a snapshot cannot be changed; leave out --allow-changes or --cluster")

    async def serve(overview: Overview, client: Client | None = None) -> None:
        async with serving(overview, port, client, allow_changes, cluster.flags()) as address:
            warn(*overview.missing)
            can = "sees what you may see" + ", and can make changes as you" * allow_changes
            say(f"{address}\nWhoever has this address {can}. Ctrl-C stops it.")
            await asyncio.Event().wait()

    async def serve_live(client: Client) -> None:
        overview = empty_map(Overview, client, rack_label, cluster.namespace, await read_scheduler_config(client))
        await MapLoader(client, overview, SNAPSHOT_KINDS).follow(lambda: serve(overview, client))

    if snapshot:
        asyncio.run(serve(cluster.read_file(Overview, snapshot, rack_label)))
    else:
        cluster.call(serve_live)


def _print(view: Json, compact: bool, as_json: bool) -> None:
    if as_json:
        print_json(view)
        return
    print("\n".join(map_lines(view, _glyphs(), compact)), flush=True)
    warn(*view["warnings"])


async def _follow(cluster_map: ClusterMap, compact: bool, as_json: bool) -> None:
    console = Console()
    if as_json:
        async for view in views(cluster_map):
            print(json.dumps(view), flush=True)
    elif sys.stdout.isatty() and not console.is_dumb_terminal:
        # It is redrawn on a timer too, so that it follows the window's size.
        latest = [cluster_map.view()]
        with Live(console=console, screen=True, get_renderable=lambda: _screen(latest[0], compact, console.height)):
            async for view in views(cluster_map):
                latest[0] = view
    else:
        last = None
        async for view in views(cluster_map):
            if (frame := (map_lines(view, ASCII, compact), view["warnings"])) != last:
                _print(view, compact, as_json)
                print(flush=True)
            last = frame


def _screen(view: Json, compact: bool, height: int) -> Text:
    return Text("\n".join(fitted(view, _glyphs(), compact, height)), no_wrap=True, overflow="ellipsis")


def _glyphs() -> Glyphs:
    return BLOCKS if (sys.stdout.encoding or "utf-8").lower().startswith("utf") else ASCII
