"""What the parts of a group's conversion share."""

from dataclasses import dataclass, field
from typing import Any, Literal

from stowage.api.names import Json
from stowage.importers.nomad.block import Block
from stowage.importers.nomad.pod.environment import Environment
from stowage.importers.options import ImportOptions

Role = Literal["poststop", "sidecar", "init", "main", "follower", "poststart"]
"""In the order in which they start. A sidecar stops after the main tasks, and a follower is a further main container.
An init task runs to its end before them, a poststart task beside them, and a poststop task after them."""


@dataclass(frozen=True)
class Job:
    block: Block
    id: str
    display_name: str
    name: str
    """In Kubernetes."""
    type: str
    options: ImportOptions


@dataclass
class Task:
    block: Block
    config: Block
    name: str
    """Its container's."""
    role: Role
    environment: Environment
    container: Json = field(default_factory=dict)

    @property
    def is_brief(self) -> bool:
        """It does its work and ends, so it answers on no port and to no probe."""
        return self.role in ("init", "poststart", "poststop")


@dataclass
class Pod:
    job: Job
    group: Block
    name: str
    """Its group's, in Kubernetes."""
    tasks: list[Task] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)
    spec: Json = field(default_factory=dict)
    stop_seconds: int = 0
    poststop_seconds: int = 0

    @property
    def main_task(self) -> Task:
        return next(task for task in self.tasks if task.role == "main")

    def extend(self, section: str, field: str, items: list[Any]) -> None:
        """Add to a list that Docker has for each container, and Kubernetes only for the whole pod."""
        for item in items:
            if item not in (shared := self.spec.setdefault(section, {}).setdefault(field, [])):
                shared.append(item)
