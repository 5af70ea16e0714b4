"""Starts a task through the helper's launcher, which sets its computed variables and needs nothing of its image."""

import posixpath
import re

from stowage.importers.nomad.pod import lifecycle
from stowage.importers.nomad.pod.draft import Task
from stowage.importers.nomad.pod.storage import Storage
from stowage.importers.nomad.pod.template_variables import computed_names
from stowage.importers.nomad.pod.template_writer import File

LAUNCHER = "/.stowage-launcher"
LAUNCHER_MOUNT = {"name": "nomad-launcher", "mountPath": LAUNCHER}

_PYTHON = (f"{LAUNCHER}/ld.so", "--library-path", f"{LAUNCHER}/lib", f"{LAUNCHER}/bin/python", "-ISB", "-Xutf8")
_PROBES = ("startupProbe", "readinessProbe", "livenessProbe")
_EXPANDED = re.compile(r"\$\$|\$\(([^)]*)\)")


def can_launch(task: Task) -> bool:
    """Whether the job says which program the task starts."""
    entrypoint = lifecycle.entrypoint_of(task.config)
    has_command = task.config.text("command") or task.config.texts("args")
    return bool(lifecycle.shell_of(task.block) or entrypoint or (entrypoint == [] and has_command))


def without_launcher(words: list[str]) -> list[str]:
    """Return the command that the launcher starts, or the words themselves if it is not among them."""
    return words[len(_PYTHON) + 3 :] if words[0] == _PYTHON[0] else words


def launch(task: Task, files: list[File], storage: Storage) -> None:
    """Put the launcher before the task's command and its script checks."""
    container = task.container
    storage.volumes[LAUNCHER_MOUNT["name"]] = {"emptyDir": {}}
    container["volumeMounts"].append(LAUNCHER_MOUNT | {"readOnly": True})
    paths = ",".join(f"/secrets/{posixpath.basename(file.settings.env_file)}" for file in files)
    computed = {name for file in files if file.reading for name in computed_names(file.reading.outcome).values}
    # The kubelet would fill in the task's own value of these, and the template's must win.
    replaced = sorted(computed & task.environment.variables.keys())

    def left_to_launcher(match: re.Match[str]) -> str:
        return f"${{{match[1]}}}" if match[1] in replaced else match[0]

    for words in (container.get("command", []), container.get("args", [])):
        words[:] = [_EXPANDED.sub(left_to_launcher, word) for word in words]
    prefix = [*_PYTHON, f"{LAUNCHER}/launch.py", paths, ",".join(replaced)]
    checks = [container[key]["exec"]["command"] for key in _PROBES if "exec" in container.get(key, {})]
    for words in (container.get("command") or container["args"], *checks):
        if words[0] != _PYTHON[0]:  # Two probes may share one command.
            words[:0] = prefix
