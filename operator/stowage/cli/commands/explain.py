"""`stowage explain`."""

from functools import partial
from typing import Annotated

import typer

from stowage.cli.app import App
from stowage.cli.options import Cluster, Output
from stowage.cli.render.reasons import blocked_lines, ranking_lines
from stowage.cli.render.text import safe, show, warn
from stowage.operations.planning.explain import ExplanationView, explain_placement
from stowage.operations.wording import node_title

app = App()

_PODS_SHOWN = 10


@app.command()
def explain(
    cluster: Cluster,
    name: Annotated[str, typer.Argument(metavar="NAME", help="A workload or a pod; its kind may lead, as in job/web.")],
    verbose: Annotated[bool, typer.Option("--verbose", help="List every pod and node, however many.")] = False,
    output: Output = "text",
) -> None:
    """Show why pods went to their nodes, as it was decided then, and why blocked ones fit nowhere now."""
    show(cluster.call(explain_placement, name), output, partial(_print, verbose=verbose))


def _print(view: ExplanationView, verbose: bool) -> None:
    shown, paragraphs = view.placed if verbose else view.placed[:_PODS_SHOWN], []
    for each in shown:
        headline = safe(f"{each.pod} was placed on {node_title(each.node, each.simulated)}.")
        lines = ranking_lines(each.decision) if each.decision else ["The decision is not on record."]
        paragraphs.append("\n  ".join([headline, *lines]))
    if more := len(view.placed) - len(shown):
        paragraphs.append(f"And {more} more: name a pod, or add --verbose.")
    paragraphs += ["\n".join(blocked_lines(blocked, verbose)) for blocked in view.blocked]
    print("\n\n".join([*paragraphs, *map(safe, view.notes)]), flush=True)
    warn(*view.warnings)
