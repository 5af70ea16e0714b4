"""`stowage scale`, `stop`, `start`, `restart` and `revert`. Each makes one change to a spec, and follows it."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Annotated

import typer

from stowage.api.base import MAX_COUNT
from stowage.api.names import Json
from stowage.cli.app import App
from stowage.cli.following import Following
from stowage.cli.options import Cluster, Verbose, WorkloadName, Yes, is_count
from stowage.cli.render.text import say, warn
from stowage.errors import StowageError
from stowage.kube.client import Client
from stowage.operations.lookup import find_workload, reference_of
from stowage.operations.workloads import changes, purge

scale_app, stop_app, start_app, restart_app, revert_app = (App() for _ in range(5))

Change = Callable[[Client, Json], Awaitable[Json]]
Names = Annotated[list[str], typer.Argument(metavar="NAME...", help="Workloads: NAME, job/NAME or service/NAME.")]
GroupAndCount = Annotated[list[str], typer.Argument(metavar="[GROUP] COUNT", help="GROUP, if the Job has several.")]
CheckIndex = Annotated[int, typer.Option(min=0, metavar="INDEX", help="Only if it has this modify index.")]
Purge = Annotated[bool, typer.Option("--purge", help="Delete it, with its history, Services and routes.")]
Version = Annotated[int, typer.Argument(metavar="VERSION", help="One that `stowage history` lists.")]


@scale_app.command()
async def scale(
    following: Following,
    cluster: Cluster,
    name: WorkloadName,
    target: GroupAndCount,
    check_index: CheckIndex = 0,
    verbose: Verbose = False,
) -> int:
    """Change how many pods run. That makes no new version."""
    *group, number = target
    if len(group) > 1 or not is_count(number):
        raise StowageError(f"expected [GROUP] COUNT with a count from 0 to {MAX_COUNT}, not {' '.join(target)!r}")
    change = partial(changes.scale, count=int(number), group=group[0] if group else None, index=check_index)
    message = f"Scaled {''.join(f'group {each} of ' for each in group)}NAME to {int(number)}."
    return await _change(cluster, following, name, change, message)


@stop_app.command()
async def stop(
    following: Following,
    cluster: Cluster,
    names: Names,
    purging: Purge = False,
    yes: Yes = False,
    verbose: Verbose = False,
) -> int:
    """Stop all of a workload's pods. It keeps its history, and `stowage start` brings it back."""
    async with cluster.connect() as client:
        workloads = [await find_workload(client, name) for name in names]  # A wrong name then changes nothing.
        if purging:
            for workload in workloads:
                await purge.purge(client, workload)
                say(f"Purged {reference_of(workload)}.")
            for workload in () if following.detach else workloads:
                await purge.wait_until_pods_are_gone(client, workload, following.seconds)
            return 0
        codes = [
            await _follow_change(client, following, each, changes.stop, "Stopping NAME.", True) for each in workloads
        ]
        return 1 if 1 in codes else max(codes)


@start_app.command()
async def start(following: Following, cluster: Cluster, name: WorkloadName) -> int:
    """Start a stopped workload again."""
    return await _change(cluster, following, name, partial(changes.stop, stopped=False), "Starting NAME.")


@restart_app.command()
async def restart(following: Following, cluster: Cluster, name: WorkloadName) -> int:
    """Replace every pod in a rollout, placing each afresh. Batch work runs again."""
    return await _change(cluster, following, name, partial(changes.restart, warn=warn), "Restarting NAME.")


@revert_app.command()
async def revert(following: Following, cluster: Cluster, name: WorkloadName, version: Version) -> int:
    """Roll an earlier version's spec out again, as a new version with today's counts and its own Services."""
    from stowage.operations.deploying.revert import revert as revert_workload  # It loads the importers, which is slow.

    change = partial(revert_workload, version=version, report=say, warn=warn)
    return await _change(cluster, following, name, change, f"Reverting NAME to version {version}.")


async def _change(cluster: Cluster, following: Following, name: str, change: Change, message: str) -> int:
    async with cluster.connect() as client:
        return await _follow_change(client, following, await find_workload(client, name), change, message)


async def _follow_change(
    client: Client, following: Following, before: Json, change: Change, message: str, stopping: bool = False
) -> int:
    after, reference = await change(client, before), reference_of(before)
    effect = changes.effect_of(before, after, stopping=stopping)
    say(message.replace("NAME", reference) if effect.changed else f"Nothing to change in {reference}.")
    warn(*effect.warnings)
    return await following.follow(client, after, ignored=effect.ignored)
