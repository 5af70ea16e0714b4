"""`stowage finalizers`."""

from typing import Annotated

import typer

from stowage.cli.app import App
from stowage.cli.options import Context, Kubeconfig
from stowage.cli.render.text import say
from stowage.errors import StowageError
from stowage.operations import finalizers
from stowage.operations.connection import check_namespace, connect
from stowage.operations.wording import plural

app = App("Clear up after an operator that is gone for good.")

DryRun = Annotated[bool, typer.Option("--dry-run", help="Only list the pods.")]
OnlyNamespace = Annotated[
    str | None, typer.Option("--namespace", "-n", metavar="NAME", help="Only this one.", show_default="all")
]


@app.command()
async def release(
    dry_run: DryRun = False, namespace: OnlyNamespace = None, kubeconfig: Kubeconfig = None, context: Context = None
) -> None:
    """Take Stowage's finalizer off batch pods, so that they can be deleted.

    It keeps a pod until its result is recorded. Should an operator come back, work whose result was lost runs again.
    """
    check_namespace(namespace)
    released, problems = 0, []
    async with connect(kubeconfig, context) as client:
        async for pod, problem in finalizers.release(client, namespace or "", dry_run):
            if problem:
                problems.append(problem)
            else:
                released += 1
                say(pod)
    say(f"{'Would release' if dry_run else 'Released'} {plural(released, 'pod')}.")
    if problems:
        raise StowageError(f"could not release {plural(len(problems), 'pod')}: {problems[0]}")
