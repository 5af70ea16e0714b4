"""The arguments and options of the commands that take FILE."""

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from stowage.cli.app import OptionGroup
from stowage.errors import StowageError
from stowage.importers.load import load_files
from stowage.importers.options import ImportOptions, Publish
from stowage.importers.report import Imported
from stowage.operations.connection import check_namespace

_option = partial(typer.Option, rich_help_panel="Nomad jobs and Swarm stacks")

Files = Annotated[
    list[Path], typer.Argument(metavar="FILE...", help="Manifests, Nomad jobs or Swarm stacks; - is standard input.")
]
Variables = Annotated[
    list[str] | None, _option("--var", metavar="NAME=VALUE", help="Set a variable of a job or a stack.")
]
VarFiles = Annotated[list[Path] | None, _option("--var-file", help="Read a Nomad job's variables.")]
EnvFiles = Annotated[list[Path] | None, _option("--env-file", help="Read a stack's variables.")]
AllowPartial = Annotated[bool, _option("--allow-partial", help="Go on without what cannot be carried over.")]
PublishAs = Annotated[Publish, _option("--publish", help="From where published ports can be reached.")]
MhzPerCore = Annotated[int, _option("--mhz-per-core", min=1, help="How many of Nomad's MHz make one core.")]


@dataclass
class Import(OptionGroup):
    variables: Variables = None
    var_files: VarFiles = None
    env_files: EnvFiles = None
    allow_partial: AllowPartial = False
    publish: PublishAs = "cluster"
    mhz_per_core: MhzPerCore = 1000

    def load(self, paths: list[Path], namespace: str | None, stack: str | None = None) -> Imported:
        check_namespace(namespace)
        values = {}
        for assignment in self.variables or ():
            name, equals, value = assignment.partition("=")
            if not (name and equals):
                raise StowageError(f"--var takes NAME=VALUE, not {assignment!r}")
            values[name] = value
        options = ImportOptions(
            variables=values,
            var_files=tuple(self.var_files or ()),
            env_files=tuple(self.env_files or ()),
            environment=dict(os.environ),
            allow_partial=self.allow_partial,
            publish=self.publish,
            mhz_per_core=self.mhz_per_core,
            namespace=namespace,
            stack=stack,
        )
        return load_files(paths, options)
