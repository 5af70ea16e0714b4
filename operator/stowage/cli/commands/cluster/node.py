"""`stowage node`."""

from typing import Annotated, Literal

import typer

from stowage.api.names import Json
from stowage.cli.app import App
from stowage.cli.docker import node_formats
from stowage.cli.docker.templates import render, render_rows
from stowage.cli.following import Following, Timeout
from stowage.cli.options import Cluster, Output, parse_seconds
from stowage.cli.render.nodes import print_availability, print_node, print_nodes, warn_if_cordoned
from stowage.cli.render.text import Format, print_json, safe, say, show, warn
from stowage.errors import StowageError
from stowage.kube.client import Client
from stowage.operations.nodes import changes
from stowage.operations.nodes.status import all_nodes, describe_node, find_node
from stowage.operations.wording import plural

app = App("Look at nodes, label them, and take them out of service.")

Availability = Literal["active", "pause", "drain"]
Role = Literal["manager", "worker"]
NodeName = Annotated[str, typer.Argument(metavar="NODE", help="The node's name, or the start of its ID.")]
Template = Annotated[
    str | None, typer.Option("--format", "-f", metavar="TEMPLATE", help="A Go template, as in Docker.")
]
AnyNode = Annotated[str | None, typer.Argument(metavar="[NODE]", help="Without it, all are listed.")]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Only their names.")]


@app.command("ls", aliases=["list"])
def ls(cluster: Cluster, template: Template = None, quiet: Quiet = False, output: Output = "text") -> None:
    """List the nodes."""
    if (template is not None) + quiet + (output == "json") > 1:
        raise StowageError("pass only one of --format, --quiet and --output")
    nodes = cluster.call(all_nodes)
    if quiet or template is not None:
        for line in render_rows(template or "{{.Hostname}}", list(map(node_formats.row, nodes)), node_formats.HEADINGS):
            say(line)
    else:
        show(nodes, output, print_nodes)


@app.command()
def status(cluster: Cluster, node: AnyNode = None, output: Output = "text") -> None:
    """Show a node: its labels, how full it is, and its allocations (with -n, those of one namespace)."""
    if node is None:
        show(cluster.call(all_nodes), output, print_nodes)
    else:
        show(cluster.call(describe_node, node, cluster.namespace), output, print_node)


@app.command()
def inspect(
    cluster: Cluster,
    nodes: Annotated[list[str], typer.Argument(metavar="NODE...", help="Names, or the starts of IDs.")],
    template: Template = None,
    output: Annotated[Format | None, typer.Option("--output", "-o", help="text is as `node status`.")] = None,
) -> None:
    """Print nodes as JSON, in Docker's shape."""
    if template is not None and output:
        raise StowageError("pass either --format or --output, not both")
    if output == "text":
        for node in nodes:
            status(cluster, node)
        return

    async def find_all(client: Client) -> list[Json]:
        return [node_formats.inspection(await find_node(client, node)) for node in nodes]

    found = cluster.call(find_all)
    if template is None:
        print_json(found)
    else:
        say("\n".join(render(template, each) for each in found))


@app.command()
async def update(
    cluster: Cluster,
    node: NodeName,
    label_add: Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="Set a label. Repeatable.")] = None,
    label_rm: Annotated[list[str] | None, typer.Option(metavar="KEY", help="Remove a label. Repeatable.")] = None,
    availability: Annotated[
        Availability | None, typer.Option(help="pause: it takes no new pods. drain: its pods also move.")
    ] = None,
    role: Annotated[Role | None, typer.Option(help="What node.role is.")] = None,
) -> None:
    """Change a node's labels or availability. A label moves no pod that already runs."""
    if not (label_add or label_rm or availability or role):
        raise StowageError("nothing to change: pass --label-add, --label-rm, --availability or --role")
    added = {key: value for key, _, value in (label.partition("=") for label in label_add or ())}
    async with cluster.connect() as client:
        view = await find_node(client, node)
        view = await changes.update_node(client, view, added, label_rm or (), availability, role)
    say(f"Updated {view.title}.")
    for key in sorted(view.labels.keys() & set(label_rm or ())):
        warn(f"the node still has {key}={view.labels[key]}, from the Node itself or from another NodeLabel")
    if availability == "active":
        warn_if_cordoned(view)


@app.command()
async def eligibility(
    cluster: Cluster,
    node: NodeName,
    enable: Annotated[bool, typer.Option("--enable", help="Let it take new pods.")] = False,
    disable: Annotated[bool, typer.Option("--disable", help="Keep new pods off it. Those it has stay.")] = False,
) -> None:
    """Say whether a node takes new pods, without draining it."""
    _require_one(enable, disable)
    async with cluster.connect() as client:
        view = await changes.set_eligibility(client, await find_node(client, node), enable)
    if view.drain and disable:
        say(f"{view.title} takes no new pods already: its availability is drain.")
    else:
        print_availability(view, enable)


@app.command()
async def drain(
    cluster: Cluster,
    node: NodeName,
    enable: Annotated[bool, typer.Option("--enable", help="Start the drain. This is the default.")] = False,
    disable: Annotated[bool, typer.Option("--disable", help="End it, and let the node take pods again.")] = False,
    deadline: Annotated[
        str | None,
        typer.Option(
            metavar="DURATION", help="When to stop the pods that remain.", show_default="1h, or the running drain's"
        ),
    ] = None,
    ignore_system: Annotated[bool, typer.Option("--ignore-system", help="Leave per-node pods running.")] = False,
    keep_ineligible: Annotated[bool, typer.Option("--keep-ineligible", help="With --disable: only pause.")] = False,
    detach: Annotated[bool, typer.Option("--detach", "-d", help="Return at once.")] = False,
    timeout: Timeout = None,
) -> None:
    """Move Stowage's pods off a node, and wait until they are gone."""
    _require_one(enable or not disable, disable)
    if disable and (deadline or ignore_system or timeout):
        raise StowageError("--deadline, --ignore-system and --timeout have no effect with --disable")
    if keep_ineligible and not disable:
        raise StowageError("--keep-ineligible goes with --disable")
    limit = Following(detach, timeout).seconds
    seconds = None if deadline is None else parse_seconds("--deadline", deadline)
    async with cluster.connect() as client:
        view = await find_node(client, node)
        if disable:
            view = await changes.set_availability(client, view, "pause" if keep_ineligible else "active")
            print_availability(view, not keep_ineligible)
            return
        allowed = await changes.start_drain(client, view, seconds, ignore_system)
        say(f"Draining {view.title}. Pods that remain {allowed} after the drain began are stopped.")
        if detach:
            return
        others = await changes.follow_drain(client, view.name, limit, lambda line: say(f"  {safe(line)}"))
    say(f"Drained {view.title}. It takes no pods until `stowage node drain --disable {view.name}`.")
    if others:
        warn(f"it still has {plural(others, 'pod')} that Stowage does not manage; `kubectl drain` moves those")


def _require_one(enable: bool, disable: bool) -> None:
    if enable == disable:
        raise StowageError("pass either --enable or --disable")
