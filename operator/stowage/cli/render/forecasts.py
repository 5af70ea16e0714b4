"""Prints simulations and rebalances."""

from collections.abc import Mapping, Sequence

from stowage.cli.render.reasons import blocked_lines
from stowage.cli.render.text import print_table, say, warn
from stowage.operations.planning.forecasts import MoveView
from stowage.operations.planning.simulate import Simulation
from stowage.operations.wording import abridged, plural


def print_moves(moves: Mapping[str, Sequence[MoveView]]) -> None:
    """Print one table of the moves, which are grouped by the action to show for them."""
    pairs = [(action, move) for action in moves for move in moves[action]]
    if rows := [(action, m.namespace, m.pod, m.old_node or "-", m.new_node or "-") for action, m in pairs]:
        print_table(("ACTION", "NAMESPACE", "POD", "FROM", "TO"), rows)
        print()


def print_simulation(result: Simulation) -> None:
    if result.removed_nodes:
        say(f"Without {plural(len(result.removed_nodes), 'node')}: {abridged(result.removed_nodes)}")
    if result.added_nodes:
        say(f"With {plural(len(result.added_nodes), 'new node')}: {abridged(result.added_nodes)}")
    say()
    by_action = {"move": result.move, "evict": result.evict, "start": result.start, "stop": result.stop}
    print_moves(by_action)
    for blocked in result.blocked:
        say(f"{blocked.kind.lower()}/{blocked.workload} in {blocked.namespace}")
        say("".join(f"  {line}\n" for line in blocked_lines(blocked, verbose=False)))
    if others := [f"{each['namespace']}/{each['pod']}" for each in result.unaccounted]:
        say(f"Not accounted for: {plural(len(others), 'pod')} that Stowage would not place: {abridged(others)}\n")
    counts = ", ".join(f"{len(moves)} to {action}" for action, moves in by_action.items())
    say(f"Outcome: {counts}, {sum(blocked.count for blocked in result.blocked)} blocked.")
    warn(*result.warnings)
