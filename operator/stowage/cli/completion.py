"""Answers `stowage __complete`, to which a shell's completion script passes the words typed so far."""

import asyncio
from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from stowage.api import names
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
    return _choices(operands[0]) or (
        _names(_OPERAND_KINDS[name], typed) if name in _OPERAND_KINDS and not given else []
    )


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
