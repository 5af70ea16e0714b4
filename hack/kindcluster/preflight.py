"""Checks that this machine has what a kind cluster needs, before anything is built."""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from kindcluster.programs import KindError, output

# Program -> (the arguments that print its version, the oldest that will do).
_VERSIONS = {
    "kind": (["version"], (0, 27)),  # Older ones cannot load an image into a node with containerd 2.
    "kubectl": (["version", "--client"], (1, 31)),  # For `wait --for=create`.
    "helm": (["version", "--short"], (3, 14)),
}
# What kind's list of known issues recommends. All nodes share these limits.
_INOTIFY = {"max_user_instances": 512, "max_user_watches": 524288}


def check() -> None:
    """Raises KindError with everything that is missing."""
    if problems := [*_docker_problems(), *_program_problems()]:
        raise KindError("\n  - ".join(["this machine lacks something that the kind cluster needs:", *problems]))


def require(*programs: str) -> None:
    if missing := [program for program in programs if not shutil.which(program)]:
        raise KindError(f"not on PATH: {', '.join(missing)}")


def inotify_warnings(folder: Path = Path("/proc/sys/fs/inotify")) -> Iterator[str]:
    for name, wanted in _INOTIFY.items():
        if (folder / name).exists() and (found := int((folder / name).read_text())) < wanted:
            yield (
                f"fs.inotify.{name} is {found}, so several nodes may fail with 'too many open files'. "
                f"To raise it: sudo sysctl fs.inotify.{name}={wanted}"
            )


def _docker_problems() -> Iterator[str]:
    if not shutil.which("docker"):
        yield "docker is not on PATH"
        return
    questions = {
        "Docker's daemon does not answer": ["version", "--format={{.Server.Version}}"],
        "Docker lacks the buildx plugin, which the Dockerfile needs": ["buildx", "version"],
    }
    for problem, arguments in questions.items():
        try:
            output("docker", *arguments)
        except KindError as error:
            yield f"{problem}: {error}"


def _program_problems() -> Iterator[str]:
    for program, (arguments, oldest) in _VERSIONS.items():
        needed = "{}.{} or newer is needed".format(*oldest)
        if not shutil.which(program):
            yield f"{program} is not on PATH; {needed}"
            continue
        try:
            printed = output(program, *arguments)
        except KindError as error:
            yield str(error)
            continue
        if not (found := re.search(r"(\d+)\.(\d+)", printed)):
            yield f"{program} does not tell its version: it printed {printed.strip()!r}"
        elif (int(found[1]), int(found[2])) < oldest:
            yield f"{program} is version {found[0]}; {needed}"
