"""`stowage map`."""

import json
import sys
from typing import Annotated

import typer
from rich.console import Console
from rich.live import Live
from rich.text import Text

from stowage.api.names import Json
from stowage.cli import boards, common
from stowage.cli.map_views import ASCII, BLOCKS, Glyphs, map_lines
from stowage.cli.text import print_json, safe, warn
from stowage.errors import StowageError
from stowage.kube.client import Client
from stowage.model.redaction import without_credentials
from stowage.ui.board import Board
from stowage.ui.feed import Feed, views

app = common.new_app()


@app.command("map")
def draw(
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Follow changes until Ctrl-C.")] = False,
    compact: Annotated[bool, typer.Option("--compact", help="One line per rack, for large clusters.")] = False,
    rack_label: boards.RackLabel = "rack",
    cluster: boards.SnapshotFile = None,
    output: common.Output = common.Format.text,
    kubeconfig: common.Kubeconfig = None,
    context: common.Context = None,
    namespace: boards.OnlyNamespace = None,
) -> None:
    """Draw the nodes by datacenter and rack, with how full each is and whose pods it holds."""
    as_json = output is common.Format.json
    if cluster and watch:
        raise StowageError("a snapshot does not change; leave out --watch or --cluster")
    if compact and as_json:
        raise StowageError("--compact is a form of the text; leave it out with -o json")

    async def from_cluster(client: Client) -> None:
        board = Board(without_credentials(client.credentials.server), rack_label, namespace or "")
        if watch:
            boards.quieten_watches()
            await Feed(client, board).follow(lambda: _follow(board, compact, as_json))
        else:
            await Feed(client, board).load()
            _print(board.view(), compact, as_json)

    if cluster:
        _print(boards.from_file(cluster, rack_label, namespace, bool(kubeconfig or context)).view(), compact, as_json)
    else:
        common.with_client(from_cluster, kubeconfig, context, namespace)


def _print(view: Json, compact: bool, as_json: bool) -> None:
    if as_json:
        print_json(view)
        return
    print("\n".join(map_lines(view, _glyphs(), compact)), flush=True)
    for warning in view["warnings"]:
        warn(warning)


async def _follow(board: Board, compact: bool, as_json: bool) -> None:
    console = Console()
    if as_json:
        async for view in views(board):
            print(json.dumps(view), flush=True)
    elif sys.stdout.isatty() and not console.is_dumb_terminal:
        # Redrawn on a timer too, so that it follows the window's size.
        latest = [board.view()]
        with Live(console=console, screen=True, get_renderable=lambda: _screen(latest[0], compact, console.height)):
            async for view in views(board):
                latest[0] = view
    else:
        last = None
        async for view in views(board):
            if (frame := (map_lines(view, ASCII, compact), view["warnings"])) != last:
                _print(view, compact, as_json)
                print(flush=True)
            last = frame


def _screen(view: Json, compact: bool, height: int) -> Text:
    return Text("\n".join(fitted(view, _glyphs(), compact, height)), no_wrap=True, overflow="ellipsis")


def fitted(view: Json, glyphs: Glyphs, compact: bool, height: int) -> list[str]:
    """A map that is taller than the window is drawn by rack, and cut if it still is."""
    warnings = [f"Warning: {safe(warning)}" for warning in view["warnings"]]
    lines = warnings + map_lines(view, glyphs, compact or len(view["nodes"]) > height)
    if len(lines) > height:
        lines = warnings + map_lines(view, glyphs, compact=True)
    if len(lines) > height:
        lines[height - 1 :] = [f"{len(lines) - height + 1} more lines do not fit; `stowage ui` shows all."]
    return lines


def _glyphs() -> Glyphs:
    return BLOCKS if (sys.stdout.encoding or "utf-8").lower().startswith("utf") else ASCII
