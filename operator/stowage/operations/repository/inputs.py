"""A job or a stack that was found, and what became of it."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from stowage.api import names
from stowage.api.names import Json
from stowage.importers.findings import Finding, Place
from stowage.importers.load import Source
from stowage.importers.text import display_name
from stowage.operations.repository.formats import Format
from stowage.operations.repository.stand_ins import StandIns


@dataclass(frozen=True)
class Input:
    path: Path  # The file that gets the verdict.
    format: Format
    sources: tuple[Source, ...]
    problem: Finding | None = None  # Why it cannot be converted.
    notes: tuple[Finding, ...] = ()
    stack: str | None = None
    env_file: Path | None = None
    variant_of: Path | None = None  # The file that this one is deployed instead of, never beside.


@dataclass
class Result:
    input: Input
    findings: list[Finding]
    objects: list[Json] = field(default_factory=list)
    has_failed: bool = False
    is_plumbing: bool = False
    stand_ins: StandIns = field(default_factory=StandIns)

    @property
    def name(self) -> str:
        return self.input.stack or next((each["metadata"]["name"] for each in self.workloads), "")

    @property
    def workloads(self) -> list[Json]:
        return [each for each in self.objects if each["apiVersion"] == names.API_VERSION]

    def runs_beside(self, other: "Result") -> bool:
        """Whether the other file is deployed together with this one."""
        return not (other.input.variant_of or other.is_plumbing) and other.input.path != self.main_path

    @property
    def main_path(self) -> Path:
        return self.input.variant_of or self.input.path


def place_of(result: Result, *patterns: str) -> Place:
    """Find the first line outside comments that has one of the patterns. Earlier patterns win."""
    for pattern in patterns:
        for source in reversed(result.input.sources):
            for match in re.finditer(pattern, source.text, re.IGNORECASE | re.MULTILINE):
                start = source.text.rfind("\n", 0, match.start()) + 1
                if not source.text[start : match.start()].lstrip().startswith(("#", "//")):
                    return Place(display_name(source.path), source.text.count("\n", 0, start) + 1)
    return Place(display_name(result.input.path))


def identity_of(manifest: Json) -> tuple[str, str, str, str]:
    return manifest["apiVersion"], manifest["kind"], namespace_of(manifest), manifest["metadata"]["name"]


def namespace_of(manifest: Json) -> str:
    return str(manifest["metadata"].get("namespace") or "default")


def groups_of(workload: Json) -> list[Json]:
    """Return what holds a workload's pod templates: a Job's groups, or a Service's spec."""
    return list(workload["spec"].get("groups", [workload["spec"]]))
