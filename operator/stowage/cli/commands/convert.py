"""`stowage convert`."""

import sys
from typing import Annotated, Literal

import typer

from stowage.cli.app import App
from stowage.cli.file_options import Files, Import
from stowage.cli.options import Cluster
from stowage.cli.render.manifests import to_yaml
from stowage.cli.render.text import print_json, warn

app = App()

Format = Literal["yaml", "json"]


@app.command()
def convert(
    importing: Import,
    cluster: Cluster,
    paths: Files,
    output: Annotated[Format, typer.Option("--output", "-o", help="The form of the output.")] = "yaml",
) -> None:
    """Print the manifests for Nomad jobs and Swarm stacks. No cluster is asked."""
    imported = importing.load(paths, cluster.namespace)
    warn(*imported.warnings)
    if output == "json":
        print_json({"apiVersion": "v1", "kind": "List", "items": imported.objects})
    else:
        sys.stdout.write(to_yaml(imported.objects, ascii_only=sys.stdout.encoding.lower() != "utf-8"))
