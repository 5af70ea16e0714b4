"""`stowage convert`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from stowage.cli.app import App
from stowage.cli.file_options import Files, Import
from stowage.cli.options import Cluster
from stowage.cli.render.manifests import to_yaml
from stowage.cli.render.text import print_json, say, warn
from stowage.errors import StowageError

app = App()

Format = Literal["yaml", "json"]


@app.command()
def convert(
    importing: Import,
    cluster: Cluster,
    paths: Files,
    output: Annotated[Format, typer.Option("--output", "-o", help="The form of the output.")] = "yaml",
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write a kustomize tree. FILE may then be a folder.")
    ] = None,
) -> None:
    """Print the manifests for Nomad jobs and Swarm stacks. No cluster is asked."""
    if out:
        if output != "yaml":
            raise StowageError("--out writes YAML, so -o json does not apply")
        from stowage.operations.repository.kustomize import write_tree

        say(write_tree(paths, importing.options(cluster.namespace), out, to_yaml, warn))
        return
    if folder := next(filter(Path.is_dir, paths), None):
        raise StowageError(f"{folder} is a folder; name its files, or pass --out DIR")
    imported = importing.load(paths, cluster.namespace)
    warn(*imported.warnings)
    if output == "json":
        print_json({"apiVersion": "v1", "kind": "List", "items": imported.objects})
    else:
        sys.stdout.write(to_yaml(imported.objects, ascii_only=sys.stdout.encoding.lower() != "utf-8"))
