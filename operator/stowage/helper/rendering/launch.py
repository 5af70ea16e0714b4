"""Starts a task's command with the variables that its templates have computed.

launch.py FILE,... NAME,... COMMAND...

Each file holds NAME=VALUE entries that end in a NUL. As in Nomad, ${NAME} in the command is filled in, for those
variables and for the given names. This runs in the task's own image, so it imports only the standard library.
"""

import os
import re
import signal
import sys


def _variables(path: str) -> dict[bytes, bytes]:
    with open(path, "rb") as file:
        entries = (entry.partition(b"=") for entry in file.read().split(b"\0"))
    return {name: value for name, found, value in entries if name and found}


def main(files: str, names: str, *command: str) -> None:
    computed = {name: value for path in files.split(",") for name, value in _variables(path).items()}
    variables = _variables("/proc/self/environ") | computed  # Python has added LC_CTYPE to os.environ.
    known = variables.keys() & {*computed, *os.fsencode(names).split(b",")}

    def fill(match: re.Match[bytes]) -> bytes:
        return variables[match[1]] if match[1] in known else match[0]

    words = [re.sub(rb"\$\{([\w./-]+)\}", fill, os.fsencode(word)) for word in command]
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the command would inherit that.
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(words[0], words, variables)
    except OSError as error:
        print(f"cannot start {command[0]}: {error.strerror}", file=sys.stderr)
        sys.exit(127 if isinstance(error, FileNotFoundError) else 126)


if __name__ == "__main__":
    main(*sys.argv[1:])
