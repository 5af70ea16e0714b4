"""The entry point. It runs one command, and turns whatever ends it into a message and an exit code."""

import gc
import os
import sys

from stowage import __version__
from stowage.cli.arguments import normalize, split_global_flags
from stowage.cli.registry import COMMANDS, load_command
from stowage.cli.render.text import safe
from stowage.errors import StowageError

_OPTIONS = """\
Options of the commands that talk to a cluster, before or after the command:
  --kubeconfig FILE     The kubeconfig file.
  --context NAME        The kubeconfig's context.
  -n, --namespace NAME  The namespace.

`stowage COMMAND --help` says more, and `stowage --version` prints the version."""
_INTERRUPTED = 130
_BROKEN_PIPE = 141


def overview() -> str:
    width = max(map(len, COMMANDS))
    lines = [f"  {name:<{width}}  {summary}" for name, (_, summary) in COMMANDS.items()]
    return "\n".join(["Usage: stowage COMMAND [ARGS]...", "", "Commands:", *lines, "", _OPTIONS])


def run(arguments: list[str]) -> int:
    if arguments[:1] == ["__complete"]:
        from stowage.cli.completion import complete

        sys.stdout.writelines(f"{word}\n" for word in complete(arguments[1:]))
        return 0
    flags, arguments = split_global_flags(arguments)
    if len(arguments) > 1 and arguments[0] == "help":
        arguments = [*arguments[1:], "--help"]
    if not arguments or arguments[0] in ("-h", "-help", "--help", "help"):
        print(overview())
        return 0
    if arguments[0] in ("-version", "--version", "version"):
        print(f"stowage {__version__}")
        return 0
    return _invoke(arguments[0], [*flags, *arguments[1:]])


def _invoke(name: str, arguments: list[str]) -> int:
    command = load_command(name)
    import typer

    words = normalize(command, arguments)
    try:
        with command.make_context(f"stowage {name}", words, help_option_names=["--help", "-h"]) as context:
            return int(command.invoke(context) or 0)
    except typer.Exit as end:
        return end.exit_code
    except (typer.Abort, EOFError):
        raise StowageError("aborted") from None
    except typer.TyperException as error:
        path = getattr(getattr(error, "ctx", None), "command_path", f"stowage {name}")
        raise StowageError(f"{error.format_message() or 'Missing command.'}\nSee `{path} --help`.") from None


def exit_code(arguments: list[str]) -> int:
    try:
        code = run(arguments)
        sys.stdout.flush()
    except StowageError as error:
        print(f"Error: {safe(error, multiline=True)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED
    except OSError as error:
        _flush_or_discard_output()
        if isinstance(error, BrokenPipeError):
            return _BROKEN_PIPE
        print(f"Error: {safe(error)}", file=sys.stderr)
        return 1
    return code


def _flush_or_discard_output() -> None:
    """Discard output that cannot be written. Python flushes again at exit, and would complain a second time."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def main() -> None:
    # Start-up is mostly imports. Skip numpy's unused thread pool, and garbage collections that would find nothing.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(100_000)
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="backslashreplace")  # For terminals that are not UTF-8.
    code = exit_code(sys.argv[1:])
    gc.freeze()
    sys.exit(code)
