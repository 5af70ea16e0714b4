"""`stowage assess`."""

from pathlib import Path
from typing import Annotated

import typer

from stowage.cli.app import App
from stowage.cli.file_options import Import
from stowage.cli.options import Cluster, Output
from stowage.cli.render.assessment import print_assessment
from stowage.cli.render.text import show, warn
from stowage.operations.repository.assess import assess_paths

app = App()


@app.command()
def assess(
    importing: Import,
    cluster: Cluster,
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Files, and folders to search.")],
    output: Output = "text",
) -> int:
    """Give every Nomad job and Swarm stack a verdict. No cluster is asked.

    Exits with 0 if all are whole or replace, and otherwise with 2.
    """
    assessment = assess_paths(paths, importing.options(cluster.namespace), warn)
    show(assessment, output, print_assessment)
    return 0 if assessment.is_clean else 2
