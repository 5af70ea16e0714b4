"""`stowage rebalance`."""

from collections.abc import Callable
from functools import partial
from typing import Annotated

import typer

from stowage.cli.app import App
from stowage.cli.commands.cluster.simulate import private_snapshot
from stowage.cli.following import Detach, Following, Timeout
from stowage.cli.options import AllNamespaces, Cluster, Output, SnapshotFile
from stowage.cli.render.forecasts import print_moves
from stowage.cli.render.text import print_table, say, show, warn
from stowage.errors import StowageError
from stowage.operations.planning import rebalance
from stowage.operations.wording import plural

app = App()


@app.command("rebalance")
def run(
    cluster: Cluster,
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="Default: all in the namespace.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the moves, and change nothing.")] = False,
    show_spare: Annotated[
        bool, typer.Option("--compact", help="Show which nodes could be emptied, and change nothing.")
    ] = False,
    snapshot_file: SnapshotFile = None,
    detach: Detach = False,
    timeout: Timeout = None,
    output: Output = "text",
    all_namespaces: AllNamespaces = False,
) -> None:
    """Make the fewest moves that restore spreads and take misplaced pods off their nodes."""
    limit, as_json = Following(detach, timeout).seconds, output == "json"
    if name is not None and (show_spare or all_namespaces):
        raise StowageError(f"{'--compact' if show_spare else '--all-namespaces'} covers every workload: leave NAME out")
    if dry_run or show_spare:
        if detach or timeout:
            raise StowageError("--dry-run and --compact change nothing, so --detach and --timeout do not apply")
        state, snapshot = private_snapshot(cluster, snapshot_file)
        if show_spare:
            if cluster.namespace:
                state.warnings.append("-n does not narrow --compact: it covers all namespaces")
            show(rebalance.find_spare_nodes(state, snapshot), output, _print_spare_nodes)
        else:
            moves = rebalance.preview(state, snapshot, name, "" if all_namespaces else state.namespace)
            show(moves, output, partial(_print_result, done=False))
        return
    if snapshot_file:
        raise StowageError("a snapshot cannot be changed: add --dry-run or --compact")
    report: Callable[[str], None] = (lambda _: None) if as_json else say
    operation = partial(rebalance.request, name=name, wait=not detach, timeout=limit, report=report)
    moves, _ = cluster.list_in(all_namespaces, name, operation)
    if as_json or moves.warnings or not detach:
        show(moves, output, partial(_print_result, done=True))


def _print_result(moves: rebalance.Moves, done: bool) -> None:
    print_moves({"moved" if done else "move": moves.move})
    say(f"{plural(len(moves.move), 'pod')} {'moved' if done else 'would move'}." if moves.move else "Nothing to move.")
    warn(*moves.warnings)


def _print_spare_nodes(view: rebalance.SpareNodes) -> None:
    needed = [(each["node"], "needed", each["reason"]) for each in view.needed]
    print_table(("NODE", "VERDICT", "REASON"), [*((node, "spare", None) for node in view.spare), *needed])
    say()
    print_moves({"move": view.move})
    moved = plural(len(view.move), "pod")
    say(f"{len(view.spare)} of {plural(view.nodes, 'node')} could be emptied, by moving {moved}.")
    warn(*view.warnings)
