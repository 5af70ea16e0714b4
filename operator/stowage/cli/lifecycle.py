"""`stowage scale`, `stop`, `start`, `restart` and `revert`: each makes one change to a spec, and follows it."""

from collections.abc import Awaitable, Callable
from typing import Annotated

import typer

from stowage.api.base import MAX_COUNT
from stowage.api.names import Json
from stowage.cli import changes
from stowage.cli.common import (
    Context,
    Kubeconfig,
    Namespace,
    WorkloadName,
    find_workload,
    new_app,
    reference_of,
    with_client,
)
from stowage.cli.details import condition_of
from stowage.cli.following import Detach, Timeout, follow, seconds_of
from stowage.cli.progress import State
from stowage.cli.text import say, warn
from stowage.errors import StowageError
from stowage.kube.client import Client
from stowage.model.workloads.workload import read_workload

scale_app, stop_app, start_app, restart_app, revert_app = (new_app() for _ in range(5))

Change = Callable[[Client, Json], Awaitable[Json]]


@scale_app.command()
def scale(
    name: WorkloadName,
    target: Annotated[list[str], typer.Argument(metavar="[GROUP] COUNT", help="GROUP, if the Job has several.")],
    detach: Detach = False,
    timeout: Timeout = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: Namespace = None,
) -> int:
    """Change how many pods run. That makes no new version."""
    *group, number = target
    if len(group) > 1 or not (number.isascii() and number.isdigit() and len(number) < 10 and int(number) <= MAX_COUNT):
        raise StowageError(f"expected [GROUP] COUNT with a count from 0 to {MAX_COUNT}, not {' '.join(target)!r}")

    def change(client: Client, workload: Json) -> Awaitable[Json]:
        return changes.scale(client, workload, int(number), *group)

    news = f"Scaled {''.join(f'group {each} of ' for each in group)}NAME to {int(number)}."
    return with_client(_command(name, change, news, detach, timeout), kubeconfig, context, namespace)


@stop_app.command()
def stop(
    name: WorkloadName,
    detach: Detach = False,
    timeout: Timeout = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: Namespace = None,
) -> int:
    """Stop all of a workload's pods. It keeps its history, and `stowage start` brings it back."""
    return with_client(_command(name, changes.stop, "Stopping NAME.", detach, timeout), kubeconfig, context, namespace)


@start_app.command()
def start(
    name: WorkloadName,
    detach: Detach = False,
    timeout: Timeout = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: Namespace = None,
) -> int:
    """Start a stopped workload again."""

    def change(client: Client, workload: Json) -> Awaitable[Json]:
        return changes.stop(client, workload, False)

    return with_client(_command(name, change, "Starting NAME.", detach, timeout), kubeconfig, context, namespace)


@restart_app.command()
def restart(
    name: WorkloadName,
    detach: Detach = False,
    timeout: Timeout = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: Namespace = None,
) -> int:
    """Replace every pod in a rollout, placing each afresh. Batch work runs again."""
    body = _command(name, changes.restart, "Restarting NAME.", detach, timeout)
    return with_client(body, kubeconfig, context, namespace)


@revert_app.command()
def revert(
    name: WorkloadName,
    version: Annotated[int, typer.Argument(metavar="VERSION", help="One that `stowage history` lists.")],
    detach: Detach = False,
    timeout: Timeout = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: Namespace = None,
) -> int:
    """Roll an earlier version's spec out again, as a new version with today's counts."""

    def change(client: Client, workload: Json) -> Awaitable[Json]:
        return changes.revert(client, workload, version)

    body = _command(name, change, f"Reverting NAME to version {version}.", detach, timeout)
    return with_client(body, kubeconfig, context, namespace)


def _command(
    name: str, change: Change, news: str, detach: bool, timeout: str | None
) -> Callable[[Client], Awaitable[int]]:
    limit = seconds_of(timeout)

    async def body(client: Client) -> int:
        before = await find_workload(client, name)
        after, reference = await change(client, before), reference_of(before)
        changed = after["metadata"]["generation"] != before["metadata"]["generation"]
        say(news.replace("NAME", reference) if changed else f"Nothing to change in {reference}.")
        if change is not changes.stop and after["spec"].get("stop"):
            warn(f"{reference} is stopped, and stays so until `stowage start {reference}`")
        despite = None
        if change is changes.stop and condition_of(before, "Valid").get("status") == "False":
            despite = State.INVALID
        elif changes.is_reverted(before) and read_workload(before).spec == read_workload(after).spec:
            despite = State.REVERTED
            warn(f"{reference} stays reverted: {condition_of(before, 'Reverted')['message']}")
        return 0 if detach else (await follow(client, after, timeout=limit, despite=despite)).exit_code

    return body
