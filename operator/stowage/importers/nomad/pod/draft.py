"""The job, pod and tasks under conversion, which the modules of this package fill in."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from stowage.api.names import Json
from stowage.importers.nomad.block import Block
from stowage.importers.nomad.discovery import Discovery
from stowage.importers.nomad.pod.environment import Environment
from stowage.importers.nomad.pod.template_secrets import JobReads
from stowage.importers.options import ImportOptions
from stowage.importers.pods import put
from stowage.importers.publishing import Workload

Role = Literal["poststop", "sidecar", "init", "main", "follower", "poststart"]
"""A task's role, in start order. An init task finishes before the main tasks, a poststart task runs once beside them,
and a poststop task after them. A sidecar outlasts them. A follower is a poststart task run as a plain container."""


@dataclass(frozen=True)
class Job:
    block: Block
    id: str
    display_name: str
    name: str  # The Kubernetes name.
    type: str
    options: ImportOptions
    namespace: str | None = None  # None stands for the context's.
    reads: JobReads = field(default_factory=JobReads)

    @property
    def workload(self) -> Workload:
        return Workload("Job", self.name)

    @property
    def secret_values(self) -> list[str]:
        """The values of the job's secret variables."""
        masks = self.options.masks
        secret = {*self.options.secret_variables, *masks.sensitive}
        return [value.text for value in masks.uses if value.name in secret]

    @cached_property
    def discovery(self) -> Discovery:
        return Discovery(self.workload, self.secret_values)


@dataclass
class Task:
    block: Block
    config: Block
    name: str  # The container's name.
    role: Role
    environment: Environment
    container: Json = field(default_factory=dict)
    near_calls: list[tuple[str, int]] = field(default_factory=list)  # In written files: an address's field, and a port.

    @property
    def starts_late(self) -> bool:
        """Whether the task's container starts after those of the prestart tasks."""
        return self.role in ("main", "follower", "poststart")

    @property
    def runs_once(self) -> bool:
        """Whether the task runs once and exits. Such a task gets no ports and no probes."""
        return self.role in ("init", "poststart", "poststop")


@dataclass
class Pod:
    job: Job
    group: Block
    name: str  # The group's name in the Stowage Job.
    tasks: list[Task] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)
    spec: Json = field(default_factory=dict)
    init_containers: list[Json] = field(default_factory=list)  # Stowage's own, which run before all others.
    volumes: list[Json] = field(default_factory=list)  # Those that they write to.
    replicas: int = 1  # How many of these pods might share a node.
    update: Json = field(default_factory=dict)
    host_ports: dict[tuple[int, str], Json] = field(default_factory=dict)  # The container port behind each.
    payload_files: list[Json] = field(default_factory=list)
    keeps_output: bool = False  # The tasks' `logs` blocks apply, as their output is copied to /alloc/logs.
    stop_seconds: int = 0
    poststop_seconds: int = 0

    @property
    def main_task(self) -> Task:
        return next(task for task in self.tasks if task.role == "main")

    def extend(self, section: str, field: str, items: list[Any]) -> None:
        """Add to a list that Docker has for each container, and Kubernetes only for the whole pod."""
        for item in items:
            put(self.spec.setdefault(section, {}), field, item)
