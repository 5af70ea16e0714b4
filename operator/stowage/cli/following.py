"""The options of the commands that follow a rollout after their change."""

import asyncio
import io
import math
import time
from contextlib import nullcontext, redirect_stdout
from typing import Annotated

import typer

from stowage.api.names import Json
from stowage.cli.app import OptionGroup
from stowage.cli.options import parse_seconds
from stowage.cli.render.progress import ProgressPrinter
from stowage.cli.render.text import say, warn
from stowage.kube.client import Client
from stowage.operations.workloads.following import follow
from stowage.operations.workloads.progress import State
from stowage.operations.workloads.traffic import settle

Detach = Annotated[bool, typer.Option("--detach", "-d", help="Return at once, without following the rollout.")]
Timeout = Annotated[
    str | None, typer.Option("--timeout", metavar="DURATION", help="Stop following after this long, such as 5m.")
]


class Following(OptionGroup):
    quiet = False

    def __init__(self, detach: Detach = False, timeout: Timeout = None) -> None:
        self.detach = detach
        self.seconds = None if timeout is None else parse_seconds("--timeout", timeout) or None  # 0 means no limit.

    async def follow(
        self, client: Client, *workloads: Json, wait: bool = False, after_version: int = 0, ignored: State | None = None
    ) -> int:
        """Print the workloads' progress and outcomes, unless detached, and return the exit code."""
        if self.detach:
            return 0
        printer = ProgressPrinter(client.credentials.namespace)
        deadline = time.time() + (self.seconds or math.inf)
        with redirect_stdout(io.StringIO()) if self.quiet else nullcontext():
            with printer.live() as show:
                runs = (follow(client, each, show, self.seconds, wait, after_version, ignored) for each in workloads)
                outcomes = await asyncio.gather(*runs)
            ends = (settle(client, each.workload, warn, wait_until=deadline, on_wait=say) for each in outcomes)
            await asyncio.gather(*ends)
            for outcome in outcomes:
                printer.conclude(outcome)
        codes = {outcome.exit_code for outcome in outcomes}
        return 1 if 1 in codes else max(codes, default=0)
