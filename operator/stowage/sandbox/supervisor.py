"""The background process behind `stowage sandbox up`. It keeps a sandbox running and restarts crashed components."""

import json
import os
import signal
import sys
import time
from collections import Counter
from pathlib import Path
from typing import NoReturn

from stowage.errors import StowageError
from stowage.sandbox.background import READY
from stowage.sandbox.control_plane import SCHEDULER, ControlPlane
from stowage.sandbox.sandbox import Options, sandbox

_PAUSE = 1.0


def main(folder: Path, options: Options) -> None:
    signal.signal(signal.SIGTERM, _exit)
    try:
        with sandbox(options, folder) as plane:
            watched = [name for name in plane.processes if name != SCHEDULER or options.kube_scheduler]
            restarts = Counter(dict.fromkeys(watched, 0))
            _report(plane, restarts)
            print(READY, flush=True)  # Fails, and so ends the sandbox, if `up` was killed meanwhile.
            with plane.folder.log("supervisor").open("ab") as log:
                for stream in (sys.stdout, sys.stderr):
                    os.dup2(log.fileno(), stream.fileno())
            _watch(plane, restarts)
    except StowageError as error:
        sys.exit(str(error))


def _exit(*_: object) -> NoReturn:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # A second SIGTERM must not interrupt the clean-up.
    sys.exit(0)


def _watch(plane: ControlPlane, restarts: Counter[str]) -> None:
    while not plane.folder.removed:
        if dead := [name for name in restarts if not plane.processes[name].running]:
            _report(plane, restarts)
            time.sleep(_PAUSE * min(30, 2 ** max(restarts[name] for name in dead)))
            for name in dead:
                print(f"{name} exited with code {plane.processes[name].exit_code}; starting it again", flush=True)
                plane.processes[name].start()
            restarts.update(dead)
            _report(plane, restarts)
        time.sleep(_PAUSE)


def _report(plane: ControlPlane, restarts: Counter[str]) -> None:
    components = [{"name": name, "pid": plane.processes[name].pid, "restarts": restarts[name]} for name in restarts]
    draft = plane.folder.report.with_suffix(".new")
    draft.write_text(json.dumps({"server": plane.server, "components": components}))
    draft.replace(plane.folder.report)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Options(**json.loads(sys.argv[2])))
