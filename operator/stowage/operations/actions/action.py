"""One change, ready to be tried and then made."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from stowage.kube.client import Client
from stowage.operations.actions.clients import Pin
from stowage.operations.views import OnMessage

Operation = Callable[[Client, OnMessage], Awaitable[object]]  # Its second argument takes warnings.


@dataclass
class Action:
    title: str
    command: str  # The command that does the same.
    effects: list[str]
    done: str  # What to say afterwards.
    run: Operation
    pins: list[Pin]  # The first is the object that it writes.
    trial: Operation | None = None  # What a dry run does, if that is not all of `run`.
    namespace: str = ""
    warnings: list[str] = field(default_factory=list)
