"""Builds the init container that writes files whose text the kubelet can fill in. It needs only a shell."""

from dataclasses import dataclass

from stowage.api.names import Json
from stowage.helper.rendering.spec import Template
from stowage.importers.findings import Code
from stowage.importers.nomad.block import Block
from stowage.importers.nomad.pod.container import default_privileges
from stowage.importers.nomad.pod.draft import Pod, Task
from stowage.importers.nomad.pod.environment import Environment
from stowage.importers.nomad.pod.storage import SECRETS_VOLUME, Storage
from stowage.importers.nomad.pod.template_reading import Reading
from stowage.importers.pods import escape

WRITER = "nomad-templates"
SHELL_IMAGE = "busybox:1.37"
SHELL_IMAGE_VARIABLE = "STOWAGE_HELPER_IMAGE"
# Linux takes at most 128 KiB in one variable.
_MAX_BYTES = 100 << 10
# Folders are open to every user, as are those that the kubelet makes.
_WRITE = (
    'umask 0; while [ "$#" -gt 0 ]; do mkdir -p "${1%/*}"; eval "printf %s \\"\\$$4\\"" >"$1"; '
    'chown "$3" "$1"; chmod "$2" "$1"; shift 4; done'
)


@dataclass(frozen=True)
class File:
    """A file that is written when the pod starts."""

    task: Task
    block: Block
    location: str
    settings: Template
    reading: Reading | None  # None if the template itself is a file that an artifact brings.
    is_watched: bool = False
    inline: Json | None = None  # The mount of its finished text, if that is fixed.

    @property
    def plain_text(self) -> str | None:
        """The file's text, if it holds no more than what the kubelet can fill in."""
        if not self.reading or (outcome := self.reading.outcome).is_computed or outcome.reads:
            return None
        return outcome.text if len(outcome.text.encode()) <= _MAX_BYTES else None


def folder_mounts(storage: Storage) -> list[Json]:
    return [{"name": name, "mountPath": f"/{name}"} for name in (storage.directory, SECRETS_VOLUME)]


def main_resources(pod: Pod) -> Json:
    """Return the main task's resources. With them the pod requests no more, and a quota finds what it requires."""
    return {
        kind: {name: amount for name, amount in amounts.items() if name in ("cpu", "memory")}
        for kind, amounts in pod.main_task.container["resources"].items()
    }


def shell_writer(files: list[File], pod: Pod, storage: Storage) -> Json:
    image = pod.job.options.environment.get(SHELL_IMAGE_VARIABLE) or SHELL_IMAGE
    environment, arguments = Environment(pod.annotations, pod.group.report), []
    for number, file in enumerate(files):
        settings, place, variable = file.settings, file.block.place, f"TEMPLATE_{number}"
        what, instead = f"an init container from {image} writes this file", f"set {SHELL_IMAGE_VARIABLE}"
        file.block.report.warn(place, what, f"{instead} to use another image with a shell", Code.NOTE)
        environment.define(variable, file.task.environment.translate_hosts(file.plain_text or ""), place)
        owner = f"{max(settings.uid, 0)}:{max(settings.gid, 0)}"
        arguments += [settings.destination, f"{settings.mode:o}", owner, variable]
    return {
        "name": WRITER,
        "image": image,
        "command": ["sh", "-ec", escape(_WRITE), WRITER, *map(escape, arguments)],
        "env": environment.entries(pod.group.at("template")),
        "resources": main_resources(pod),
        "volumeMounts": folder_mounts(storage),
        "securityContext": default_privileges(),
    }
