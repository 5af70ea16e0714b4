"""Running docker, kind, kubectl and helm."""

import shlex
import subprocess
from collections.abc import Mapping


class KindError(Exception):
    """A failure to report without a traceback."""


def run(*command: object, env: Mapping[str, str] | None = None, input: str = "") -> None:
    """Run a program and let it print. Raises KindError if it fails."""
    words = [str(word) for word in command]
    if code := subprocess.run(words, env=env, input=input, text=True).returncode:
        raise KindError(f"`{shlex.join(words)}` exited with {code}")


def output(*command: object, env: Mapping[str, str] | None = None) -> str:
    """What a program prints. Raises KindError with its error output if it fails."""
    words = [str(word) for word in command]
    done = subprocess.run(words, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        raise KindError(f"`{shlex.join(words)}` exited with {done.returncode}: {done.stderr.strip()}")
    return done.stdout
