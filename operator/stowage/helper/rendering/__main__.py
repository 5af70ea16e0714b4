"""`once STATE TEMPLATE...` writes the files and exits. `watch STATE TEMPLATE...` keeps them current."""

import logging
import os
import signal
import sys
import time
from pathlib import Path

from stowage.helper.rendering import launch
from stowage.helper.rendering.spec import Template
from stowage.helper.rendering.watching import FAILURES, File, Watcher, describe
from stowage.helper.volumes.tools import copy_tools

_POLL_SECONDS = 2


def main(command: str, state: str, *arguments: str) -> None:
    logging.basicConfig(format="%(message)s", level=logging.INFO)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0 if command == "watch" else 1))
    os.umask(0)
    files = [File(Template.from_argument(argument), Path(state)) for argument in arguments]
    if command == "watch":
        watcher = Watcher(files)
        while True:
            watcher.step()
            time.sleep(_POLL_SECONDS)
    for folder in {Path(file.template.launcher) for file in files if file.template.launcher}:
        if not (folder / "launch.py").exists():  # A prestart task may be running it.
            copy_tools(folder, Path(launch.__file__))
    while files := [file for file in files if not _create(file)]:
        time.sleep(_POLL_SECONDS)


def _create(file: File) -> bool:
    try:
        return file.create()
    except FAILURES as error:
        sys.exit(f"{file.template.destination}: {describe(error)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
