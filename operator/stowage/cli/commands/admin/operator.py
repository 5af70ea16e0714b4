"""`stowage operator`. Its flags are made from the settings, so that the two cannot drift apart."""

import asyncio
import inspect
from enum import StrEnum
from typing import Annotated, Any, Literal, get_args, get_origin

import typer
from pydantic import ValidationError
from pydantic.fields import FieldInfo

from stowage.cli.app import App, parameters_of, set_parameters
from stowage.cli.options import Cluster
from stowage.controller.settings import Settings
from stowage.errors import StowageError
from stowage.kube.auth.credentials import Target

app = App()


def operator(cluster: Cluster, **flags: Any) -> None:
    """Run the operator for all namespaces, against the current kubeconfig or in-cluster. -n places its Lease."""
    values = {name: value.value if isinstance(value, StrEnum) else value for name, value in flags.items()}
    try:
        settings = Settings(**values | {"lease_namespace": values["lease_namespace"] or cluster.namespace or ""})
    except ValidationError as error:
        problem = error.errors()[0]
        cause = problem.get("ctx", {}).get("error") or problem["msg"]
        raise StowageError(f"--{str(problem['loc'][0]).replace('_', '-')}: {cause}") from None

    from stowage.controller.process import run  # Kopf takes a second to import, which --help need not wait for.

    asyncio.run(run(Target(cluster.kubeconfig, cluster.context), settings))


def _flag(name: str, field: FieldInfo) -> inspect.Parameter:
    kind: Any = field.annotation
    if get_origin(kind) is Literal:
        choices: Any = StrEnum
        kind = choices(name, list(get_args(kind)))
    annotation = Annotated[kind, typer.Option(help=field.description)]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=field.default, annotation=annotation)


set_parameters(operator, [*parameters_of(operator), *(_flag(*each) for each in Settings.model_fields.items())])
app.command()(operator)
