"""`stowage quota` and `stowage namespace`."""

from pathlib import Path
from typing import Annotated

import typer

from stowage.cli.app import App
from stowage.cli.file_options import AllowPartial, Import, MhzPerCore
from stowage.cli.options import Cluster
from stowage.cli.render.text import warn
from stowage.errors import StowageError
from stowage.importers.nomad.quota import namespace_name
from stowage.importers.text import display_name
from stowage.kube.resources import QUOTAS
from stowage.operations import quotas
from stowage.operations.quotas import DEFINITIONS

app = App("Limit what the pods of a namespace may request.")
namespace_app = App("Create and change namespaces.")


@app.command("apply")
def apply_quota(
    cluster: Cluster,
    path: Annotated[Path, typer.Argument(metavar="FILE", help="A Nomad quota specification; - is standard input.")],
    allow_partial: AllowPartial = False,
    mhz_per_core: MhzPerCore = 1000,
) -> None:
    """Define a quota for `stowage namespace apply -quota`, and update its copies. With -n, set it there alone."""
    imported = Import(allow_partial=allow_partial, mhz_per_core=mhz_per_core).load([path], cluster.namespace)
    for manifest in imported.objects:
        if manifest["kind"] != QUOTAS.kind:
            raise StowageError(f"{display_name(path)} holds a {manifest['kind']}, which is not a quota")
        if not cluster.namespace and (named := manifest["metadata"].get("namespace")):
            raise StowageError(f"{display_name(path)} is for the namespace {named}; say -n {named}")
    warn(*imported.warnings)
    for manifest in imported.objects:
        name = manifest["metadata"]["name"]
        if limited := cluster.call(quotas.apply_quota, manifest, cluster.namespace):
            print(f"The quota {name} applies to {', '.join(limited)}.")
        else:
            print(f"The quota {name} is defined. Attach it with `stowage namespace apply -quota={name} NAME`.")


@namespace_app.command("apply")
def apply_namespace(
    cluster: Cluster,
    given: Annotated[str, typer.Argument(metavar="NAME", help="The namespace.")],
    description: Annotated[str | None, typer.Option("--description", help="What it is for.")] = None,
    quota: Annotated[
        str | None, typer.Option("--quota", metavar="NAME", help='One from `stowage quota apply`, or "" for none.')
    ] = None,
) -> None:
    """Create a namespace, or change it. What no option names stays as it is."""
    if not given.strip():
        raise StowageError("the namespace needs a name")
    name = namespace_name(given)
    if cluster.namespace not in (None, name):
        raise StowageError(f"the command names two namespaces, {name} and {cluster.namespace}")
    if name == DEFINITIONS:
        raise StowageError(f"{DEFINITIONS} holds the definitions of quotas; choose another name")
    if name != given:
        warn(f"the namespace {given} is named {name}, as it is in converted jobs")
    print(f"The namespace {name} is {cluster.call(quotas.apply_namespace, name, description, quota)}.")
