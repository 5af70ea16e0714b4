"""`stowage completion`. The shell's script passes the typed words to `stowage __complete`, which answers here."""

import asyncio
from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from stowage.api import names
from stowage.cli.app import App
from stowage.cli.arguments import options_of, split_global_flags, takes_value
from stowage.cli.options import Cluster
from stowage.cli.registry import COMMANDS, load_command
from stowage.cli.render.text import safe
from stowage.errors import StowageError
from stowage.kube.resources import DEPLOYMENTS, JOBS, NAMESPACES, NODES, PODS, SERVICES, Resource

if TYPE_CHECKING:
    from stowage.kube.client import Client

_SECONDS = 2.0
_GLOBAL_FLAGS = ("--kubeconfig", "--context", "--namespace", "--help", "--version")
# What a command's first operand names.
_OPERAND_KINDS: dict[str, tuple[Resource, ...]] = {
    **dict.fromkeys(("status", "history", "revert", "stop", "start", "scale", "restart", "explain"), (JOBS, SERVICES)),
    "job": (JOBS,),
    "service": (SERVICES,),
    "node": (NODES,),
    "deployment": (DEPLOYMENTS,),
    "alloc": (PODS,),
}


def complete(words: Sequence[str]) -> list[str]:
    """Return the completions of the last word. After an error there are none."""
    *typed, current = words or [""]
    # Bash makes three words of --name=value.
    typed, current = [word for word in typed if word != "="], "" if current == "=" else current
    try:
        return sorted({safe(each) for each in _candidates(typed, current) if each.startswith(current)})
    except (StowageError, TimeoutError):
        return []


def _candidates(typed: list[str], current: str) -> list[str]:
    if typed and typed[-1] in ("-n", "--namespace"):
        return _names((NAMESPACES,), typed[:-1])
    _, rest = split_global_flags(typed)
    if not rest:
        return list(_GLOBAL_FLAGS if current.startswith("-") else COMMANDS)
    name, *rest = rest
    command = load_command(name)
    while hasattr(command, "commands"):
        _, rest = split_global_flags(rest)
        if not rest or rest[0] not in command.commands:
            return [key for key, each in command.commands.items() if not each.hidden]
        command, rest = command.commands[rest[0]], rest[1:]
    options = options_of(command)
    if rest and rest[-1] in options and takes_value(options[rest[-1]]):
        return _choices(options[rest[-1]])
    if current.startswith("-"):
        return [*(key for key, each in options.items() if key.startswith("--") and not each.hidden), "--help"]
    values = {at + 1 for at, word in enumerate(rest) if word in options and takes_value(options[word])}
    given = sum(at not in values and not word.startswith("-") for at, word in enumerate(rest))
    operands = [each for each in command.params if each.param_type_name == "argument"][given:]
    if not operands or operands[0].name == "paths" or command.name == "create":
        return []
    kinds = None if given else _OPERAND_KINDS.get(name)
    return _choices(operands[0]) or (_names(kinds, typed) if kinds else [])


def _choices(parameter: Any) -> list[str]:
    return [str(choice) for choice in parameter.type_descriptor.choices or ()]


def _names(kinds: tuple[Resource, ...], typed: list[str]) -> list[str]:
    words = [part for word in typed for part in word.split("=", 1)]
    flags = {flag.lstrip("-"): value for flag, value in pairwise(words) if flag.startswith("-")}

    async def list_names(client: "Client") -> list[str]:
        async with asyncio.timeout(_SECONDS):
            selector = {"labelSelector": names.WORKLOAD_LABEL if PODS in kinds else ""}
            lists = [await client.items(kind.path(client.namespace), selector) for kind in kinds]
        return [item["metadata"]["name"] for items in lists for item in items]

    namespace = flags.get("n") or flags.get("namespace")
    return Cluster(flags.get("kubeconfig"), flags.get("context"), namespace).call(list_names)


app = App()

Shell = Literal["bash", "zsh", "fish"]

# Each falls back to file names when there is no other answer.
_SCRIPTS = {
    "bash": """\
_stowage() {
    local word
    COMPREPLY=()
    while IFS= read -r word; do
        COMPREPLY+=("$word")
    done < <(stowage __complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -F _stowage stowage""",
    "zsh": """\
#compdef stowage
_stowage() {
    local -a found
    found=(${(f)"$(stowage __complete "${(@)words[2,CURRENT]}" 2>/dev/null)"})
    if (( ${#found} )); then compadd -a found; else _files; fi
}
if [[ $funcstack[1] == _stowage ]]; then _stowage; else compdef _stowage stowage; fi""",
    "fish": """\
function __stowage_complete
    set -l current (commandline -ct)
    set -l found (stowage __complete (commandline -opc)[2..] "$current" 2>/dev/null)
    if set -q found[1]
        printf '%s\\n' $found
    else
        __fish_complete_path "$current"
    end
end
complete -c stowage -f -a '(__stowage_complete)'""",
}


@app.command()
def completion(shell: Annotated[Shell, typer.Argument(help="The shell to complete in.")]) -> None:
    """Print a shell's completion script. For bash or zsh: eval "$(stowage completion bash)"."""
    print(_SCRIPTS[shell])
