"""What the operator's log shows when the process ends."""

import subprocess
import sys

import pytest

PROGRAM = """
import asyncio
from stowage.controller.telemetry import logs

async def {name}():
    try:
        yield
    finally:
        raise RuntimeError("it cannot be closed")

async def main():
    await anext(left_open)

logs.configure("info", "json")
left_open = {name}()
asyncio.run(main())
"""


@pytest.mark.parametrize(("name", "is_logged"), [("infinite_watch", False), ("any_other", True)])
def test_only_the_watch_that_kopf_leaves_open_is_not_logged_as_an_error(name, is_logged):
    done = subprocess.run([sys.executable, "-c", PROGRAM.format(name=name)], capture_output=True, text=True, check=True)
    assert ("Traceback" in done.stderr) == is_logged
