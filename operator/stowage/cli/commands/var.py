"""`stowage var`, with Nomad's spelling."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

import typer

from stowage.api.names import Json
from stowage.cli.app import App, OptionGroup
from stowage.cli.docker.templates import render
from stowage.cli.options import AllNamespaces, Cluster
from stowage.cli.render.text import print_json, print_table, say, warn
from stowage.errors import StowageError
from stowage.importers.nomad.quota import namespace_name
from stowage.importers.secrets.paths import Store
from stowage.importers.secrets.var_input import Syntax, read_arguments
from stowage.operations.secrets import variables
from stowage.operations.secrets.variables import Variable

app = App("Manage Nomad's variables, which are kept in Secrets.")

Form = Literal["table", "text", "json", "go-template", "terse", "none"]
VariablePath = Annotated[str, typer.Argument(metavar="PATH", help="Such as nomad/jobs/web.")]
StoreName = Annotated[Store, typer.Option("--store", help="Whose path it is. A key in Consul is a ConfigMap.")]
NoRestart = Annotated[bool, typer.Option("--no-restart", help="Restart no job whose templates read it.")]
CheckIndex = Annotated[
    int | None, typer.Option(min=0, metavar="INDEX", help="Act only if the variable has this index.")
]


@dataclass
class Printing(OptionGroup):
    out: Annotated[Form | None, typer.Option("--out", "--output", "-o", help="The form of the output.")] = None
    template: Annotated[str | None, typer.Option(help="The template for -out go-template.")] = None

    def __post_init__(self) -> None:
        if (self.out == "go-template") != (self.template is not None):
            raise StowageError("-out go-template and -template go together")

    def show(self, data: Any, found: list[Variable], print_text: Callable[[], None]) -> None:
        """As in Nomad, the default is a table on a terminal, and JSON elsewhere."""
        form = self.out or ("table" if sys.stdout.isatty() else "json")
        if form == "json":
            print_json(data)
        elif self.template is not None:
            say(render(self.template, data))
        elif form == "terse":
            for variable in found:
                say(variable.path)
        elif form != "none":
            print_text()


@app.command()
def put(
    printing: Printing,
    cluster: Cluster,
    arguments: Annotated[
        list[str], typer.Argument(metavar="[PATH] [@FILE | -] [KEY=VALUE]...", help="A VALUE may be @FILE, or -.")
    ],
    force: Annotated[bool, typer.Option("--force", help="Replace the variable if it exists.")] = False,
    check_index: CheckIndex = None,
    syntax: Annotated[Syntax | None, typer.Option("--in", help="The syntax of the specification.")] = None,
    store: StoreName = "nomad",
    no_restart: NoRestart = False,
) -> None:
    """Create a variable, or replace all of its items."""
    wanted = read_arguments(arguments, syntax)
    if wanted.namespace and not cluster.namespace:
        cluster = replace(cluster, namespace=namespace_name(wanted.namespace))
    variable = cluster.call(variables.put, store, wanted, check_index, force, warn, not no_restart)
    if printing.out in (None, "none", "text"):
        say(f"Stored {variable.path} in {variable.label}, with the index {variable.index}.")
    else:
        _show(variable, printing)


@app.command()
def get(
    printing: Printing,
    cluster: Cluster,
    path: VariablePath,
    item: Annotated[str | None, typer.Option(metavar="KEY", help="Print only this item's value.")] = None,
    store: StoreName = "nomad",
) -> None:
    """Print a variable with its values."""
    if item is not None and printing.out:
        raise StowageError("give only one of -item and -out")
    variable = cluster.call(variables.get, store, path)
    if item is None:
        _show(variable, printing)
    elif item not in variable.items:
        raise StowageError(f"{variable.path} has no item {item}; it has {', '.join(sorted(variable.items))}")
    elif sys.stdout.isatty():
        say(_texts(variable)[item])
    else:
        sys.stdout.buffer.write(variable.items[item])


@app.command("list", aliases=["ls"])
def list_paths(
    printing: Printing,
    cluster: Cluster,
    prefix: Annotated[str, typer.Argument(metavar="[PREFIX]", help="Only the paths that start with this.")] = "",
    all_namespaces: AllNamespaces = False,
    store: StoreName = "nomad",
) -> None:
    """List the paths, without their values."""
    found, _ = cluster.list_in(
        all_namespaces, None, lambda client, namespace: variables.list_below(client, store, namespace, prefix)
    )
    rows = [(each.namespace, each.path, each.label, each.modified.isoformat()) for each in found]
    headings = ("NAMESPACE", "PATH", "OBJECT", "LAST UPDATED")
    printing.show(list(map(_metadata, found)), found, lambda: print_table(headings, rows))


@app.command()
def purge(cluster: Cluster, path: VariablePath, check_index: CheckIndex = None, store: StoreName = "nomad") -> None:
    """Remove a variable."""
    cluster.call(variables.purge, store, path, check_index, warn)
    say(f"Purged {path}.")


@app.command()
def collect(cluster: Cluster, prefix: VariablePath, store: StoreName = "nomad") -> None:
    """Gather all paths below a prefix in one object, for templates that list them."""
    listing = cluster.call(variables.collect, store, prefix, warn)
    say(f"Collected all below {prefix} in {listing.label}. `put` and `purge` keep it current.")


@app.command()
def compute(cluster: Cluster, no_restart: NoRestart = False) -> None:
    """Compute templates' variables again, after another tool has applied a Job or changed a value."""
    changed = cluster.call(variables.compute, not no_restart, warn)
    say(f"Computed {', '.join(changed)}." if changed else "Nothing to change.")


def _show(variable: Variable, printing: Printing) -> None:
    def print_text() -> None:
        fields = {"Namespace": variable.namespace, "Path": variable.path, "Object": variable.label}
        print_table((), (fields | {"Check index": variable.index}).items())
        say()
        print_table(("KEY", "VALUE"), _texts(variable).items())

    printing.show(_metadata(variable) | {"Items": _texts(variable)}, [variable], print_text)


def _texts(variable: Variable) -> dict[str, str]:
    return {key: value.decode(errors="backslashreplace") for key, value in sorted(variable.items.items())}


def _metadata(variable: Variable) -> Json:
    """Return the fields that Nomad prints. Its times count nanoseconds."""
    created, modified = (int(time.timestamp()) * 10**9 for time in (variable.created, variable.modified))
    place = {"Namespace": variable.namespace, "Path": variable.path}
    return place | {"ModifyIndex": variable.index, "CreateTime": created, "ModifyTime": modified}
