"""`stowage secret` and `stowage config`, which differ only in that a config's content is shown."""

import base64
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from stowage.api.names import Json
from stowage.api.units import format_duration
from stowage.cli.app import App
from stowage.cli.docker.listing import Listing
from stowage.cli.docker.service_formats import pretty_outline
from stowage.cli.docker.templates import render
from stowage.cli.options import AllNamespaces, Cluster, Output
from stowage.cli.render.text import print_json, say, warn
from stowage.errors import StowageError
from stowage.importers.secrets.generated import MAX_BYTES
from stowage.importers.text import read_bytes
from stowage.operations.secrets import mounted
from stowage.operations.secrets.mounted import MountedFile, Noun
from stowage.templating.go_template import Struct

Names = Annotated[list[str], typer.Argument(metavar="NAME...", help="Names or IDs.")]
Labels = Annotated[list[str] | None, typer.Option("--label", "-l", metavar="KEY=VALUE", help="Set a label.")]
_HEADINGS = {"ID": "ID", "Name": "NAME", "CreatedAt": "CREATED", "UpdatedAt": "UPDATED", "Labels": "LABELS"}


def _commands(noun: Noun) -> App:
    group = App(f"Manage the {noun}s that services and stacks mount.")

    @group.command(help=f"Create a {noun}, and print its ID. A stack's namespace is chosen with -n.")
    def create(
        cluster: Cluster,
        name: Annotated[str, typer.Argument(metavar="NAME")],
        file: Annotated[Path, typer.Argument(metavar="FILE", help="Its content; - is standard input.")],
        labels: Labels = None,
    ) -> None:
        pairs = dict(label.partition("=")[::2] for label in labels or ())
        say(cluster.call(mounted.create, noun, name, read_bytes(file, MAX_BYTES), pairs, warn).uid)

    @group.command("ls", aliases=["list"], help=f"List the {noun}s.")
    def ls(listing: Listing, cluster: Cluster, all_namespaces: AllNamespaces = False) -> None:
        found, namespace = cluster.list_in(all_namespaces, None, lambda client, at: mounted.list_all(client, noun, at))
        labels = [rule.removeprefix("label=") for rule in listing.filters or () if rule.startswith("label=")]
        listing = replace(listing, filters=[rule for rule in listing.filters or () if not rule.startswith("label=")])
        rows = [_row(each) for each in found if all(_has_label(each, label) for label in labels)]
        listing.show(rows, _HEADINGS if namespace else {"Namespace": "NAMESPACE"} | _HEADINGS, "ID")

    @group.command(help=f"Show {noun}s with the fields that Docker has.")
    def inspect(
        cluster: Cluster,
        references: Names,
        template: Annotated[str | None, typer.Option("--format", "-f", help="A Go template, or json.")] = None,
        pretty: Annotated[bool, typer.Option("--pretty", help="Print an outline in place of JSON.")] = False,
        output: Output = "text",
    ) -> None:
        if sum((template is not None, pretty, output == "json")) > 1:
            raise StowageError("give only one of -o json, --format and --pretty")
        views = [_inspection(each, pretty) for each in cluster.call(mounted.inspect, noun, references)]
        if template is None and not pretty:
            print_json(views)
            return
        for view in views:
            say(pretty_outline(view) if template is None else render(template, view))

    @group.command("rm", aliases=["remove"], help=f"Remove {noun}s that no workload uses.")
    def remove(cluster: Cluster, references: Names) -> None:
        cluster.call(mounted.remove, noun, references, say)

    return group


def _has_label(file: MountedFile, wanted: str) -> bool:
    key, equals, value = wanted.partition("=")
    return key in file.labels and (not equals or file.labels[key] == value)


def _row(file: MountedFile) -> Json:
    age = max(0, int((datetime.now(UTC) - datetime.fromisoformat(file.created)).total_seconds()))
    ago = f"{format_duration(age - age % 60 if age >= 600 else age)} ago"
    labels = ",".join(f"{key}={value}" for key, value in sorted(file.labels.items()))
    identity = {"Namespace": file.namespace, "ID": file.uid, "Name": file.name}
    return identity | {"CreatedAt": ago, "UpdatedAt": ago, "Labels": labels}


def _inspection(file: MountedFile, as_text: bool) -> Struct:
    spec = Struct(Name=file.name, Labels=file.labels)
    if file.content is not None:
        spec["Data"] = (file.content if as_text else base64.b64encode(file.content)).decode(errors="backslashreplace")
    times = {"CreatedAt": file.created, "UpdatedAt": file.created}
    return Struct(ID=file.uid, Version=Struct(Index=file.version), **times, Spec=spec)


app = _commands("secret")
config_app = _commands("config")
