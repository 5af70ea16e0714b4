"""`stowage operator`. Its flags are made from the settings, so that the two cannot drift apart."""

import asyncio
import inspect
from typing import Annotated, Any

import typer
from pydantic import ValidationError
from pydantic.fields import FieldInfo

from stowage.cli.app import App
from stowage.cli.options import Cluster
from stowage.controller.settings import Settings
from stowage.errors import StowageError
from stowage.kube.auth.credentials import Target

app = App()


def _flag(name: str, field: FieldInfo) -> inspect.Parameter:
    annotation: Any = Annotated[field.annotation, typer.Option(help=field.description)]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=field.default, annotation=annotation)


@app.command(flags=[_flag(name, field) for name, field in Settings.model_fields.items()])
def operator(cluster: Cluster, **flags: Any) -> None:
    """Run the operator for all namespaces, against the current kubeconfig or in-cluster. -n places its Lease."""
    try:
        settings = Settings(**flags | {"lease_namespace": flags["lease_namespace"] or cluster.namespace or ""})
    except ValidationError as error:
        problem = error.errors()[0]
        cause = problem.get("ctx", {}).get("error") or problem["msg"]
        raise StowageError(f"--{str(problem['loc'][0]).replace('_', '-')}: {cause}") from None

    from stowage.controller.process import run  # Kopf takes a second to import, which --help need not wait for.

    asyncio.run(run(Target(cluster.kubeconfig, cluster.context), settings))
