"""`stowage snapshot`."""

import sys
from dataclasses import replace
from enum import StrEnum
from typing import Annotated

import typer

from stowage.cli import common
from stowage.cli.concealing import conceal_all
from stowage.cli.convert import to_yaml
from stowage.cli.survey import from_cluster
from stowage.cli.text import print_json, warn

app = common.new_app()


class Format(StrEnum):
    json = "json"
    yaml = "yaml"


@app.command()
def snapshot(
    output: Annotated[Format, typer.Option("--output", "-o", help="The form of the output.")] = Format.json,
    kubeconfig: common.Kubeconfig = None,
    context: common.Context = None,
    namespace: common.Namespace = None,
) -> None:
    """Print all that the scheduler reads, without values that may hold a password, for `stowage plan --cluster`.

    It covers every namespace that you may read. -n names the one that plans on it use by default.
    """
    survey = common.with_client(from_cluster, kubeconfig, context, namespace)
    for warning in survey.warnings:
        warn(warning)
    listing = replace(survey, documents=conceal_all(survey.documents)).to_list()
    if output is Format.json:
        print_json(listing)
    else:
        sys.stdout.write(to_yaml([listing], ascii_only=True))
