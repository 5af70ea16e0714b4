"""Tells from the rest of a group what its tasks do with a template's file."""

import re
from functools import cached_property

from stowage.importers.nomad.pod.draft import Pod
from stowage.importers.nomad.pod.template_secrets import texts_of
from stowage.importers.nomad.pod.template_writer import File

_AFTER_SLASH = re.compile(r"/([\w.-]+)")


class Mentions:
    def __init__(self, pod: Pod) -> None:
        self._pod = pod

    def is_used(self, file: File) -> bool:
        """Whether the group names the file, or mounts a folder that holds it."""
        parts = file.location.removeprefix(f"{file.task.name}/").split("/")
        folders = ("/".join(parts[:end]) for end in range(1, len(parts)))
        return parts[-1] in self._named or not self._mount_sources.isdisjoint(folders)

    @cached_property
    def _named(self) -> set[str]:
        texts = texts_of(self._pod.group, without="destination")
        return {name for text in texts for name in _AFTER_SLASH.findall(text)}

    @cached_property
    def _mount_sources(self) -> set[str]:
        texts = (text for task in self._pod.tasks for text in texts_of(task.config))
        return {text.partition(":")[0].removeprefix("./").strip("/") for text in texts}
